//! The tools of the built-in agent.

mod call;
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

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::config::secrets::Secrets;
use crate::config::tools::McpServer;
use crate::event::Events;
use crate::files::{self, real_path};
use crate::llm::{Image, Tool};
use crate::policy::{Mode, Policy, Question, Rules};
use crate::process::Family;
use crate::process::sandbox::Confinement;
use call::{Call, Error, fail};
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
            let may_go_on = self.has_confined_server || self.tasks.may_have_processes();
            guard.settle(may_go_on && !self.family.processes().is_empty());
        }
    }

    /// Ends the background tasks and the MCP servers, and waits until their processes are gone.
    pub async fn close(&self) {
        tokio::join!(self.tasks.close(), self.servers.close());
        self.family.settle().await;
        self.git_guard.iter().for_each(|guard| guard.settle(false));
    }

    fn confine(&self, command: &mut Command) -> Result<(), files::Error> {
        self.confinement.apply(command);
        self.git_guard.iter().try_for_each(|guard| guard.hold())
    }

    /// A command that runs in the workspace, not yet confined.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.workspace).env("PWD", &self.workspace).envs(self.env.iter().cloned());
        command.stdin(Stdio::null());
        command
    }
}
