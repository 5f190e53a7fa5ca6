//! A run from start to end: checks the request, takes the project over, schedules, and hands it back.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Instant;

use chrono::Utc;

use super::agents::Roster;
use super::baseline::Results;
use super::control::Inbox;
use super::control::Message;
use super::desk::Desk;
use super::journal::Journal;
use super::lock::{Lock, state_dir};
use super::schedule::Scheduler;
use super::session::Session;
use super::{End, Error, Options, ending, recover, strays, survey};
use crate::backlog;
use crate::config::rules::Rules;
use crate::event::{Event, Events, Summary};
use crate::files;
use crate::git::{Change, RefUpdate};
use crate::layout::FEATURES;
use crate::process::Cancel;
use crate::prompt::templates::Templates;
use crate::text::counted;
use crate::workspace::{Backup, Carry, Repository, Workspace};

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

/// Gets the repository, the branch and the backlog ready for work.
async fn take_over(session: &mut Session) -> Result<(), Error> {
    let project = session.desk.project.clone();
    project.refuse_if_busy()?;
    project.ensure_first_commit().await?;
    project.reseed()?;
    let held = Vec::from_iter(session.desk.journal.state().held.values().flat_map(|held| held.changes.clone()));
    let work = Change::paths(&held);
    project.set_aside_large_files(|path| work.contains(path)).await?;
    strays::note(session).await?;
    refuse_clashing_branches(&project).await?;
    let side = side_branch(session).await?;
    session.desk.isolated = side.is_some() || session.options.isolate || session.options.jobs > 1;
    let (session, desk) = (&*session, &session.desk);
    super::catch_up::catch_up(session, side.as_deref()).await?;
    desk.land_on(side.as_deref()).await?;

    let migrated = backlog::migrate(&desk.workspace().dir)?;
    desk.load_backlog();
    let (snapshot, _) = desk.refresh().await?;
    session.results.load(desk, &snapshot)?;
    if !migrated.is_empty() {
        let count = counted(desk.backlog().features().len(), "feature");
        session.events.info(format!("Imported the backlog into .aidd/ ({count}); the originals are untouched."));
        session.commit_files("Import the backlog", &migrated, Vec::new()).await?;
    }
    super::request::check_ids(&session.options, &desk.backlog())?;
    if let Some(cycle) = desk.backlog().cycles().first() {
        let cycle = cycle.join(" -> ");
        return Err(Error::Refused(format!("these features form a dependency cycle: {cycle}; remove one dependency")));
    }
    for problem in desk.backlog().problems().iter().filter(|problem| problem.fatal) {
        let place = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
        session.flag(&session.events, format!("{}{place}", problem.path.display()), &problem.message);
    }
    let retries = session.options.retry.iter().cloned().map(Message::Retry);
    for message in retries.chain(session.options.approve.iter().cloned().map(Message::Approve)) {
        session.reopen(&message).await?;
    }
    let carry = Rules::read(&session.options.user_config, &project.dir).map(|rules| rules.carry);
    let carry = carry.or_else(|_| Rules::defaults(&session.options.user_config).map(|rules| rules.carry))?;
    if !Rc::ptr_eq(&project, &desk.workspace()) {
        project.snapshot().await?;
    }
    session.carry.replace(Carry::find(&project, &carry).await?);
    Backup::forget(&project);
    session.show_progress();
    Ok(())
}

async fn refuse_clashing_branches(project: &Workspace) -> Result<(), Error> {
    let current = project.head().await?.branch.unwrap_or_default();
    if let Some(branch) = current.strip_prefix("refs/heads/").filter(|branch| super::branches::is_own_branch(branch)) {
        let remedy = "switch back to your own, where commits that you have made on it will be picked up";
        return Err(Error::Refused(format!("{branch} is a branch on which aidd saves work; {remedy}")));
    }
    match project.git.find("refs/heads/aidd").await? {
        Some(_) => Err(Error::Refused(
            "a branch named `aidd` keeps git from making aidd's `aidd/...` ones; rename it: git branch -m aidd aidd-work".into(),
        )),
        None => Ok(()),
    }
}

/// The branch that work lands on, if not the user's: `--branch`, or an earlier run's that has not been merged.
async fn side_branch(session: &Session) -> Result<Option<String>, Error> {
    let (git, head) = (&session.desk.project.git, session.desk.project.head().await?);
    let is_other = |branch: &String| head.branch != Some(format!("refs/heads/{branch}"));
    if let Some(branch) = &session.options.branch {
        return Ok(Some(branch.clone()).filter(is_other));
    }
    let earlier = session.desk.journal.state().side_branch.clone().filter(|branch| branch.starts_with("aidd/run-"));
    let Some(branch) = earlier.filter(is_other) else { return Ok(None) };
    let Some(tip) = git.find(&format!("refs/heads/{branch}")).await? else { return Ok(None) };
    // A squashed or rebased branch has been taken too, and its features' files show that.
    let features = session.desk.project.in_repository(FEATURES);
    let range = format!("{}...{}", head.commit.id, tip.id);
    let built = git
        .run(&[
            "diff".as_ref(),
            "--name-only".as_ref(),
            "-z".as_ref(),
            range.as_ref(),
            "--".as_ref(),
            features.as_os_str(),
        ])
        .await?;
    let differing: HashSet<_> = git.diff(&head.commit.id, &tip.id)?.into_iter().map(|change| change.path).collect();
    let is_squashed =
        !built.is_empty() && !crate::git::fields(&built).any(|path| differing.contains(&crate::git::path(path)));
    if is_squashed || git.is_ancestor(&tip.id, &head.commit.id).await? {
        return Ok(None);
    }
    session.events.info(format!("Going on with the branch {branch}. Merge or delete it to work on yours again."));
    Ok(Some(branch))
}

async fn hand_back(session: &Session, is_finished: bool) -> Result<(), Error> {
    let desk = &session.desk;
    Backup::forget(&desk.project);
    strays::keep(session).await?;
    if !desk.journal.state().held.values().any(|held| held.in_tree) {
        desk.project.git.update_refs(&[RefUpdate::delete(session.pin())]).await?;
    }
    if is_finished {
        desk.repository.remove_worktrees();
    }
    desk.journal.record(|state| state.open = false)
}
