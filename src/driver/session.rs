//! What every part of one run shares.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use tokio::sync::mpsc;

use super::agents::Roster;
use super::baseline::Results;
use super::budget::Spend;
use super::desk::Desk;
use super::rota::Rota;
use super::{End, Error, Options};
use crate::backlog::Status;
use crate::event::{Attention, Event, Events, Summary};
use crate::git::Change;
use crate::process::Cancel;
use crate::prompt::templates::Templates;
use crate::text::first_few;
use crate::workspace::Carry;

/// How many paths a message names.
const NAMED: usize = 5;

/// The first few, and the number of the others.
pub fn some_of(paths: impl ExactSizeIterator<Item = impl AsRef<Path>>) -> String {
    first_few(paths.map(|path| path.as_ref().display().to_string()), NAMED, ", ")
}

pub struct Session {
    pub options: Options,
    pub id: String,
    pub state: PathBuf,
    pub given_spec: Option<String>,
    pub events: Events,
    /// Ends agents and checks alike.
    pub cancel: Cancel,
    /// Ends agents only: checks cost nothing, and may still land what has been paid for.
    pub cancel_agents: Cancel,
    pub desk: Desk,
    pub results: Results,
    pub rota: Rota,
    pub roster: Roster,
    pub templates: Templates,
    pub carry: RefCell<Carry>,
    pub spend: RefCell<Spend>,
    pub summary: RefCell<Summary>,
    /// Whether any agent has come to its end without failing.
    pub any_finished: Cell<bool>,
    /// Why no more work will be started.
    pub halted: RefCell<Option<End>>,
    /// The keys of work that has been given to a job, and whose agent has not been counted yet.
    pub starting: RefCell<HashSet<String>>,
    /// Of each running agent, by iteration.
    pub ears: RefCell<HashMap<u64, mpsc::Sender<String>>>,
}

impl Session {
    /// The first reason stands.
    pub fn halt(&self, end: End) {
        self.halted.borrow_mut().get_or_insert(end);
    }

    pub fn is_halted(&self) -> bool {
        self.halted.borrow().is_some() || self.cancel.soft.is_cancelled()
    }

    /// Says something now, and again in the closing summary.
    pub fn flag(&self, events: &Events, subject: impl ToString, reason: impl Into<String>) {
        let item = Attention { subject: subject.to_string(), reason: reason.into() };
        if !self.summary.borrow().attention.contains(&item) {
            events.warn(format!("{}: {}", item.subject, item.reason));
            self.summary.borrow_mut().attention.push(item);
        }
    }

    /// Like [`flag`](Self::flag). Many paths make one item.
    pub fn flag_paths(&self, events: &Events, paths: &[impl AsRef<Path>], reason: &str) {
        if paths.len() > NAMED {
            return self.flag(events, some_of(paths.iter()), format!("of each: {reason}"));
        }
        paths.iter().for_each(|path| self.flag(events, path.as_ref().display(), reason));
    }

    pub fn mask(&self, text: &str) -> String {
        self.options.secrets.mask(text).into_owned()
    }

    pub fn next_iteration(&self) -> Result<u64, Error> {
        let last = self.desk.journal.state().last_iteration;
        let number = (self.options.claim_iteration)(last + 1)?;
        self.desk.journal.record(|state| state.last_iteration = number)?;
        Ok(number)
    }

    /// The ref that holds the user's uncommitted files while an agent is among them.
    pub fn pin(&self) -> String {
        format!("refs/aidd/uncommitted/{}", self.state.file_name().unwrap_or_default().display())
    }

    /// Awaits `work`, which runs an agent or code that one wrote, undoing any change to git's configuration.
    pub async fn guarding<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let guard = &self.desk.repository.guard;
        guard.hold()?;
        let result = work.await;
        for path in guard.release()? {
            self.flag(&self.events, path.display(), "it was changed during an iteration, and has been restored");
        }
        result
    }

    /// Commits `files` as they are on the desk, and `writes`. The caller holds the desk exclusively.
    pub async fn commit_files(
        &self,
        message: &str,
        files: &[PathBuf],
        writes: Vec<(PathBuf, String)>,
    ) -> Result<(), Error> {
        let (snapshot, _) = self.desk.refresh().await?;
        let (workspace, before) = (self.desk.workspace(), self.desk.view().head.commit);
        let wanted: HashSet<_> = files.iter().map(|file| workspace.in_repository(file)).collect();
        let mut changes: Vec<Change> = workspace.git.diff(&before.tree, &snapshot)?;
        changes.retain(|change| wanted.contains(&change.path));
        let is_only_metadata = changes.iter().all(|change| workspace.is_metadata(&change.path));
        self.desk.commit(message, changes, writes).await?;
        if is_only_metadata {
            self.results.carry_over(&before.id, &self.desk.view().head.commit.id);
        }
        Ok(())
    }

    pub fn show_progress(&self) {
        let backlog = self.desk.backlog();
        let blocked = backlog.features().iter().filter(|feature| feature.status == Status::Blocked).count();
        self.events.emit(Event::Progress { done: backlog.done(), blocked, total: backlog.features().len() });
    }
}
