//! The tools of the built-in agent.

mod capture;
mod edit;
mod git;
mod git_guard;
mod mcp;
mod paths;
mod read;
mod search;
mod shell;
pub mod skills;
mod specs;
mod tasks;
mod todo;
mod write;

use std::cell::OnceCell;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::config::secrets::Secrets;
use crate::config::tools::McpServer;
use crate::event::Events;
use crate::files::real_path;
use crate::llm::{Image, Tool};
use crate::policy::{Action, Denial, Mode, Policy, Question, Rules};
use crate::process::Family;
use crate::process::sandbox::Confinement;
use capture::Spills;
pub use git_guard::GitGuard;
use skills::Skills;

/// The most text that one call gives the model.
const OUTPUT_LIMIT: usize = 30_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    pub text: String,
    pub images: Vec<Image>,
    pub is_error: bool,
    /// The model asked for the conversation to be compacted.
    pub compact: bool,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

#[derive(Clone, Default)]
pub struct Options {
    /// An absolute path. The confinement is aimed at it when the toolbox opens.
    pub workspace: PathBuf,
    pub mode: Mode,
    pub rules: Rules,
    pub confinement: Confinement,
    pub mcp_servers: Vec<McpServer>,
    pub skills: Skills,
    /// Where questions go. Without it, a call that would ask is denied.
    pub approvals: Option<mpsc::Sender<Question>>,
    /// Added to the environment of every command.
    pub env: Vec<(String, String)>,
    pub family: Family,
    /// Masked in whatever the model is given.
    pub secrets: Secrets,
    /// For a conversation outside the loop, which has its own.
    pub git_guard: Option<Arc<GitGuard>>,
}

/// Why a call failed. The model reads it.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Arguments(#[from] serde_json::Error),
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error(transparent)]
    File(#[from] crate::files::Error),
    #[error("Interrupted.")]
    Interrupted,
    #[error("{0}")]
    Failed(String),
}

fn fail<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::Failed(message.into()))
}

/// The tools of one conversation in one workspace.
pub struct Toolbox {
    workspace: PathBuf,
    specs: Vec<Tool>,
    policy: Policy,
    confinement: Confinement,
    env: Vec<(String, String)>,
    family: Family,
    secrets: Secrets,
    git_guard: Option<Arc<GitGuard>>,
    has_confined_server: bool,
    skills: Skills,
    spills: Arc<Spills>,
    tasks: tasks::Tasks,
    todos: Mutex<Vec<todo::Item>>,
    servers: mcp::Servers,
}

impl Toolbox {
    /// Starts the MCP servers. One that fails is reported as a warning and left out.
    /// A repository's server can raise a question, so `approvals` must be answered meanwhile.
    pub async fn open(options: Options, events: Events) -> Self {
        let workspace = real_path(&options.workspace);
        let confinement = options.confinement.for_workspace(&workspace);
        let mut toolbox = Self {
            specs: specs::built_in(&options.skills),
            policy: Policy::new(options.rules, options.mode, &workspace, options.approvals),
            spills: Arc::new(Spills::new(confinement.clone())),
            confinement,
            workspace,
            env: options.env,
            family: options.family,
            secrets: options.secrets,
            git_guard: options.git_guard,
            has_confined_server: options.mcp_servers.iter().any(|server| !server.trusted),
            skills: options.skills,
            tasks: tasks::Tasks::default(),
            todos: Mutex::default(),
            servers: mcp::Servers::default(),
        };
        toolbox.servers = mcp::Servers::start(&toolbox, &options.mcp_servers, &events).await;
        toolbox.specs.extend(toolbox.servers.specs());
        toolbox
    }

    pub fn specs(&self) -> &[Tool] {
        &self.specs
    }

    /// Whether the call changes nothing, so that it can run beside others.
    pub fn is_read_only(&self, name: &str, arguments: &Value) -> bool {
        match name {
            "read_file" | "glob" | "grep" | "git" | "skill" => true,
            "task" => arguments["action"] != "stop",
            _ => self.servers.is_read_only(name),
        }
    }

    /// Makes one call. Whatever goes wrong comes back as an [`Output`] for the model.
    /// `printed` is called whenever a command that the call waits for prints.
    pub async fn call(
        &self,
        name: &str,
        arguments: &Value,
        interrupt: &CancellationToken,
        printed: &dyn Fn(),
    ) -> Output {
        let call = Call { tools: self, name, arguments, interrupt, printed, limit: OUTPUT_LIMIT, raw: None };
        let output = call.run().await;
        Output { text: self.secrets.mask(&output.text).into_owned(), ..output }
    }

    /// Whether a background task is running.
    pub fn has_running_task(&self) -> bool {
        self.tasks.any_running()
    }

    /// Undoes what the turn's commands did to git's configuration and hooks.
    pub fn end_turn(&self) {
        if let Some(guard) = &self.git_guard {
            guard.settle(
                (self.has_confined_server || self.tasks.may_have_processes()) && !self.family.processes().is_empty(),
            );
        }
    }

    /// Ends the background tasks and the MCP servers, and waits until their processes are gone.
    pub async fn close(&self) {
        tokio::join!(self.tasks.close(), self.servers.close());
        self.family.settle().await;
        self.git_guard.iter().for_each(|guard| guard.settle(false));
    }

