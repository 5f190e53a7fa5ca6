//! An agent that did not finish, and what that means for the run.

use super::agents::Place;
use crate::backend::{Ending, Failure};

pub struct Setback {
    pub ending: Ending,
    pub place: Place,
    /// The provider's fault, not the work's.
    pub is_outage: bool,
}

/// Whether no later iteration could do better.
pub fn is_fatal(ending: &Ending) -> bool {
    matches!(ending, Ending::Failed(Failure::Permanent(_) | Failure::Unavailable(_)))
}

pub fn explain(ending: &Ending) -> String {
    match ending {
        Ending::Replied(_) => "The agent finished.".to_owned(),
        Ending::Failed(failure) => format!("The agent failed: {}.", failure.to_string().trim_end_matches('.')),
        Ending::TimedOut => "The agent timed out (--timeout).".to_owned(),
        Ending::Idle => "The agent was idle for too long (--idle-timeout).".to_owned(),
        Ending::Cancelled => "The agent was stopped.".to_owned(),
    }
}
