//! The loop's settings that can also come from the environment and from config files, and their precedence.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Error;
use crate::backend::Cli;
use crate::config::rules::List;
use crate::config::{Home, Layer, Layers, keys};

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
    #[arg(long, env = "AIDD_REVIEW", value_parser = clap::builder::FalseyValueParser::new(), help_heading = "Agent")]
    pub review: bool,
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
    #[arg(long, env = "AIDD_CONTINUE_ON_TIMEOUT", help_heading = "Limits")]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    pub continue_on_timeout: bool,

    /// Build this many independent features at once, each in a worktree [default: 1]
    #[arg(long, short, env = "AIDD_JOBS", value_name = "N", help_heading = "Workspace")]
    pub jobs: Option<u32>,
    /// Work in a worktree even with one job, so that you can go on working
    #[arg(long, env = "AIDD_ISOLATE", value_parser = clap::builder::FalseyValueParser::new())]
    #[arg(help_heading = "Workspace")]
    pub isolate: bool,
    /// Land the work on this branch, and leave yours alone
    #[arg(long, env = "AIDD_BRANCH", value_name = "NAME", help_heading = "Workspace")]
    pub branch: Option<String>,
    /// Resume from origin, and push to it after each landing and at the end; never with force
    #[arg(long, env = "AIDD_PUSH", value_parser = clap::builder::FalseyValueParser::new())]
    #[arg(help_heading = "Workspace")]
    pub push: bool,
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
    #[arg(long, env = "AIDD_NO_CLEAN", value_parser = clap::builder::FalseyValueParser::new(), help_heading = "Output")]
    pub no_clean: bool,
}

impl Settings {
    /// Fills in what the flags and the environment left open: from the project's config, then the user's.
    /// Also returns warnings about the files.
    pub fn over(&self, layers: &Layers) -> Result<(Self, Vec<String>), Error> {
        let unknown = Self::check_keys(layers)?;
        self.merged_over(layers).map(|(settings, warnings)| (settings, [unknown, warnings].concat()))
    }

    /// Like [`over`](Self::over), without a look at unknown keys.
    pub fn merged_over(&self, layers: &Layers) -> Result<(Self, Vec<String>), Error> {
        let (mut merged, mut warnings) = (Map::new(), Vec::new());
        let mut flags = fields(self);
        flags.retain(|_, value| !value.is_null() && *value != false);
        overlay(&mut merged, Self::given_in(&layers.user)?);
        let mut project = Self::given_in(&layers.project)?;
        // Only the built-in agent is sandboxed, so a project cannot choose another where the user would have had it.
        let chosen = flags.get("cli").or(merged.get("cli"));
        let is_chosen = chosen.is_some_and(|cli| cli == Cli::Builtin.name());
        let is_default = || -> Result<bool, Error> {
            Ok(chosen.is_none() && super::agents::default_cli(&Home::from_env()?, layers)? == Some(Cli::Builtin))
        };
        let mut forbidden = ["copydirs", "push", "notify_command"].map(|key| (key, "a project cannot set it")).to_vec();
        if is_chosen || project.contains_key("agent_command") && is_default()? {
            project.retain(|key, value| !(key == "cli" && value == Cli::Builtin.name()));
            let keys = ["cli", "agent_command", "review_cli", "fallback"];
            forbidden.extend(keys.map(|key| (key, "it would take the work out of the sandbox; give it as a flag")));
        }
        for (key, why) in forbidden {
            if project.remove(key).is_some() {
                warnings.push(format!("`{key}` in {} is ignored: {why}", layers.project.path.display()));
                // The models were named for that agent.
                project.retain(|other, _| key != "cli" || !other.ends_with("model"));
            }
        }
        overlay(&mut merged, project);
        overlay(&mut merged, flags);
        let settings = Self::deserialize(Value::Object(merged)).map_err(Error::usage)?;
        settings.check().map_err(Error::usage)?;
        Ok((settings, warnings))
    }

    /// Fails on a misspelt key in either file, and returns a warning for each other unknown one.
    pub fn check_keys(layers: &Layers) -> Result<Vec<String>, Error> {
        let names: Vec<_> = fields(&Self::default()).keys().cloned().collect();
        let check = |layer| keys::check(layer, &names).map_err(Error::usage);
        Ok([check(&layers.user)?, check(&layers.project)?].concat())
    }

    fn given_in(layer: &Layer) -> Result<Map<String, Value>, Error> {
        let (mut settings, table): (Self, toml::Table) =
            (layer.parse().map_err(Error::usage)?, layer.parse().map_err(Error::usage)?);
        settings.check().map_err(|fault| Error::usage(format!("{}: {fault}", layer.path.display())))?;
        settings.copydirs = settings.copydirs.map(|path| layer.path.with_file_name("").join(path));
        Ok(fields(&settings).into_iter().filter(|(key, _)| table.contains_key(key)).collect())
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

fn fields(settings: &Settings) -> Map<String, Value> {
    match serde_json::to_value(settings) {
        Ok(Value::Object(fields)) => fields,
        _ => Map::new(),
    }
}

fn overlay(lower: &mut Map<String, Value>, higher: Map<String, Value>) {
    // Models that were named for one agent mean nothing to another, and a nearer `model` outranks them all.
    if lower.get("cli").zip(higher.get("cli")).is_some_and(|(lower, higher)| lower != higher) {
        lower.retain(|key, _| !key.ends_with("model"));
    } else if higher.contains_key("model") {
        lower.retain(|key, _| key != "init_model" && key != "code_model");
    }
    lower.extend(higher);
}

fn joined<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<List>::deserialize(from)?.map(|list| list.0.join(",")))
}

/// A length of time: seconds, or such as `90m` or `1h 30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let span = seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok());
        let span = span.filter(|span| *span <= Duration::from_hours(24 * 366));
        span.map(Self)
            .ok_or_else(|| format!("`{text}` is not a time of up to a year; give seconds, or such as 90m or 8h"))
    }
}

impl Serialize for Span {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_f64(self.0.as_secs_f64())
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(from)?;
        value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse().map_err(serde::de::Error::custom)
    }
}
