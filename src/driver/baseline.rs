//! Results on the last landed tree, which every attempt is compared with. They outlive retries and crashes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, MutexGuard};

use super::Error;
use super::desk::Desk;
use crate::files;
use crate::gate::Report;
use crate::git::Oid;

/// Older results of an earlier run may reflect a machine or a date that has since changed.
const SHELF_LIFE: Duration = Duration::from_secs(3600);

type Reports = BTreeMap<String, Rc<Report>>;

pub struct Results {
    path: PathBuf,
    /// By commit, newest last.
    known: RefCell<VecDeque<(Oid, Reports)>>,
    capacity: usize,
    computing: Mutex<()>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    time: SystemTime,
    /// The user's tree, uncommitted files included. `None` for results from worktrees.
    tree: Option<Oid>,
    known: Vec<(Oid, Reports)>,
}

impl Results {
    pub fn new(state: &Path, jobs: u32) -> Self {
        let (path, capacity) = (state.join("results.json"), jobs as usize * 2 + 2);
        Self { path, known: RefCell::default(), capacity, computing: Mutex::default() }
    }

    /// Takes over an earlier run's results, unless the user's tree has changed since, unfinished work aside.
    pub fn load(&self, desk: &Desk, snapshot: &Oid) -> Result<(), Error> {
        let saved = std::fs::read(&self.path).ok().and_then(|bytes| serde_json::from_slice::<Saved>(&bytes).ok());
        let Some(saved) = saved.filter(|saved| saved.tree.is_none() == desk.isolated) else { return Ok(()) };
        let held: HashSet<_> =
            desk.journal.state().held.values().flat_map(|held| &held.changes).map(|it| it.path.clone()).collect();
        if !saved.time.elapsed().is_ok_and(|age| age < SHELF_LIFE) {
            return Ok(());
        }
        if let Some(tree) = &saved.tree {
            let Ok(changes) = desk.project.git.diff(tree, snapshot) else { return Ok(()) };
            if changes.iter().any(|change| !desk.project.is_metadata(&change.path) && !held.contains(&change.path)) {
                return Ok(());
            }
        }
        self.known.replace(saved.known.into());
        // What was red may have been so for a reason that has passed, and would now hide real damage.
        for (_, reports) in self.known.borrow_mut().iter_mut() {
            reports.retain(|_, report| report.state.is_green() || !held.is_empty() && !report.is_unrunnable());
        }
        Ok(())
    }

    pub fn save(&self, desk: &Desk, snapshot: &Oid) -> Result<(), Error> {
        let known = self.known.borrow().iter().rev().take(2).rev().cloned().collect();
        let saved = Saved { time: SystemTime::now(), tree: (!desk.isolated).then(|| snapshot.clone()), known };
        Ok(files::write_atomic(&self.path, serde_json::to_vec(&saved).unwrap_or_default())?)
    }

    pub fn get(&self, commit: &Oid, command: &str) -> Option<Rc<Report>> {
        self.known.borrow().iter().find(|(known, _)| known == commit)?.1.get(command).cloned()
    }

    pub fn add(&self, commit: &Oid, reports: impl IntoIterator<Item = Rc<Report>>) {
        let mut known = self.known.borrow_mut();
        let reports = reports.into_iter().map(|report| (report.command.clone(), report));
        match known.iter_mut().find(|(known, _)| known == commit) {
            Some((_, present)) => present.extend(reports),
            None => known.push_back((commit.clone(), reports.collect())),
        }
        if known.len() > self.capacity {
            known.pop_front();
        }
    }

    /// For a commit that changes no code.
    pub fn carry_over(&self, from: &Oid, to: &Oid) {
        let reports = self.known.borrow().iter().find(|(known, _)| known == from).map(|(_, reports)| reports.clone());
        self.add(to, reports.unwrap_or_default().into_values());
    }

    pub fn clear(&self) {
        self.known.borrow_mut().clear();
    }

    /// Held while the project's checks are computed, so that other jobs wait for them instead of repeating them.
    pub async fn computing(&self) -> MutexGuard<'_, ()> {
        self.computing.lock().await
    }
}
