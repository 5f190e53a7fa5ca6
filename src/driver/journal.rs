//! The record from which a run is resumed after any crash.
//!
//! Each line is the whole [`State`], and lines are only appended, so the last complete one is always true.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Error;
use super::claim::Claim;
use super::collect::Cutoff;
use super::job::IN_PLACE;
use super::tally::Tally;
use super::work::Work;
use crate::event::Usage;
use crate::files;
use crate::git::{Change, Oid, RefUpdate};
use crate::workspace::Position;

const VERSION: u32 = 1;

/// Past this size, the journal starts again from its last line.
const LONGEST: usize = 4 << 20;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    version: u32,
    /// Which repository all this is about.
    repository: String,
    /// Set while a run is under way, and so also after a crash.
    pub open: bool,
    /// When the crashed run that is being recovered from ended.
    pub crash: Option<Cutoff>,
    pub last_iteration: u64,
    /// The branch on which work lands, if that is not the user's.
    pub side_branch: Option<String>,
    /// By job.
    pub running: BTreeMap<String, Running>,
    /// By the work's key, as is `tallies`.
    pub held: BTreeMap<String, Held>,
    /// For work other than features, and for a feature whose file has yet to catch up.
    pub tallies: BTreeMap<String, Tally>,
    /// Begun and not known to be finished.
    pub pending: Option<Transaction>,
}

/// An agent at work, with all that is needed to tell its changes from the rest.
#[derive(Clone, Serialize, Deserialize)]
pub struct Running {
    pub work: Work,
    pub iteration: u64,
    pub is_review: bool,
    /// The workspace's tree without any of this work.
    pub base: Oid,
    pub position: Position,
    pub started: SystemTime,
    /// The feature's file as the driver wrote it.
    pub feature: Option<(PathBuf, String)>,
    pub protect: Vec<String>,
    pub usage: Usage,
}

/// Work that has been started and has not landed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Held {
    pub work: Work,
    pub changes: Vec<Change>,
    /// Whether the changes are in the user's working tree.
    pub in_tree: bool,
    /// The last landed commit when they were made.
    pub head: Oid,
    /// The checks as they were before the first attempt.
    pub checks: Vec<String>,
    /// Earlier features whose `verify` an attempt broke.
    pub broke: Vec<String>,
    /// Set once the agent has finished: only the gate remains.
    pub claim: Option<Claim>,
    /// The list that a todo is in.
    pub todo_file: Option<PathBuf>,
}

impl Held {
    /// Takes the edit of its list out of a todo's work. While it stands, the item would not be picked again.
    pub fn take_todo_edits(&mut self) -> Vec<Change> {
        self.changes.extract_if(.., |change| Some(&change.path) == self.todo_file.as_ref()).collect()
    }

    pub fn new(work: &Work, head: &Oid) -> Self {
        let (work, head) = (work.clone(), head.clone());
        Self {
            work,
            head,
            changes: vec![],
            in_tree: false,
            checks: vec![],
            broke: vec![],
            claim: None,
            todo_file: None,
        }
    }
}

/// One lasting change. It is journalled first, and each step can be repeated, so it happens whole or not at all.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Transaction {
    pub refs: Vec<RefUpdate>,
    /// For the index, so that it agrees with a new commit.
    pub stage: Vec<Change>,
    /// For the working tree.
    pub put: Vec<Change>,
    /// Files of the driver's own, by their path in the project.
    pub writes: Vec<(PathBuf, String)>,
    pub held: Vec<(String, Option<Held>)>,
    pub tallies: Vec<(String, Option<Tally>)>,
    /// The job whose agent this accounts for.
    pub ends: Option<String>,
}

impl State {
    /// Whether the project's config may have been changed by an agent, and not been judged.
    pub fn may_hold_agents_edits(&self) -> bool {
        self.running.contains_key(IN_PLACE) || self.held.values().any(|held| held.in_tree && held.work.is_planning())
    }

    pub fn is_about(&self, repository: &str) -> bool {
        self.repository == repository
    }

    /// Whether nothing is half done.
    pub fn is_settled(&self) -> bool {
        self.running.is_empty() && self.pending.is_none()
    }

    pub fn apply(&mut self, transaction: Transaction) {
        fn update<T>(map: &mut BTreeMap<String, T>, updates: Vec<(String, Option<T>)>) {
            for (key, value) in updates {
                match value {
                    Some(value) => map.insert(key, value),
                    None => map.remove(&key),
                };
            }
        }
        update(&mut self.held, transaction.held);
        update(&mut self.tallies, transaction.tallies);
        update(&mut self.running, transaction.ends.map(|job| (job, None)).into_iter().collect());
    }

    /// The last state recorded in `folder`.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("journal.jsonl");
        let bytes =
            if path.exists() { std::fs::read(&path).map_err(files::failed("read", &path))? } else { Vec::new() };
        let last = bytes.rsplit(|&byte| byte == b'\n').find_map(|line| serde_json::from_slice(line).ok());
        let last: serde_json::Value = last.unwrap_or_else(|| serde_json::json!({}));
        let state = Self::deserialize(last).ok().filter(|state| state.version <= VERSION);
        state.ok_or_else(|| Error::Refused(format!("{} is from a newer aidd; upgrade, or delete it", path.display())))
    }
}

pub struct Journal {
    path: PathBuf,
    file: RefCell<Option<File>>,
    length: Cell<usize>,
    state: RefCell<State>,
}

impl Journal {
    /// What was recorded about an earlier repository at the same path is dropped.
    pub fn open(folder: &Path, repository: String) -> Result<Self, Error> {
        let state = Some(State::read(folder)?).filter(|state| state.repository == repository).unwrap_or_default();
        let state = RefCell::new(State { version: VERSION, repository, ..state });
        Ok(Self { path: folder.join("journal.jsonl"), file: RefCell::new(None), length: Cell::new(0), state })
    }

    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    pub fn record(&self, edit: impl FnOnce(&mut State)) -> Result<(), Error> {
        edit(&mut self.state.borrow_mut());
        // The line break comes first, so that a line cut short by a full disk spoils no other.
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, &*self.state())
            .map_err(|error| files::failed("write", &self.path)(error.into()))?;
        transition();
        let mut file = self.file.borrow_mut();
        match file.as_mut().filter(|_| self.length.get() < LONGEST) {
            Some(file) => file.write_all(&line).map_err(files::failed("write", &self.path))?,
            None => {
                files::write_atomic(&self.path, &line)?;
                *file = Some(File::options().append(true).open(&self.path).map_err(files::failed("open", &self.path))?);
                self.length.set(0);
            }
        }
        self.length.set(self.length.get() + line.len());
        transition();
        Ok(())
    }
}

/// A point between two lasting steps. A debug build dies at the one that `AIDD_TEST_KILL_AT` numbers.
pub fn transition() {
    #[cfg(debug_assertions)]
    {
        use std::sync::atomic::{AtomicU64, Ordering};
        static PASSED: AtomicU64 = AtomicU64::new(0);
        let number = PASSED.fetch_add(1, Ordering::Relaxed) + 1;
        if std::env::var("AIDD_TEST_KILL_AT").is_ok_and(|at| at == number.to_string()) {
            let _ = nix::sys::signal::raise(nix::sys::signal::SIGKILL);
        }
    }
}
