//! How each part of a conversation is worded, on the screen and in line mode.

use std::time::Instant;

use ratatui::style::Style;

use super::line::{Line, lines, span};
use super::theme::{ACCENT, BAD, CODE, GOOD, PLAIN, QUIET, WARNING};
use crate::event::{Event, Level, Record};
use crate::policy::{Answer, Question, Risk};
use crate::text::counted;
use crate::ui::render::{Detail, duration, render};

/// A call that has not returned.
struct Running {
    id: String,
    title: String,
    /// Unknown while it waits for approval, and for a call from before a resume.
    started: Option<Instant>,
}

#[derive(Default)]
pub struct Entries {
    running: Vec<Running>,
}

impl Entries {
    /// The lines for anything but the model's reply. A call has them once it returns.
    pub fn of(&mut self, record: &Record, is_live: bool) -> Vec<Line> {
        let short = || String::from_iter(render(record, Detail::Short).into_iter().map(|entry| entry.text));
        match &record.event {
            Event::Prompt { text } => lines(span("> ", ACCENT.bold()), text.trim_end(), PLAIN.bold()),
            Event::Thinking { text } => lines(span("∴ ", QUIET), text, QUIET.italic()),
            Event::Notice { level: Level::Info, text } => lines("".into(), text, CODE),
            Event::Notice { level: Level::Warning, text } => lines(span("! ", WARNING.bold()), text, WARNING),
            Event::Notice { level: Level::Error, text } => lines(span("error: ", BAD.bold()), text, BAD),
            Event::ToolUse { id, .. } => {
                self.running.push(Running { id: id.clone(), title: short(), started: is_live.then(Instant::now) });
                Vec::new()
            }
            Event::ToolResult { id, is_error, .. } => {
                let Some(position) = self.running.iter().position(|call| call.id == *id) else { return Vec::new() };
                let (mark, style) = if *is_error { ("✗ ", BAD) } else { ("✓ ", GOOD) };
                [self.running.remove(position).lines(mark, style), lines("  ".into(), &short(), QUIET)].concat()
            }
            _ => Vec::new(),
        }
    }

    pub fn running(&self) -> Vec<Line> {
        self.running.iter().flat_map(|call| call.lines("● ", WARNING)).collect()
    }

    /// The call that has just been made.
    pub fn latest(&self) -> Vec<Line> {
        self.running.last().map(|call| lines(span("● ", WARNING), &call.title, PLAIN)).unwrap_or_default()
    }

    /// The time that the user took to answer is not the tool's.
    pub fn reset_clocks(&mut self, go: bool) {
        self.running.iter_mut().for_each(|call| call.started = go.then(Instant::now));
    }
}

impl Running {
    fn lines(&self, mark: &str, style: Style) -> Vec<Line> {
        let mut lines = lines(span(mark, style), &self.title, PLAIN);
        if let (Some(last), Some(started)) = (lines.last_mut(), self.started) {
            let time = match started.elapsed() {
                short if short.as_millis() < 100 => format!("{}ms", short.as_millis()),
                long => duration(long.as_secs_f64()),
            };
            last.spans.push(span(&format!("  {time}"), QUIET));
        }
        lines
    }
}

/// What is asked, and how risky it is.
pub fn heading(question: &Question) -> Line {
    let (risk, style) = match question.risk {
        Risk::Safe => ("low, it only reads", GOOD),
        Risk::Medium => ("medium, it changes a file", WARNING),
        Risk::High => ("high, it runs a program", BAD),
        Risk::Destructive => ("DESTRUCTIVE, it can lose work for good", BAD.reversed()),
    };
    let spans = [(format!("Allow {}? ", exact(&question.tool)), PLAIN), (format!("Risk: {risk}"), style)];
    Line { spans: spans.map(|(text, style)| span(&text, style.bold())).into(), ..Line::default() }
}

/// The whole command or diff.
pub fn detail(question: &Question) -> Vec<Line> {
    let style = |line: &str| match line.chars().next().filter(|_| question.risk == Risk::Medium) {
        Some('+') => GOOD,
        Some('-') => BAD,
        Some('@') => CODE,
        _ => PLAIN,
    };
    // The bar marks where a line starts, since that matters in a command and in a diff.
    let line = |line| lines(span("│ ", QUIET), &exact(line), style(line));
    question.detail.trim_end_matches('\n').split('\n').flat_map(line).collect()
}

pub fn choices(question: &Question) -> &'static str {
    match question.tool.as_str() {
        "bash" => "y yes · n no · a always, for this command",
        _ => "y yes · n no · a always, for this tool",
    }
}

pub fn answer(text: &str) -> Option<Answer> {
    match text.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(Answer::Yes),
        "n" | "no" => Some(Answer::No),
        "a" | "always" => Some(Answer::Always),
        _ => None,
    }
}

pub fn more_below(count: usize) -> String {
    format!("↓ {}", counted(count, "more line"))
}

/// Spells out what cannot be seen. Dropping it, as other views do, would show something else than will run.
fn exact(text: &str) -> String {
    let is_invisible = |c: char| {
        (c != '\t' && c != ' ' && (c.is_control() || c.is_whitespace()) && c != '\u{3000}')
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
            || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_invisible(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}
