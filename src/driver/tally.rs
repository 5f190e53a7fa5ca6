//! What a piece of work has cost so far, and what proves it. A feature keeps this under its key `aidd`.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::backlog::Feature;
use crate::event::{CheckState, Usage};

/// No piece of work gets more iterations than this, whatever ended them.
pub const MAX_ITERATIONS: u32 = 10;

const KEY: &str = "aidd";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Attempts that have been judged, the one that landed included.
    pub attempts: u32,
    pub iterations: u32,
    pub seconds: f64,
    pub usage: Usage,
    /// What the next prompt should say went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Why it is blocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The branch that holds its unfinished work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The feature whose agent proposed this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proposed_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// Earlier `verify` commands that a review replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub amendments: Vec<Amendment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub time: DateTime<Utc>,
    pub run: String,
    pub iteration: u64,
    /// The commit that the work landed on. Its own commit is this one's child, and holds this file.
    pub parent: String,
    pub cli: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Checked>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Checked>,
    /// The reason that a review gave for approving.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub review: Option<String>,
    /// Existing tests and runner configuration that the work changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_tests: Vec<String>,
    /// Uncommitted files of the user's that the work built on, and that were committed whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub user_files: Vec<String>,
}

/// One command's results before and after the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checked {
    pub command: String,
    pub before: CheckState,
    pub after: CheckState,
    #[serde(default)]
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Amendment {
    pub from: String,
    pub reason: String,
    /// The feature whose agent disputed it.
    pub disputed_by: String,
}

impl Tally {
    pub fn of(feature: &Feature) -> Self {
        feature.get(KEY).and_then(|value| Self::deserialize(value).ok()).unwrap_or_default()
    }

    pub fn store_in(&self, feature: &mut Feature) {
        if *self == Self::default() {
            feature.remove(KEY);
        } else {
            let rounded = Self { seconds: hundredths(self.seconds), ..self.clone() };
            feature.set(KEY, serde_json::to_value(rounded).unwrap_or_default());
        }
    }

    /// The reason, and where the work is.
    pub fn why_blocked(&self) -> String {
        let reason = self.reason.as_deref().unwrap_or("No reason is recorded.").replace('\n', " ");
        let branch = self.branch.as_ref().map(|branch| format!(" The work is on the branch {branch}."));
        format!("{}.{}", reason.trim_end_matches(['.', ' ']), branch.unwrap_or_default())
    }

    /// A fresh set of attempts for work that a person has reopened. What it has cost still counts.
    pub fn reopen(&mut self) {
        (self.attempts, self.iterations) = (0, 0);
        self.failure = self.failure.take().or(self.reason.take());
        self.reason = None;
    }
}

pub(super) fn hundredths(seconds: f64) -> f64 {
    (seconds * 100.0).round() / 100.0
}
