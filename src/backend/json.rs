//! Lenient readers for the CLIs' messages, whose shapes change from release to release, and JSON-RPC's envelopes.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

pub(super) use crate::llm::json::{count, list, text, tokens, without_cache};

/// The error for a request that needs a person.
pub const UNATTENDED: &str = "aidd runs unattended and cannot answer this";

/// A string, or the text in a list of strings or blocks.
pub fn joined(content: &Value) -> String {
    let parts = list(content).iter();
    let parts =
        parts.filter_map(|part| [part, &part["text"], &part["content"]["text"]].into_iter().find_map(Value::as_str));
    content.as_str().map_or_else(|| parts.collect::<Vec<_>>().join("\n"), str::to_owned)
}

/// Seconds since 1970.
pub fn time(value: &Value) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(value.as_f64()? as i64, 0)
}

/// An error's message, which may itself be the provider's JSON.
pub fn error_body(message: &str) -> Value {
    serde_json::from_str(message).unwrap_or_else(|_| message.into())
}

/// Numbers JSON-RPC requests, and remembers the method of each until it is answered.
#[derive(Default)]
pub struct Calls {
    count: u64,
    waiting: Vec<(u64, &'static str)>,
}

pub enum Rpc<'a> {
    Notification {
        method: &'a str,
        params: &'a Value,
    },
    Request {
        id: &'a Value,
        method: &'a str,
        params: &'a Value,
    },
    /// The result or the error of an earlier call of `method`.
    Answer {
        method: &'static str,
        result: Result<&'a Value, &'a Value>,
    },
}

impl Calls {
    pub fn request(&mut self, method: &'static str, params: Value) -> Value {
        self.count += 1;
        self.waiting.push((self.count, method));
        json!({"jsonrpc": "2.0", "id": self.count, "method": method, "params": params})
    }

    pub fn read<'a>(&mut self, message: &'a Value) -> Option<Rpc<'a>> {
        let params = &message["params"];
        Some(match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(id)) => Rpc::Request { id, method, params },
            (Some(method), None) => Rpc::Notification { method, params },
            (None, id) => {
                let index = self.waiting.iter().position(|(number, _)| id.is_some_and(|id| id == number))?;
                let error = message.get("error").filter(|error| !error.is_null());
                Rpc::Answer { method: self.waiting.remove(index).1, result: error.map_or(Ok(&message["result"]), Err) }
            }
        })
    }
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

pub fn answer(id: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "result": result})
}

pub fn refusal(id: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": UNATTENDED}})
}
