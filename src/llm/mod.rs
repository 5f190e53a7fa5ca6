//! Talks to models: one file per protocol, one client over them all, and what their tokens cost.

pub mod catalog;
mod chat;
mod client;
mod error;
mod history;
pub(crate) mod http;
mod image;
pub(crate) mod json;
mod messages;
mod meter;
mod options;
mod prices;
mod protocol;
mod responses;
#[cfg(test)]
mod tests;
mod trace;

use futures_util::future::LocalBoxFuture;

pub use client::Client;
pub use error::Error;
pub use history::{Call, CallResult, History, Message, Prompt, Tool, Turn};
pub use image::Image;
pub use options::{Effort, Options};
pub use prices::Prices;
pub use trace::Trace;
pub(crate) use {error::Complaint, messages::USAGE as MESSAGES_USAGE};

use crate::event::Usage;

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    /// It has finished, or waits for the results of its calls.
    #[default]
    Complete,
    /// It ran into the output limit, so its calls may be incomplete.
    Truncated,
    /// The provider broke the turn off, and goes on when it is sent back.
    Paused,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub turn: Turn,
    pub stop: Stop,
    /// The size of the conversation in tokens, this answer included.
    pub context: u64,
}

/// What happens while an answer is on its way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress<'a> {
    Thinking(&'a str),
    Text(&'a str),
    /// The model wrote something that is not shown, such as a call's arguments.
    Writing,
    /// One request has ended, well or badly, and used this much.
    Spent(Usage),
    Notice(&'a str),
}

pub type Watch<'a> = &'a dyn Fn(Progress);

pub trait Model {
    fn provider(&self) -> &str;

    fn id(&self) -> &str;

    /// In tokens, if it is known.
    fn context_window(&self) -> Option<u64>;

    /// The next turn of `history`, after any retries. Dropping the future breaks off the request.
    fn answer<'a>(&'a mut self, history: &'a History, watch: Watch<'a>) -> LocalBoxFuture<'a, Result<Answer, Error>>;
}
