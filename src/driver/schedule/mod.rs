//! Decides what runs when: fills free jobs, feeds the merge queue, waits out failures, and knows when to stop.

mod queue;
mod turns;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tokio::task::JoinSet;

use self::queue::{Candidate, Queue};
use super::agents::Place;
use super::attempt::{Attempt, Turn};
use super::control::{Inbox, Message};
use super::job::Job;
use super::session::Session;
use super::setback::explain;
use super::step::Step;
use super::work::Work;
use super::{End, Error, ending, survey};
use crate::backend::Ending;
use crate::event::Event;

const LINGER: Duration = Duration::from_millis(150);

/// Without `--max-time`, a limit that lasts longer than this ends the run.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// A job, opened when it is first needed. Number 0 is the merge queue's.
type Slot = (u32, Option<Rc<Job>>);

/// What a task hands back.
type Done = (Slot, Vec<(Work, Turn)>);

pub struct Scheduler {
    session: Rc<Session>,
    deadline: Option<DateTime<Utc>>,
    free: Vec<Slot>,
    merger: Option<Slot>,
    tasks: JoinSet<Result<Done, Error>>,
    /// Started, and not yet landed or given back.
    taken: HashSet<Work>,
    /// The audits that are over.
    audited: HashSet<String>,
    /// Those that were open when the first was started. Later ones wait, or agents could feed a run for ever.
    todos: Option<HashSet<String>>,
    /// How often the merge queue has sent each piece of work back.
    lost_races: HashMap<Work, u32>,
    ready: Vec<Candidate>,
    lingering_since: Option<Instant>,
    /// Work that other work has turned out to need, and how often each has.
    first: Option<Work>,
    needed: HashMap<String, u32>,
    /// Requests that would be undone if carried out while an agent is in the user's tree.
    postponed: Vec<Message>,
    resume_at: DateTime<Utc>,
    announced: Option<DateTime<Utc>>,
    /// The tree was looked at a moment ago, and will be again before an agent starts.
    has_just_landed: bool,
    failures_in_a_row: u32,
    aborts_in_a_row: u32,
    blocked_in_a_row: u32,
    last_setback: Option<Ending>,
}

impl Scheduler {
    pub fn new(session: Rc<Session>, deadline: Option<DateTime<Utc>>) -> Self {
        Self {
            free: (1..=session.options.jobs).rev().map(|number| (number, None)).collect(),
            merger: Some((0, None)),
            tasks: JoinSet::new(),
            taken: HashSet::new(),
            audited: HashSet::new(),
            todos: None,
            lost_races: HashMap::new(),
            ready: Vec::new(),
            lingering_since: None,
            first: None,
            needed: HashMap::new(),
            postponed: Vec::new(),
            resume_at: Utc::now(),
            announced: None,
            has_just_landed: false,
            failures_in_a_row: 0,
            aborts_in_a_row: 0,
            blocked_in_a_row: 0,
            last_setback: None,
            session,
            deadline,
        }
    }

    pub async fn run(mut self, mut inbox: Inbox) -> Result<End, Error> {
        let session = self.session.clone();
        loop {
            let wake = match self.start_work().await {
                Err(Error::Cancelled) => None,
                wake => wake?,
            };
            let is_lingering = self.start_merging();
            if self.tasks.is_empty() && session.is_halted() {
                break;
            }
            // The clock is read again at least once a minute, since timers stand still while a machine sleeps.
            let nap = wake.map(|wake| (wake - Utc::now()).to_std().unwrap_or_default().min(Duration::from_secs(60)));
            let nap = if is_lingering { Some(LINGER / 30) } else { nap };
            tokio::select! {
                Some(done) = self.tasks.join_next() => {
                    self.take_in(done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?).await?;
                    while let Some(done) = self.tasks.try_join_next() {
                        self.take_in(done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?).await?;
                    }
                }
                message = inbox.next() => self.hear(message),
                () = tokio::time::sleep(nap.unwrap_or_default()), if nap.is_some() => {}
                () = session.cancel.soft.cancelled(), if nap.is_some() && !is_lingering => {}
            }
        }
        let end = session.halted.take().unwrap_or(End::Interrupted);
        Ok(match (end, self.last_setback) {
            (End::Limit(reason), Some(ending)) if !session.any_finished.get() => {
                let reason = format!("{reason} Every iteration failed. {}", explain(&ending));
                End::Failed(ending, reason)
            }
            (end, _) => end,
        })
    }

    fn hear(&mut self, message: Message) {
        match message {
            Message::Stop => {
                self.session.events.info("Stopping once the work in hand is finished.");
                self.session.halt(End::Limit("Stopped on request.".to_owned()));
            }
            Message::Nudge(text) => self.session.ears.borrow().values().for_each(|ear| _ = ear.try_send(text.clone())),
            Message::Retry(_) | Message::Approve(_) => self.postponed.push(message),
        }
    }

