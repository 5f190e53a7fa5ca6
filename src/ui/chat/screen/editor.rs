//! The message that is being written, and those written before.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::text::plain;
use crate::ui::chat::line::{lines, span};
use crate::ui::chat::theme::{ACCENT, PLAIN};

const MARK: &str = "> ";

pub struct Editor {
    area: TextArea<'static>,
    history: Vec<String>,
    /// The entry of the history that is shown, and the draft that it replaced.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub fn new() -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(PLAIN);
        area.set_cursor_style(PLAIN);
        Self { area, history: Vec::new(), recalled: None }
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.area.insert_str(text);
    }

    /// Empties the editor into the history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        self.remember(&text);
        self.recalled = None;
        self.area.clear();
        text
    }

    pub fn remember(&mut self, text: &str) {
        if !text.trim().is_empty() && self.history.last().is_none_or(|last| last != text) {
            self.history.push(text.into());
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.area.insert_str(plain(&text.replace("\r\n", "\n").replace('\r', "\n")));
    }

    /// Returns the message, if the key sends it.
    pub fn press(&mut self, key: KeyEvent) -> Option<String> {
        let cursor = self.area.cursor();
        match (key.code, key.modifiers) {
            (KeyCode::Enter, KeyModifiers::NONE) => {
                let before = cursor.1.checked_sub(1).and_then(|column| self.area.lines()[cursor.0].chars().nth(column));
                if before != Some('\\') {
                    return Some(self.take()).filter(|text| !text.trim().is_empty());
                }
                self.area.delete_char();
                self.area.insert_newline();
            }
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => self.area.insert_newline(),
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => _ = self.area.delete_line_by_head(),
            (KeyCode::Up | KeyCode::Down, KeyModifiers::NONE) => {
                self.area.input(key);
                if self.area.cursor() == cursor {
                    self.recall(key.code == KeyCode::Up);
                }
            }
            _ => _ = self.area.input(key),
        }
        None
    }

    fn recall(&mut self, older: bool) {
        let (shown, draft) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let wanted = if older { shown.saturating_sub(1) } else { (shown + 1).min(self.history.len()) };
        if wanted != shown {
            self.set(&self.history.get(wanted).unwrap_or(&draft).clone());
            // So that the same key goes on through the history, and not through this entry.
            if older && self.area.lines().len() > 1 {
                self.area.move_cursor(CursorMove::Top);
            }
        }
        self.recalled = (wanted < self.history.len()).then_some((wanted, draft));
    }

    pub fn height(&self, width: u16, most: u16) -> u16 {
        let text = self.area.lines().iter().take(most.into()).flat_map(|line| lines(MARK.into(), line, PLAIN));
        let rows = text.flat_map(|line| line.rows(width.saturating_sub(1))).take(most.into()).count();
        rows.max(self.area.screen_cursor().row + 1).min(most.into()) as u16
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, has_focus: bool) {
        // The last column is for the cursor after a full row.
        let [mark, text, _] = Layout::horizontal([Constraint::Length(2), Constraint::Fill(1), 1.into()]).areas(area);
        if text.is_empty() {
            return;
        }
        frame.render_widget(span(MARK, ACCENT.bold()), mark);
        frame.render_widget(&self.area, text);
        if has_focus {
            let cursor = self.area.screen_cursor();
            let row = (cursor.row as u16).saturating_sub(self.area.scroll_offset().0);
            frame.set_cursor_position((text.x + text.width.min(cursor.col as u16), text.y + row.min(text.height - 1)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn history_gives_the_draft_back() {
        let mut editor = Editor::new();
        ["one", "two\nlines"].into_iter().for_each(|text| editor.remember(text));
        editor.paste("draft");
        let texts = [KeyCode::Up, KeyCode::Up, KeyCode::Up, KeyCode::Down, KeyCode::Down, KeyCode::Down].map(|key| {
            editor.press(key.into());
            editor.text()
        });
        assert_eq!(texts, ["two\nlines", "one", "one", "two\nlines", "draft", "draft"]);
    }

    #[test]
    fn a_paste_keeps_its_lines_and_loses_its_codes() {
        let mut editor = Editor::new();
        editor.paste("a\r\n\x1b[31mb\rc\\");
        assert_eq!(editor.press(KeyCode::Enter.into()), None);
        assert_eq!(editor.press(KeyCode::Enter.into()).as_deref(), Some("a\nb\nc\n"));
    }
}
