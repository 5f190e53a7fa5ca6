//! `--retry` and `--approve`.

use super::Error;
use super::control::Message;
use super::desk::write_of;
use super::journal::Transaction;
use super::session::Session;
use super::tally::Tally;
use crate::backlog::{Backlog, Feature, Status};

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
}
