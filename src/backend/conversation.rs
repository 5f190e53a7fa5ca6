//! What the agent CLIs have in common: JSON lines both ways, turns that a nudge interrupts, and an orderly end.

use std::future::pending;
use std::process::Command;
use std::time::Duration;

use chrono::Utc;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::ledger::Ledger;
use super::program::{Heard, Program};
use super::{Cli, Control, Failure, Link, Task};
use crate::event::{Event, Usage};
use crate::llm::Complaint;

/// How long a CLI has to exit after its result.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// How long a CLI that is being stopped has to end its turn and exit.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// A CLI may sit out a shorter pause itself, which keeps its conversation. A longer one is the driver's to spend.
pub const LONG_PAUSE: Duration = Duration::from_secs(60);

/// With nothing to lose yet, a CLI is given this many retries.
const FIRST_RETRIES: u32 = 5;

/// One CLI's side of a [`Conversation`].
pub trait Protocol {
    /// Starts the handshake, which ends in [`Conversation::begin`].
    fn open(&mut self, talk: &mut Conversation);

    fn receive(&mut self, message: &Value, talk: &mut Conversation);

    /// Whether `message` holds a piece of something that follows whole. A secret could span two, so none is logged.
    fn is_fragment(&self, message: &Value) -> bool;

    /// Starts a turn, which ends in [`Conversation::end_turn`].
    fn prompt(&mut self, text: &str, talk: &mut Conversation);

    fn interrupt(&mut self, talk: &mut Conversation);

    /// The next message from anywhere but stdout. Safe to cancel.
    async fn aside(&mut self) -> Value {
        pending().await
    }

    fn receive_aside(&mut self, _message: &Value, _talk: &mut Conversation) {}

    /// Called when the CLI is gone.
    fn close(&mut self, _talk: &mut Conversation) {}
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Handshake,
    /// The next turn is to be started.
    Ready,
    Turn,
    /// The turn was told to end.
    Interrupted,
    Over,
}

pub struct Conversation<'a> {
    pub task: &'a Task,
    pub ledger: Ledger,
    /// Set once it is clear how the run ends.
    pub outcome: Option<Result<(), Failure>>,
    cli: Cli,
    link: Link,
    program: Program,
    phase: Phase,
    /// What the next turn starts with.
    unsaid: Vec<String>,
    /// From a nudge until the model speaks again, tools that end are only the CLI's reaction.
    awaiting_model: bool,
    /// The last assistant message. Empty if the model has only called tools.
    reply: Option<String>,
    /// The error that the CLI is retrying, and how often it has.
    trouble: Option<Failure>,
    retries: u32,
    reported: Usage,
    deadline: Option<Instant>,
}

impl<'a> Conversation<'a> {
    pub fn start(cli: Cli, command: Command, task: &'a Task, link: Link, ledger: Ledger) -> Result<Self, Failure> {
        Ok(Self {
            program: Program::start(command, task, &link)?,
            task,
            ledger,
            outcome: None,
            cli,
            link,
            phase: Phase::Handshake,
            unsaid: vec![task.prompt.clone()],
            awaiting_model: false,
            reply: None,
            trouble: None,
            retries: 0,
            reported: Usage::default(),
            deadline: None,
        })
    }

    /// Runs until the CLI is gone, and returns its last reply.
    pub async fn hold(mut self, mut protocol: impl Protocol) -> Result<String, Failure> {
        protocol.open(&mut self);
        let status = loop {
            if self.phase == Phase::Ready {
                self.phase = Phase::Turn;
                let text = std::mem::take(&mut self.unsaid).join("\n\n");
                protocol.prompt(&text, &mut self);
            }
            tokio::select! {
                biased;
                () = sleep_until(self.deadline.unwrap_or_else(Instant::now)), if self.deadline.is_some() => {
                    self.deadline = None;
                    self.program.end().await;
                }
                Some(control) = self.link.control.recv() => self.obey(control, &mut protocol),
                message = protocol.aside() => protocol.receive_aside(&message, &mut self),
                heard = self.program.next() => match heard {
                    Heard::Line(line) => self.hear(line, &mut protocol),
                    Heard::Noise => {}
                    Heard::Exit(status) => break status,
                },
            }
            self.report_usage();
        };
        protocol.close(&mut self);
        self.report_usage();
        match self.outcome {
            Some(Ok(())) => self.reply.ok_or(Failure::NoReply),
            Some(Err(failure)) => Err(failure),
            None => Err(self.trouble.or_else(|| self.program.failure(status)).unwrap_or(Failure::NoReply)),
        }
    }

    fn hear(&mut self, line: String, protocol: &mut impl Protocol) {
        match serde_json::from_str::<Value>(&line) {
            Ok(message) if message.is_object() => {
                if !protocol.is_fragment(&message) {
                    self.emit(Event::Raw { line });
                }
                protocol.receive(&message, self);
            }
            _ if line.trim().is_empty() => {}
            _ => self.emit(Event::Output { text: line, stderr: false }),
        }
    }

