//! Picks up after a run that did not end in order.

use std::rc::Rc;

use super::collect::{Collector, Cutoff};
use super::job::IN_PLACE;
use super::journal::{Running, Transaction};
use super::lock::{Lock, last_end};
use super::session::Session;
use super::shelf::Piece;
use super::{Error, belongings};
use crate::git::Change;

pub async fn recover(session: &Session, lock: &mut Lock) -> Result<(), Error> {
    let (desk, journal) = (&session.desk, &session.desk.journal);
    // If this recovery is itself cut short, the next one must still go by the first crash.
    let ended = last_end(&session.state).map_or(Cutoff::Unknown, Cutoff::At);
    journal.record(|state| {
        state.crash = state.crash.or(state.open.then_some(ended));
        state.open = true;
    })?;
    lock.keep_vigil()?;
    let Some(cutoff) = journal.state().crash else { return Ok(()) };

    session.events.info("The last run did not end in order; resuming from its journal.");
    let (pending, running) = (journal.state().pending.clone(), journal.state().running.clone());
    if !running.is_empty() {
        desk.repository.guard.recover(cutoff.time())?;
    }
    for workspace in [desk.project.clone(), desk.workspace()] {
        workspace.wait_for_git().await;
        let branch = workspace.head().await.ok().and_then(|head| head.branch);
        workspace.clear_stale_locks(branch.as_deref()).await?;
    }
    desk.repository.clear_own_locks()?;
    if let Some(transaction) = pending {
        redo(session, transaction, cutoff).await?;
    }
    let running = journal.state().running.clone();
    for (job, running) in running {
        collect(session, job, &running, cutoff).await?;
    }
    desk.project.remove_half_written().await?;
    belongings::keep(session, cutoff).await?;
    journal.record(|state| state.crash = None)
}

/// Finishes a transaction, unless the user has moved the branch that it was to move.
async fn redo(session: &Session, mut transaction: Transaction, cutoff: Cutoff) -> Result<(), Error> {
    let (desk, workspace) = (&session.desk, session.desk.workspace());
    let mut refs = Vec::new();
    for update in std::mem::take(&mut transaction.refs) {
        let current = workspace.git.find(&update.name).await?.map(|commit| commit.id);
        match (&update.old, &update.new, &current) {
            _ if current == update.new => {}
            (None, ..) => refs.push(update),
            (old, ..) if *old == current => refs.push(update),
            (_, Some(new), Some(current)) if workspace.git.is_ancestor(new, current).await? => {
                // It landed, and the user has committed since: their index is already right.
                transaction.stage.clear();
            }
            _ => return desk.journal.record(|state| state.pending = None),
        }
    }
    workspace.git.update_refs(&refs).await?;
    transaction.put.retain(|change| !cutoff.precedes(&workspace.root.join(&change.path)));
    desk.finish(transaction).await
}

/// Turns what an agent left into work that the next iteration continues.
async fn collect(session: &Session, job: String, running: &Running, cutoff: Cutoff) -> Result<(), Error> {
    let desk = &session.desk;
    let in_place = job == IN_PLACE;
    let workspace =
        if in_place { Some(desk.project.clone()) } else { desk.repository.existing_worktree(&job)?.map(Rc::new) };
    let held = desk.journal.state().held.get(&running.work.key()).map(|held| held.changes.clone());
    let mut changes = held.unwrap_or_default();
    if let Some(workspace) = &workspace {
        let earlier = if running.is_review { &[][..] } else { &changes };
        // Nobody else writes to a worktree.
        let cutoff = if in_place { cutoff } else { Cutoff::Now };
        let collected =
            Collector { session, workspace, running, earlier, cutoff, events: &session.events }.collect().await?;
        if !running.is_review {
            changes = collected.changes;
        }
    }
    desk.load_backlog();
    let mut piece = Piece::load(session, &running.work);
    piece.held.changes = changes;
    if let Some(workspace) = workspace.filter(|_| !running.is_review) {
        workspace.put(&Change::all_reversed(&piece.held.take_todo_edits())).await?;
    }
    piece.tally.usage += running.usage;
    piece.keep(session, Some(job)).await
}
