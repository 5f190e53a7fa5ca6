//! Changes to the backlog and the tree that are made between iterations.

use super::Error;
use super::control::Message;
use super::desk::write_of;
use super::journal::Transaction;
use super::session::Session;
use super::shelf::Piece;
use super::tally::Tally;
use super::work::Work;
use crate::backlog::{Backlog, Feature, Status, Todos};

/// The features that a retry or an approval changes, as they are to be, and a sentence that says so.
pub fn reopened(backlog: &Backlog, message: &Message) -> Result<(Vec<Feature>, String), Error> {
    let (id, from, done) = match message {
        Message::Retry(id) => (id, Status::Blocked, "Reopened"),
        Message::Approve(id) => (id, Status::WaitingApproval, "Approved"),
        Message::Stop | Message::Nudge(_) => return Ok(Default::default()),
    };
    let mut features = match backlog.get(id) {
        Some(feature) if feature.status == from => vec![feature.clone()],
        Some(feature) => return Ok((Vec::new(), format!("{id} is {}, not {}.", feature.status.name(), from.name()))),
        None if id == "all" => backlog.features().iter().filter(|it| it.status == from).cloned().collect(),
        None => return Err(Error::Usage(format!("there is no feature {id}"))),
    };
    for feature in &mut features {
        let mut tally = Tally::of(feature);
        tally.reopen();
        tally.store_in(feature);
        feature.set_status(Status::Backlog);
    }
    let said = match features.iter().map(|feature| &*feature.id).collect::<Vec<_>>().join(", ") {
        ids if ids.is_empty() => format!("No feature is {}.", from.name()),
        ids => format!("{done} {ids}."),
    };
    Ok((features, said))
}

impl Session {
    /// Carries out `--retry` or `--approve`.
    pub async fn reopen(&self, message: &Message) -> Result<(), Error> {
        let (features, said) = reopened(&self.desk.backlog(), message)?;
        if features.is_empty() {
            self.events.warn(said)
        } else {
            self.events.info(said)
        }
        self.desk.perform(Transaction { writes: features.iter().map(write_of).collect(), ..Default::default() }).await
    }

    /// Moves unfinished work other than `next` out of the user's tree. True if there was any.
    pub async fn clear_tree_for(&self, next: Option<&Work>) -> Result<bool, Error> {
        let (desk, next) = (&self.desk, next.map(Work::key).filter(|_| !self.desk.isolated));
        let is_in_the_way =
            |(key, held): &(&String, &super::journal::Held)| held.in_tree && Some(*key) != next.as_ref();
        let Some(work) = desk.journal.state().held.iter().find(is_in_the_way).map(|(_, held)| held.work.clone()) else {
            return Ok(false);
        };
        let mut piece = Piece::load(self, &work);
        let is_wanted = match &work {
            Work::Feature(_) => piece.feature.as_ref().is_some_and(|feature| feature.status.is_open()),
            Work::Todo(text) if piece.held.claim.is_none() => {
                Todos::load(&desk.project.dir)?.open().any(|it| it.text == *text)
            }
            _ => true,
        };
        if is_wanted && desk.journal.state().side_branch.is_none() {
            piece.follow_tree(self, &desk.project.snapshot().await?, &desk.view().head.commit.id)?;
            piece.shelve(self).await?;
            desk.absorb();
        } else {
            // The user has taken the work over, so the files are theirs.
            desk.perform(Transaction { held: vec![(work.key(), None)], ..Default::default() }).await?;
        }
        Ok(true)
    }
}
