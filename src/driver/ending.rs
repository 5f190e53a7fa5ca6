//! What a run says when nothing more can be started.

use super::job::Job;
use super::session::Session;
use super::sweep::sweep;
use super::tally::Tally;
use super::{End, Error, Request};
use crate::backlog::{Feature, Status, Todos};
use crate::event::{Attention, Summary};
use crate::layout::TODOS;
use crate::text::counted;

/// How the run ends. `None` if the sweep has reopened features, so that there is work again.
pub async fn conclude(session: &Session, job: &Job) -> Result<Option<End>, Error> {
    let dir = &session.desk.workspace().dir;
    let takes_todos = match session.options.request {
        Request::Backlog => session.options.filter.is_empty() && dir.join(TODOS).exists(),
        ref request => *request == Request::Todos,
    };
    if let Some(todo) = takes_todos.then(|| Todos::load(dir)).transpose()?.iter().flat_map(Todos::open).next() {
        session.flag(&session.events, &todo.text, "todos that were added during this run wait for the next one");
    }
    let gave_up = || session.summary.borrow().blocked.len();
    if session.options.request == Request::Todos {
        return Ok(Some(match gave_up() {
            0 => End::Finished("The todos are done.".to_owned()),
            count => End::Stuck(format!("{} could not be done; see the [!] marks.", counted(count, "todo item"))),
        }));
    }
    if matches!(session.options.request, Request::Audits(_)) {
        return Ok(Some(match gave_up() {
            0 => End::Finished("Every audit is done.".to_owned()),
            count => End::Stuck(format!("{} could not be done.", counted(count, "audit"))),
        }));
    }
    let swept = session.guarding(sweep(session, job)).await?;
    let backlog = session.desk.backlog();
    let hidden = backlog.problems().iter().filter(|problem| problem.fatal).count();
    if session.options.request == Request::Validate {
        let (failed, passed) = (swept.reopened.len() + swept.faults + hidden, swept.passed);
        return Ok(Some(match failed {
            0 => End::Finished(format!("All checks pass, and so does each verify ({passed}).")),
            _ => End::Broken(format!("{failed} failed and {passed} passed. {} reopened.", swept.reopened.len())),
        }));
    }
    if !swept.reopened.is_empty() {
        session.show_progress();
        return Ok(None);
    }
    let is_proposal = |it: &Feature| it.status == Status::WaitingApproval && Tally::of(it).proposed_by.is_some();
    let wanted = backlog.features().iter().filter(|feature| session.options.filter.matches(feature));
    let left = wanted.filter(|feature| !feature.status.is_done() && !is_proposal(feature)).count() + gave_up();
    Ok(Some(if hidden > 0 {
        End::Stuck(format!(
            "The backlog has {} that may hide work; see `aidd --check-features`.",
            counted(hidden, "fault")
        ))
    } else if left > 0 {
        End::Stuck(format!("{} of work cannot proceed; see `aidd --feature-list`.", counted(left, "piece")))
    } else if swept.faults > 0 {
        End::Stuck(format!("The verify of {} cannot run here.", counted(swept.faults, "finished feature")))
    } else if session.options.filter.is_empty() {
        End::Finished("The backlog is finished.".to_owned())
    } else {
        End::Finished("The selected features are finished.".to_owned())
    }))
}

pub fn summarize(session: &Session, end: &End) -> Summary {
    let (mut summary, backlog) = (session.summary.take(), session.desk.backlog());
    for feature in backlog.features().iter().filter(|feature| session.options.filter.matches(feature)) {
        let (subject, id) = (feature.id.clone(), &feature.id);
        match feature.status {
            Status::Blocked => summary.blocked.push(Attention { subject, reason: Tally::of(feature).why_blocked() }),
            Status::WaitingApproval => {
                summary.attention.push(Attention { subject, reason: format!("waits for `aidd --approve {id}`") });
            }
            _ => {}
        }
    }
    if let Some(branch) = session.desk.journal.state().side_branch.clone().filter(|_| session.options.push.is_none()) {
        let reason = format!("the work is on this branch; take it with `git merge {branch}`");
        summary.attention.push(Attention { subject: branch, reason });
    }
    let usage = session.spend.borrow().total();
    Summary { reason: end.reason().to_owned(), usage, done: backlog.done(), total: backlog.features().len(), ..summary }
}
