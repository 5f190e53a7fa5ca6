//! Tells when an agent has run too long, or has been silent for too long.

use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::process::activity::{CpuMeter, last_change};
use crate::process::tree::Process;

/// The most that busy tools can add to a wall that is not hard.
const MAX_ALLOWANCE: Duration = Duration::from_secs(3600);

/// The least time that reading the workspace is given, however short the timeouts.
const SHORTEST_SCAN_LIMIT: Duration = Duration::from_secs(30);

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
    /// A search for the workspace's last change, which takes long in a large one, and when it began.
    scan: Option<(JoinHandle<Option<SystemTime>>, Instant)>,
    scanned: Instant,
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
            scan: None,
            scanned: now,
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
        if cpu_is_busy || beats != self.beats {
            self.break_silence(now);
        }
        (self.looked, self.beats) = (now, beats);
        if self.wall_left().is_zero() {
            return Some(Alarm::Wall);
        }

        let alarm = self.conclude_scan();
        // Files are looked at only before a silence has a consequence, so a waiting run costs nothing.
        let is_wanted = self.due(now).is_some() || now - self.scanned.max(self.silent_since) >= self.patience();
        if alarm.is_none() && is_wanted {
            let dir = self.dir.to_owned();
            self.scan.get_or_insert_with(|| (thread::spawn(move || last_change(&dir)), now));
        }
        alarm
    }

    /// A scan can miss what changed after it began, so it proves only the silence up to then. One that hangs finds nothing.
    fn conclude_scan(&mut self) -> Option<Alarm> {
        let (now, limit) = (self.looked, self.patience().max(SHORTEST_SCAN_LIMIT));
        let (scan, began) = self.scan.take_if(|(scan, began)| scan.is_finished() || now - *began >= limit)?;
        self.scanned = now;
        let changed = scan.is_finished().then(|| scan.join().ok()?).flatten();
        if let Some(changed) = changed.and_then(|changed| self.if_news(changed)) {
            self.break_silence(changed);
        }
        let alarm = self.due(began);
        if let Some(Alarm::Nudge) = alarm {
            self.nudged = Some(now);
        }
        alarm
    }

    fn break_silence(&mut self, time: Instant) {
        (self.silent_since, self.nudged, self.scan) = (time, None, None);
    }

    fn due(&self, time: Instant) -> Option<Alarm> {
        let silence = time - self.silent_since;
        if silence >= self.timeouts.idle {
            Some(Alarm::Idle)
        } else {
            (silence >= self.timeouts.nudge && self.nudged.is_none()).then_some(Alarm::Nudge)
        }
    }

    /// The time of a file's change, if that was in this silence.
    fn if_news(&self, changed: SystemTime) -> Option<Instant> {
        let changed = self.looked.checked_sub(changed.elapsed().ok()?)?;
        // What changes right after a nudge is its echo: an interrupted tool tidying up, or a log of aidd's output.
        let known = self.nudged.map_or(self.silent_since, |nudged| nudged + self.interval());
        (changed > known + Duration::from_millis(10)).then_some(changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDLE: Duration = Duration::from_secs(40);

    fn clock(dir: &Path) -> Clock<'_> {
        Clock::new(&Timeouts { wall: Duration::ZERO, wall_is_hard: true, idle: IDLE, nudge: IDLE }, false, dir)
    }

    async fn next_look(clock: &mut Clock<'_>) -> Option<Alarm> {
        tokio::time::advance(clock.until_next_look()).await;
        clock.look(0, Vec::new(), false)
    }

    #[tokio::test(start_paused = true)]
    async fn a_scan_from_before_the_limit_ends_no_agent() {
        let dir = tempfile::tempdir().unwrap();
        let mut clock = clock(dir.path());
        for _ in 0..7 {
            assert!(next_look(&mut clock).await.is_none());
        }
        let scan = thread::spawn(|| None);
        while !scan.is_finished() {
            thread::yield_now();
        }
        clock.scan = Some((scan, Instant::now()));
        assert!(next_look(&mut clock).await.is_none());
        assert_eq!(clock.scan.map(|(_, began)| began - clock.started), Some(IDLE));
    }

    #[tokio::test(start_paused = true)]
    async fn a_scan_that_hangs_does_not_stop_the_timer() {
        let (mut clock, (_release, hang)) = (clock(Path::new("")), std::sync::mpsc::channel());
        for _ in 0..8 {
            next_look(&mut clock).await;
        }
        clock.scan = Some((thread::spawn(move || hang.recv().ok()), Instant::now()));
        for _ in 0..7 {
            assert!(next_look(&mut clock).await.is_none());
        }
        assert!(matches!(next_look(&mut clock).await, Some(Alarm::Idle)));
    }
}
