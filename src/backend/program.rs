//! An agent's process: feeds its input and reads its output without ever blocking on either.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use super::lines::{Lines, MAX_LINE, Piece};
use super::{Failure, Link, Task};
use crate::event::{Event, Events};
use crate::process::Child;
use crate::text::Tail;

/// How long processes have between SIGTERM and SIGKILL.
const TERM_GRACE: Duration = Duration::from_secs(2);

pub enum Heard {
    /// A line of stdout.
    Line(String),
    /// Part of a line, or a line of stderr, which has been passed on as an event.
    Noise,
    /// The program and all that it started are gone, and their output has been read.
    Exit(ExitStatus),
}

pub struct Program {
    child: Child,
    stdin: Option<ChildStdin>,
    unsent: BytesMut,
    closing: bool,
    stdout: Lines<ChildStdout>,
    stderr: Lines<ChildStderr>,
    errors: Tail,
    exited: bool,
    events: Events,
}

impl Program {
    pub fn start(mut command: Command, task: &Task, link: &Link) -> Result<Self, Failure> {
        // Some CLIs trust `PWD` over their real working directory.
        command.current_dir(&task.dir).env("PWD", &task.dir).envs(task.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let name = command.get_program().display().to_string();
        let spawned = link.family.spawn(command);
        let mut child = spawned.map_err(|error| Failure::Unavailable(format!("cannot start {name}: {error}")))?;
        Ok(Self {
            stdin: child.stdin.take(),
            unsent: BytesMut::new(),
            closing: false,
            stdout: Lines::new(child.stdout.take()),
            stderr: Lines::new(child.stderr.take()),
            errors: Tail::new(2000),
            exited: false,
            events: link.events.clone(),
            child,
        })
    }

    /// Queues `text` for stdin.
    pub fn send(&mut self, text: &str) {
        if self.stdin.is_some() {
            self.unsent.extend_from_slice(text.as_bytes());
        }
    }

    /// Closes stdin once all that was queued is written.
    pub fn close_input(&mut self) {
        self.closing = true;
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Heard {
        while !self.exited {
            if self.closing && self.unsent.is_empty() {
                self.stdin = None;
            }
            tokio::select! {
                Some(piece) = self.stdout.next() => return self.heard(piece),
                Some(piece) = self.stderr.next() => return self.complain(piece),
                () = feed(&mut self.stdin, &mut self.unsent) => {}
                _ = self.child.wait() => self.exited = true,
            }
        }
        // What it left running may hold the pipes open, so that goes first.
        let status = self.child.end(TERM_GRACE).await;
        let rest = async {
            match self.stdout.next().await {
                Some(piece) => Some(self.heard(piece)),
                None => self.stderr.next().await.map(|piece| self.complain(piece)),
            }
        };
        tokio::time::timeout(TERM_GRACE, rest).await.ok().flatten().unwrap_or(Heard::Exit(status))
    }

    fn heard(&self, piece: Piece) -> Heard {
        match piece {
            Piece::Line(line) => return Heard::Line(line),
            Piece::TooLong(length) => self.events.warn(format!(
                "the agent printed a line of {length} bytes, which is left out; the limit is {} MiB",
                MAX_LINE >> 20
            )),
            Piece::Part => {}
        }
        Heard::Noise
    }

    fn complain(&mut self, piece: Piece) -> Heard {
        if let Heard::Line(text) = self.heard(piece) {
            self.errors.push(&text);
            self.errors.push("\n");
            self.events.emit(Event::Output { text, stderr: true });
        }
        Heard::Noise
    }

    /// Ends the program and all that it started. Their last output can still be read.
    pub async fn end(&mut self) {
        self.stdin = None;
        self.child.end(TERM_GRACE).await;
    }

    /// What `status` says went wrong, if anything did.
    pub fn failure(&self, status: ExitStatus) -> Option<Failure> {
        match status.code() {
            Some(0) => None,
            Some(code) => Some(Failure::Exited { code, message: self.errors.text().to_owned() }),
            None => status.signal().map(Failure::Signalled),
        }
    }
}

/// Writes some of `unsent`, or waits for ever if there is nothing to write. A program need not read its input.
async fn feed(stdin: &mut Option<ChildStdin>, unsent: &mut BytesMut) {
    let Some(pipe) = stdin.as_mut().filter(|_| !unsent.is_empty()) else { return std::future::pending().await };
    if pipe.write_buf(unsent).await.is_err() {
        *stdin = None;
    }
}
