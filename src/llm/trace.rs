//! `--trace`: every request and response, as JSON lines. Headers are left out and keys masked.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use chrono::Utc;
use serde_json::{Value, json};

use crate::config::secrets::Secrets;

#[derive(Clone, Debug)]
pub struct Trace {
    file: Arc<File>,
    secrets: Secrets,
}

impl Trace {
    pub fn new(file: File, secrets: Secrets) -> Self {
        Self { file: Arc::new(file), secrets }
    }

    /// `kind` is `request`, `status`, `event` or `body`.
    pub(super) fn record(&self, kind: &str, text: &str) {
        let text = self.secrets.mask(text);
        let data = serde_json::from_str::<Value>(&text).unwrap_or_else(|_| text.into());
        let line = format!("{}\n", json!({"time": Utc::now(), "type": kind, "data": data}));
        if let Err(error) = (&*self.file).write_all(line.as_bytes()) {
            tracing::warn!("cannot write the trace: {error}");
        }
    }
}
