//! A question on the screen, and which keys count as its answer.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line as Row, Text};
use tokio::time::Instant;

use super::pane::Pane;
use crate::policy::{Answer, Question};
use crate::ui::chat::entries;
use crate::ui::chat::line::span;
use crate::ui::chat::theme::{PLAIN, WARNING};

/// A key that comes sooner after the question, or after another key, was not meant for the question.
const STILLNESS: Duration = Duration::from_millis(400);

pub struct Approval {
    pub question: Question,
    pub pane: Pane,
    /// Unknown until the question has been drawn.
    armed_at: Option<Instant>,
    looks_armed: bool,
    /// The user has left a half-written message with Tab.
    is_chosen: bool,
}

pub enum Pressed {
    Answer(Answer),
    Taken,
    ForEditor,
}

impl Approval {
    pub fn new(question: Question) -> Self {
        Self {
            pane: Pane::at_start(entries::detail(&question)),
            question,
            armed_at: None,
            looks_armed: false,
            is_chosen: false,
        }
    }

    /// When it will start to take an answer, if the screen does not say so yet.
    pub fn redraw_at(&self) -> Option<Instant> {
        self.armed_at.filter(|_| !self.looks_armed)
    }

    fn is_armed(&self) -> bool {
        self.armed_at.is_some_and(|time| time <= Instant::now())
    }

    pub fn has_focus(&self, is_writing: bool) -> bool {
        self.is_chosen || !is_writing
    }

    pub fn press(&mut self, key: KeyEvent, is_writing: bool) -> Pressed {
        let is_letter = (key.modifiers - KeyModifiers::SHIFT).is_empty();
        let answer = match key.code {
            KeyCode::Esc => return Pressed::Answer(Answer::No),
            KeyCode::Tab => {
                self.is_chosen = !self.is_chosen;
                return Pressed::Taken;
            }
            KeyCode::Up | KeyCode::Down if self.has_focus(is_writing) => {
                self.pane.scroll(if key.code == KeyCode::Up { -1 } else { 1 });
                return Pressed::Taken;
            }
            KeyCode::Char(letter) if is_letter && self.has_focus(is_writing) => entries::answer(&letter.to_string()),
            _ => None,
        };
        if let Some(answer) = answer.filter(|_| self.is_armed()) {
            return Pressed::Answer(answer);
        }
        self.armed_at = None;
        if answer.is_some() {
            return Pressed::Taken;
        }
        self.is_chosen = false;
        Pressed::ForEditor
    }

    pub fn height(&self, width: u16, most: u16) -> u16 {
        let heading = entries::heading(&self.question);
        let rows = [&heading].into_iter().chain(&self.pane.lines).flat_map(|line| line.rows(width));
        (rows.take(most.into()).count() as u16 + 1).min(most)
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, is_writing: bool) {
        self.armed_at.get_or_insert(Instant::now() + STILLNESS);
        let heading = Text::from(entries::heading(&self.question).rows(area.width));
        let [top, body, foot] =
            Layout::vertical([(heading.height() as u16).into(), Constraint::Fill(1), 1.into()]).areas(area);
        frame.render_widget(heading, top);
        self.pane.draw(body, frame.buffer_mut());
        let more = match self.pane.below() {
            0 => String::new(),
            count => format!("{} (PgDn) · ", entries::more_below(count)),
        };
        self.looks_armed = self.is_armed();
        let choices = match (self.has_focus(is_writing), self.looks_armed) {
            (false, _) => "Tab to answer; keys go to your message",
            (true, false) => "",
            (true, true) => entries::choices(&self.question),
        };
        frame.render_widget(Row::from_iter([span(&more, WARNING.bold()), span(choices, PLAIN.bold())]), foot);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Risk;
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    #[tokio::test(start_paused = true)]
    async fn only_a_key_after_stillness_answers() {
        let reply = tokio::sync::oneshot::channel().0;
        let mut approval =
            Approval::new(Question { tool: "bash".into(), detail: "ls".into(), risk: Risk::High, reply });
        let mut terminal = Terminal::new(TestBackend::new(80, 5)).unwrap();
        let mut answers_after = async |milliseconds, is_writing| {
            terminal.draw(|frame| approval.draw(frame, frame.area(), is_writing)).unwrap();
            tokio::time::sleep(Duration::from_millis(milliseconds)).await;
            matches!(approval.press(KeyCode::Char('y').into(), is_writing), Pressed::Answer(_))
        };
        for _held_down in 0..10 {
            assert!(!answers_after(100, false).await);
        }
        assert!(!answers_after(5000, true).await);
        assert!(answers_after(500, false).await);
    }
}
