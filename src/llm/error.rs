//! How a request fails. Servers share no error codes, so their wording decides where the status cannot.

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::json::text;
use crate::text::{head, one_line};

const LONGEST_MESSAGE: usize = 1000;

const OVERFLOW: &[&str] = &[
    "too long",
    "context_length_exceeded",
    "context length",
    "context window",
    "context size",
    "context limit",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "reduce the length of the messages",
    "request_too_large",
];
const KEY: &[&str] = &["authentication_error", "invalid_api_key", "api key not valid", "valid api key"];
const BILLING: &[&str] = &["spend_limit_reached", "insufficient_quota", "billing_error", "credit balance"];
const MODEL: &[&str] = &["model_not_found", "not_found_error", "not a valid model", "invalid model"];
const LIMIT: &[&str] = &["rate_limit", "resource_exhausted"];
const TEMPLATE: &[&str] = &["jinja", "chat template", "does not support tools", "--enable-auto-tool-choice"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// No retry can help. The text includes the remedy.
    #[error("{0}")]
    Permanent(String),
    #[error("{message}")]
    Limited { message: String, resets_at: Option<DateTime<Utc>> },
    /// The provider is down, overloaded or out of reach, or its answer broke off.
    #[error("{0}")]
    Outage(String),
    #[error("the conversation does not fit the model's context window: {0}")]
    Overflow(String),
    #[error("the model refused: {0}")]
    Refused(String),
    /// The provider will not take this conversation, though it may take another.
    #[error("{0}")]
    Rejected(String),
}

impl Error {
    /// For a server that drops the start of a prompt instead of refusing it.
    pub(super) fn context_too_small(sign: &str) -> Self {
        Self::Permanent(format!(
            "{sign}, so the server's context size is too small and it cuts the prompt short; raise it to 64000 \
             tokens or more (OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp)"
        ))
    }

    pub(super) fn filtered() -> Self {
        Self::Refused("the provider's content filter stopped the answer".into())
    }

    /// Whether the same conversation might pass without its images. Servers that take none say so with any status.
    pub fn may_be_about_images(&self) -> bool {
        match self {
            Self::Rejected(_) | Self::Overflow(_) => true,
            Self::Permanent(text) | Self::Outage(text) => text.to_lowercase().contains(" image"),
            Self::Limited { .. } | Self::Refused(_) => false,
        }
    }

    pub(super) fn map_text(mut self, change: impl FnOnce(&str) -> String) -> Self {
        let (Self::Permanent(text)
        | Self::Limited { message: text, .. }
        | Self::Outage(text)
        | Self::Overflow(text)
        | Self::Refused(text)
        | Self::Rejected(text)) = &mut self;
        *text = change(text);
        self
    }
}

/// An error as a server stated it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Complaint {
    status: Option<u64>,
    message: String,
    /// The whole error, in lower case.
    wording: String,
}

impl Complaint {
    /// `body` is an error in any of the forms in use. One inside a stream has no HTTP `status`.
    pub fn new(status: Option<u16>, body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
        let stated = [&error["message"], error, &error["detail"]].into_iter().find_map(Value::as_str);
        let mut message = stated.map_or_else(|| error.to_string(), str::to_owned);
        // OpenRouter's own message is only "Provider returned error".
        message.extend([" ", text(&error["metadata"]["raw"])]);
        let code = error["code"].as_u64().filter(|code| (400..600).contains(code));
        Self { status: status.map(u64::from).or(code), message, wording: error.to_string().to_lowercase() }
    }

    pub fn is_about(&self, word: &str) -> bool {
        matches!(self.status, Some(400 | 422)) && self.wording.contains(word)
    }

    pub fn is_unknown_path(&self) -> bool {
        matches!(self.status, Some(404 | 405 | 501))
    }

    /// `key_remedy` says how to put a bad key right.
    pub fn classify(&self, provider: &str, key_remedy: &str) -> Error {
        let has = |signs: &[&str]| signs.iter().any(|sign| self.wording.contains(sign));
        let status = self.status.map(|status| format!(" {status}")).unwrap_or_default();
        let message = one_line(&self.message);
        let message = head(&message, LONGEST_MESSAGE).trim_end_matches('.');
        let said = format!("{provider} answered{status}: {message}");
        let permanent = |remedy: &str| Error::Permanent(format!("{said}; {remedy}"));
        let status = self.status.unwrap_or_default();
        match status {
            _ if status == 401 || has(KEY) => permanent(key_remedy),
            _ if status == 402 || has(BILLING) => permanent("check the account's credit and spending limits"),
            _ if status == 429 || has(LIMIT) => Error::Limited { message: said, resets_at: None },
            _ if has(&["no user query found"]) => Error::context_too_small(&said),
            // A gateway's "took too long" is a timeout.
            408 | 504 => Error::Outage(said),
            _ if status == 413 || has(OVERFLOW) => Error::Overflow(said),
            _ if status == 403 || has(&["permission_error"]) => permanent("check that the key may use this model"),
            _ if status == 404 || has(MODEL) => permanent("check --model and the base URL"),
            300..400 | 405 => permanent("check the base URL; redirects are not followed"),
            _ if has(TEMPLATE) => permanent("use a model and server settings that support tool calls"),
            409 | 500.. => Error::Outage(said),
            0 if !has(&["invalid_request_error", "invalid_prompt"]) => Error::Outage(said),
            _ => Error::Rejected(said),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_told_apart() {
        let cases = [
            (Some(401), json!("<html>no</html>"), "Permanent"),
            (Some(400), json!([{"error": {"code": 400, "message": "API key not valid."}}]), "Permanent"),
            (Some(429), json!({"error": {"details": {"error_code": "org_spend_limit_reached"}}}), "Permanent"),
            (Some(429), json!({"error": {"code": "insufficient_quota", "message": "x"}}), "Permanent"),
            (Some(429), json!({"error": {"message": "request too long for your tokens per minute"}}), "Limited"),
            (Some(400), json!({"error": {"message": "prompt is too long: 210000 tokens"}}), "Overflow"),
            (Some(400), json!({"error": {"message": "the request exceeds the available context size"}}), "Overflow"),
            (Some(500), json!({"error": "tools param requires --jinja flag"}), "Permanent"),
            (Some(504), json!("the upstream took too long"), "Outage"),
            (Some(400), json!({"error": {"message": "messages.1: bad block"}}), "Rejected"),
            (None, json!({"error": {"type": "overloaded_error", "message": "Overloaded"}}), "Outage"),
            (None, json!({"error": {"code": 400, "message": "x", "metadata": {"raw": "input too long"}}}), "Overflow"),
            (None, json!({"type": "error", "code": "rate_limit_exceeded", "message": "slow down"}), "Limited"),
        ];
        for (status, body, kind) in cases {
            let error = format!("{:?}", Complaint::new(status, &body).classify("p", "fix the key"));
            assert!(error.starts_with(kind), "{body} gave {error}");
        }
    }
}
