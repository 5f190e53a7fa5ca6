//! What each key does.

use std::io;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseEventKind};

use super::Screen;
use super::approval::Pressed;
use super::pane::Pane;
use super::terminal::Terminal;
use crate::ui::chat::commands::{Job, completions};

pub const HELP: &str = "\
Enter                     Send; during a turn, send when it has ended
Ctrl-J, Alt-Enter         Start a new line
Up, Down                  Go through earlier messages
PgUp, PgDn, the wheel     Scroll; Ctrl-Home and Ctrl-End go to either end
Ctrl-C, Esc               Stop the turn
Ctrl-D                    Leave";

/// In bytes. The editor wraps all of its text after every key.
const LONGEST_PASTE: usize = 1 << 20;

impl Screen<'_> {
    pub(super) fn react(&mut self, event: Event, terminal: &mut Terminal) -> io::Result<()> {
        match event {
            Event::Key(key) => return self.press(key, terminal),
            Event::Paste(text) if text.len() > LONGEST_PASTE => {
                self.link.complain("the paste is larger than 1 MiB; save it to a file, and name that".into());
            }
            Event::Paste(text) => self.editor.paste(&text),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => self.pane().scroll(-3),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => self.pane().scroll(3),
            // A terminal that shrank and grew again has lost text, though the size is the same.
            Event::Resize(..) => terminal.clear()?,
            _ => {}
        }
        Ok(())
    }

    /// Ctrl-C undoes the nearest thing: a picker, a turn, a draft, and at last the chat.
    pub(super) fn interrupt(&mut self) {
        if self.picker.take().is_some() || self.stop() {
            return;
        }
        if !self.editor.is_empty() {
            self.editor.take();
        } else if std::mem::replace(&mut self.is_leaving, true) {
            self.link.close();
        }
    }

    fn press(&mut self, key: KeyEvent, terminal: &mut Terminal) -> io::Result<()> {
        let with_control = key.modifiers == KeyModifiers::CONTROL;
        self.is_leaving &= with_control && key.code == KeyCode::Char('c');
        match (key.code, with_control) {
            (KeyCode::Char('c'), true) => self.interrupt(),
            (KeyCode::Char('d'), true) if self.editor.is_empty() => self.link.close(),
            (KeyCode::Char('l'), true) => terminal.clear()?,
            (KeyCode::Char('z'), true) => terminal.suspend()?,
            _ if self.picker.is_some() => self.pick(key),
            (KeyCode::PageUp, _) => self.pane().turn(-1),
            (KeyCode::PageDown, _) => self.pane().turn(1),
            (KeyCode::Home, true) => self.pane().go_to_start(),
            (KeyCode::End, true) => self.pane().go_to_end(),
            _ => match self.approval.as_mut().map(|approval| approval.press(key, !self.editor.is_empty())) {
                Some(Pressed::Answer(answer)) => {
                    let _ = self.approval.take().map(|approval| approval.question.reply.send(answer));
                    self.transcript.entries.reset_clocks(true);
                }
                Some(Pressed::Taken) => {}
                Some(Pressed::ForEditor) | None => self.write(key),
            },
        }
        Ok(())
    }

    fn write(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Esc => _ = self.stop(),
            KeyCode::Tab if let Some(command) = completions(&self.editor.text()).first() => self.editor.set(command),
            _ => self.editor.press(key).into_iter().for_each(|line| self.submit(line)),
        }
    }

    fn pick(&mut self, key: KeyEvent) {
        let chosen = self.picker.as_mut().and_then(|picker| picker.press(key));
        self.picker.take_if(|_| chosen.is_some() || key.code == KeyCode::Esc);
        self.waiting.extend(chosen.map(|id| (format!("/model {id}"), Job::Model(Some(id)))));
    }

    /// Stops the turn, if there is one. What was to follow it goes back to the editor.
    fn stop(&mut self) -> bool {
        if !self.waiting.is_empty() {
            let lines = self.waiting.drain(..).map(|(line, _)| line).chain([self.editor.text()]);
            self.editor.set(Vec::from_iter(lines).join("\n").trim_end());
        }
        self.link.cancel()
    }

    /// A question scrolls if it does not fit, and else the conversation behind it.
    fn pane(&mut self) -> &mut Pane {
        match &mut self.approval {
            Some(approval) if approval.pane.overflows() => &mut approval.pane,
            _ => &mut self.transcript.pane,
        }
    }
}
