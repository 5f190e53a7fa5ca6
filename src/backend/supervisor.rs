//! Times, nudges and ends one run of an agent.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::clock::{Alarm, Clock, Timeouts};
use super::{Backend, Control, Failure, Link, Pulse, Task};
use crate::event::{Cost, Event, Events, Usage};
use crate::process::{Cancel, Family};

/// How long an agent that was told to stop has before it is killed.
const STOP_GRACE: Duration = Duration::from_secs(5);

const NUDGE: &str = "Nothing has happened for a while: are you stuck? Your last step was interrupted. This message is \
    automatic, and nobody can answer questions. If a command hung, run it so that it ends: with a timeout, without \
    prompts, or in the background. Now continue the task.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Replied(String),
    Failed(Failure),
    TimedOut,
    Idle,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finish {
    pub ending: Ending,
    pub usage: Usage,
    /// Whether the model ever produced anything.
    pub responded: bool,
}

/// What the agent's events have shown so far.
#[derive(Default)]
struct Seen {
    usage: Option<Usage>,
    open_tools: HashSet<String>,
}

impl Seen {
    fn note(&mut self, event: &Event) {
        match event {
            Event::Usage(usage) => self.usage = Some(*usage),
            Event::ToolUse { id, .. } => _ = self.open_tools.insert(id.clone()),
            Event::ToolResult { id, .. } => _ = self.open_tools.remove(id),
            Event::Nudged { .. } => self.open_tools.clear(),
            _ => {}
        }
    }
}

/// Runs `task` to its end, passing on the user's `nudges`. When it returns, every process of the agent is gone.
pub async fn supervise(
    backend: &dyn Backend,
    task: &Task,
    timeouts: &Timeouts,
    cancel: &Cancel,
    nudges: &mut mpsc::Receiver<String>,
    events: &Events,
) -> Finish {
    let seen = Arc::new(Mutex::new(Seen::default()));
    let noted = seen.clone();
    let events = events.tap(move |event| noted.lock().note(event));
    let (control, inbox) = mpsc::channel(16);
    let (pulse, family) = (Pulse::default(), Family::default());
    let link = Link { events: events.clone(), pulse: pulse.clone(), control: inbox, family: family.clone() };
    let mut agent = backend.run(task, link);
    let mut clock = Clock::new(timeouts, backend.takes_nudges(), &task.dir);
    let nudge = |text: String| {
        if !backend.takes_nudges() {
            events.warn(format!("--cli {} cannot be nudged", backend.name()));
        } else if control.try_send(Control::Nudge(text.clone())).is_ok() {
            events.emit(Event::Nudged { text });
        }
    };

    let mut ending = loop {
        tokio::select! {
            biased;
            () = cancel.soft.cancelled() => break Ending::Cancelled,
            () = sleep(clock.until_next_look()) => {
                let mut tools = family.processes();
                tools.retain(|process| process.detached || !backend.detaches_tools());
                let tool_is_open = !seen.lock().open_tools.is_empty();
                match clock.look(pulse.beats(), tools, tool_is_open) {
                    Some(Alarm::Wall) => break Ending::TimedOut,
                    Some(Alarm::Idle) => break Ending::Idle,
                    Some(Alarm::Nudge) => nudge(NUDGE.to_owned()),
                    None => {}
                }
            }
            Some(text) = nudges.recv() => nudge(text),
            result = &mut agent => break result.map_or_else(Ending::Failed, Ending::Replied),
        }
    };
    if !matches!(ending, Ending::Replied(_) | Ending::Failed(_)) {
        let _ = control.try_send(Control::Stop);
        tokio::select! {
            biased;
            () = cancel.hard.cancelled() => {}
            () = sleep(STOP_GRACE) => {}
            result = &mut agent => match result {
                // An agent that fell silent to wait for its provider did not hang.
                Err(cause @ (Failure::Limited { .. } | Failure::Outage(_))) if ending == Ending::Idle => {
                    ending = Ending::Failed(cause);
                }
                _ => {}
            },
        }
    }
    drop(agent);
    family.settle().await;

    let responded = pulse.beats() > 0 || matches!(ending, Ending::Replied(_));
    let is_free = !responded && backend.metering(task.model.as_deref()).tokens;
    let unreported = Usage { cost: if is_free { Cost::default() } else { Cost::UNKNOWN }, ..Usage::default() };
    let usage = seen.lock().usage.unwrap_or(unreported);
    Finish { ending, usage, responded }
}
