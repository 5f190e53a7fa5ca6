//! Lenient readers for what servers and agent CLIs send. What is missing or of another type reads as empty.

use serde_json::Value;

use crate::event::Tokens;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Adds a streamed piece to the string in `field`.
pub fn append(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        _ => *field = piece.into(),
    }
}

/// A call's arguments, which some servers send as an object instead of its text.
pub fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Reads input, output, cache reads and cache writes from the fields of those names.
pub fn tokens(usage: &Value, names: [&str; 4]) -> Tokens {
    let [input, output, cache_read, cache_write] = names.map(|name| count(&usage[name]));
    Tokens { input, output, cache_read, cache_write }
}

/// For an input count that includes the cache's.
pub fn without_cache(tokens: Tokens) -> Tokens {
    Tokens { input: tokens.input.saturating_sub(tokens.cache_read).saturating_sub(tokens.cache_write), ..tokens }
}
