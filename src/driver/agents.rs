//! Which agent and model take an iteration, and which are out of service until when.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::backend::Backend;
use crate::event::Mode;
use crate::gate::Prepare;
use crate::policy::Rules;
use crate::process::sandbox::Confinement;

/// What holds the built-in agent. Its prompts are held to the same rules, and the checks of its code to the same sandbox.
pub struct Bounds {
    pub confinement: Confinement,
    pub rules: Rules,
}

impl Bounds {
    pub fn sandbox(&self, workspace: &Path) -> Prepare {
        let confinement = self.confinement.for_workspace(workspace);
        Arc::new(move |command| confinement.apply(command))
    }
}

pub struct Agent {
    pub backend: Box<dyn Backend>,
    pub model: Option<String>,
}

#[derive(Default)]
pub struct Agents {
    /// The first choice, then the fallbacks. Empty only when no agent is needed.
    pub line: Vec<Agent>,
    /// For the first choice only, as are the next four.
    pub init_model: Option<String>,
    pub code_model: Option<String>,
    pub escalate_model: Option<String>,
    pub review_model: Option<String>,
    pub audit_model: Option<String>,
    pub reviewer: Option<Agent>,
    pub bounds: Option<Bounds>,
}

/// An agent's place in the line. The reviewer's is one past the end.
pub type Place = usize;

impl Agents {
    pub fn choose(&self, place: Place, mode: Mode, attempt: u32) -> (&dyn Backend, Option<String>) {
        let agent = self.line.get(place).or(self.reviewer.as_ref()).expect("a place is in the line or the reviewer's");
        let special = match mode {
            _ if place > 0 => None,
            Mode::Review => self.review_model.as_ref().or(self.code_model.as_ref()),
            Mode::Audit => self.audit_model.as_ref(),
            _ if attempt > 1 && self.escalate_model.is_some() => self.escalate_model.as_ref(),
            Mode::Initializer | Mode::Onboarding => self.init_model.as_ref(),
            _ => self.code_model.as_ref(),
        };
        (&*agent.backend, special.or(agent.model.as_ref()).cloned())
    }
}

/// Without a stated end, an outage is given up on after this long.
const PATIENCE: Duration = Duration::from_secs(6 * 3600);

/// With a fallback at hand, an agent whose outage has no stated end is left alone for at least this long.
const REST: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
struct Outage {
    since: DateTime<Utc>,
    until: DateTime<Utc>,
    failures: u32,
}

pub struct Roster {
    outages: RefCell<Vec<Option<Outage>>>,
    line: usize,
}

impl Roster {
    pub fn new(agents: &Agents) -> Self {
        Self { outages: RefCell::new(vec![None; agents.line.len() + 1]), line: agents.line.len() }
    }

    /// The first agent in service, or the time at which work can go on.
    pub fn available(&self) -> Result<Place, DateTime<Utc>> {
        let (now, outages) = (Utc::now(), self.outages.borrow());
        let back_at = |place: Place| outages[place].map_or(now, |outage| outage.until.max(now));
        let place = (0..self.line).min_by_key(|&place| back_at(place)).unwrap_or_default();
        let ready = back_at(place).max(back_at(self.line));
        if ready > now { Err(ready) } else { Ok(place) }
    }

    pub fn answered(&self, place: Place) {
        self.outages.borrow_mut()[place].take_if(|outage| outage.until <= Utc::now());
    }

    pub fn failed(&self, place: Place, resets_at: Option<DateTime<Utc>>) {
        let now = Utc::now();
        let mut outages = self.outages.borrow_mut();
        let outage = outages[place].get_or_insert(Outage { since: now, until: now, failures: 0 });
        // Jobs that meet the same outage together count once.
        outage.failures += u32::from(outage.until <= now);
        let wait = backoff(outage.failures, Duration::from_secs(900));
        let guess = now + if place + 1 < self.line { wait.max(REST) } else { wait };
        outage.until = resets_at.map_or(guess, |reset| reset.max(now + wait)).max(outage.until);
    }

    /// Whether no agent has answered for hours, though asked again and again.
    pub fn is_hopeless(&self) -> bool {
        let is_lost = |it: &Option<Outage>| it.is_some_and(|it| it.failures > 10 && it.since + PATIENCE < Utc::now());
        let outages = self.outages.borrow();
        outages[..self.line].iter().all(is_lost) || is_lost(&outages[self.line])
    }
}

/// One second after the first failure, doubling up to `longest`.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(20)).min(longest)
}
