//! A run from start to end: locks the project, recovers, schedules, and sums up.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use chrono::Utc;

use super::agents::Roster;
use super::baseline::Results;
use super::control::Inbox;
use super::desk::Desk;
use super::journal::Journal;
use super::lock::{Lock, state_dir};
use super::schedule::Scheduler;
use super::session::Session;
use super::takeover::{hand_back, take_over};
use super::{End, Error, Options, ending, recover, survey};
use crate::event::{Event, Events, Summary};
use crate::files;
use crate::process::Cancel;
use crate::prompt::templates::Templates;
use crate::workspace::Repository;

/// Runs the loop until it ends, for a request that [`check_request`](super::check_request) has passed.
/// `cancel` interrupts it, keeping the work.
pub async fn run(options: Options, events: Events, cancel: Cancel) -> Result<(End, Summary), Error> {
    let (started, now) = (Instant::now(), Utc::now());
    let (given_spec, state) = (survey::given_spec(&options)?, state_dir(&options.home, &options.project));
    std::fs::create_dir_all(&options.project).map_err(files::failed("create", &options.project))?;
    let mut lock = Lock::take(&options.project, &state).await?;
    let inbox = Inbox::open(&state)?;
    let repository = Repository::open(&options.project, &state).await?;
    let journal = Journal::open(&state, repository.identity()?)?;
    let cancel = cancel.child();
    let session = Session {
        id: now.format("%Y%m%d-%H%M%S-%3f").to_string(),
        desk: Desk::open(journal, repository, events.clone()).await?,
        results: Results::new(&state, options.jobs),
        roster: Roster::new(&options.agents),
        templates: Templates::new(&options.home.config),
        cancel_agents: cancel.child(),
        rota: Default::default(),
        carry: RefCell::default(),
        spend: RefCell::default(),
        summary: RefCell::default(),
        any_finished: Default::default(),
        halted: RefCell::default(),
        ears: RefCell::default(),
        starting: RefCell::default(),
        options,
        state,
        given_spec,
        events,
        cancel,
    };
    let cli = session.options.agents.line.first().map_or("none", |agent| agent.backend.name()).to_owned();
    let project = session.options.project.display().to_string();
    session.events.emit(Event::RunStarted { run: session.id.clone(), project, cli });

    let result = tokio::task::LocalSet::new().run_until(drive(session, &mut lock, inbox)).await;
    lock.release().await;
    result.map(|(end, summary)| (end, Summary { seconds: started.elapsed().as_secs_f64(), ..summary }))
}

async fn drive(mut session: Session, lock: &mut Lock, inbox: Inbox) -> Result<(End, Summary), Error> {
    recover::recover(&session, lock).await?;
    let taken_over = take_over(&mut session).await;
    let session = Rc::new(session);
    let deadline = session.options.limits.time.map(|time| {
        let session = session.clone();
        tokio::task::spawn_local(async move {
            tokio::time::sleep(time).await;
            session.halt(End::Limit(format!("Stopped at --max-time {}.", humantime::format_duration(time))));
            session.cancel.soft.cancel();
        });
        Utc::now() + time
    });
    let result = match taken_over {
        Ok(()) => super::push::alongside(&session, Scheduler::new(session.clone(), deadline).run(inbox)).await,
        Err(error) => Err(error),
    };
    // Otherwise the journal stays open, and the next run recovers as it would from a crash.
    let is_in_order = session.desk.journal.state().is_settled();
    let closed = if is_in_order { hand_back(&session, matches!(result, Ok(End::Finished(_)))).await } else { Ok(()) };
    let end = match result.and_then(|end| closed.map(|()| end)) {
        Err(error) if session.summary.borrow().iterations == 0 => return Err(error),
        Err(error) => End::Broken(format!("aidd cannot go on: {error}")),
        Ok(end) => end,
    };
    let summary = ending::summarize(&session, &end);
    Ok((end, summary))
}
