//! Which finished feature's `verify` is due to run again.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::tally::Tally;
use crate::backlog::{Backlog, Feature};
use crate::gate::Report;
use crate::git::Oid;

/// More than this many would not fit into any attempt's share of time.
const MOST_DUE: usize = 500;

/// When each finished feature's `verify` last ran in this run.
#[derive(Default)]
pub struct Rota {
    last: RefCell<HashMap<String, Last>>,
    landed: RefCell<Vec<String>>,
    /// A commit, and the commands that are known to pass on it where the sweep would run them.
    passing: RefCell<(Oid, HashSet<String>)>,
}

struct Last {
    when: Instant,
    took: Option<Duration>,
}

pub struct Due {
    pub id: String,
    pub is_urgent: bool,
}

impl Rota {
    /// Urgent ones first, then the longest unchecked.
    pub fn due(&self, backlog: &Backlog, is_urgent: impl Fn(&String, &str) -> bool) -> Vec<Due> {
        let last = self.last.borrow();
        let mut due: Vec<_> = guarded(backlog)
            .map(|(feature, verify)| {
                (!is_urgent(&feature.id, verify), last.get(&feature.id).map(|it| it.when), feature)
            })
            .collect();
        due.sort_by_key(|&(can_wait, when, _)| (can_wait, when));
        let due = due.into_iter().take(MOST_DUE);
        due.map(|(can_wait, _, feature)| Due { id: feature.id.clone(), is_urgent: !can_wait }).collect()
    }

    /// How long a feature's `verify` took when it last ran.
    pub fn takes(&self, backlog: &Backlog, id: &str) -> Duration {
        let recorded = || Duration::try_from_secs_f64(Tally::of(backlog.get(id)?).evidence?.verify?.seconds).ok();
        self.last.borrow().get(id).and_then(|last| last.took).or_else(recorded).unwrap_or_default()
    }

    pub fn ran(&self, id: &str, report: &Report) {
        let (when, took) = (Instant::now(), Duration::try_from_secs_f64(report.seconds).ok());
        self.last.borrow_mut().insert(id.to_owned(), Last { when, took });
    }

    pub fn confirm(&self, commit: &Oid, reports: &[Rc<Report>]) {
        let green = reports.iter().filter(|report| report.state.is_green());
        self.passing.replace((commit.clone(), green.map(|report| report.command.clone()).collect()));
    }

    pub fn passes_on(&self, command: &str, commit: &Oid) -> bool {
        let (known, commands) = &*self.passing.borrow();
        known == commit && commands.contains(command)
    }

    pub fn landed(&self, feature: Option<&str>) {
        self.landed.borrow_mut().extend(feature.map(str::to_owned));
    }

    pub fn landings(&self) -> usize {
        self.landed.borrow().len()
    }

    pub fn landed_since(&self, landings: usize) -> Vec<String> {
        self.landed.borrow()[landings..].to_vec()
    }
}

/// The finished features that have a `verify`, each with it.
pub fn guarded(backlog: &Backlog) -> impl Iterator<Item = (&Feature, &str)> {
    backlog.features().iter().filter(|it| it.status.is_done()).filter_map(|it| Some((it, it.verify.as_deref()?)))
}
