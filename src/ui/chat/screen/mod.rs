//! The full-screen view: its state, and the loop that draws only when something has changed.

mod approval;
mod code;
mod editor;
mod keys;
mod layout;
mod markdown;
mod pane;
mod picker;
mod prose;
mod status;
mod terminal;
mod transcript;

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use super::commands::{self, Job, Meaning};
use super::link::{Update, Updates};
use super::{Link, Status, Theme};
use crate::event::{Event, Usage};
use approval::Approval;
use editor::Editor;
use picker::Picker;
use terminal::Terminal;
use transcript::Transcript;

/// The least time between two frames, and the time between two steps of the clocks.
const FRAME: Duration = Duration::from_millis(20);
const TICK: Duration = Duration::from_millis(125);

struct Screen<'a> {
    link: &'a Link,
    theme: Theme,
    transcript: Transcript,
    editor: Editor,
    approval: Option<Approval>,
    picker: Option<Picker>,
    status: Status,
    usage: Usage,
    /// What was sent while the engine was busy, as it was typed and as it is meant.
    waiting: VecDeque<(String, Job)>,
    busy_since: Option<Instant>,
    /// Ctrl-C has been pressed with nothing to stop or clear.
    is_leaving: bool,
}

pub async fn run(link: &Link, updates: Updates, theme: Theme, first: Option<String>) -> io::Result<()> {
    let mut terminal = Terminal::take()?;
    let mut screen = Screen {
        link,
        theme,
        transcript: Transcript::default(),
        editor: Editor::new(),
        approval: None,
        picker: None,
        status: Status::default(),
        usage: Usage::default(),
        waiting: VecDeque::new(),
        busy_since: None,
        is_leaving: false,
    };
    screen.transcript.width = terminal.width();
    first.into_iter().for_each(|line| screen.submit(line));
    let shown = screen.show(&mut terminal, updates).await;
    screen.transcript.refresh();
    let left = terminal.leave_behind(screen.transcript.pane.lines.iter(), screen.theme);
    shown.and(left)
}

impl Screen<'_> {
    async fn show(&mut self, terminal: &mut Terminal, mut updates: Updates) -> io::Result<()> {
        let (mut input, mut interrupts) = (terminal::input(), signal(SignalKind::interrupt())?);
        let (mut drawn, mut due) = (Instant::now() - FRAME, Some(Instant::now()));
        loop {
            if self.waiting.front().is_some_and(|(_, job)| !self.link.is_busy() && self.link.start(job.clone())) {
                self.waiting.pop_front();
            }
            if due.is_some_and(|due| due <= Instant::now()) {
                self.busy_since = self.link.is_busy().then(|| self.busy_since.unwrap_or_else(Instant::now));
                terminal.draw(self.theme, |frame| self.draw(frame))?;
                drawn = Instant::now();
                due = self.approval.as_ref().map_or(self.busy_since.map(|_| drawn + TICK), Approval::redraw_at);
            }
            tokio::select! {
                biased;
                event = input.recv() => match event {
                    Some(event) => self.react(event, terminal)?,
                    None => return Ok(()),
                },
                Some(update) = updates.recv() => self.take(update),
                () = self.link.closed() => return Ok(()),
                _ = interrupts.recv() => self.interrupt(),
                () = sleep_until(due.unwrap_or(drawn)), if due.is_some() => continue,
            }
            due = Some(drawn + FRAME);
        }
    }

    fn take(&mut self, update: Update) {
        match update {
            Update::Event(record) => match record.event {
                Event::Usage(usage) => self.usage = usage,
                _ => self.transcript.add(&record, true),
            },
            Update::Earlier(record) => {
                if let Event::Prompt { text } = &record.event {
                    self.editor.remember(text);
                }
                self.transcript.add(&record, false);
            }
            Update::Status(status) => self.status = status,
            Update::Question(question) => {
                self.transcript.entries.reset_clocks(false);
                (self.approval, self.picker) = (Some(Approval::new(question)), None);
            }
            Update::Offers(offers) => self.picker = Some(Picker::new(offers, &self.status.model)),
            Update::Idle => {
                (self.approval, self.busy_since) = (None, None);
                self.transcript.end_turn();
            }
        }
    }

    fn submit(&mut self, line: String) {
        self.transcript.pane.go_to_end();
        match commands::interpret(&line, self.link, keys::HELP, Some(&mut self.theme)) {
            Meaning::Job(job) => self.waiting.push_back((line, job)),
            Meaning::Exit => self.link.close(),
            Meaning::Nothing => {}
        }
    }
}
