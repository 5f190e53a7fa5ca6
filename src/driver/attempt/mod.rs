//! One iteration: get ready, run the agent, have its work judged, and act on the verdict.

mod agent;
mod call;
mod compare;
mod faults;
mod findings;
mod land;
mod prepare;
mod review;
mod todo;
mod verdict;

use std::rc::Rc;
use std::time::Instant;

use self::verdict::Verdict;
pub use self::verdict::{Proof, describe_regressions, is_missing};
use super::agents::Place;
use super::desk::{View, write_of};
use super::job::Job;
use super::session::Session;
use super::setback::{Setback, explain};
use super::shelf::Piece;
use super::tally::MAX_ITERATIONS;
use super::work::Work;
use super::{Error, survey};
use crate::backlog::Status;
use crate::config::rules::Rules;
use crate::event::{Event, Events, Mode, Outcome, Usage};
use crate::gate::Bench;
use crate::git::{Change, Oid};
use crate::workspace::Workspace;

/// What the scheduler learns from an iteration.
pub enum Turn {
    Landed,
    /// Accepted in a worktree, and waiting for the merge queue.
    Queued(Box<(Attempt, Proof)>),
    /// To be tried again.
    Returned,
    Blocked,
    Failed(Setback),
    /// This must be done first.
    Needs(Work),
    Paused,
}

pub struct Attempt {
    pub session: Rc<Session>,
    pub job: Rc<Job>,
    pub piece: Piece,
    pub rules: Rules,
    /// What the work is built on.
    pub view: View,
    /// How many features this run had landed by then.
    pub landings_seen: usize,
    /// The workspace as last seen.
    pub snapshot: Oid,
    pub place: Place,
    pub number: u64,
    pub events: Events,
    /// What this iteration has used, reviews included.
    pub usage: Usage,
    started: Instant,
}

impl Attempt {
    pub async fn open(session: Rc<Session>, job: Rc<Job>, work: &Work, place: Place) -> Result<Self, Error> {
        let (view, mut piece) = (session.desk.view(), Piece::load(&session, work));
        let landings_seen = session.rota.landings();
        job.prepare(&session, &view).await?;
        let workspace = &job.workspace;
        let snapshot = workspace.recent_snapshot().await?;
        if piece.held.in_tree {
            piece.follow_tree(&session, &snapshot, &view.head.commit.id).await?;
        }
        // An unfinished plan may have left the config broken; the next agent is told so.
        let rules = match Rules::read(&session.options.user_config, &workspace.dir) {
            Err(_) if work.is_planning() && piece.held.in_tree => Rules::defaults(&session.options.user_config),
            rules => rules,
        }?;
        // Work in the tree could have changed the manifests that checks are detected from.
        if !piece.held.in_tree || rules.checks.is_some() && !work.is_planning() {
            piece.held.checks = survey::checks(&rules, &workspace.dir);
        }
        let (events, usage, started) = (job.events.clone(), Usage::default(), Instant::now());
        Ok(Self { session, job, piece, rules, view, landings_seen, snapshot, place, number: 0, events, usage, started })
    }

    pub fn workspace(&self) -> &Workspace {
        &self.job.workspace
    }

    pub fn work(&self) -> &Work {
        &self.piece.held.work
    }

    pub fn verify(&self) -> Option<String> {
        self.piece.feature.as_ref()?.verify.clone()
    }

    pub fn bench(&self) -> Bench {
        self.job.bench(&self.session, &self.events)
    }

    pub async fn run(mut self) -> Result<Turn, Error> {
        if let Some(reason) = self.exhausted().filter(|_| self.piece.held.claim.is_none()) {
            self.events.warn(format!("Blocked {}: {reason}", self.piece.subject()));
            self.piece.block(&self.session, &reason).await?;
            return Ok(Turn::Blocked);
        }
        if let Some(first) = self.obstacle().await? {
            return Ok(Turn::Needs(first));
        }
        self.resume().await?;
        self.begin()?;
        if self.piece.held.claim.is_none()
            && let Some(turn) = self.run_agent().await?
        {
            return Ok(turn);
        }
        let claim = self.piece.held.claim.clone().unwrap_or_default();
        if let Some(reason) = &claim.blocked {
            self.piece.tally.attempts += 1;
            return self.block(&format!("The agent says: {reason}")).await;
        }
        match self.judge(&claim).await {
            Ok(Verdict::Accept(proof)) if self.session.desk.isolated => Ok(Turn::Queued(Box::new((self, *proof)))),
            Ok(Verdict::Accept(proof)) => self.land(*proof).await,
            Ok(Verdict::Reject(reason)) => self.reject(&reason).await,
            Ok(Verdict::Undecided(setback)) => self.pause(&explain(&setback.ending), Turn::Failed(setback)).await,
            Err(Error::Cancelled) => self.pause("The run ended before the work was judged.", Turn::Paused).await,
            Err(error) => Err(error),
        }
    }

