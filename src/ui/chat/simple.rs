//! Line mode: plain text in and out, for pipes, screen readers and dumb terminals.

use std::collections::VecDeque;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::mem::take;
use std::path::Path;

use nix::sys::termios::{FlushArg, tcflush};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::commands::{self, Job, Meaning};
use super::entries::{self, Entries};
use super::link::{Update, Updates};
use super::{Link, Offer};
use crate::event::{Event, Record};
use crate::files;
use crate::policy::{Answer, Question};

const KEYS: &str = "End a line with \\ to go on in the next. Ctrl-C stops a turn, and Ctrl-D leaves.";

struct Lines<'a> {
    link: &'a Link,
    entries: Entries,
    /// A person is typing. Otherwise the input is a script, whose lines are read only as they are needed.
    is_interactive: bool,
    /// Lines that came while the engine was busy.
    waiting: VecDeque<String>,
    question: Option<Question>,
    offers: Vec<Offer>,
    mid_line: bool,
    was_streamed: bool,
    /// The cursor stands after the mark that asks for a message.
    is_inviting: bool,
    /// The next prompt was typed there, so it needs no echo.
    is_on_screen: bool,
}

pub async fn run(link: &Link, mut updates: Updates, first: Option<String>) -> io::Result<()> {
    let (mut input, mut has_ended, mut interrupts) = (input(), false, signal(SignalKind::interrupt())?);
    let mut view = Lines {
        link,
        entries: Entries::default(),
        is_interactive: io::stdin().is_terminal(),
        waiting: first.into_iter().collect(),
        question: None,
        offers: Vec::new(),
        mid_line: false,
        was_streamed: false,
        is_inviting: false,
        is_on_screen: false,
    };
    loop {
        if has_ended {
            view.question = None;
        }
        if updates.is_empty() && !link.is_busy() {
            match view.waiting.pop_front() {
                Some(line) if view.obey(&line) => continue,
                // Without input, a script that listens goes on until it gets a signal.
                None if !has_ended || (link.is_listening() && !view.is_interactive) => view.invite()?,
                _ => return view.end_line(),
            }
        }
        let wants_input = view.is_interactive || view.question.is_some() || !link.is_busy();
        tokio::select! {
            biased;
            Some(update) = updates.recv() => {
                if view.is_interactive && matches!(update, Update::Question(_)) {
                    // Nothing that was typed before the question answers it.
                    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
                    view.waiting.extend(std::iter::from_fn(|| input.try_recv().ok()?.ok()));
                }
                view.show(update)?;
            }
            () = link.closed() => return view.end_line(),
            _ = interrupts.recv() => {
                view.mid_line |= view.is_interactive;
                view.waiting.clear();
                if !link.cancel() {
                    return view.end_line();
                }
            }
            line = input.recv(), if wants_input && !has_ended => match line {
                Some(Err(error)) if view.is_interactive && error.kind() == io::ErrorKind::InvalidData => {
                    link.complain(error.to_string());
                }
                Some(line) => view.read(line?)?,
                None => has_ended = true,
            },
        }
    }
}

