//! Taking a project over for a run, and handing it back.

use std::collections::HashSet;
use std::rc::Rc;

use super::collect::Cutoff;
use super::control::Message;
use super::session::Session;
use super::{Error, belongings, strays};
use crate::backlog;
use crate::config::rules::Rules;
use crate::git::{Change, RefUpdate};
use crate::layout::FEATURES;
use crate::text::counted;
use crate::text::first_few;
use crate::workspace::{Backup, Carry, Workspace};

/// Gets the repository, the branch and the backlog ready for work.
pub async fn take_over(session: &mut Session) -> Result<(), Error> {
    let project = session.desk.project.clone();
    Backup::forget(&project);
    project.refuse_if_busy()?;
    project.ensure_first_commit().await?;
    project.reseed().await?;
    let held = Vec::from_iter(session.desk.journal.state().held.values().flat_map(|held| held.changes.clone()));
    let work = Change::paths(&held);
    project.set_aside_large_files(|path| work.contains(path)).await?;
    strays::note(session).await?;
    refuse_clashing_branches(&project).await?;
    let side = side_branch(session).await?;
    session.desk.isolated = side.is_some() || session.options.isolate || session.options.jobs > 1;
    let (session, desk) = (&*session, &session.desk);
    super::push::catch_up(session, side.as_deref()).await?;
    desk.land_on(side.as_deref()).await?;
    open_backlog(session).await?;

    let carry = Rules::read(&session.options.user_config, &project.dir).map(|rules| rules.carry);
    let carry = carry.or_else(|_| Rules::defaults(&session.options.user_config).map(|rules| rules.carry))?;
    if !Rc::ptr_eq(&project, &desk.workspace()) {
        project.snapshot().await?;
    }
    session.carry.replace(Carry::find(&project, &carry).await?);
    if !desk.isolated {
        belongings::note(session, &project.recent_snapshot().await?).await?;
    }
    session.show_progress();
    Ok(())
}

/// Imports and reads the backlog, says what is wrong with it, and carries out `--retry` and `--approve`.
async fn open_backlog(session: &Session) -> Result<(), Error> {
    let desk = &session.desk;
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
        let cycle = first_few(cycle.iter(), 20, " -> ");
        return Err(Error::Refused(format!("these features form a dependency cycle: {cycle}; remove one dependency")));
    }
    for problem in desk.backlog().problems().iter().filter(|problem| problem.fatal) {
        session.flag(&session.events, problem.place(), &problem.message);
    }
    for message in Message::reopenings(&session.options.retry, &session.options.approve) {
        session.reopen(&message).await?;
    }
    Ok(())
}

async fn refuse_clashing_branches(project: &Workspace) -> Result<(), Error> {
    let current = project.head().await?.branch.unwrap_or_default();
    if let Some(branch) = current.strip_prefix("refs/heads/").filter(|branch| super::branches::is_own_branch(branch)) {
        let remedy = "switch back to your own, where commits that you have made on it will be picked up";
        return Err(Error::Refused(format!("{branch} is a branch on which aidd saves work; {remedy}")));
    }
    match project.git.find("refs/heads/aidd").await? {
        Some(_) => {
            let remedy = "rename it: git branch -m aidd aidd-work";
            Err(Error::Refused(format!("a branch named `aidd` keeps git from making aidd's `aidd/...` ones; {remedy}")))
        }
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
    let mut list = git.command(&["diff", "--name-only", "-z", &range, "--"]);
    list.arg(features);
    let built = git.succeed(list, &[]).await?;
    let differing: HashSet<_> = git.diff(&head.commit.id, &tip.id)?.into_iter().map(|change| change.path).collect();
    let is_squashed =
        !built.is_empty() && !crate::git::fields(&built).any(|path| differing.contains(&crate::git::path(path)));
    if is_squashed || git.is_ancestor(&tip.id, &head.commit.id).await? {
        return Ok(None);
    }
    session.events.info(format!("Going on with the branch {branch}. Merge or delete it to work on yours again."));
    Ok(Some(branch))
}

pub async fn hand_back(session: &Session, is_finished: bool) -> Result<(), Error> {
    let desk = &session.desk;
    belongings::keep(session, Cutoff::Now).await?;
    strays::keep(session).await?;
    if !desk.journal.state().held.values().any(|held| held.in_tree) {
        desk.project.git.update_refs(&[RefUpdate::delete(session.pin())]).await?;
    }
    if is_finished {
        desk.repository.remove_worktrees();
    }
    desk.journal.record(|state| state.open = false)
}
