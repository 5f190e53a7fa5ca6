//! Chooses the next step. It is a pure function of facts read from files, so a restart takes the same one.

use super::Request;
use super::survey::PlanRecord;
use super::work::{Plan, Work};
use crate::backlog::{Backlog, Filter};

pub struct Facts<'a> {
    pub request: &'a Request,
    pub filter: &'a Filter,
    pub backlog: &'a Backlog,
    /// The open ones, in order.
    pub todos: Vec<String>,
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

    /// The first work that is not to be `passed_over`.
    pub fn next(&self, passed_over: impl Fn(&Work) -> bool) -> Step {
        let is_free = |work: &Work| !passed_over(work);
        let todo = || self.todos.iter().cloned().map(Work::Todo).find(is_free);
        let work = match self.request {
            Request::Directive(text) => Some(Work::Directive(text.clone())),
            Request::Todos => todo(),
            Request::Audits(names) => names.iter().cloned().map(Work::Audit).find(is_free),
            Request::Validate => None,
            Request::Backlog => match self.plan() {
                Some(Plan::New) if self.given_spec.is_none() && self.stored_spec.is_none() => return Step::NeedsSpec,
                Some(plan) => Some(Work::Plan(plan)),
                None => {
                    match self.backlog.ready(self.filter).iter().map(|it| Work::Feature(it.id.clone())).find(is_free) {
                        Some(_) if self.lacks_checks && self.has_code => Some(Work::Commands(None)),
                        Some(feature) => Some(feature),
                        None => todo().filter(|_| self.filter.is_empty()),
                    }
                }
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
