//! The loop's settings that can also come from the environment and from config files.

mod precedence;
mod span;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use span::Span;

use super::Error;
use super::engine::EngineFlags;
use crate::backend::Cli;
use crate::config::Home;
use crate::config::rules::List;
use crate::workspace::shared::Shared;

const MAX_JOBS: u32 = 64;

/// A field's name is its key in `config.toml`.
#[derive(clap::Args, Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The coding agent [default: opencode if installed, else builtin if a provider is set up, else any installed]
    #[arg(long, env = "AIDD_CLI", ignore_case = true, help_heading = "Agent")]
    pub cli: Option<Cli>,
    /// With --cli command: a shell command that gets the prompt on stdin, and exits 0 when it has finished
    #[arg(long, env = "AIDD_AGENT_COMMAND", value_name = "SHELL", help_heading = "Agent")]
    pub agent_command: Option<String>,
    /// The model [default: the agent's own]
    #[arg(long, env = "AIDD_MODEL", help_heading = "Agent")]
    pub model: Option<String>,
    /// The model for planning and onboarding
    #[arg(long, env = "AIDD_INIT_MODEL", value_name = "MODEL", help_heading = "Agent")]
    pub init_model: Option<String>,
    /// The model for features, todos and --prompt
    #[arg(long, env = "AIDD_CODE_MODEL", value_name = "MODEL", help_heading = "Agent")]
    pub code_model: Option<String>,
    /// The model for audits
    #[arg(long, env = "AIDD_AUDIT_MODEL", value_name = "MODEL", help_heading = "Agent")]
    pub audit_model: Option<String>,
    /// The model for every attempt after the first
    #[arg(long, env = "AIDD_ESCALATE_MODEL", value_name = "MODEL", help_heading = "Agent")]
    pub escalate_model: Option<String>,
    /// Agents to move to, in order, during a usage limit or an outage
    #[arg(long, env = "AIDD_FALLBACK", value_name = "CLI[:MODEL],...", help_heading = "Agent")]
    #[serde(deserialize_with = "joined")]
    pub fallback: Option<String>,
    /// Have every attempt reviewed, not only those that the checks cannot settle
    #[arg(long, env = "AIDD_REVIEW", switch(), help_heading = "Agent")]
    pub review: Option<bool>,
    /// The model for reviews
    #[arg(long, env = "AIDD_REVIEW_MODEL", value_name = "MODEL", help_heading = "Agent")]
    pub review_model: Option<String>,
    /// The agent for reviews
    #[arg(long, env = "AIDD_REVIEW_CLI", value_name = "CLI", hide_possible_values = true, help_heading = "Agent")]
    pub review_cli: Option<Cli>,

    /// End the run after this many iterations
    #[arg(long, env = "AIDD_MAX_ITERATIONS", value_name = "N", help_heading = "Limits")]
    pub max_iterations: Option<u64>,
    /// Block a feature after this many rejected attempts [default: 3]
    #[arg(long, env = "AIDD_MAX_ATTEMPTS", value_name = "N", help_heading = "Limits")]
    pub max_attempts: Option<u32>,
    /// End the run once it has cost this much
    #[arg(long, env = "AIDD_MAX_COST", value_name = "DOLLARS", help_heading = "Limits")]
    pub max_cost: Option<f64>,
    /// End the run once it has used this many tokens, cached ones included
    #[arg(long, env = "AIDD_MAX_TOKENS", value_name = "N", help_heading = "Limits")]
    pub max_tokens: Option<u64>,
    /// End the run after this long: seconds, or such as 90m or 8h
    #[arg(long, env = "AIDD_MAX_TIME", value_name = "TIME", help_heading = "Limits")]
    pub max_time: Option<Span>,
    /// End an iteration after this long [default: 600, not counting up to an hour of busy tools]
    #[arg(long, env = "AIDD_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    pub timeout: Option<Span>,
    /// End an agent that has been idle this long; 0 never does [default: 360]
    #[arg(long, env = "AIDD_IDLE_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    pub idle_timeout: Option<Span>,
    /// Nudge an agent that has been idle this long; 0 never does [default: 180]
    #[arg(long, env = "AIDD_IDLE_NUDGE_TIMEOUT", value_name = "TIME", help_heading = "Limits")]
    pub idle_nudge_timeout: Option<Span>,
    /// End the run after this many failed iterations in a row [default: 0, never]
    #[arg(long, env = "AIDD_QUIT_ON_ABORT", value_name = "N", help_heading = "Limits")]
    pub quit_on_abort: Option<u32>,
    /// Do not count timeouts towards --quit-on-abort
    #[arg(long, env = "AIDD_CONTINUE_ON_TIMEOUT", switch(), help_heading = "Limits")]
    pub continue_on_timeout: Option<bool>,

    /// Build this many independent features at once, each in a worktree [default: 1]
    #[arg(long, short, env = "AIDD_JOBS", value_name = "N", help_heading = "Workspace")]
    pub jobs: Option<u32>,
    /// Work in a worktree even with one job, so that you can go on working
    #[arg(long, env = "AIDD_ISOLATE", switch(), help_heading = "Workspace")]
    pub isolate: Option<bool>,
    /// Land the work on this branch, and leave yours alone
    #[arg(long, env = "AIDD_BRANCH", value_name = "NAME", help_heading = "Workspace")]
    pub branch: Option<String>,
    /// Resume from origin, and push to it after each landing and at the end; never with force
    #[arg(long, env = "AIDD_PUSH", switch(), help_heading = "Workspace")]
    pub push: Option<bool>,
    /// Give up on one fetch or push after this long [default: 300]
    #[arg(long, env = "AIDD_PUSH_TIMEOUT", value_name = "TIME", help_heading = "Workspace")]
    pub push_timeout: Option<Span>,
    /// The list of shared directories [default: copydirs.txt in AIDD_HOME, or beside aidd]
    #[arg(long, env = "AIDD_COPYDIRS", value_name = "FILE", help_heading = "Workspace")]
    pub copydirs: Option<PathBuf>,
    /// A shell command that gets a JSON event on stdin when the run ends, work is blocked or a long wait begins
    #[arg(long, env = "AIDD_NOTIFY_COMMAND", value_name = "SHELL", help_heading = "Output")]
    pub notify_command: Option<String>,
    /// Keep escape codes and redraws in transcripts
    #[arg(long, env = "AIDD_NO_CLEAN", switch(), help_heading = "Output")]
    pub no_clean: Option<bool>,
}

