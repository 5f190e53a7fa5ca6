//! Chooses the next step. It is a pure function of facts read from files, so a restart takes the same one.

use super::Request;
use super::survey::PlanRecord;
use super::work::{Plan, Work};
use crate::backlog::{Backlog, Filter};

pub struct Facts<'a> {
    pub request: &'a Request,
    pub filter: &'a Filter,
    pub backlog: &'a Backlog,
    /// The first open todo.
    pub todo: Option<String>,
    pub record: PlanRecord,
    /// Hashes of the stored spec and of `--spec`.
    pub stored_spec: Option<String>,
    pub given_spec: Option<String>,
    pub has_code: bool,
    /// Open features have no `verify`, the project has no checks, and no agent has been asked for any.
    pub lacks_checks: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Work(Work),
    /// Nothing can be started.
    Rest,
    NeedsSpec,
}

impl Facts<'_> {
    /// Whether `--spec` is neither the stored spec nor the one that it grew from.
    pub fn has_new_spec(&self) -> bool {
        self.given_spec.is_some() && self.given_spec != self.stored_spec && self.given_spec != self.record.given
    }

    /// Features for which `is_taken` holds are being worked on already, and such audits are over.
    pub fn next(&self, is_taken: impl Fn(&str) -> bool) -> Step {
        let todo = || self.todo.clone().map(Work::Todo);
        let work = match self.request {
            Request::Directive(text) => Some(Work::Directive(text.clone())),
            Request::Todos => todo(),
            Request::Audits(names) => names.iter().find(|name| !is_taken(name)).cloned().map(Work::Audit),
            Request::Validate => None,
            Request::Backlog => match self.plan() {
                Some(Plan::New) if self.given_spec.is_none() && self.stored_spec.is_none() => return Step::NeedsSpec,
                Some(plan) => Some(Work::Plan(plan)),
                None => match self.backlog.ready(self.filter).into_iter().find(|feature| !is_taken(&feature.id)) {
                    Some(_) if self.lacks_checks && self.has_code => Some(Work::Commands(None)),
                    Some(feature) => Some(Work::Feature(feature.id.clone())),
                    None => todo().filter(|_| self.filter.is_empty()),
                },
            },
        };
        work.map_or(Step::Rest, Step::Work)
    }

    fn plan(&self) -> Option<Plan> {
        if self.record.pending.is_some() {
            return self.record.pending;
        }
        // A backlog whose every file is broken is still a backlog.
        if self.backlog.features().is_empty() && !self.backlog.problems().iter().any(|problem| problem.fatal) {
            return Some(if self.has_code { Plan::Onboard } else { Plan::New });
        }
        let edited = self.record.spec.is_some() && self.stored_spec.is_some() && self.record.spec != self.stored_spec;
        (edited || self.has_new_spec()).then_some(Plan::Update)
    }
}
