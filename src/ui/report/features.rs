//! Each feature with its evidence, in the order in which a report lists them.

use std::collections::HashSet;

use serde::Serialize;

use super::commits::Commit;
use super::run::Run;
use crate::backlog::{Backlog, Status};
use crate::driver::tally::{Evidence, Tally};
use crate::ui::words::{clean, line};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// Built by the run in question, or on a branch that is still to be merged.
    New,
    Open,
    Earlier,
}

#[derive(Serialize)]
pub struct Entry {
    pub id: String,
    pub title: String,
    pub status: Status,
    pub group: Group,
    pub verify: Option<String>,
    /// The ids of the features that it needs, and of those among them that are not done.
    pub dependencies: Vec<String>,
    pub waits_on: Vec<String>,
    pub commit: Option<Commit>,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Entry {
    pub fn evidence(&self) -> Option<&Evidence> {
        self.tally.evidence.as_ref()
    }
}

pub fn entries(backlog: &Backlog) -> Vec<Entry> {
    let entries = backlog.features().iter().map(|feature| {
        let (mut tally, is_done) = (Tally::of(feature), feature.status.is_done());
        // What proved a feature that has since been reopened proves nothing now.
        tally.evidence.take_if(|_| !is_done);
        texts(&mut tally).for_each(|text| *text = clean(text));
        let waits_on = if is_done { Vec::new() } else { backlog.waits_on(feature) };
        Entry {
            id: feature.id.clone(),
            title: line(&feature.title),
            status: feature.status,
            group: if is_done { Group::Earlier } else { Group::Open },
            verify: feature.verify.as_deref().map(clean),
            dependencies: backlog.needs(feature).map(|needed| needed.id.clone()).collect(),
            waits_on: waits_on.into_iter().map(line).collect(),
            commit: None,
            tally,
        }
    });
    entries.collect()
}

/// A feature's file may have been written by anyone.
fn texts(tally: &mut Tally) -> impl Iterator<Item = &mut String> {
    let notes = [&mut tally.failure, &mut tally.reason, &mut tally.branch, &mut tally.proposed_by];
    let amendments = tally.amendments.iter_mut().flat_map(|it| [&mut it.from, &mut it.reason, &mut it.disputed_by]);
    let evidence = tally.evidence.iter_mut().flat_map(|it| {
        let commands = it.verify.iter_mut().chain(&mut it.checks).map(|checked| &mut checked.command);
        let named = [&mut it.run, &mut it.parent, &mut it.cli].into_iter().chain(&mut it.model).chain(&mut it.review);
        named.chain(commands).chain(&mut it.changed_tests).chain(&mut it.user_files)
    });
    notes.into_iter().flatten().chain(amendments).chain(evidence)
}

/// Finished features are listed as they landed, and the others by how far they have got.
pub fn arrange(entries: &mut [Entry], is_new: impl Fn(&Entry, &Evidence) -> bool) {
    for entry in entries.iter_mut() {
        if entry.evidence().is_some_and(|evidence| is_new(entry, evidence)) {
            entry.group = Group::New;
        }
    }
    entries.sort_by_cached_key(|entry| {
        let stages = [Status::InProgress, Status::Blocked, Status::WaitingApproval, Status::Backlog];
        let stage = stages.iter().position(|&status| status == entry.status);
        (entry.group, stage, !entry.waits_on.is_empty(), entry.evidence().map(|it| (it.time, it.iteration)))
    });
}

/// An iteration is logged a moment before its feature's file says so.
pub fn mark_started(entries: &mut [Entry], run: &Run) {
    let started: HashSet<_> = run.working().filter_map(|iteration| iteration.feature.as_ref()).collect();
    for entry in entries.iter_mut().filter(|entry| entry.status == Status::Backlog && started.contains(&entry.id)) {
        entry.status = Status::InProgress;
    }
}
