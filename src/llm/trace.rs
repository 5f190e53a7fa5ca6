//! `--trace`: every request and response, as JSON lines. Headers are left out and keys masked.

use std::cell::LazyCell;
use std::fs::File;
use std::io::Write;
use std::rc::Rc;

use chrono::Utc;
use serde_json::{Value, json};

use crate::config::secrets::Secrets;

type Open = Box<dyn FnOnce() -> Option<File>>;

#[derive(Clone)]
pub struct Trace {
    file: Rc<LazyCell<Option<File>, Open>>,
    secrets: Secrets,
}

impl Trace {
    /// `open` is called for the first request.
    pub fn new(secrets: Secrets, open: impl FnOnce() -> Option<File> + 'static) -> Self {
        Self { file: Rc::new(LazyCell::new(Box::new(open))), secrets }
    }

    /// `kind` is `request`, `status`, `event` or `body`.
    pub(super) fn record(&self, kind: &str, text: &str) {
        let Some(mut file) = Option::as_ref(&self.file) else { return };
        let text = self.secrets.mask(text);
        let data = serde_json::from_str::<Value>(&text).unwrap_or_else(|_| text.into());
        let line = format!("{}\n", json!({"time": Utc::now(), "type": kind, "data": data}));
        if let Err(error) = file.write_all(line.as_bytes()) {
            tracing::warn!("cannot write the trace: {error}");
        }
    }
}
