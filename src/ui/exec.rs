//! What `aidd exec` prints: the answer on stdout, and the way there on stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use super::console::write_json;
use super::render::{Detail, render};
use super::scrub::Holdback;
use super::{defuse, print};
use crate::config::secrets::Secrets;
use crate::event::{Event, Events, Record};
use crate::text::plain;

#[derive(Clone)]
pub struct View(Arc<Mutex<Printer>>);

struct Printer {
    json: bool,
    /// Text goes to stdout as it is written. A pipe gets only the answer, since a retry cannot take text back.
    live: bool,
    secrets: Secrets,
    /// Live text has left the cursor inside a line.
    mid_line: bool,
    /// Whether any of the text in hand was shown live.
    shown: bool,
    /// Text that is the answer, unless a call follows.
    held: Vec<Record>,
    holdback: Holdback,
    conversation: String,
}

impl View {
    pub fn new(json: bool, stream: bool) -> Self {
        Self(Arc::new(Mutex::new(Printer {
            json,
            live: stream && io::stdout().is_terminal(),
            secrets: Secrets::from_env(),
            mid_line: false,
            shown: false,
            held: Vec::new(),
            holdback: Holdback::default(),
            conversation: String::new(),
        })))
    }

    pub fn events(&self) -> Events {
        let view = self.clone();
        Events::new(move |record| view.0.lock().take(record))
    }

    pub fn answer(&self, text: &str) -> io::Result<()> {
        let printer = self.0.lock();
        if printer.json || printer.shown {
            return Ok(());
        }
        let text = if io::stdout().is_terminal() { plain(text) } else { text.into() };
        print::result(format!("{}\n", printer.secrets.mask(text.trim_end())))
    }
}

impl Printer {
    fn take(&mut self, record: Record) {
        for event in self.holdback.release(record.event, &self.secrets) {
            self.show(Record { event, ..record });
        }
    }

    fn show(&mut self, record: Record) {
        if self.json {
            return write_json(&record);
        }
        match &record.event {
            Event::RunStarted { run, .. } => self.conversation.clone_from(run),
            Event::TextDelta { text } if self.live => {
                let _ = write!(io::stdout(), "{text}").and(io::stdout().flush());
                (self.shown, self.mid_line) = (true, !text.ends_with('\n'));
            }
            Event::Text { .. } if !self.shown => self.held.push(record),
            Event::ToolUse { .. } => {
                self.shown = false;
                std::mem::take(&mut self.held).iter().chain([&record]).for_each(|record| self.aside(record));
            }
            Event::Thinking { .. } | Event::ToolResult { is_error: true, .. } | Event::Notice { .. } => {
                self.aside(&record)
            }
            Event::RunEnded(summary) if summary.usage.tokens.total() > 0 => {
                self.aside(&Record { event: Event::Usage(summary.usage), ..record });
                if !self.conversation.is_empty() {
                    print::tell(&format!("[CONVERSATION] {}", self.conversation));
                }
            }
            _ => {}
        }
    }

    fn aside(&mut self, record: &Record) {
        if std::mem::take(&mut self.mid_line) {
            print::say("");
        }
        for entry in render(record, Detail::Short) {
            print::tell(&defuse(&entry.to_string()));
        }
    }
}
