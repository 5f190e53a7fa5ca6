//! Exit codes. Users' scripts depend on them.

use crate::backend::{Ending, Failure};
use crate::driver::End;
use crate::{engine, llm};

pub const OK: u8 = 0;
pub const GENERAL: u8 = 1;
pub const USAGE: u8 = 2;
pub const NO_ASSISTANT: u8 = 70;
pub const IDLE: u8 = 71;
pub const PROVIDER: u8 = 72;
pub const USAGE_LIMIT: u8 = 74;
pub const STUCK: u8 = 75;
pub const TIMEOUT: u8 = 124;

pub fn of_run(end: &End) -> u8 {
    match end {
        End::Finished(_) | End::Limit(_) => OK,
        End::Broken(_) => GENERAL,
        End::Stuck(_) => STUCK,
        End::Outlasted(_) => USAGE_LIMIT,
        End::Interrupted => TIMEOUT,
        End::Failed(ending, _) => match ending {
            Ending::Failed(Failure::Unavailable(_) | Failure::NoReply) => NO_ASSISTANT,
            Ending::Failed(Failure::Permanent(_) | Failure::Outage(_) | Failure::Provider(_)) => PROVIDER,
            Ending::Failed(Failure::Limited { .. }) => USAGE_LIMIT,
            Ending::Failed(Failure::Exited { .. }) | Ending::Replied(_) => GENERAL,
            Ending::Failed(Failure::Signalled(_)) | Ending::TimedOut | Ending::Cancelled => TIMEOUT,
            Ending::Idle => IDLE,
        },
    }
}

pub fn of_turn(error: &engine::Error) -> u8 {
    match error {
        engine::Error::Interrupted => TIMEOUT,
        engine::Error::Model(llm::Error::Limited { .. }) => USAGE_LIMIT,
        engine::Error::Model(_) | engine::Error::CutOff => PROVIDER,
        engine::Error::NoReply => NO_ASSISTANT,
        engine::Error::Conversation(_) | engine::Error::Repeating(_) => GENERAL,
    }
}
