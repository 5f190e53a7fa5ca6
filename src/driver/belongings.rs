//! Keeps the user's uncommitted files from whatever changes them outside an agent's work, such as a test that tidies up.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Error;
use super::branches::keep_tree;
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
}

impl Session {
    /// Puts back the user's files that no snapshot holds, and names what was kept of overwritten ones.
    pub fn restore_unsnapshotted(&self, events: &Events, keep: Keep) -> Result<(), Error> {
        let iteration = self.desk.journal.state().last_iteration;
        let restored = self.carry.borrow().backup.restore(&self.desk.project, iteration, keep)?;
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
    session.carry.borrow().backup.make(&session.desk.project, true)?;
    let (head, litter) = (session.desk.project.head().await?.commit.id, read(session)?.litter);
    let mut users = uncommitted(session, &head, snapshot)?;
    users.retain(|change| !litter.contains(change));
    write(session, &Record { start: Some((head, snapshot.clone())), users, litter })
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
    let staged = Vec::from_iter(staged);
    if !staged.is_empty() {
        let saved =
            keep_tree(project, &project.git.tree_with(&head.tree, &staged)?, &[&head.id], "What you had staged")
                .await?;
        let paths = Vec::from_iter(staged.iter().map(|change| &change.path));
        session.flag_paths(events, &paths, &format!("the version that you had staged is on {saved}"));
    }
    Ok(())
}

/// Accounts for a run, if it worked in the user's tree. After a crash, what is new there may be the user's.
pub async fn keep(session: &Session, cutoff: Cutoff) -> Result<(), Error> {
    let project = &session.desk.project;
    session.restore_unsnapshotted(&session.events, Keep::First)?;
    Backup::forget(project);
    for (path, place) in project.take_displaced() {
        let reason = format!("a file took the place of this folder; what it held is in {}", place.display());
        session.flag(&session.events, path.display(), reason);
    }
    let mut record = read(session)?;
    let Some((commit, tree)) = record.start.take() else { return Ok(()) };
    record.users.retain(|change| !cutoff.precedes(&project.root.join(&change.path)));
    match save_changed(session, &commit, &tree, &record.users).await {
        Ok(_) if cutoff != Cutoff::Now => {}
        Ok(litter) => record.litter = litter,
        Err(error) => session.events.warn(format!("Cannot look for uncommitted files that were changed: {error}")),
    }
    write(session, &record)
}

/// Saves `tree` if one of the `users` files in it has changed other than by a commit. Returns the other uncommitted ones.
async fn save_changed(session: &Session, commit: &Oid, tree: &Oid, users: &[Change]) -> Result<HashSet<Change>, Error> {
    let project = &session.desk.project;
    let (head, snapshot) = (project.head().await?.commit.id, project.snapshot().await?);
    let (moved, landed) = (project.git.diff(tree, &snapshot)?, project.git.diff(commit, &head)?);
    let (moved, landed, held) = (Change::paths(&moved), Change::paths(&landed), held_paths(session));
    let mut changed = Vec::from_iter(users.iter().map(|change| &*change.path));
    changed.retain(|path| moved.contains(path) && !landed.contains(path) && !held.contains(*path));
    if !changed.is_empty() {
        let saved = keep_tree(project, tree, &[commit], "Your uncommitted work").await?;
        let reason = format!("it was changed or removed during the run; your version is on {saved}");
        session.flag_paths(&session.events, &changed, &reason);
    }
    let (mut litter, users) = (uncommitted(session, &head, &snapshot)?, Change::paths(users));
    litter.retain(|change| !users.contains(&*change.path) || moved.contains(&*change.path));
    Ok(HashSet::from_iter(litter))
}

/// The files in `snapshot` that are neither committed, nor aidd's, nor unfinished work.
fn uncommitted(session: &Session, head: &Oid, snapshot: &Oid) -> Result<Vec<Change>, Error> {
    let (project, held) = (&session.desk.project, held_paths(session));
    let mut changes = project.git.diff(head, snapshot)?;
    changes.retain(|it| {
        it.to.as_ref().is_some_and(|to| !to.is_submodule())
            && !project.is_metadata(&it.path)
            && !held.contains(&it.path)
    });
    Ok(changes)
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
