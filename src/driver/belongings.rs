//! Keeps the user's uncommitted files from whatever changes them outside an agent's work, such as a test that tidies up.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Error;
use super::branches::{keep_tree, keep_uncommitted};
use super::collect::Cutoff;
use super::session::{Session, some_of};
use crate::event::Events;
use crate::files;
use crate::git::{Change, Oid};
use crate::workspace::{Backup, Keep};

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The commit and the snapshot that a run began with, until that run has been accounted for.
    start: Option<(Oid, Oid)>,
    /// The user's uncommitted files in that snapshot.
    users: Vec<Change>,
    /// What earlier runs have left in the tree. It is not the user's until they change it.
    litter: HashSet<Change>,
    /// The same for files that no snapshot holds, each as its [`mark`].
    marks: HashSet<String>,
}

impl Session {
    /// Puts back the user's files that no snapshot holds, and names what was kept of overwritten ones.
    pub fn restore_unsnapshotted(&self, events: &Events, keep: Keep) -> Result<(), Error> {
        let occasion = Path::new(&self.id).join(self.desk.journal.state().last_iteration.to_string());
        let restored = self.carry.borrow().backup.restore(&self.desk.project, &occasion, keep)?;
        if !restored.put_back.is_empty() {
            events.warn(format!("Put back the deleted {}.", some_of(restored.put_back.iter())));
        }
        for (paths, folder) in restored.kept {
            let reason = format!("it was overwritten or removed; what it held is in {}", folder.display());
            self.flag_paths(events, &paths, &reason);
        }
        Ok(())
    }
}

/// Notes what is the user's in `snapshot`, before anything runs in their tree.
pub async fn note(session: &Session, snapshot: &Oid) -> Result<(), Error> {
    let (project, Record { litter, marks, .. }) = (&session.desk.project, read(session)?);
    session.carry.borrow().backup.make(project, true)?;
    session.carry.borrow().backup.watch(project, |path| !marks.contains(&mark(session, path)));
    let head = project.head().await?.commit.id;
    let mut users = uncommitted(session, &head, snapshot)?;
    users.retain(|change| !litter.contains(change));
    write(session, &Record { start: Some((head, snapshot.clone())), users, litter, marks })
}

/// Saves what the user has staged at the paths of `work`, where that is a version of its own. Landing replaces it.
pub async fn save_staged(session: &Session, events: &Events, work: &[Change]) -> Result<(), Error> {
    let project = &session.desk.project;
    let (head, paths) = (project.head().await?.commit, Vec::from_iter(Change::paths(work)));
    let committed = project.git.entries(&head.tree, &paths)?;
    let mut indexed = HashMap::<_, _>::from_iter(project.git.indexed().await?);
    let staged = work.iter().filter_map(|change| {
        let to = indexed.remove(&change.path);
        let is_known =
            [None, committed.get(&change.path), change.from.as_ref(), change.to.as_ref()].contains(&to.as_ref());
        (!is_known).then(|| Change { to, ..change.clone() })
    });
    // `git add -N` stages an empty file.
    let is_empty = |change: &Change| project.git.content(change.to.as_ref()).is_ok_and(|it| it == Some(Vec::new()));
    let staged = Vec::from_iter(staged.filter(|change| !is_empty(change)));
    if !staged.is_empty() {
        let saved =
            keep_tree(project, &project.git.tree_with(&head.tree, &staged)?, &[&head.id], "What you had staged")
                .await?;
        let paths = Vec::from_iter(staged.iter().map(|change| &change.path));
        session.flag_paths(events, &paths, &format!("the version that you had staged is on {saved}"));
    }
    Ok(())
}

