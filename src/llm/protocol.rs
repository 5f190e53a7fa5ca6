//! What each protocol has to provide.

use serde_json::Value;

use super::error::Complaint;
use super::json::{count, without_cache};
use super::{Call, Effort, Error, History, Message, Stop, Watch};
use crate::config::providers::Settings;
use crate::event::Tokens;

/// What a request asks for, besides the conversation.
pub(super) struct Ask<'a> {
    pub model: &'a str,
    pub settings: &'a Settings,
    pub effort: Option<Effort>,
    pub show_thinking: bool,
    pub fallbacks: bool,
    pub stream: bool,
    /// The model takes a thinking budget instead of an effort.
    pub thinking_budget: bool,
}

pub(super) trait Protocol {
    /// The path below `/v1`.
    fn path(&self) -> &'static str;

    /// The field that lists the conversation.
    fn history_field(&self) -> &'static str;

    /// A request without the history's messages. Its history field lists what has to come before them.
    fn request(&self, ask: &Ask, history: &History) -> Value;

    /// The entries for one message. Those of the model's own turns are replayed instead.
    fn encode(&self, message: &Message) -> Vec<Value>;

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Puts one answer together.
pub(super) trait Decoder {
    /// Takes one event of a stream. True if it is the last.
    fn event(&mut self, event: Value, watch: Watch) -> Result<bool, Fault>;

    /// Takes an answer that was not streamed.
    fn whole(&mut self, body: Value, watch: Watch) -> Result<(), Fault>;

    /// Whether the answer is complete, should the stream end here, with or without `[DONE]`.
    fn may_end(&self, _said_done: bool) -> bool {
        false
    }

    /// What has been used so far, as far as the server has said.
    fn bills(&self) -> Vec<Bill>;

    /// `serial` is different for each turn of a conversation, for ids that have to be made up.
    fn finish(self: Box<Self>, serial: usize) -> Result<Decoded, Error>;
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Decoded {
    pub text: String,
    pub calls: Vec<Call>,
    pub native: Vec<Value>,
    pub stop: Stop,
    /// The model that answered in place of one that refused.
    pub substitute: Option<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Bill {
    /// If it is not the one that was asked.
    pub model: Option<String>,
    pub tokens: Tokens,
    pub dollars: Option<f64>,
}

impl Bill {
    /// OpenAI's two forms, in which the input includes the cached tokens.
    pub fn inclusive(usage: &Value, input: &str, output: &str) -> Option<Self> {
        let details = &usage[format!("{input}_details")];
        let cache_read = count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
        let cache_write = count(&details["cache_write_tokens"]);
        let (input, output) = (usage[input].as_u64()?, count(&usage[output]));
        let tokens = without_cache(Tokens { input, output, cache_read, cache_write });
        Some(Self { model: None, tokens, dollars: usage["cost"].as_f64().filter(|dollars| *dollars >= 0.0) })
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Fault {
    Stated(Complaint),
    Other(Error),
}

impl Fault {
    pub fn in_stream(error: &Value) -> Self {
        Self::Stated(Complaint::new(None, error))
    }

    pub fn outage(message: impl Into<String>) -> Self {
        Self::Other(Error::Outage(message.into()))
    }
}