impl Settings {
    /// These flags, with the agent that other flags imply.
    pub fn with_implied_agent(&self, engine: &EngineFlags) -> Result<Self, Error> {
        let names_server = engine.server.is_given();
        let may_use_builtin = self.fallback.is_some() || self.review_cli.is_some();
        let cli = match self.cli {
            None if names_server => Some(Cli::Builtin),
            None if self.agent_command.is_some() && !may_use_builtin => Some(Cli::Command),
            Some(cli) if cli != Cli::Builtin && names_server && !may_use_builtin => {
                let name = cli.name();
                return Err(Error::usage(format!("--provider and --base-url are for --cli builtin, not {name}")));
            }
            named => named,
        };
        Ok(Self { cli, ..self.clone() })
    }

    pub fn shared_directories(&self, home: &Home) -> Result<Option<Shared>, Error> {
        let beside = std::env::current_exe().ok().map(|program| program.with_file_name("copydirs.txt"));
        let usual = [home.config.join("copydirs.txt")].into_iter().chain(beside).find(|list| list.is_file());
        self.copydirs.clone().or(usual).map(|list| Shared::read(&list, &home.user)).transpose().map_err(Error::usage)
    }

    fn check(&self) -> Result<(), String> {
        let is_zero = |span: Option<Span>| span.is_some_and(|span| span.0.is_zero());
        let zeros = [
            ("--max-iterations", self.max_iterations == Some(0)),
            ("--max-attempts", self.max_attempts == Some(0)),
            ("--max-tokens", self.max_tokens == Some(0)),
            ("--max-cost", self.max_cost.is_some_and(|dollars| !(dollars.is_finite() && dollars > 0.0))),
            ("--max-time", is_zero(self.max_time)),
            ("--timeout", is_zero(self.timeout)),
            ("--push-timeout", is_zero(self.push_timeout)),
        ];
        if let Some((flag, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return Err(format!("{flag} must be more than 0"));
        }
        match self.jobs {
            Some(jobs) if !(1..=MAX_JOBS).contains(&jobs) => Err(format!("--jobs must be from 1 to {MAX_JOBS}")),
            _ => Ok(()),
        }
    }
}

trait Switch {
    /// A flag without a value whose variable can also say no, which is not the same as saying nothing.
    fn switch(self) -> Self;
}

impl Switch for clap::Arg {
    fn switch(self) -> Self {
        self.num_args(0).default_missing_value("true").value_parser(clap::builder::FalseyValueParser::new())
    }
}

fn joined<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<List>::deserialize(from)?.map(|list| list.0.join(",")))
}