/// Accounts for a run, if it worked in the user's tree.
pub async fn keep(session: &Session, cutoff: Cutoff) -> Result<(), Error> {
    let project = &session.desk.project;
    session.restore_unsnapshotted(&session.events, Keep::First)?;
    let spent = session.carry.borrow().backup.spent(project);
    Backup::forget(project);
    for (path, place) in project.take_displaced() {
        let reason = format!("a file took the place of this folder; what it held is in {}", place.display());
        session.flag(&session.events, path.display(), reason);
    }
    let mut record = read(session)?;
    let Some((commit, tree)) = record.start.take() else { return Ok(()) };
    if cutoff == Cutoff::Now {
        record.marks = spent.iter().map(|path| mark(session, path)).collect();
    }
    if let Err(error) = save_changed(session, &commit, &tree, &mut record, cutoff).await {
        session.events.warn(format!("Cannot look for uncommitted files that were changed: {error}"));
    }
    write(session, &record)
}

/// Saves `tree` if one of the user's files in it has changed other than by a commit, and finds the new litter.
async fn save_changed(
    session: &Session,
    commit: &Oid,
    tree: &Oid,
    record: &mut Record,
    cutoff: Cutoff,
) -> Result<(), Error> {
    let project = &session.desk.project;
    let (head, snapshot) = (project.head().await?.commit.id, project.snapshot().await?);
    let (mut moved, landed) = (project.git.diff(tree, &snapshot)?, project.git.diff(commit, &head)?);
    moved.retain(|change| !cutoff.precedes(&project.root.join(&change.path)));
    let (moved, landed, held) = (Change::paths(&moved), Change::paths(&landed), held_paths(session));
    let mut changed = Vec::from_iter(record.users.iter().map(|change| &*change.path));
    changed.retain(|path| moved.contains(path) && !landed.contains(path) && !held.contains(*path));
    if !changed.is_empty() {
        let saved = keep_uncommitted(project, tree, commit).await?;
        // These the user has most likely changed by running the same checks.
        let usual: HashSet<_> = record.litter.iter().map(|change| &*change.path).collect();
        let (usual, changed): (Vec<_>, Vec<_>) = changed.into_iter().partition(|path| usual.contains(path));
        if !usual.is_empty() {
            session
                .events
                .info(format!("The checks wrote {} again; what it held is on {saved}.", some_of(usual.iter())));
        }
        let reason = format!("it was changed or removed during the run; your version is on {saved}");
        session.flag_paths(&session.events, &changed, &reason);
    }
    let is_litter =
        |change: &Change| record.litter.contains(change) || cutoff != Cutoff::Unknown && moved.contains(&*change.path);
    record.litter = uncommitted(session, &head, &snapshot)?.into_iter().filter(is_litter).collect();
    Ok(())
}

/// The project's files in `snapshot` that are neither committed, nor aidd's, nor unfinished work.
fn uncommitted(session: &Session, head: &Oid, snapshot: &Oid) -> Result<Vec<Change>, Error> {
    let (project, held) = (&session.desk.project, held_paths(session));
    let mut changes = project.git.diff(head, snapshot)?;
    changes.retain(|Change { path, to, .. }| {
        let is_file = to.as_ref().is_some_and(|to| !to.is_submodule());
        is_file && project.local(path).is_some() && !project.is_metadata(path) && !held.contains(path)
    });
    Ok(changes)
}

/// Names one version of a file.
fn mark(session: &Session, path: &Path) -> String {
    format!("{path:?} {:?}", files::stamp(&session.desk.project.root.join(path)))
}

fn held_paths(session: &Session) -> HashSet<PathBuf> {
    let state = session.desk.journal.state();
    state.held.values().filter(|held| held.in_tree).flat_map(|held| &held.changes).map(|it| it.path.clone()).collect()
}

fn read(session: &Session) -> Result<Record, Error> {
    Ok(files::read(&path(session))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
}

fn write(session: &Session, record: &Record) -> Result<(), Error> {
    Ok(files::write_atomic(&path(session), serde_json::json!(record).to_string())?)
}

fn path(session: &Session) -> PathBuf {
    session.state.join("belongings.json")
}
