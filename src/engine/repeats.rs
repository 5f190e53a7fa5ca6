//! Notices a model that keeps making the same failing call.

use std::collections::HashMap;

use crate::llm::Call;
use crate::text::digest;

const TOLD_AT: u32 = 3;
const STOPPED_AT: u32 = 5;
/// How many times as often a command may fail while it could be waiting for a background task.
const POLLING: u32 = 6;

/// Counts each call's failures since the last change, because running a red test again after an edit is no repeat.
#[derive(Default)]
pub(super) struct Repeats {
    /// By the call's digest: the count, and the round of calls in which it last rose.
    failures: HashMap<String, (u32, u64)>,
    round: u64,
    hopeless: Option<String>,
}

impl Repeats {
    /// Calls made together count once: the model has seen none of them fail.
    pub fn next_round(&mut self) {
        self.round += 1;
    }

    pub fn changed_something(&mut self) {
        self.failures.clear();
    }

    /// What to tell the model, if anything.
    pub fn failed(&mut self, call: &Call, may_be_polling: bool) -> Option<String> {
        let patience = if may_be_polling { POLLING } else { 1 };
        let key = digest(format!("{} {}", call.name, call.replayable_input()), 16);
        let (count, round) = self.failures.entry(key).or_default();
        *count += u32::from(std::mem::replace(round, self.round) != self.round);
        if *count >= STOPPED_AT * patience {
            self.hopeless = Some(call.name.clone());
        }
        (*count >= TOLD_AT * patience).then(|| {
            format!(
                "\n\nYou have repeated this same call {count} times, and it failed each time. Do something different, \
                 or say why the task cannot be done. If you keep repeating it you will be stopped."
            )
        })
    }

    /// The tool of a call that has failed too often.
    pub fn hopeless(&self) -> Option<&str> {
        self.hopeless.as_deref()
    }
}
