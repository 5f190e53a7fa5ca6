//! Statuses and priorities, from every spelling in use.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Backlog,
    InProgress,
    /// Done, without proof.
    Completed,
    Verified,
    WaitingApproval,
    Blocked,
}

impl Status {
    pub const ALL: [Self; 6] =
        [Self::Verified, Self::Completed, Self::InProgress, Self::Backlog, Self::WaitingApproval, Self::Blocked];

    pub fn name(self) -> &'static str {
        match self {
            Self::Backlog => "backlog",
            Self::InProgress => "in_progress",
            Self::Completed => "completed",
            Self::Verified => "verified",
            Self::WaitingApproval => "waiting_approval",
            Self::Blocked => "blocked",
        }
    }

    pub fn is_done(self) -> bool {
        matches!(self, Self::Completed | Self::Verified)
    }

    /// Whether an agent may take the feature without a person's say.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Backlog | Self::InProgress)
    }

    /// Reads any spelling, whatever its case and separators.
    pub fn parse(spelling: &str) -> Option<Self> {
        Some(match letters(spelling).as_str() {
            "" | "backlog" | "pending" | "ready" | "open" | "todo" | "notstarted" => Self::Backlog,
            "inprogress" | "running" | "started" | "interrupted" => Self::InProgress,
            step if step.starts_with("pipeline") => Self::InProgress,
            "completed" | "complete" | "resolved" | "done" | "closed" => Self::Completed,
            "verified" => Self::Verified,
            "waitingapproval" | "review" => Self::WaitingApproval,
            "blocked" | "failed" | "mergeconflict" | "deferred" | "skipped" | "cancelled" | "canceled" => Self::Blocked,
            _ => return None,
        })
    }
}

/// The priority of a feature that states none.
pub(super) const DEFAULT_PRIORITY: i64 = 2;

/// Reads `3`, `3.0`, `P3` or `medium`.
pub(super) fn parse_priority(text: &str) -> Option<i64> {
    match text.trim().to_lowercase().as_str() {
        "critical" | "urgent" => Some(1),
        "high" => Some(2),
        "medium" | "normal" => Some(3),
        "low" => Some(4),
        number => number.trim_start_matches('p').parse::<f64>().ok().filter(|n| n.is_finite()).map(|n| n as i64),
    }
}

/// Only the letters and digits, in lower case, so that `In Progress`, `in_progress` and `inProgress` are one.
pub(super) fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
