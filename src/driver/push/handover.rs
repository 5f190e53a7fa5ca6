//! Puts what only this clone knows about unfinished work into commits, and takes it up again in a fresh clone.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::driver::Error;
use crate::driver::branches::is_own_branch;
use crate::driver::journal::Held;
use crate::driver::session::Session;
use crate::driver::shelf::Piece;
use crate::driver::survey::PlanRecord;
use crate::driver::tally::Tally;
use crate::driver::work::{Plan, Work};
use crate::files;
use crate::layout::UNFINISHED;

/// The part of the journal that no feature's file holds, by the work's key.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Unfinished {
    tallies: BTreeMap<String, Tally>,
    /// Work that its agent has finished, and that needs only the checks. The changes are on its branch.
    unjudged: BTreeMap<String, Held>,
}

/// The branches that hold unfinished or blocked work.
pub fn saved_branches(session: &Session) -> BTreeSet<String> {
    let (backlog, state) = (session.desk.backlog(), session.desk.journal.state());
    let open = backlog.features().iter().filter(|feature| !feature.status.is_done());
    let tallies = open.map(Tally::of).chain(state.tallies.values().cloned());
    tallies.filter_map(|tally| tally.branch).filter(|it| is_own_branch(it) && crate::git::is_branch_name(it)).collect()
}

/// Copies work that is in the user's tree to its branch, and commits every counter.
pub async fn leave(session: &Session) -> Result<(), Error> {
    let desk = &session.desk;
    let _exclusive = desk.exclusively().await;
    let held = desk.journal.state().held.clone();
    let in_tree = || held.values().filter(|held| held.in_tree);
    for held in in_tree() {
        let mut piece = Piece::load(session, &held.work);
        if piece.feature.as_ref().is_none_or(|feature| feature.status.is_open()) {
            piece.back_up(session).await?;
        }
    }
    let workspace = desk.workspace();
    let unjudged = held.iter().filter(|(_, held)| held.claim.is_some());
    let bare = |held: &Held| Held { changes: Vec::new(), in_tree: false, ..held.clone() };
    let record = Unfinished {
        tallies: desk.journal.state().tallies.clone(),
        unjudged: unjudged.map(|(key, held)| (key.clone(), bare(held))).collect(),
    };
    if record.tallies.is_empty() && record.unjudged.is_empty() {
        files::remove(&workspace.dir.join(UNFINISHED))?;
    } else {
        files::write_atomic(&workspace.dir.join(UNFINISHED), format!("{:#}\n", serde_json::json!(record)))?;
    }

    let unlanded: BTreeSet<_> = in_tree().flat_map(|held| &held.changes).map(|change| &change.path).collect();
    let mut counted: Vec<PathBuf> = vec![UNFINISHED.into()];
    for feature in desk.backlog().features().iter().filter(|feature| !feature.status.is_done()) {
        if Tally::of(feature) != Tally::default() && !unlanded.contains(&workspace.in_repository(&feature.path)) {
            counted.push(feature.path.clone());
        }
    }
    session.commit_files("Record the unfinished work", &counted, Vec::new()).await
}

/// Starts a new journal from the record. A journal that has seen an iteration knows better.
pub fn take_up(session: &Session) -> Result<(), Error> {
    let (desk, dir) = (&session.desk, &session.desk.workspace().dir);
    if desk.journal.state().last_iteration > 0 {
        return Ok(());
    }
    let Some(text) = files::read_text(&dir.join(UNFINISHED))? else { return Ok(()) };
    let Unfinished { mut tallies, mut unjudged } = serde_json::from_str(&text).unwrap_or_else(|error| {
        session.events.warn(format!("{UNFINISHED} is damaged ({error}), so the work that it lists starts afresh."));
        Unfinished::default()
    });
    // A run that was killed may have landed work, and not lived to take it off the record.
    if PlanRecord::read(dir)?.is_none_or(|record| record.pending.is_none()) {
        tallies.remove(&Work::Plan(Plan::New).key());
    }
    unjudged.retain(|key, held| {
        let feature = held.work.feature().and_then(|id| desk.feature(id)).filter(|it| it.status.is_open());
        feature.as_ref().map(Tally::of).as_ref().or(tallies.get(key)).is_some_and(|tally| tally.branch.is_some())
    });
    desk.journal.record(|state| {
        state.tallies.extend(tallies);
        state.held.extend(unjudged);
    })
}
