//! The built-in agent's tools, called as the turn loop calls them.

mod approvals;
mod context;
pub mod exec;
mod files;
mod guarded;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
mod shell;
mod skills;

use std::sync::{Arc, Mutex};

use aidd::cli::tools::ToolFlags;
use aidd::config::{Home, Layers};
use aidd::event::{Event, Events};
use aidd::tools::{Options, Output, Toolbox};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::World;

pub const USER_CONFIG: &str = "../home/.config/aidd/config.toml";

pub fn home(world: &World) -> Home {
    Home {
        config: world.home.join(".config/aidd"),
        state: world.home.join(".local/state/aidd"),
        user: world.home.clone(),
    }
}

pub fn allow_all() -> ToolFlags {
    ToolFlags { allow_all: true, ..ToolFlags::default() }
}

/// The warnings that were sent to `events`.
#[derive(Clone, Default)]
pub struct Notices(Arc<Mutex<String>>);

impl Notices {
    pub fn events(&self) -> Events {
        let all = self.0.clone();
        Events::new(move |record| {
            if let Event::Notice { text, .. } = record.event {
                all.lock().unwrap().extend([&text, "\n"]);
            }
        })
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap().clone()
    }
}

pub fn options(world: &World, flags: &ToolFlags, notices: &Notices) -> Result<Options, String> {
    let layers = Layers::read(&home(world), &world.project).unwrap();
    let mut options =
        flags.options(&layers, &home(world), &world.project, &notices.events()).map_err(|error| error.message)?;
    let command = world.command("sh");
    options.env = command
        .get_envs()
        .map(|(name, value)| (name.display().to_string(), value.unwrap().display().to_string()))
        .collect();
    Ok(options)
}

pub struct Tools {
    pub toolbox: Toolbox,
    pub notices: Notices,
}

impl Tools {
    /// With everything allowed.
    pub async fn open(world: &World) -> Self {
        Self::with(world, allow_all(), |_| {}).await
    }

    pub async fn with(world: &World, flags: ToolFlags, adjust: impl FnOnce(&mut Options)) -> Self {
        let notices = Notices::default();
        let mut options = options(world, &flags, &notices).unwrap();
        adjust(&mut options);
        Self { toolbox: Toolbox::open(options, notices.events()).await, notices }
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Output {
        self.toolbox.call(name, &arguments, &CancellationToken::new(), &|| {}).await
    }

    pub async fn bash(&self, command: &str) -> Output {
        self.call("bash", json!({"command": command})).await
    }
}

pub trait Expect {
    /// The text of a call that succeeded.
    fn ok(self) -> String;
    fn fails(self, text: &str) -> String;
}

impl Expect for Output {
    #[track_caller]
    fn ok(self) -> String {
        assert!(!self.is_error, "{}", self.text);
        self.text
    }

    #[track_caller]
    fn fails(self, text: &str) -> String {
        assert!(self.is_error && self.text.contains(text), "expected a failure with {text:?}: {self:?}");
        self.text
    }
}

#[tokio::test]
async fn the_specs_are_small_and_the_same_in_every_workspace() {
    let (one, other) = (Tools::open(&World::new()).await, Tools::open(&World::new()).await);
    assert_eq!(one.toolbox.specs(), other.toolbox.specs());
    let declare = |spec: &aidd::llm::Tool| {
        assert!(aidd::policy::Rule::new(&spec.name, "/".as_ref()).is_ok(), "no rule can name {}", spec.name);
        json!({"type": "function", "function": {"name": spec.name, "description": spec.description, "parameters": spec.schema}})
    };
    let sent = one.toolbox.specs().iter().map(declare).collect::<Value>().to_string();
    assert!(sent.len() <= 4600 && sent.contains("large-output"), "{} bytes: {sent}", sent.len());
}

#[tokio::test]
async fn bad_arguments_go_back_to_the_model() {
    let world = World::new();
    let tools = Tools::open(&world).await;
    for none in [Value::Null, json!(""), json!({})] {
        assert_eq!(tools.call("todo", none.clone()).await.ok(), "The list is empty.");
        tools.call("bash", none).await.fails("missing field `command`");
    }
    tools.call("bash", json!({"command": 3})).await.fails("command (string, required)");
    tools.call("bash", json!(["ls"])).await.fails("must be a JSON object");
    tools.call("edit_file", json!({"path": "a", "new_text": "", "all": true})).await.fails("unknown field `all`");
    tools.call("shell", json!({})).await.fails("The tools are bash, ");
    assert_eq!(tools.call("bash", json!({"command": "echo a", "timeout": null})).await.ok(), "a\n");
}

#[tokio::test]
async fn keeps_a_todo_list_and_passes_on_a_wish_for_compaction() {
    let tools = Tools::open(&World::new()).await;
    tools.call("todo", json!({"add": ["plan", "build"]})).await.ok();
    tools.call("todo", json!({"add": ["ship"], "done": [4]})).await.fails("no item 4");
    assert_eq!(tools.call("todo", json!({"done": [1]})).await.ok(), "1. [x] plan\n2. [ ] build\n");
    assert!(tools.call("compact", json!({})).await.compact);
}
