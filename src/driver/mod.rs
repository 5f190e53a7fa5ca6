//! The loop: choose work, run an agent on it, check the result, and land it, retry it or set it aside.
//!
//! [`schedule`] decides what runs when, [`attempt`] is one iteration, and [`desk`] makes every lasting change.

mod agents;
mod attempt;
mod audit;
mod baseline;
mod belongings;
mod branches;
mod briefing;
mod budget;
mod claim;
mod collect;
pub mod control;
mod desk;
mod ending;
mod job;
mod journal;
mod lock;
mod plan;
mod preview;
mod push;
mod recover;
mod reopen;
mod request;
mod rota;
mod run;
mod schedule;
mod session;
mod setback;
mod shelf;
mod step;
mod stored;
mod strays;
mod survey;
mod sweep;
mod takeover;
pub mod tally;
mod work;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use agents::{Agent, Agents, Bounds};
pub use audit::choose_audits;
pub use lock::{lock_project, state_dir};
pub use preview::{Preview, preview};
pub use push::Push;
pub use request::{check_request, config_layers};
pub use run::run;
pub use stored::{Stored, deliver};
pub use survey::checks;

use crate::backend::{Ending, Timeouts};
use crate::backlog::{self, Filter};
use crate::config::secrets::Secrets;
use crate::config::{self, Home, Layer};
use crate::workspace::shared::{self, Shared};
use crate::{files, gate, git, prompt, workspace};

/// What a run is asked to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    Backlog,
    Todos,
    Directive(String),
    Audits(Vec<String>),
    /// Run every check, and no agent.
    Validate,
}

#[derive(Clone, Debug)]
pub struct Limits {
    pub iterations: Option<u64>,
    pub attempts: u32,
    pub dollars: Option<f64>,
    pub tokens: Option<u64>,
    pub time: Option<Duration>,
    /// How many failed iterations in a row end the run.
    pub aborts: Option<u32>,
    pub continue_on_timeout: bool,
}

pub struct Options {
    /// An absolute path without links. It need not exist yet.
    pub project: PathBuf,
    pub home: Home,
    pub user_config: Layer,
    pub request: Request,
    pub spec: Option<PathBuf>,
    pub filter: Filter,
    pub limits: Limits,
    pub timeouts: Timeouts,
    pub agents: Agents,
    pub jobs: u32,
    pub isolate: bool,
    pub branch: Option<String>,
    pub push: Option<Push>,
    pub review_all: bool,
    pub retry: Vec<String>,
    pub approve: Vec<String>,
    pub shared: Option<Shared>,
    pub secrets: Arc<Secrets>,
    /// Reserves a transcript's number, no lower than the one given.
    pub claim_iteration: Box<dyn Fn(u64) -> Result<u64, files::Error>>,
}

/// Why a run ended. Each text is a sentence for the user.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Finished(String),
    /// At a limit that the user set, or on `--stop`.
    Limit(String),
    Interrupted,
    /// The agent failed in a way that ends the run, or in every iteration.
    Failed(Ending, String),
    /// A usage limit outlasts the run.
    Outlasted(String),
    /// Work remains, and none of it can proceed.
    Stuck(String),
    /// Checks failed outside any attempt, or aidd itself could not go on.
    Broken(String),
}

impl End {
    pub fn reason(&self) -> &str {
        match self {
            Self::Interrupted => "Interrupted. Unfinished work is kept for the next run.",
            Self::Finished(reason)
            | Self::Limit(reason)
            | Self::Failed(_, reason)
            | Self::Outlasted(reason)
            | Self::Stuck(reason)
            | Self::Broken(reason) => reason,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The arguments do not fit the project. Nothing has been written.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Refused(String),
    #[error("the run was interrupted")]
    Cancelled,
    #[error(transparent)]
    Check(gate::Error),
    #[error(transparent)]
    File(#[from] files::Error),
    #[error(transparent)]
    Git(#[from] git::Error),
    #[error(transparent)]
    Workspace(#[from] workspace::Error),
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Backlog(#[from] backlog::Error),
    #[error(transparent)]
    Shared(#[from] shared::Error),
    #[error(transparent)]
    Prompt(#[from] prompt::templates::Error),
}

impl From<gate::Error> for Error {
    fn from(error: gate::Error) -> Self {
        if matches!(error, gate::Error::Cancelled) { Self::Cancelled } else { Self::Check(error) }
    }
}
