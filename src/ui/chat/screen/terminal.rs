//! Takes the terminal over, and gives it back however the program ends.

use std::io::{self, BufWriter, Stdout, Write};
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::style::{Print, PrintStyledContent};
use crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use crossterm::{cursor, execute, queue};
use nix::sys::signal::{Signal, raise};
use ratatui::Frame;
use ratatui::backend::{CrosstermBackend, IntoCrossterm};
use ratatui::style::{Color, Style};
use tokio::sync::mpsc;

use crate::ui::chat::Theme;
use crate::ui::chat::line::Line;

/// Buttons and the wheel. crossterm's own command also reports every movement, which would wake an idle chat.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// ratatui's is never dropped, since that panics once the window has closed.
pub struct Terminal(ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>);

impl Terminal {
    pub fn take() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
        }));
        let backend = CrosstermBackend::new(BufWriter::with_capacity(64 << 10, io::stdout()));
        let terminal = Self(ManuallyDrop::new(ratatui::Terminal::new(backend)?));
        enter()?;
        Ok(terminal)
    }

    pub fn width(&self) -> u16 {
        self.0.size().map_or(80, |size| size.width)
    }

    pub fn draw(&mut self, theme: Theme, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if !IS_TAKEN.load(Ordering::Relaxed) {
            return Err(io::Error::other("the chat ended after a panic"));
        }
        let drawn = self.0.draw(|frame| {
            draw(frame);
            frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = theme.paint(cell.fg));
        });
        drawn.map(drop)
    }

    /// Makes the next frame draw everything.
    pub fn clear(&mut self) -> io::Result<()> {
        let area = self.0.get_frame().area();
        self.0.resize(area)
    }

    /// Returns when the shell resumes the job.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        raise(Signal::SIGTSTP)?;
        enter()?;
        self.clear()
    }

    /// Gives the terminal back, with `lines` in its scrollback.
    pub fn leave_behind<'a>(self, lines: impl Iterator<Item = &'a Line>, theme: Theme) -> io::Result<()> {
        let width = self.width();
        leave();
        let mut out = BufWriter::new(io::stdout());
        for row in lines.flat_map(|line| line.rows(width)) {
            for span in row.spans {
                let fg = span.style.fg.map(|colour| theme.paint(colour)).filter(|colour| *colour != Color::Reset);
                queue!(out, PrintStyledContent(Style { fg, ..span.style }.into_crossterm().apply(span.content)))?;
            }
            writeln!(out)?;
        }
        out.flush()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::Relaxed);
    execute!(io::stdout(), EnterAlternateScreen, EnableBracketedPaste, Print(MOUSE_ON))
}

fn leave() {
    if IS_TAKEN.swap(false, Ordering::Relaxed) {
        let _ = execute!(io::stdout(), Print(MOUSE_OFF), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
}

/// Keys, pastes and resizes. It ends when the terminal does.
pub fn input() -> mpsc::Receiver<Event> {
    let (sender, receiver) = mpsc::channel(256);
    std::thread::spawn(
        move || while crossterm::event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {},
    );
    receiver
}
