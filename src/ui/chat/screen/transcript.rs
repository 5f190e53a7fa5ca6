//! The conversation as the screen shows it.

use super::markdown::Stream;
use super::pane::Pane;
use crate::event::{Event, Record};
use crate::ui::chat::entries::Entries;
use crate::ui::chat::line::Line;

/// Older lines are forgotten by the screen, though not by the conversation's file.
const MOST_LINES: usize = 100_000;

#[derive(Default)]
pub struct Transcript {
    /// The settled lines, and after them those that [`Self::refresh`] replaces.
    pub pane: Pane,
    pub entries: Entries,
    pub width: u16,
    settled: usize,
    reply: Option<Stream>,
    /// The text that is about to come whole has been shown in fragments.
    was_streamed: bool,
}

impl Transcript {
    pub fn add(&mut self, record: &Record, is_live: bool) {
        match &record.event {
            Event::TextDelta { text } => {
                self.was_streamed = true;
                self.write(text);
            }
            Event::Text { text } => {
                if !std::mem::take(&mut self.was_streamed) {
                    self.write(text);
                }
                self.end_reply();
            }
            _ => {
                self.end_reply();
                let lines = self.entries.of(record, is_live);
                if !lines.is_empty() {
                    self.settle_gap();
                    self.settle(lines);
                }
            }
        }
    }

    pub fn end_turn(&mut self) {
        self.end_reply();
        (self.was_streamed, self.entries) = Default::default();
    }

    pub fn refresh(&mut self) {
        self.pane.lines.truncate(self.settled);
        self.pane.lines.extend(self.reply.iter().flat_map(|reply| reply.unsettled(self.width)));
        let running = self.entries.running();
        self.pane.lines.extend((!running.is_empty()).then(Line::default).into_iter().chain(running));
    }

    fn write(&mut self, mut text: &str) {
        if self.reply.is_none() {
            text = text.trim_start_matches('\n');
            if text.is_empty() {
                return;
            }
            self.settle_gap();
        }
        let lines = self.reply.get_or_insert_default().push(text, self.width);
        self.settle(lines);
    }

    fn end_reply(&mut self) {
        if let Some(mut reply) = self.reply.take() {
            let lines = [reply.push("\n", self.width), reply.unsettled(self.width)].concat();
            self.settle(lines);
        }
    }

    fn settle_gap(&mut self) {
        self.settle(Vec::from_iter((self.settled > 0).then(Line::default)));
    }

    fn settle(&mut self, lines: Vec<Line>) {
        self.pane.lines.truncate(self.settled);
        self.pane.lines.extend(lines);
        self.pane.forget(self.pane.lines.len().saturating_sub(MOST_LINES));
        self.settled = self.pane.lines.len();
    }
}