    fn confine(&self, command: &mut std::process::Command) -> Result<(), crate::files::Error> {
        self.confinement.apply(command);
        self.git_guard.iter().try_for_each(|guard| guard.hold())
    }

    /// A command that runs in the workspace, not yet confined.
    fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        let mut command = std::process::Command::new(program);
        command.current_dir(&self.workspace).env("PWD", &self.workspace).envs(self.env.iter().cloned());
        command.stdin(std::process::Stdio::null());
        command
    }
}

/// One call of one tool.
#[derive(Clone, Copy)]
struct Call<'a> {
    tools: &'a Toolbox,
    name: &'a str,
    arguments: &'a Value,
    interrupt: &'a CancellationToken,
    /// The most text that it should return.
    limit: usize,
    printed: &'a dyn Fn(),
    /// Under `redirect`, gets the output itself, without what is added or cut for the model.
    raw: Option<&'a OnceCell<Vec<u8>>>,
}

impl<'a> Call<'a> {
    async fn run(self) -> Output {
        let result = match self.tools.specs.iter().find(|spec| spec.name == self.name) {
            Some(spec) => self.dispatch().await.or_else(|error| match error {
                Error::Arguments(error) => fail(format!("Invalid arguments: {error}. {}", specs::usage(spec))),
                other => Err(other),
            }),
            None => {
                let names: Vec<_> = self.tools.specs.iter().map(|spec| spec.name.as_str()).collect();
                fail(format!("There is no tool `{}`. The tools are {}.", self.name, names.join(", ")))
            }
        };
        // An error can quote the model's own text, of any length.
        result.unwrap_or_else(|error| Output { is_error: true, ..self.bounded(&error.to_string()).into() })
    }

    async fn dispatch(self) -> Result<Output, Error> {
        if self.interrupt.is_cancelled() {
            return Err(Error::Interrupted);
        }
        self.tools.policy.check(self.name, Action::Look)?;
        self.refuse_masks()?;
        match self.name {
            "bash" => shell::run(self).await,
            "read_file" => read::run(self).await,
            "write_file" => write::write(self).await,
            "edit_file" => write::edit(self).await,
            "redirect" => write::redirect(self).await,
            "glob" => search::glob(self).await,
            "grep" => search::grep(self).await,
            "git" => git::run(self).await,
            "task" => tasks::run(self).await,
            "todo" => todo::run(self),
            "skill" => skills::run(self).await,
            "compact" => Ok(Output { compact: true, ..String::from("The conversation will be compacted.").into() }),
            _ => mcp::run(self).await,
        }
    }

    /// A mask that the model copies from a result must not take the place of the secret.
    fn refuse_masks(&self) -> Result<(), Error> {
        let Self { tools, name, arguments, .. } = *self;
        if tools.secrets.is_empty() || matches!(name, "todo" | "redirect") || tools.is_read_only(name, arguments) {
            return Ok(());
        }
        let mut written = arguments.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("old_"));
        match written.find_map(|(_, value)| tools.secrets.mask_in(&value.to_string())) {
            Some(mask) => fail(format!(
                "Not run: {mask} only stands for a secret that you are not shown, and writing it would lose the real \
                 value. Leave that text alone: change the lines around it with edit_file."
            )),
            None => Ok(()),
        }
    }

    /// Hands the output to `redirect`, if that made the call. The first one counts.
    fn keep(&self, bytes: &[u8]) {
        self.raw.iter().for_each(|raw| _ = raw.get_or_init(|| bytes.to_owned()));
    }

    /// The arguments. Some servers send null or an empty string where there are none.
    fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, Error> {
        if self.arguments.is_null() || self.arguments == "" {
            return Ok(serde_json::from_str("{}")?);
        }
        if !self.arguments.is_object() {
            return Err(Error::Arguments(serde::de::Error::custom("they must be a JSON object")));
        }
        Ok(<T as Deserialize>::deserialize(self.arguments)?)
    }

    /// Applies the policy; a question shows the call's arguments.
    async fn permit(&self, action: Action<'_>) -> Result<(), Error> {
        self.permit_showing(action, || self.arguments.to_string()).await
    }

    async fn permit_showing(&self, action: Action<'_>, detail: impl FnOnce() -> String) -> Result<(), Error> {
        Ok(self.unless_interrupted(self.tools.policy.permit(self.name, action, detail)).await??)
    }

    async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.interrupt.run_until_cancelled(work).await.ok_or(Error::Interrupted)
    }

    /// Runs file work off the runtime's only thread, so that other calls and timers go on.
    async fn blocking<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
        self.unless_interrupted(tokio::task::spawn_blocking(work)).await?.or_else(|error| fail(error.to_string()))
    }

    fn capture(&self) -> capture::Capture {
        capture::Capture::new(OUTPUT_LIMIT, self.tools.spills.clone())
    }

    /// `text` within the limit, with the whole of it in a file if it is longer.
    fn bounded(&self, text: &str) -> String {
        self.keep(text.as_bytes());
        let mut capture = self.capture();
        capture.push(text.as_bytes());
        capture.take()
    }
}
