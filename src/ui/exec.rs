//! What `aidd exec` prints: the answer on stdout, and the way there on stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use super::{defuse, scrub};
use crate::config::secrets::Secrets;
use crate::event::{Event, Events, Level, Record};
use crate::plain::plain;

const WIDTH: usize = 160;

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
    held: String,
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
            held: String::new(),
            conversation: String::new(),
        })))
    }

    pub fn events(&self) -> Events {
        let view = self.clone();
        Events::new(move |record| view.printer().show(record))
    }

    pub fn answer(&self, text: &str) -> io::Result<()> {
        let printer = self.printer();
        if printer.json || printer.shown {
            return Ok(());
        }
        let text = if io::stdout().is_terminal() { plain(text) } else { text.into() };
        let text = printer.secrets.mask(text.trim_end());
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }

    fn printer(&self) -> MutexGuard<'_, Printer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Printer {
    fn show(&mut self, mut record: Record) {
        scrub(&mut record.event, &self.secrets);
        if self.json {
            let line = serde_json::to_string(&record).expect("an event is plain data");
            let _ = writeln!(io::stdout(), "{line}");
            return;
        }
        match record.event {
            Event::RunStarted { run, .. } => self.conversation = run,
            Event::TextDelta { text } if self.live => {
                let _ = write!(io::stdout(), "{text}").and(io::stdout().flush());
                (self.shown, self.mid_line) = (true, !text.ends_with('\n'));
            }
            Event::Text { text } if !self.shown => self.held.push_str(&text),
            Event::Thinking { text } => self.aside(&format!("thinking: {}", brief(&text))),
            Event::ToolUse { name, input, .. } => {
                let held = std::mem::take(&mut self.held);
                self.shown = false;
                if !held.is_empty() {
                    self.aside(held.trim_end());
                }
                let subject =
                    ["command", "pattern", "path"].iter().find_map(|field| input.get(field).and_then(Value::as_str));
                self.aside(&format!("> {name} {}", brief(subject.unwrap_or(&input.to_string()))));
            }
            Event::ToolResult { output, is_error: true, .. } => self.aside(&format!("  failed: {}", brief(&output))),
            Event::Notice { level: Level::Info, text } => self.aside(&text),
            Event::Notice { text, .. } => self.aside(&format!("warning: {text}")),
            Event::RunEnded(summary) if summary.usage.tokens.total() > 0 => {
                let (tokens, cost) = (summary.usage.tokens, summary.usage.cost);
                let (read, cached, written) = (tokens.total() - tokens.output, tokens.cache_read, tokens.output);
                let saved = if self.conversation.is_empty() {
                    String::new()
                } else {
                    format!("; conversation {}", self.conversation)
                };
                self.aside(&format!("{read} tokens in ({cached} cached), {written} out; {cost}{saved}"));
            }
            _ => {}
        }
    }

    fn aside(&mut self, text: &str) {
        if std::mem::take(&mut self.mid_line) {
            let _ = writeln!(io::stdout());
        }
        let _ = io::stderr().write_all(format!("{}\n", defuse(text)).as_bytes());
    }
}

/// `text` on one short line.
fn brief(text: &str) -> String {
    let mut characters = text.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars);
    let line: String = characters.by_ref().take(WIDTH).collect();
    if characters.next().is_some() { line + "..." } else { line }
}
