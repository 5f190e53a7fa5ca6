//! What a script can answer.

use axum::http::HeaderMap;
use serde_json::Value;

use super::Request;

/// A model's turn, in no particular protocol.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Reasoning, sent with [`Request::signature`].
    pub thinking: Option<String>,
    pub text: String,
    /// Each call's tool and arguments.
    pub calls: Vec<(String, Value)>,
    /// It ran into the output limit.
    pub truncated: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Answer {
    /// Each call's id, tool and arguments.
    pub fn calls_in(&self, request: &Request) -> impl Iterator<Item = (String, &String, &Value)> {
        self.calls.iter().enumerate().map(|(index, (name, input))| (request.call_id(index), name, input))
    }
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Answer(Answer),
    Error(String),
    Raw(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub(super) content: Content,
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) cut_after: usize,
    pub(super) hangs: bool,
}

impl Reply {
    fn of(content: Content) -> Self {
        Self { content, status: 200, headers: HeaderMap::new(), cut_after: usize::MAX, hangs: false }
    }

    /// Text, reported as 100 tokens in and 10 out.
    pub fn text(text: impl Into<String>) -> Self {
        let answer = Answer { text: text.into(), input_tokens: 100, output_tokens: 10, ..Answer::default() };
        Self::of(Content::Answer(answer))
    }

    pub fn call(tool: &str, input: Value) -> Self {
        Self::text("").and_call(tool, input)
    }

    /// An HTTP error, with a body in the protocol's form.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self::of(Content::Error(message.into())).status(status)
    }

    /// A body of exactly these chunks; see [`super::frame`].
    pub fn raw(chunks: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::of(Content::Raw(chunks.into_iter().map(|chunk| chunk.to_string()).collect()))
    }

    /// Nothing, not even headers, until the client gives up.
    pub fn hang() -> Self {
        Self::of(Content::Raw(Vec::new())).then_hang()
    }

    pub fn and_call(self, tool: &str, input: Value) -> Self {
        self.with(|answer| answer.calls.push((tool.into(), input)))
    }

    pub fn thinking(self, text: &str) -> Self {
        self.with(|answer| answer.thinking = Some(text.into()))
    }

    pub fn truncated(self) -> Self {
        self.with(|answer| answer.truncated = true)
    }

    pub fn usage(self, input: u64, output: u64) -> Self {
        self.with(|answer| (answer.input_tokens, answer.output_tokens) = (input, output))
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.insert(name, value.to_string().parse().unwrap());
        self
    }

    /// Sends only the first `chunks` events.
    pub fn cut_after(self, chunks: usize) -> Self {
        Self { cut_after: chunks, ..self }
    }

    /// Keeps the connection open and silent after the last chunk.
    pub fn then_hang(self) -> Self {
        Self { hangs: true, ..self }
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Answer)) -> Self {
        if let Content::Answer(answer) = &mut self.content {
            change(answer);
        }
        self
    }
}
