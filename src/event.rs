//! Everything that happens is one typed event. The console, transcripts and `--json` are views of them.

use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The kind of work that an iteration does. Agents see it as `AIDD_MODE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Initializer,
    Onboarding,
    Coding,
    Todo,
    Directive,
    Audit,
    Review,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Initializer => "initializer",
            Self::Onboarding => "onboarding",
            Self::Coding => "coding",
            Self::Todo => "todo",
            Self::Directive => "directive",
            Self::Audit => "audit",
            Self::Review => "review",
        }
    }
}

/// Token counts. `input` excludes what was read from or written to the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
}

impl Tokens {
    pub fn total(&self) -> u64 {
        [self.output, self.cache_read, self.cache_write].into_iter().fold(self.input, u64::saturating_add)
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
    }
}

/// Where a cost comes from, most certain first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The agent or the provider stated it.
    Reported,
    /// Tokens times the price list.
    Estimated,
    /// Some or all of it has no price, so the dollars are only a lower bound.
    Unknown,
}

/// A cost in dollars. The default is that of having done nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub dollars: f64,
    pub basis: Basis,
}

impl Cost {
    pub const UNKNOWN: Self = Self { dollars: 0.0, basis: Basis::Unknown };
}

impl Default for Cost {
    fn default() -> Self {
        Self { dollars: 0.0, basis: Basis::Reported }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = if self.dollars > 0.0 && self.dollars < 0.1 { 4 } else { 2 };
        match self.basis {
            Basis::Reported => write!(f, "${:.digits$} reported", self.dollars),
            Basis::Estimated => write!(f, "${:.digits$} estimated", self.dollars),
            Basis::Unknown if self.dollars > 0.0 => write!(f, "at least ${:.digits$}, the rest unknown", self.dollars),
            Basis::Unknown => f.write_str("cost unknown"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub tokens: Tokens,
    pub cost: Cost,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.cost.dollars += other.cost.dollars;
        self.cost.basis = self.cost.basis.max(other.cost.basis);
    }
}

/// How one run of a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Passed,
    Failed,
    /// Failed, then passed on its one retry.
    Flaky,
    /// Not valid shell, or it needs a tool that this machine lacks.
    Unrunnable,
}

impl CheckState {
    pub fn is_green(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky)
    }
}

/// Why a check is being run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Setup,
    /// On the last landed tree.
    Before,
    /// On an attempt.
    After,
    /// On an attempt's code, with the tests as they were before it.
    OldTests,
    Sweep,
}

/// What became of an iteration's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Committed, with a `verify` that failed before and passes now.
    Verified,
    /// Committed without such proof.
    Completed,
    /// A plan was committed.
    Planned,
    /// A review found for the work that it looked at.
    Approved,
    /// The gate refused it. The work stays for the next attempt.
    Rejected,
    /// Set aside on a branch.
    Blocked,
    /// The agent did not finish: a timeout, a crash, an outage or a stop. The work stays.
    Unfinished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}

/// Something that a person should look at after the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attention {
    /// A feature's id, a todo or a path.
    pub subject: String,
    pub reason: String,
}

/// The close of a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Why the run ended, as a sentence.
    pub reason: String,
    pub exit_code: u8,
    pub iterations: u64,
    pub seconds: f64,
    pub usage: Usage,
    /// Features done, and all features, in the whole backlog.
    pub done: usize,
    pub total: usize,
    /// What this run committed, with proof and without.
    pub verified: Vec<String>,
    pub unproven: Vec<String>,
    pub blocked: Vec<Attention>,
    pub attention: Vec<Attention>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    RunStarted {
        run: String,
        project: String,
        cli: String,
    },
    Progress {
        done: usize,
        blocked: usize,
        total: usize,
    },
    IterationStarted {
        mode: Mode,
        feature: Option<String>,
        title: String,
        attempt: u32,
        cli: String,
        model: Option<String>,
    },
    /// The prompt, as the agent received it.
    Prompt {
        text: String,
    },
    /// A whole block of the agent's reply.
    Text {
        text: String,
    },
    /// A fragment of a block that will follow whole as `Text`, for live views only.
    TextDelta {
        text: String,
    },
    Thinking {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Value,
    },
    ToolResult {
        id: String,
        output: String,
        is_error: bool,
    },
    /// Everything used since the agent started. Each one replaces the one before.
    Usage(Usage),
    /// A line that the agent printed outside its protocol.
    Output {
        text: String,
        stderr: bool,
    },
    /// A line of the backend's own JSON, kept beside the transcript.
    Raw {
        line: String,
    },
    Nudged {
        text: String,
    },
    Check {
        command: String,
        stage: Stage,
        state: CheckState,
        seconds: f64,
        output: String,
    },
    IterationEnded {
        outcome: Outcome,
        reason: String,
        commit: Option<String>,
        seconds: f64,
        usage: Usage,
    },
    /// A piece of work has been given up on, in an iteration or between two.
    Blocked {
        feature: Option<String>,
        title: String,
        reason: String,
        branch: Option<String>,
    },
    /// Nothing will happen before `until`.
    Waiting {
        until: DateTime<Utc>,
        reason: String,
    },
    Notice {
        level: Level,
        text: String,
    },
    RunEnded(Summary),
}

/// An event with its place and time: one line of `--json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub time: DateTime<Utc>,
    /// The number of the transcript that the event belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iteration: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<u32>,
    #[serde(flatten)]
    pub event: Event,
}

/// Where events are sent. Delivery is a direct call, so a slow view slows its source and nothing queues up.
#[derive(Clone)]
pub struct Events {
    sink: Arc<dyn Fn(Record) + Send + Sync>,
    iteration: Option<u64>,
    job: Option<u32>,
}

impl Events {
    pub fn new(sink: impl Fn(Record) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), iteration: None, job: None }
    }

    pub fn discard() -> Self {
        Self::new(drop)
    }

    pub fn in_iteration(&self, number: u64) -> Self {
        Self { iteration: Some(number), ..self.clone() }
    }

    pub fn iteration(&self) -> Option<u64> {
        self.iteration
    }

    pub fn in_job(&self, job: u32) -> Self {
        Self { job: Some(job), ..self.clone() }
    }

    /// A sender whose events are shown to `watch` on their way.
    pub fn tap(&self, watch: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        let sink = self.sink.clone();
        let sink = Arc::new(move |record: Record| {
            watch(&record.event);
            sink(record);
        });
        Self { sink, ..*self }
    }

    pub fn emit(&self, event: Event) {
        (self.sink)(Record { time: Utc::now(), iteration: self.iteration, job: self.job, event });
    }

    pub fn info(&self, text: impl Into<String>) {
        self.emit(Event::Notice { level: Level::Info, text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Notice { level: Level::Warning, text: text.into() });
    }
}
