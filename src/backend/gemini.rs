//! What Gemini CLI adds to the Agent Client Protocol.

use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::Failure;
use super::conversation::Conversation;
use super::json::{error_body, list, text};

pub fn configure(command: &mut Command, model: Option<&str>) {
    command.args(["--acp", "--skip-trust", "--approval-mode", "yolo"]);
    command.args(model.map(|model| format!("--model={model}")));
}

/// Handles a thought that is Gemini CLI's own notice of a retry: `[Retry 2/10] CAUSE. Retrying in 8s...`.
pub fn took_retry(thought: &Value, talk: &mut Conversation) -> bool {
    let notice = || {
        let (_, rest) = text(&thought["content"]["text"]).strip_prefix("[Retry ")?.split_once("] ")?;
        let (cause, seconds) = rest.strip_suffix("s...")?.rsplit_once(". Retrying in ")?;
        Some((cause, Duration::from_secs(seconds.parse().ok()?)))
    };
    let Some((cause, pause)) = notice() else { return thought["_meta"]["retry"] == true };
    let body = error_body(cause);
    let failure = match body["error"]["code"].as_u64() {
        None if cause.contains("fetch failed") => Failure::Outage(cause.to_owned()),
        status => talk.classify(status, &body),
    };
    talk.retrying(failure, Some(pause));
    true
}

/// A failed turn's HTTP status. Gemini CLI gives it as the code, but says 500 wherever it has lost the status.
pub fn status(error: &Value, talk: &Conversation) -> Option<u64> {
    let message = text(&error["message"]).to_lowercase();
    match error["code"].as_u64()? {
        500 if message.contains("not found") => Some(404),
        500 if message.contains("quota") || message.contains("exhausted") => Some(429),
        // A server's own 500 would have been retried.
        500 if !talk.is_retrying() => None,
        code => Some(code),
    }
}

/// The model that did all of a turn's work. The model `auto` may use several.
pub fn only_model(result: &Value) -> Option<&str> {
    match list(&result["_meta"]["quota"]["model_usage"]) {
        [only] => only["model"].as_str(),
        _ => None,
    }
}
