//! An installed agent CLI as a backend.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;

use super::acp::{Acp, Agent};
use super::claude::{self, Claude};
use super::codex::Codex;
use super::command::ShellCommand;
use super::conversation::Conversation;
use super::ledger::Ledger;
use super::opencode::{self, Feed};
use super::{Backend, Cli, Failure, Link, Metering, Task, account, gemini};
use crate::llm::Prices;

/// The backend for any `cli` but `builtin`. `prices` fill in where a CLI reports tokens but no cost.
pub fn external(cli: Cli, agent_command: Option<&str>, prices: Arc<Prices>) -> Result<Box<dyn Backend>, Failure> {
    if cli != Cli::Command {
        return Ok(Box::new(External { cli, program: cli.find()?, prices }));
    }
    match agent_command.filter(|script| !script.trim().is_empty()) {
        Some(script) => Ok(Box::new(ShellCommand(script.to_owned()))),
        None => Err(Failure::Unavailable("--cli command needs --agent-command 'SHELL COMMAND'".to_owned())),
    }
}

/// One of the five agent CLIs, at the absolute path `program`.
pub struct External {
    pub cli: Cli,
    pub program: PathBuf,
    pub prices: Arc<Prices>,
}

impl External {
    fn command(&self, task: &Task) -> Command {
        let mut command = Command::new(&self.program);
        match self.cli {
            Cli::ClaudeCode => claude::configure(&mut command, task.model.as_deref()),
            Cli::Gemini => gemini::configure(&mut command, task.model.as_deref()),
            Cli::Codex => _ = command.arg("app-server"),
            _ => opencode::configure(&mut command, self.cli),
        }
        command
    }
}

impl Backend for External {
    fn name(&self) -> &'static str {
        self.cli.name()
    }

    fn command_line(&self, task: &Task) -> String {
        let command = self.command(task);
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
        shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_else(|_| words.join(" "))
    }

    fn metering(&self, model: Option<&str>) -> Metering {
        let states_cost = !matches!(self.cli, Cli::Codex | Cli::Gemini);
        Metering { tokens: true, cost: states_cost || model.is_some_and(|model| self.prices.covers(model)) }
    }

    fn detaches_tools(&self) -> bool {
        true
    }

    fn run<'a>(&'a self, task: &'a Task, link: Link) -> LocalBoxFuture<'a, Result<String, Failure>> {
        Box::pin(async move {
            let mut command = self.command(task);
            let start = |command| Conversation::start(self.cli, command, task, link, Ledger::new(self.prices.clone()));
            match self.cli {
                Cli::ClaudeCode => start(command)?.hold(Claude::default()).await,
                Cli::Gemini => start(command)?.hold(Acp::new(Agent::Gemini)).await,
                Cli::Codex => {
                    let codex = Codex::arrange(&mut command, account::key_for_codex(&self.program, task).await);
                    start(command)?.hold(codex).await
                }
                _ => {
                    let feed = Feed::arrange(&mut command, self.cli, &task.dir).map_err(|error| {
                        Failure::Unavailable(format!("{} needs a port on 127.0.0.1: {error}", self.name()))
                    })?;
                    start(command)?.hold(Acp::new(Agent::Opencode(Box::new(feed)))).await
                }
            }
        })
    }
}
