//! What an agent says about its own work. None of it is believed until the gate has run.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::backlog::{Feature, Status};
use crate::text::tail;

const LONGEST_TEXT: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub done: bool,
    /// Why the work cannot be done.
    pub blocked: Option<String>,
    pub notes: Option<Value>,
    /// For a feature that had none.
    pub verify: Option<String>,
    pub dispute: Option<Dispute>,
    pub reply: String,
    /// Protected paths that the agent changed.
    pub trespassed: Vec<String>,
    /// A test runner's settings that it wrote, and had git ignore.
    pub hidden: Vec<String>,
    /// Whether it wrote files that cannot be committed.
    pub leaves_files: bool,
    /// The user's uncommitted files that it changed.
    pub user_files: Vec<String>,
    pub cli: String,
    pub model: Option<String>,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispute {
    pub feature: String,
    pub reason: String,
    /// The agent's suggestion.
    pub verify: Option<String>,
}

impl Claim {
    /// What the agent changed in its feature's file.
    pub fn in_feature(given: &Feature, returned: &Feature) -> Self {
        let changed = |key| returned.get(key).filter(|value| Some(value) != given.get(key).as_ref());
        let text = |value: Option<&Value>| Some(value?.as_str()?.trim().to_owned()).filter(|text| !text.is_empty());
        let status = returned.stated_status();
        let notes = changed("notes").map(|_| returned.notes());
        let reason =
            notes.or_else(|| ["reason", "blocked_reason", "error"].iter().find_map(|key| text(changed(key).as_ref())));
        let dispute = changed("dispute").and_then(|dispute| {
            Some(Dispute {
                feature: text(dispute.get("feature")).unwrap_or_else(|| given.id.clone()),
                reason: text(dispute.get("reason").or(Some(&dispute)))?,
                verify: text(dispute.get("verify")),
            })
        });
        Self {
            done: returned.status.is_done() || status.is_some_and(Status::is_done),
            blocked: reason.filter(|reason| status == Some(Status::Blocked) && !reason.trim().is_empty()),
            notes: changed("notes"),
            verify: returned.verify.clone().filter(|_| given.verify.is_none()),
            dispute,
            ..Self::default()
        }
    }

    pub fn hear(&mut self, reply: &str) {
        self.reply = tail(reply.trim(), LONGEST_TEXT).to_owned();
        let last = self.reply.lines().next_back().unwrap_or_default().trim_matches(['*', '`', ' ']);
        let reason = last.strip_prefix("BLOCKED:").map(|reason| reason.trim_matches(['*', '`', ' ']).to_owned());
        self.blocked = self.blocked.take().or(reason.filter(|reason| !reason.is_empty()));
    }
}
