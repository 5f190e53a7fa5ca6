//! Times, nudges and ends one run of an agent.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::{Backend, Control, Failure, Link, Pulse, Task};
use crate::event::{Cost, Event, Events, Usage};
use crate::process::activity::{CpuMeter, FileWatch};
use crate::process::{Cancel, Family};

/// How long an agent that was told to stop has before it is killed.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// The most that busy tools can add to a wall that is not hard.
const MAX_ALLOWANCE: Duration = Duration::from_secs(3600);

const NUDGE: &str = "Nothing has happened for a while: are you stuck? Your last step was interrupted. This message is \
    automatic, and nobody can answer questions. If a command hung, run it so that it ends: with a timeout, without \
    prompts, or in the background. Now continue the task.";

/// A zero duration turns that timer off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub wall: Duration,
    /// If not, time in which a tool is busy does not count, up to an hour.
    pub wall_is_hard: bool,
    /// The silence after which the agent is ended.
    pub idle: Duration,
    /// The silence after which it is nudged.
    pub nudge: Duration,
}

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
                let busy = clock.cpu.sample(tools, clock.looked.elapsed());
                let tool_is_open = !seen.lock().open_tools.is_empty();
                match clock.look(pulse.beats(), busy, tool_is_open) {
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

enum Alarm {
    Wall,
    Idle,
    Nudge,
}

/// The timers of one run. It looks at the agent a few times per timeout, so it costs next to nothing in between.
struct Clock<'a> {
    /// With `Duration::MAX` for a timer that is off.
    timeouts: Timeouts,
    dir: &'a Path,
    started: Instant,
    looked: Instant,
    /// What busy tools have added to the wall.
    allowance: Duration,
    silent_since: Instant,
    /// When the agent was nudged in this silence.
    nudged: Option<Instant>,
    beats: u64,
    cpu: CpuMeter,
    files: Option<FileWatch>,
}

impl<'a> Clock<'a> {
    fn new(timeouts: &Timeouts, takes_nudges: bool, dir: &'a Path) -> Self {
        let or_never = |limit: Duration| if limit.is_zero() { Duration::MAX } else { limit };
        let nudge = if takes_nudges { or_never(timeouts.nudge) } else { Duration::MAX };
        let now = Instant::now();
        Self {
            timeouts: Timeouts { wall: or_never(timeouts.wall), idle: or_never(timeouts.idle), nudge, ..*timeouts },
            dir,
            started: now,
            looked: now,
            allowance: Duration::ZERO,
            silent_since: now,
            nudged: None,
            beats: 0,
            cpu: CpuMeter::default(),
            files: None,
        }
    }

    /// The shortest silence that has a consequence.
    fn patience(&self) -> Duration {
        self.timeouts.idle.min(self.timeouts.nudge)
    }

    fn interval(&self) -> Duration {
        (self.patience().min(self.timeouts.wall) / 8).clamp(Duration::from_millis(50), Duration::from_secs(5))
    }

    fn wall_left(&self) -> Duration {
        self.timeouts.wall.saturating_add(self.allowance).saturating_sub(self.started.elapsed())
    }

    fn until_next_look(&self) -> Duration {
        self.interval().saturating_sub(self.looked.elapsed()).min(self.wall_left())
    }

    fn look(&mut self, beats: u64, cpu_is_busy: bool, tool_is_open: bool) -> Option<Alarm> {
        let now = Instant::now();
        // While aidd itself was held up, as by Ctrl-Z or a pager, it read nothing, so that was not the agent's silence.
        self.silent_since += (now - self.looked).saturating_sub(2 * self.interval());
        if !self.timeouts.wall_is_hard && (cpu_is_busy || tool_is_open) {
            self.allowance = MAX_ALLOWANCE.min(self.allowance + (now - self.looked));
        }
        let progress = if cpu_is_busy || beats != self.beats { Some(now) } else { self.file_change(now) };
        if let Some(time) = progress {
            (self.silent_since, self.nudged, self.files) = (time, None, None);
        }
        (self.looked, self.beats) = (now, beats);

        let silence = now - self.silent_since;
        if self.wall_left().is_zero() {
            Some(Alarm::Wall)
        } else if silence >= self.timeouts.idle {
            Some(Alarm::Idle)
        } else if silence >= self.timeouts.nudge && self.nudged.is_none() {
            self.nudged = Some(now);
            Some(Alarm::Nudge)
        } else {
            None
        }
    }

    /// When a file changed in this silence. Watching starts only once the silence has lasted.
    fn file_change(&mut self, now: Instant) -> Option<Instant> {
        let delay = self.patience() / 4;
        if self.files.is_none() && now - self.silent_since >= delay {
            self.files = Some(FileWatch::start(self.dir, delay));
        }
        let changed = now.checked_sub(self.files.as_ref()?.unchanged_for())?;
        // What changes right after a nudge is its echo: an interrupted tool tidying up, or a log of aidd's output.
        let known = self.nudged.map_or(self.silent_since, |nudged| nudged + self.interval());
        (changed > known + Duration::from_millis(10)).then_some(changed)
    }
}
