//! Tells when an agent has run too long, or has been silent for too long.

use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use crate::process::activity::{CpuMeter, FileWatch};
use crate::process::tree::Process;

/// The most that busy tools can add to a wall that is not hard.
const MAX_ALLOWANCE: Duration = Duration::from_secs(3600);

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

pub enum Alarm {
    Wall,
    Idle,
    Nudge,
}

/// The timers of one run. It looks at the agent a few times per timeout, so it costs next to nothing in between.
pub struct Clock<'a> {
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
    pub fn new(timeouts: &Timeouts, takes_nudges: bool, dir: &'a Path) -> Self {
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

    pub fn until_next_look(&self) -> Duration {
        self.interval().saturating_sub(self.looked.elapsed()).min(self.wall_left())
    }

    pub fn look(&mut self, beats: u64, tools: Vec<Process>, tool_is_open: bool) -> Option<Alarm> {
        let now = Instant::now();
        let cpu_is_busy = self.cpu.sample(tools, now - self.looked);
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