impl Lines<'_> {
    fn read(&mut self, line: String) -> io::Result<()> {
        self.mid_line &= !self.is_interactive;
        self.is_on_screen = take(&mut self.is_inviting);
        match (self.question.take(), entries::answer(&line)) {
            (Some(question), None) if self.is_interactive => return self.ask(question),
            (Some(question), answer) => {
                let _ = question.reply.send(answer.unwrap_or(Answer::No));
                self.entries.reset_clocks(true);
                self.waiting.extend(answer.is_none().then_some(line));
            }
            (None, _) => self.waiting.push_back(line),
        }
        Ok(())
    }

    /// False if the line ends the chat.
    fn obey(&mut self, line: &str) -> bool {
        let offers = take(&mut self.offers);
        let chosen = line.trim().parse::<usize>().ok().filter(|_| !offers.is_empty());
        match chosen.map(|number| offers.get(number.wrapping_sub(1))) {
            Some(Some(offer)) => _ = self.link.start(Job::Model(Some(offer.id.clone()))),
            Some(None) => self.link.complain(format!("the list has no model {}", line.trim())),
            None => match commands::interpret(line, self.link, KEYS, None) {
                Meaning::Job(job) => _ = self.link.start(job),
                Meaning::Exit => return false,
                Meaning::Nothing => {}
            },
        }
        true
    }

    fn invite(&mut self) -> io::Result<()> {
        if self.is_interactive && !self.is_inviting {
            self.end_line()?;
            self.write("\n> ")?;
            (self.is_inviting, self.is_on_screen) = (true, false);
        }
        Ok(())
    }

    fn ask(&mut self, question: Question) -> io::Result<()> {
        self.end_line()?;
        self.write(&format!("{}: ", entries::choices(&question)))?;
        self.question = Some(question);
        Ok(())
    }

    fn show(&mut self, update: Update) -> io::Result<()> {
        match update {
            Update::Event(record) => self.tell(&record, true),
            Update::Earlier(record) => self.tell(&record, false),
            Update::Status(_) => Ok(()),
            Update::Question(question) => {
                let heading = entries::heading(&question);
                // The heading comes last, where a long diff cannot push it out of sight.
                self.print(entries::detail(&question).iter().chain([&heading]))?;
                self.ask(question)
            }
            Update::Offers(offers) => {
                let line = |(offer, number): (&Offer, usize)| format!("{number:3}. {}  {}", offer.id, offer.about);
                self.print(offers.iter().zip(1..).map(line).chain(["Enter a number to switch.".into()]))?;
                self.offers = offers;
                Ok(())
            }
            Update::Idle => {
                (self.question, self.was_streamed, self.entries) = Default::default();
                self.end_line()
            }
        }
    }

    fn tell(&mut self, record: &Record, is_live: bool) -> io::Result<()> {
        match &record.event {
            Event::TextDelta { text } => {
                if !std::mem::replace(&mut self.was_streamed, true) {
                    self.end_line()?;
                }
                self.write(text)
            }
            Event::Text { text } if !take(&mut self.was_streamed) => self.print(text.lines()),
            Event::Prompt { .. } if take(&mut self.is_on_screen) => Ok(()),
            event => {
                let mut lines = self.entries.of(record, is_live);
                if is_live && self.is_interactive && matches!(event, Event::ToolUse { .. }) {
                    lines.extend(self.entries.latest());
                }
                self.print(lines)
            }
        }
    }

    fn print(&mut self, lines: impl IntoIterator<Item = impl ToString>) -> io::Result<()> {
        let text = String::from_iter(lines.into_iter().map(|line| line.to_string() + "\n"));
        if !text.is_empty() {
            self.end_line()?;
        }
        self.write(&text)
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.write(if self.mid_line { "\n" } else { "" })
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        if !text.is_empty() {
            (self.mid_line, self.is_inviting) = (!text.ends_with('\n'), false);
        }
        io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush())
    }
}

/// The messages on stdin.
fn input() -> mpsc::Receiver<io::Result<String>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        std::iter::from_fn(|| message().transpose()).try_for_each(|it| sender.blocking_send(it).ok())
    });
    receiver
}

/// One line, or several of which all but the last end in a backslash.
fn message() -> io::Result<Option<String>> {
    let mut stdin = io::stdin().lock().take(files::MAX_FILE_BYTES);
    let (mut bytes, name) = (Vec::new(), Path::new("a message"));
    while stdin.read_until(b'\n', &mut bytes)? > 0 {
        let Some(start) = bytes.strip_suffix(b"\\\n").or(bytes.strip_suffix(b"\\\r\n")) else { break };
        bytes.truncate(start.len());
        bytes.push(b'\n');
    }
    if stdin.limit() == 0 {
        return Err(io::Error::other(files::Error::TooLarge(name.into())));
    }
    let text = files::decode(name, &bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    Ok((!bytes.is_empty()).then(|| text.trim_end_matches(['\r', '\n']).into()))
}