    fn exhausted(&self) -> Option<String> {
        let tally = &self.piece.tally;
        let last = tally.failure.as_deref().and_then(|failure| failure.lines().next()).unwrap_or_default();
        if tally.attempts >= self.session.options.limits.attempts {
            Some(format!("Out of attempts ({}). {last}", tally.attempts))
        } else {
            (tally.iterations >= MAX_ITERATIONS).then(|| format!("Out of iterations ({}). {last}", tally.iterations))
        }
    }

    /// A lockfile that `setup` or a check has generated belongs in the next commit.
    pub fn is_new_lockfile(&self, change: &Change) -> bool {
        change.from.is_none() && crate::workspace::is_lockfile(&change.path) && !matches!(self.work(), Work::Audit(_))
    }

    /// The start of an iteration on this work: the attempt's own, or a review's.
    pub fn start_event(&self, mode: Mode, place: Place) -> Event {
        let attempt = self.piece.tally.attempts + 1;
        let (backend, model) = self.session.options.agents.choose(place, mode, attempt);
        let (feature, title) = (self.work().feature().map(str::to_owned), self.piece.title());
        Event::IterationStarted { mode, feature, title, attempt, cli: backend.name().into(), model }
    }

    fn begin(&mut self) -> Result<(), Error> {
        self.number = self.session.next_iteration()?;
        self.events = self.job.events.in_iteration(self.number);
        self.events.emit(self.start_event(self.work().mode(), self.place));
        if self.piece.held.claim.is_some() {
            self.events.info("The agent finished this in an earlier iteration, so only the checks are run.");
        }
        Ok(())
    }

    /// Whether a change is to the product, rather than to aidd's files or a generated one.
    pub fn is_code(&self, change: &Change) -> bool {
        let is_todos = Some(&change.path) == self.piece.held.todo_file.as_ref();
        !(self.workspace().is_metadata(&change.path) || is_todos || self.is_new_lockfile(change))
    }

    async fn reject(&mut self, reason: &str) -> Result<Turn, Error> {
        self.piece.tally.attempts += 1;
        self.untick().await?;
        self.piece.fail(&self.session, reason);
        match self.exhausted() {
            Some(reason) => self.block(&reason).await,
            None => self.send_back(reason).await,
        }
    }

    /// Returns the work to an agent, with `reason` in its prompt.
    pub async fn send_back(&mut self, reason: &str) -> Result<Turn, Error> {
        self.piece.held.claim = None;
        self.piece.fail(&self.session, reason);
        self.piece.keep(&self.session, None).await?;
        self.end(Outcome::Rejected, reason, None);
        Ok(Turn::Returned)
    }

    pub async fn pause(&mut self, reason: &str, turn: Turn) -> Result<Turn, Error> {
        self.piece.keep(&self.session, None).await?;
        self.end(Outcome::Unfinished, reason, None);
        Ok(turn)
    }

    async fn block(&mut self, reason: &str) -> Result<Turn, Error> {
        self.untick().await?;
        self.piece.block(&self.session, reason).await?;
        self.end(Outcome::Blocked, &self.piece.tally.why_blocked(), None);
        Ok(Turn::Blocked)
    }

    pub fn end(&self, outcome: Outcome, reason: &str, commit: Option<&Oid>) {
        let (reason, commit) = (reason.lines().next().unwrap_or_default().to_owned(), commit.map(Oid::to_string));
        let seconds = self.started.elapsed().as_secs_f64();
        self.events.emit(Event::IterationEnded { outcome, reason, commit, seconds, usage: self.usage });
    }

    /// The feature's file as the agent is to find it.
    pub fn feature_file(&self) -> Option<(std::path::PathBuf, String)> {
        self.piece.feature_as(&self.session, Status::InProgress).as_ref().map(write_of)
    }
}