    /// Starts all that can be started. Returns the time at which to try again, if only waiting is in the way.
    async fn start_work(&mut self) -> Result<Option<DateTime<Utc>>, Error> {
        let session = self.session.clone();
        while !session.is_halted() && !self.free.is_empty() && self.taken.iter().all(|work| self.is_sociable(work)) {
            let is_idle = self.taken.is_empty();
            if is_idle
                && !std::mem::take(&mut self.has_just_landed)
                && session.desk.refresh().await?.1
                && !session.desk.isolated
            {
                session.results.clear();
            }
            for message in std::mem::take(&mut self.postponed) {
                if let Err(error) = session.reopen(&message).await {
                    session.events.warn(error.to_string());
                }
            }
            let (step, has_new_spec) = {
                let (dir, backlog) = (session.desk.workspace().dir.clone(), session.desk.backlog());
                let facts = survey::facts(&session.options, &dir, &backlog, session.given_spec.as_deref())?;
                let step = facts.next(|work| self.passes_over(work));
                if matches!(step, Step::Work(Work::Todo(_))) {
                    self.todos.get_or_insert_with(|| facts.todos.iter().cloned().collect());
                }
                (step, facts.has_new_spec())
            };
            let work = match (self.first.clone(), step) {
                (Some(work), _) | (None, Step::Work(work)) => Some(work),
                (None, Step::Rest) => None,
                (None, Step::NeedsSpec) => return Err(super::request::needs_spec(&session.options)),
            };
            if !is_idle && work.as_ref().is_none_or(|work| !self.is_sociable(work)) {
                break;
            }
            if is_idle && session.clear_tree_for(work.as_ref()).await? {
                continue;
            }
            let Some(work) = work else {
                let job = self.merger_job().await?;
                if let Some(end) = ending::conclude(&session, &job).await? {
                    session.halt(end);
                }
                continue;
            };
            let started = session.summary.borrow().iterations + self.unstarted();
            if let Some(limit) = session.options.limits.iterations.filter(|&limit| started >= limit) {
                if is_idle {
                    session.halt(End::Limit(format!("Stopped at --max-iterations {limit}.")));
                }
                break;
            }
            match session.roster.available() {
                Ok(place) if self.resume_at <= Utc::now() => {
                    if let Work::Plan(plan) = work {
                        session.begin_plan(plan, has_new_spec).await?;
                    }
                    self.spawn(work, place);
                }
                Ok(_) => return Ok(self.wait(self.resume_at, "backing off after a failure")),
                Err(until) => return Ok(self.wait_for_provider(until)),
            }
        }
        Ok(None)
    }

    fn passes_over(&self, work: &Work) -> bool {
        match work {
            Work::Audit(name) => self.audited.contains(name),
            Work::Todo(text) => self.todos.as_ref().is_some_and(|todos| !todos.contains(text)),
            _ => self.taken.contains(work),
        }
    }

    /// Whether other work may run beside this. A feature that keeps losing the race to land gets a turn alone.
    fn is_sociable(&self, work: &Work) -> bool {
        work.feature().is_some() && self.lost_races.get(work).is_none_or(|&lost| lost < 2)
    }

    /// Jobs that have been given work, and whose agent has not been counted yet.
    fn unstarted(&self) -> u64 {
        self.session.starting.borrow().len() as u64
    }

    fn wait_for_provider(&mut self, until: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let what = self.last_setback.as_ref().map(explain).unwrap_or_default();
        if until > self.deadline.unwrap_or_else(|| Utc::now() + LONGEST_WAIT) {
            let until = until.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M %:z");
            self.session.halt(End::Outlasted(format!("{what} Run aidd again after {until}; the work is kept.")));
            return None;
        }
        self.wait(until, &what)
    }

    fn wait(&mut self, until: DateTime<Utc>, reason: &str) -> Option<DateTime<Utc>> {
        if self.announced.replace(until) != Some(until) {
            self.session.events.emit(Event::Waiting { until, reason: reason.to_owned() });
        }
        Some(until)
    }

    fn spawn(&mut self, work: Work, place: Place) {
        let Some(slot) = self.free.pop() else { return };
        let session = self.session.clone();
        self.taken.insert(work.clone());
        session.starting.borrow_mut().insert(work.key());
        self.tasks.spawn_local(async move {
            let job = open(&session, &slot).await?;
            let attempt = async { Attempt::open(session.clone(), job.clone(), &work, place).await?.run().await };
            let turn = match session.guarding(attempt).await {
                Err(Error::Cancelled) => Turn::Paused,
                turn => turn?,
            };
            session.starting.borrow_mut().remove(&work.key());
            Ok(((slot.0, Some(job)), vec![(work, turn)]))
        });
    }

    /// Jobs that are between two agents go first, for a moment: they wait for the processor, and may join the batch.
    /// True if the queue is holding back for that.
    fn start_merging(&mut self) -> bool {
        if self.ready.is_empty() || self.merger.is_none() {
            return false;
        }
        let is_between_agents = self.tasks.len() > self.session.ears.borrow().len();
        if is_between_agents && self.lingering_since.get_or_insert_with(Instant::now).elapsed() < LINGER {
            return true;
        }
        self.lingering_since = None;
        let slot = self.merger.take().expect("the queue is free");
        let (session, ready) = (self.session.clone(), std::mem::take(&mut self.ready));
        self.tasks.spawn_local(async move {
            let job = open(&session, &slot).await?;
            let turns = session.guarding(Queue::land(&session, &job, ready)).await?;
            Ok(((slot.0, Some(job)), turns))
        });
        false
    }

    /// The job in which the sweep runs. Nothing else is running.
    async fn merger_job(&mut self) -> Result<Rc<Job>, Error> {
        let slots = if self.session.desk.isolated { self.merger.as_mut() } else { self.free.last_mut() };
        let slot = slots.expect("every job is free");
        Ok(slot.1.insert(open(&self.session, slot).await?).clone())
    }
}

async fn open(session: &Session, (number, job): &Slot) -> Result<Rc<Job>, Error> {
    match job {
        Some(job) => Ok(job.clone()),
        None => Job::open(session, *number).await.map(Rc::new),
    }
}
