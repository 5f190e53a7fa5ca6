//! Prints events. A closed or full stream is ignored, because the run matters more than its display.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};

use super::live::Live;
use super::render::{Detail, Entry, Tone, is_chatter, render};
use crate::config::output::in_ci;
use crate::event::{Event, Level, Record};

pub(super) struct Console {
    /// Present on a terminal that may be coloured and redrawn.
    live: Option<Live>,
    several_jobs: bool,
    /// The last progress and token counts, so that neither is repeated.
    progress: Option<Event>,
    usage: Option<Event>,
    skipped: u64,
    /// Whether the next check or iteration starts a paragraph.
    between_iterations: bool,
}

impl Console {
    pub fn new(several_jobs: bool) -> Self {
        let lively = io::stdout().is_terminal() && AutoStream::choice(&io::stdout()) != ColorChoice::Never && !in_ci();
        Self {
            live: lively.then(Live::new),
            several_jobs,
            progress: None,
            usage: None,
            skipped: 0,
            between_iterations: false,
        }
    }

    /// Counts a line of output that is not shown.
    pub fn skip(&mut self) {
        self.skipped += u64::from(!self.several_jobs);
    }

    pub fn show(&mut self, record: &Record) {
        let job = record.job.filter(|_| self.several_jobs);
        let prefix = job.map(|job| format!("[job {job}] ")).unwrap_or_default();
        let entries = render(record, Detail::Short);
        if let Some(live) = &mut self.live {
            live.update(record, &prefix, entries.first());
        }
        if entries.is_empty() || !self.is_news(&record.event) {
            return;
        }
        if self.skipped > 0 {
            let text = format!("... {} more lines; see `aidd logs`", std::mem::take(&mut self.skipped)).into();
            self.print(&self.lines("", &Entry { tag: "INFO", tone: Tone::Quiet, text }, false), false);
        }
        let opens = match record.event {
            Event::IterationStarted { .. } | Event::Check { .. } => std::mem::take(&mut self.between_iterations),
            Event::RunStarted { .. } | Event::IterationEnded { .. } => {
                self.between_iterations = !self.several_jobs;
                false
            }
            _ => matches!(record.event, Event::RunEnded(_)),
        };
        let mut text = if opens { "\n" } else { "" }.to_owned();
        let stderr = matches!(record.event, Event::Notice { level: Level::Warning | Level::Error, .. });
        text.extend(entries.iter().map(|entry| self.lines(&prefix, entry, stderr)));
        self.print(&text, stderr);
    }

    fn is_news(&mut self, event: &Event) -> bool {
        let last = match event {
            _ if self.several_jobs && is_chatter(event) => return false,
            Event::Progress { total, .. } if *total == 0 || self.live.is_some() => return false,
            Event::Progress { .. } => &mut self.progress,
            Event::Usage(_) => &mut self.usage,
            Event::IterationStarted { .. } => {
                self.usage = None;
                return true;
            }
            _ => return true,
        };
        last.replace(event.clone()).as_ref() != Some(event)
    }

    fn lines(&self, prefix: &str, entry: &Entry, stderr: bool) -> String {
        let mut text = defuse(&entry.to_string());
        if self.live.is_some() && (!stderr || io::stderr().is_terminal()) {
            let (tag, rest) = text.split_at(entry.tag.len() + 2);
            text = match entry.tone {
                Tone::Heading => format!("\x1b[1m{tag}{rest}\x1b[0m"),
                Tone::Quiet => format!("\x1b[2m{tag}{rest}\x1b[0m"),
                Tone::Normal => format!("\x1b[36m{tag}\x1b[0m{rest}"),
                Tone::Good => format!("\x1b[1;32m{tag}\x1b[0m{rest}"),
                Tone::Warning => format!("\x1b[1;33m{tag}\x1b[0m{rest}"),
                Tone::Bad => format!("\x1b[1;31m{tag}\x1b[0m{rest}"),
            };
        }
        format!("{prefix}{text}\n")
    }

    fn print(&self, text: &str, stderr: bool) {
        let out: &mut dyn Write = if stderr { &mut io::stderr() } else { &mut io::stdout() };
        let mut write = || _ = out.write_all(text.as_bytes());
        match &self.live {
            Some(live) => live.above(write),
            None => write(),
        }
    }
}

/// Breaks up what CI systems take for commands: `::` at the start of a line, and `##[` or `##vso[` anywhere.
pub fn defuse(text: &str) -> String {
    let line = |line| -> Cow<'_, str> {
        if str::trim_start(line).starts_with("::") { line.replacen("::", ": :", 1).into() } else { line.into() }
    };
    split_hashes(text.split_inclusive('\n').map(line).collect(), "# #")
}

fn split_hashes(text: String, hashes: &str) -> String {
    if !text.contains("##") {
        return text;
    }
    ["[", "vso[", "teamcity["]
        .iter()
        .fold(text, |text, rest| text.replace(&format!("##{rest}"), &format!("{hashes}{rest}")))
}

/// Prints a line of `--json`.
pub(super) fn print_json(record: &Record) {
    if !matches!(record.event, Event::Raw { .. } | Event::TextDelta { .. }) {
        write_json(record);
    }
}

pub(super) fn write_json(record: &Record) {
    if let Ok(line) = serde_json::to_string(record) {
        let _ = io::stdout().write_all((split_hashes(line, r"#\u0023") + "\n").as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_for_ci_systems_are_broken_up() {
        assert_eq!(
            defuse("a::b\n   ::error::x\nsee ##[group] ##vso[task.x]\n## Title\n"),
            "a::b\n   : :error::x\nsee # #[group] # #vso[task.x]\n## Title\n"
        );
    }
}
