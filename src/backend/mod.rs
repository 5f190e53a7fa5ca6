//! Runs a coding agent. Each kind implements [`Backend`], and one supervisor times, nudges and ends them all.

pub mod account;
mod acp;
mod builtin;
mod claude;
mod cli;
mod clock;
mod codex;
mod command;
mod conversation;
mod external;
mod gemini;
mod json;
mod ledger;
mod lines;
mod opencode;
mod program;
mod supervisor;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use chrono::{DateTime, Utc};
use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc;

use crate::event::Events;
use crate::llm;
use crate::process::Family;

pub use builtin::{Builtin, Connect};
pub use cli::Cli;
pub use clock::Timeouts;
pub use external::{External, external};
pub use supervisor::{Ending, Finish, supervise};

/// One piece of work for an agent.
#[derive(Clone, Debug)]
pub struct Task {
    pub prompt: String,
    /// The workspace, as an absolute path.
    pub dir: PathBuf,
    pub model: Option<String>,
    /// Added to the environment of the agent and its tools.
    pub env: Vec<(String, String)>,
}

/// What the supervisor tells a running agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control {
    /// Break off the current request or tool, give the model this text, and go on with the task.
    Nudge(String),
    /// End cleanly, now. The supervisor kills what is left after a few seconds.
    Stop,
}

/// Counts signs of real progress. Heartbeats and retry notices are none.
#[derive(Clone, Debug, Default)]
pub struct Pulse(Arc<AtomicU64>);

impl Pulse {
    pub fn beat(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn beats(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// A backend's connection to its supervisor.
pub struct Link {
    pub events: Events,
    pub pulse: Pulse,
    pub control: mpsc::Receiver<Control>,
    /// Every process is spawned here, so that the supervisor can watch and end it.
    pub family: Family,
}

/// Why an agent failed, as told by exit codes and structured errors, never by text that it printed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The program is missing or would not start.
    #[error("{0}")]
    Unavailable(String),
    /// It ended without a reply.
    #[error("the agent ended without a reply")]
    NoReply,
    /// No retry can help: a bad key, billing, an unknown model. The text includes the remedy.
    #[error("{0}")]
    Permanent(String),
    /// A rate or usage limit, with the time at which it ends if that was stated.
    #[error("a rate or usage limit was reached: {message}")]
    Limited { message: String, resets_at: Option<DateTime<Utc>> },
    /// The provider is down, overloaded or out of reach.
    #[error("the provider is unavailable: {0}")]
    Outage(String),
    /// The conversation could not go on: a full context, a refusal, another provider error. A fresh one may.
    #[error("the provider reported an error: {0}")]
    Provider(String),
    /// The program exited with an error of its own.
    #[error("the agent exited with code {code}{}{message}", if message.is_empty() { "" } else { ": " })]
    Exited { code: i32, message: String },
    /// The program was ended by a signal that aidd did not send.
    #[error("the agent was ended by signal {0}")]
    Signalled(i32),
}

impl From<llm::Error> for Failure {
    fn from(error: llm::Error) -> Self {
        match error {
            llm::Error::Permanent(message) => Self::Permanent(message),
            llm::Error::Limited { message, resets_at } => Self::Limited { message, resets_at },
            llm::Error::Outage(message) => Self::Outage(message),
            other => Self::Provider(other.to_string()),
        }
    }
}

/// Which limits can be enforced on a backend, at least between iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metering {
    pub tokens: bool,
    pub cost: bool,
}

pub trait Backend {
    /// The value of `--cli` that selects it.
    fn name(&self) -> &'static str;

    /// What would be run for `task`, for `--dry-run`.
    fn command_line(&self, task: &Task) -> String;

    /// Whether [`Control::Nudge`] reaches the model.
    fn takes_nudges(&self) -> bool {
        true
    }

    fn metering(&self, _model: Option<&str>) -> Metering {
        Metering { tokens: true, cost: true }
    }

    /// Whether the agent starts its tools in sessions of their own, which tells their CPU time from the agent's.
    fn detaches_tools(&self) -> bool {
        false
    }

    /// Runs the agent to its end and returns its last reply. Dropping the future kills the agent.
    fn run<'a>(&'a self, task: &'a Task, link: Link) -> LocalBoxFuture<'a, Result<String, Failure>>;
}
