//! The agent's part of an iteration: its prompt, its claim, and what it costs the work if it does not finish.

use std::collections::HashSet;
use std::time::Instant;

use super::{Attempt, Turn};
use crate::backend::{Ending, Failure, Finish};
use crate::backlog::Todos;
use crate::driver::Error;
use crate::driver::agents::Place;
use crate::driver::briefing::Briefing;
use crate::driver::setback::{Setback, explain, is_fatal};
use crate::driver::work::Work;
use crate::git::Change;
use crate::layout::NOTES;

impl Attempt {
    /// `None` if the agent finished and its work is ready to be judged.
    pub(super) async fn run_agent(&mut self) -> Result<Option<Turn>, Error> {
        let session = self.session.clone();
        let briefing = Briefing {
            dir: &self.workspace().dir,
            bounds: session.options.agents.bounds.as_ref(),
            work: self.work(),
            feature: self.piece.feature.as_ref(),
            tally: &self.piece.tally,
            rules: &self.rules,
            checks: &self.piece.held.checks,
            has_work: self.piece.held.changes.iter().any(|change| self.is_code(change)),
            expects_spec: false,
        };
        let prompt = briefing.render(&session.templates)?;
        let todos = matches!(self.work(), Work::Todo(_)).then(|| Todos::load(&self.workspace().dir)).transpose()?;
        let list = todos.as_ref().and_then(|todos| todos.path.as_ref());
        self.piece.held.todo_file = list.map(|path| self.workspace().in_repository(path));
        let earlier = HashSet::<Change>::from_iter(self.piece.held.changes.clone());
        self.piece.tally.iterations += 1;
        session.summary.borrow_mut().iterations += 1;
        session.starting.borrow_mut().remove(&self.work().key());

        let started = Instant::now();
        let (finish, mut claim) = self.call(self.work().mode(), self.place, prompt, &self.events.clone()).await?;
        if let Some(todos) = todos {
            claim = self.claim_todo(&todos, claim).await?;
        }
        if let Some((feature, notes)) = self.piece.feature.as_mut().zip(claim.notes.clone()) {
            feature.set("notes", notes);
        }
        if let Ending::Replied(reply) = &finish.ending {
            let (backend, model) =
                session.options.agents.choose(self.place, self.work().mode(), self.piece.tally.attempts + 1);
            session.any_finished.set(true);
            claim.hear(&session.mask(reply));
            (claim.cli, claim.model, claim.seconds) =
                (backend.name().to_owned(), model, started.elapsed().as_secs_f64());
            self.piece.held.claim = Some(claim);
            self.piece.note(&session, &self.job.name)?;
            return Ok(None);
        }
        self.untick().await?;
        self.piece.note(&session, &self.job.name)?;
        self.fall_short(finish, &earlier).await.map(Some)
    }

    /// Charges the work for an agent that did not finish, as far as the fault was the work's.
    async fn fall_short(&mut self, finish: Finish, earlier: &HashSet<Change>) -> Result<Turn, Error> {
        let setback = self.setback(finish.clone(), self.place);
        let is_progress = |change: &Change| !earlier.contains(change) && !change.path.ends_with(NOTES);
        let is_timeout = matches!(finish.ending, Ending::TimedOut | Ending::Idle);
        let reason = explain(&finish.ending);
        if is_timeout && finish.responded && !self.piece.held.changes.iter().any(is_progress) {
            self.piece.tally.attempts += 1;
        }
        let is_external = setback.is_outage || is_fatal(&finish.ending) || finish.ending == Ending::Cancelled;
        if is_external && !finish.responded {
            self.piece.tally.iterations -= 1;
        } else if !is_external {
            let earlier = self.piece.tally.failure.take().filter(|earlier| !earlier.starts_with(&reason));
            self.piece.fail(&self.session, &format!("{reason}\n{}", earlier.unwrap_or_default()));
        }
        let turn = if finish.ending == Ending::Cancelled { Turn::Paused } else { Turn::Failed(setback) };
        self.pause(&reason, turn).await
    }

    pub fn setback(&self, finish: Finish, place: Place) -> Setback {
        let is_outage = match finish.ending {
            Ending::Failed(Failure::Limited { .. } | Failure::Outage(_)) => true,
            // Some CLIs wait out a limit in silence. A plain command has no provider to wait for.
            Ending::TimedOut | Ending::Idle => {
                !finish.responded && self.session.options.agents.choose(place, self.work().mode(), 1).0.takes_nudges()
            }
            _ => false,
        };
        Setback { ending: finish.ending, place, is_outage }
    }
}
