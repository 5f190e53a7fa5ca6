//! aidd with one real CLI and a scripted model, offline.

use std::fs;
use std::path::Path;
use std::process::Command;

use aidd::backend::Cli;
use serde_json::json;

use crate::support::model::{Model, Reply, Request};
use crate::support::{Ran, World, offline};

/// Runs the test `name` again as the first process of new network and process namespaces, and there calls `test`.
pub fn isolated(name: &str, test: impl FnOnce()) {
    if let Some(mut again) = offline::isolate() {
        Ran::of(again.args(["--ignored", "--exact", name.split_once("::").unwrap().1])).exits(0).says("1 passed");
        return;
    }
    test();
    assert_eq!(other_processes(), [""; 0], "processes survived");
}

/// The command lines of all that lives in the namespace besides the test.
pub fn other_processes() -> Vec<String> {
    let lines = offline::other_pids().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).ok());
    lines.filter(|line| !line.is_empty()).map(|line| line.replace('\0', " ")).collect()
}

pub struct Stage {
    pub world: World,
    pub model: Model,
    cli: Cli,
}

impl Stage {
    /// `script` sees the agent's own requests, not those for titles and the like.
    pub fn new(cli: Cli, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let model = Model::start(move |request| if request.has_shell() { script(request) } else { Reply::text("ok") });
        let world = World::new();
        offline::provide_clis(&world);
        offline::configure(&world, &model);
        Self { world, model, cli }
    }

    pub fn write_at_home(&self, path: impl AsRef<Path>, content: impl ToString) {
        self.world.write(self.world.home.join(path), content.to_string());
    }

    /// aidd with this CLI and its model. The wall only keeps a broken test from hanging.
    pub fn aidd(&self, arguments: &[&str]) -> Command {
        let model = match self.cli {
            Cli::ClaudeCode => "sonnet",
            Cli::Gemini => "gemini-2.5-pro",
            Cli::Codex => "coder",
            _ => "scripted/coder",
        };
        let mut aidd = self.world.aidd(&["--cli", self.cli.name(), "--model", model, "--timeout", "340", "--json"]);
        offline::aim(aidd.args(arguments), &self.model);
        aidd
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.aidd(arguments))
    }

    /// Commits a backlog of one feature, `job`, that is verified by a file named `done`.
    pub fn with_one_feature(self) -> Self {
        self.world.add_feature(json!({"id": "job", "title": "Make the file", "verify": "test -f done"}));
        self.world.commit();
        self
    }
}
