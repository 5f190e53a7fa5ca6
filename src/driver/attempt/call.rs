//! Runs one agent in an attempt's workspace: journalled before it starts, metered while it runs, collected after.

use std::time::Instant;

use tokio::sync::{mpsc, watch};

use super::Attempt;
use crate::backend::{self, Finish, Task};
use crate::driver::agents::Place;
use crate::driver::claim::Claim;
use crate::driver::collect::{Collector, Cutoff};
use crate::driver::journal::Running;
use crate::driver::request::CONFIG_COPY;
use crate::driver::{End, Error};
use crate::event::{Basis, Event, Events, Mode, Usage};
use crate::files;
use crate::git::{Change, RefUpdate};
use crate::layout::CONFIG;

impl Attempt {
    /// Afterwards the piece holds the agent's work, unless it was a review. The caller ends the journal's entry.
    pub async fn call(
        &mut self,
        mode: Mode,
        place: Place,
        prompt: String,
        events: &Events,
    ) -> Result<(Finish, Claim), Error> {
        let (session, job) = (self.session.clone(), self.job.clone());
        let (iteration, attempt) = (events.iteration().unwrap_or(self.number), self.piece.tally.attempts + 1);
        let running = self.announce(iteration, mode == Mode::Review).await?;
        let (backend, model) = session.options.agents.choose(place, mode, attempt);
        let variables = [
            ("AIDD_MODE", mode.name().to_owned()),
            ("AIDD_FEATURE", self.work().feature().unwrap_or_default().to_owned()),
            ("AIDD_ITERATION", iteration.to_string()),
            ("AIDD_ATTEMPT", attempt.to_string()),
        ];
        let env = job.env.iter().cloned().chain(variables.map(|(name, value)| (name.to_owned(), value))).collect();
        events.emit(Event::Prompt { text: prompt.clone() });
        let task = Task { prompt, dir: job.workspace.dir.clone(), model, env };

        let (meter, mut metered) = watch::channel(Usage::default());
        let tapped = events.tap(move |event| {
            if let Event::Usage(usage) = event {
                meter.send_replace(*usage);
            }
        });
        let (ear, mut nudges) = mpsc::channel(8);
        session.ears.borrow_mut().insert(iteration, ear);
        let (timeouts, started) = (&session.options.timeouts, Instant::now());
        let agent = backend::supervise(backend, &task, timeouts, &session.cancel_agents, &mut nudges, &tapped);
        tokio::pin!(agent);
        let finish = loop {
            tokio::select! {
                biased;
                finish = &mut agent => break finish,
                Ok(()) = metered.changed() => {
                    let usage = *metered.borrow_and_update();
                    session.spend.borrow_mut().update(iteration, usage);
                    self.enforce_budget();
                    session.desk.journal.record(|state| {
                        state.running.entry(job.name.clone()).and_modify(|running| running.usage = usage);
                    })?;
                }
            }
        };
        session.ears.borrow_mut().remove(&iteration);
        session.spend.borrow_mut().finish(iteration, finish.usage);
        self.enforce_budget();
        let is_unpriced = finish.usage.cost.basis == Basis::Unknown && finish.usage.tokens.total() > 0;
        if is_unpriced && session.options.limits.dollars.is_some() {
            let remedy = "Add its price to prices.toml in AIDD_HOME, or use --max-tokens.";
            session.halt(End::Broken(format!("--max-cost cannot be enforced: the model's price is unknown. {remedy}")));
        }
        if !self.setback(finish.clone(), place).is_outage {
            session.roster.answered(place);
        }
        self.usage += finish.usage;
        self.piece.tally.usage += finish.usage;
        self.piece.tally.seconds += started.elapsed().as_secs_f64();

        let earlier = if running.is_review { &[][..] } else { &self.piece.held.changes };
        let collector = Collector {
            session: &session,
            workspace: &job.workspace,
            running: &running,
            earlier,
            cutoff: Cutoff::Now,
            events,
        };
        let collected = collector.collect().await?;
        self.snapshot = collected.snapshot;
        if !running.is_review {
            self.piece.held.changes = collected.changes;
            self.piece.held.head = job.workspace.head().await?.commit.id;
        }
        Ok((finish, collected.claim))
    }

    /// Records all that a later run would need to pick up after this agent.
    async fn announce(&self, iteration: u64, is_review: bool) -> Result<Running, Error> {
        let (session, workspace) = (&self.session, self.workspace());
        let undone = if is_review { Vec::new() } else { Change::all_reversed(&self.piece.held.changes) };
        let (base, position) = (workspace.git.tree_with(&self.snapshot, &undone)?, workspace.position().await?);
        if !session.desk.isolated {
            session.carry.borrow().backup.make(workspace, self.piece.tally.iterations == 1 && !is_review)?;
            if !self.piece.held.changes.iter().any(|change| change.path.ends_with(CONFIG)) {
                files::mirror(&workspace.dir.join(CONFIG), &session.state.join(CONFIG_COPY))?;
            }
            if base != position.head.commit.tree && !is_review {
                // Nothing else holds the user's uncommitted files, should the agent delete them and prune.
                workspace.git.update_refs(&[RefUpdate::set(session.pin(), &base)]).await?;
            }
        }
        let running = Running {
            work: self.work().clone(),
            started: files::clock(&workspace.state.join("started"))?,
            feature: self.feature_file(),
            protect: self.rules.protect.patterns.clone(),
            usage: Usage::default(),
            iteration,
            is_review,
            base,
            position,
        };
        session.desk.perform(self.piece.record(session)).await?;
        session.desk.journal.record(|state| _ = state.running.insert(self.job.name.clone(), running.clone()))?;
        if let Some((path, text)) = running.feature.as_ref().filter(|_| session.desk.isolated) {
            files::write_atomic(&workspace.dir.join(path), text)?;
        }
        Ok(running)
    }

    fn enforce_budget(&self) {
        if let Some(reason) = self.session.spend.borrow().exceeded(&self.session.options.limits) {
            self.session.halt(End::Limit(reason));
            self.session.cancel_agents.soft.cancel();
        }
    }
}