    fn obey(&mut self, control: Control, protocol: &mut impl Protocol) {
        if self.outcome.is_some() {
            return;
        }
        // A nudge cannot reach a model that the CLI cannot reach.
        if let Some(failure) = self.trouble.take() {
            return self.fail(failure);
        }
        let in_turn = matches!(self.phase, Phase::Turn | Phase::Interrupted);
        if in_turn {
            (self.phase, self.awaiting_model) = (Phase::Interrupted, true);
            protocol.interrupt(self);
        }
        match control {
            Control::Nudge(text) => self.unsaid.push(text),
            // The end of the turn is worth a moment, since it tells what the turn cost.
            Control::Stop if in_turn => self.conclude(Err(Failure::NoReply), STOP_GRACE),
            Control::Stop => self.fail(Failure::NoReply),
        }
    }

    fn report_usage(&mut self) {
        let total = self.ledger.total();
        if total != self.reported {
            self.reported = total;
            self.emit(Event::Usage(total));
        }
    }

    fn conclude(&mut self, outcome: Result<(), Failure>, grace: Duration) {
        if self.outcome.is_none() {
            (self.outcome, self.deadline) = (Some(outcome), Some(Instant::now() + grace));
        }
    }

    fn hang_up(&mut self) {
        self.phase = Phase::Over;
        self.program.close_input();
    }

    pub fn send(&mut self, message: Value) {
        self.program.send(&format!("{message}\n"));
    }

    /// The handshake is done.
    pub fn begin(&mut self) {
        if self.phase == Phase::Handshake {
            self.phase = Phase::Ready;
        }
    }

    pub fn end_turn(&mut self, result: Result<(), Failure>) {
        // CLIs report an interrupted turn as a success or as an error, as it happens.
        let can_go_on = !matches!(result, Err(Failure::Permanent(_) | Failure::Limited { .. }));
        if self.phase == Phase::Interrupted && self.outcome.is_none() && can_go_on {
            self.phase = Phase::Ready;
        } else {
            self.conclude(result, EXIT_GRACE);
            self.hang_up();
        }
    }

    /// Gives up without waiting for the CLI to do so.
    pub fn fail(&mut self, failure: Failure) {
        self.conclude(Err(failure), Duration::from_millis(500));
        self.hang_up();
    }

    /// The CLI says that it will try again after `failure`, and perhaps after which `pause`.
    pub fn retrying(&mut self, mut failure: Failure, pause: Option<Duration>) {
        self.retries += 1;
        let is_long = pause.is_some_and(|pause| pause > LONG_PAUSE);
        let nothing_to_lose = self.link.pulse.beats() == 0;
        let is_hopeless = match &mut failure {
            // The first retry may renew a login that has expired.
            Failure::Permanent(_) => self.retries > 1,
            Failure::Limited { resets_at, .. } if is_long => {
                let pause = pause.and_then(|pause| chrono::Duration::from_std(pause).ok());
                *resets_at = pause.and_then(|pause| Utc::now().checked_add_signed(pause));
                true
            }
            Failure::Limited { .. } if pause.is_none() => nothing_to_lose,
            _ => is_long || nothing_to_lose && self.retries > FIRST_RETRIES,
        };
        if is_hopeless {
            return self.fail(failure);
        }
        self.link.events.warn(format!("{} is retrying: {failure}", self.cli.name()));
        self.trouble = Some(failure);
    }

    pub fn is_retrying(&self) -> bool {
        self.trouble.is_some()
    }

    /// What a provider's error means. `error` is its body, or its message. Without a `status`, no outage is assumed.
    pub fn classify(&self, status: Option<u64>, error: &Value) -> Failure {
        let status = status.filter(|status| (300..600).contains(status)).map(|status| status as u16);
        let provider = format!("{}'s provider", self.cli.name());
        match Complaint::new(status, error).classify(&provider, self.cli.login_remedy()).into() {
            Failure::Outage(message) if status.is_none() => Failure::Provider(message),
            failure => failure,
        }
    }

    pub fn emit(&self, event: Event) {
        self.link.events.emit(event);
    }

    /// The model is writing.
    pub fn streaming(&mut self) {
        (self.awaiting_model, self.trouble, self.retries) = (false, None, 0);
        self.link.pulse.beat();
    }

    /// The model has finished something, unless this is what an interruption has cut off.
    pub fn produced(&mut self) {
        if self.phase == Phase::Turn {
            self.streaming();
        }
    }

    /// A tool printed something or ended.
    pub fn tool_moved(&self) {
        if !self.awaiting_model {
            self.link.pulse.beat();
        }
    }

    pub fn has_replied(&self) -> bool {
        self.reply.as_ref().is_some_and(|reply| !reply.is_empty())
    }

    /// A whole block of text. A subagent's is not the reply.
    pub fn text(&mut self, text: &str, is_reply: bool) {
        if !text.trim().is_empty() {
            self.produced();
            self.emit(Event::Text { text: text.to_owned() });
            if is_reply {
                self.reply = Some(text.to_owned());
            }
        }
    }

    pub fn thinking(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.produced();
            self.emit(Event::Thinking { text: text.to_owned() });
        }
    }

    pub fn tool_use(&mut self, id: &str, name: &str, input: Value) {
        self.produced();
        self.reply.get_or_insert_default();
        self.emit(Event::ToolUse { id: id.to_owned(), name: name.to_owned(), input });
    }

    pub fn tool_result(&mut self, id: &str, output: String, is_error: bool) {
        self.tool_moved();
        self.emit(Event::ToolResult { id: id.to_owned(), output, is_error });
    }
}
