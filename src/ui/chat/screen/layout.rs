//! Where each part of the screen goes.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::text::Line as Row;
use ratatui::widgets::{Block, Borders};

use super::{Screen, TICK, status};
use crate::ui::chat::commands::completions;
use crate::ui::chat::entries::more_below;
use crate::ui::chat::line::span;
use crate::ui::chat::theme::{ACCENT, PLAIN, QUIET, WARNING};
use crate::ui::render::duration;

const SPINNER: [char; 8] = ['⠋', '⠙', '⠸', '⢰', '⣠', '⣄', '⡆', '⠇'];

impl Screen<'_> {
    pub(super) fn draw(&mut self, frame: &mut Frame) {
        let (area, is_writing) = (frame.area(), !self.editor.is_empty());
        let most_written = if self.approval.is_some() { 2 } else { (area.height / 3).clamp(1, 10) };
        let written = self.editor.height(area.width, most_written);
        let room = area.height.saturating_sub(written + 3);
        let asked = match (&self.approval, &self.picker) {
            (Some(approval), _) => approval.height(area.width, room) + 1,
            (None, Some(picker)) => picker.height(room.min(14)) + 1,
            (None, None) => 0,
        };
        let [past, panel, rule, editor, bar] =
            Layout::vertical([Constraint::Fill(1), asked.into(), 1.into(), written.into(), 1.into()]).areas(area);

        self.transcript.width = area.width;
        self.transcript.refresh();
        self.transcript.pane.draw(past, frame.buffer_mut());

        let top = |style| Block::new().borders(Borders::TOP).border_style(style);
        let inner = top(QUIET).inner(panel);
        let mut has_focus = self.picker.is_none();
        if let Some(approval) = &mut self.approval {
            frame.render_widget(top(WARNING), panel);
            approval.draw(frame, inner, is_writing);
            has_focus = !approval.has_focus(is_writing);
        } else if let Some(picker) = &mut self.picker {
            frame.render_widget(top(ACCENT), panel);
            picker.draw(frame, inner);
        }

        let below = Some(self.transcript.pane.below()).filter(|count| *count > 0 && self.approval.is_none());
        let below = below.map(|count| Row::from(span(&format!(" {} ", more_below(count)), WARNING.not_dim())));
        let activity = self.activity().map(|text| span(&format!(" {text} "), PLAIN.not_dim())).unwrap_or_default();
        frame.render_widget(top(QUIET).title(activity).title(below.unwrap_or_default().right_aligned()), rule);
        self.editor.draw(frame, editor, has_focus);
        frame.render_widget(status::bar(&self.status, &self.usage, area.width), bar);
    }

    fn activity(&self) -> Option<String> {
        let commands = completions(&self.editor.text());
        let waiting = match self.waiting.len() {
            0 => String::new(),
            count => format!(" · {count} to send next"),
        };
        match self.busy_since.map(|since| since.elapsed()) {
            _ if self.is_leaving => Some("Press Ctrl-C again to leave".into()),
            _ if !commands.is_empty() => Some(commands.join(" ")),
            _ if self.approval.is_some() => Some(format!("Waiting for your answer · Ctrl-C stops the turn{waiting}")),
            Some(_) if self.link.interrupt().is_cancelled() => Some("Stopping".into()),
            Some(time) => {
                let spinner = SPINNER[(time.as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
                Some(format!("{spinner} Working {} · Ctrl-C stops{waiting}", duration(time.as_secs() as f64)))
            }
            None => None,
        }
    }
}
