//! Before a run that pushes: brings its branch up to date with `origin`, and with the commit that the user is on.

use std::path::PathBuf;

use super::{PAUSE, branch_of, cause, spare_folder};
use crate::driver::Error;
use crate::driver::branches::retire;
use crate::driver::session::{Session, some_of};
use crate::driver::shelf::is_notes;
use crate::git::{Change, Commit, Git, Oid, RefUpdate, Remote};

/// How many of the base's commits are looked at, for the one that squashed the branch.
const SQUASH_CANDIDATES: usize = 100;

/// `side` is the branch on which work will land, if that is not the user's own.
pub async fn catch_up(session: &Session, side: Option<&str>) -> Result<(), Error> {
    let Some(push) = &session.options.push else { return Ok(()) };
    let (remote, git) = (push.remote(session).await?, &session.desk.repository.git);
    let head = session.desk.project.head().await?;
    let branch = side.map_or_else(|| branch_of(&head), |branch| Ok(branch.to_owned()))?;
    if remote.exposes_credential().await? {
        let reason = "it holds a credential, which the agent can read; remove it, and set AIDD_PUSH_TOKEN";
        session.flag(&session.events, "git config", reason);
    }
    let ours = head.commit.clone();
    if let Err(error) = push.bounded(&session.cancel.soft, fetch(git, &remote, &branch, &ours.id)).await {
        session.events.warn(format!("Cannot fetch {branch}; going on from what this clone has: {}", cause(&error)));
    }

    let mut others = Vec::new();
    for (name, id) in pushed(&remote, &branch).await? {
        others.extend(git.find(id.as_str()).await?.map(|commit| (format!("origin/{name}"), commit)));
    }
    if side.is_none() {
        for (name, commit) in others {
            if !git.is_ancestor(&commit.id, &ours.id).await? {
                session.flag(&session.events, name, format!("it has commits that your {branch} lacks; merge it"));
            }
        }
        return Ok(());
    }
    let name = format!("refs/heads/{branch}");
    let local = git.find(&name).await?;
    if let Some((local, theirs)) = local.as_ref().zip(remote.tip(&branch).await?)
        && git.is_ancestor(&local.id, &theirs).await?
        && git.diff(&local.id, &theirs)?.iter().any(|change| session.desk.project.is_metadata(&change.path))
    {
        forget_own_progress(session, &remote).await?;
    }
    let base = branch_of(&head).unwrap_or_else(|_| ours.id.short().to_owned());
    let mut others = others.into_iter().chain([(base, ours)]);
    let Some(mut tip) = local.clone().or_else(|| Some(others.next()?.1)) else { return Ok(()) };
    for (name, other) in others {
        match merge(session, &tip, &other, &format!("Merge {name} into {branch}\n")).await? {
            Ok(merged) => tip = merged,
            Err(why) => session.flag(&session.events, &branch, format!("merge {name} into it yourself: {why}")),
        }
    }
    Ok(git.update_refs(&[RefUpdate { name, new: Some(tip.id), old: local.map(|it| it.id) }]).await?)
}

/// What earlier runs have pushed for `branch`.
async fn pushed(remote: &Remote, branch: &str) -> Result<Vec<(String, Oid)>, Error> {
    let mut all = Vec::from_iter(remote.tip(branch).await?.map(|tip| (branch.to_owned(), tip)));
    let folder = spare_folder(branch);
    let is_its_own = |(name, _): &(String, Oid)| name.rsplit_once('/').is_some_and(|(start, _)| start == folder);
    all.extend(remote.branches_in(&folder).await?.into_iter().filter(is_its_own));
    Ok(all)
}

/// The unfinished and the blocked work that they have pushed.
async fn saved(remote: &Remote) -> Result<Vec<(String, Oid)>, Error> {
    Ok([remote.branches_in("aidd/wip").await?, remote.branches_in("aidd/blocked").await?].concat())
}

/// Another machine has gone on from where this one stopped, so this one resumes as a fresh clone would.
async fn forget_own_progress(session: &Session, remote: &Remote) -> Result<(), Error> {
    let project = &session.desk.project;
    for (branch, _) in saved(remote).await? {
        project.git.update_refs(&retire(project, &branch).await?).await?;
    }
    session.desk.journal.record(|state| {
        state.held.retain(|_, held| held.in_tree);
        state.tallies.clear();
        (state.side_branch, state.last_iteration) = (None, 0);
    })
}

async fn fetch(git: &Git, remote: &Remote, branch: &str, ours: &Oid) -> Result<(), Error> {
    if remote.fetch(branch, false).await.is_err() {
        tokio::time::sleep(PAUSE).await;
        remote.fetch(branch, false).await?;
    }
    let mut wanted = pushed(remote, branch).await?;
    for (_, tip) in &wanted {
        if !git.is_ancestor(ours, tip).await? && git.text(&["rev-parse", "--is-shallow-repository"]).await? == "true" {
            remote.fetch(branch, true).await?;
        }
    }
    wanted.extend(saved(remote).await?);
    for (_, tip) in &wanted {
        remote.fetch_lfs(tip).await?;
    }
    Ok(())
}

/// A commit that holds both, and that `tip` can move forward to. The inner error says why there is none.
async fn merge(
    session: &Session,
    tip: &Commit,
    other: &Commit,
    message: &str,
) -> Result<Result<Commit, String>, Error> {
    let (project, git) = (&session.desk.project, &session.desk.repository.git);
    let Some(fork) = git.fork_point(&tip.id, &other.id).await? else {
        return Ok(Err("they share no history".to_owned()));
    };
    if fork == other.id || fork == tip.id {
        return Ok(Ok(if fork == tip.id { other } else { tip }.clone()));
    }
    let built = git.diff(&fork, &tip.id)?;
    let mut tree = other.tree.clone();
    if !was_squashed(git, &built, &fork, &other.id).await? {
        let rebased = git.rebase(&built, &other.tree, is_notes).await?;
        if !rebased.conflicts.is_empty() {
            let paths = some_of(rebased.conflicts.iter().map(|(path, _)| path));
            return Ok(Err(format!("they conflict in {paths}")));
        }
        tree = project.git.tree_with(&tree, &rebased.changes)?;
    }
    Ok(Ok(git.commit(tree, &[&tip.id, &other.id], message).await?))
}

/// Whether some commit since `fork` held all of `built`. What was changed after that is then no conflict.
async fn was_squashed(git: &Git, built: &[Change], fork: &Oid, other: &Oid) -> Result<bool, Error> {
    let paths: Vec<&PathBuf> = built.iter().map(|change| &change.path).take(500).collect();
    let mut command = git.command(&["rev-list", "--first-parent", "--reverse", &format!("{fork}..{other}"), "--"]);
    command.args(paths).env("GIT_LITERAL_PATHSPECS", "1");
    let commits = git.succeed(command, &[]).await?;
    for commit in String::from_utf8_lossy(&commits).lines().take(SQUASH_CANDIDATES) {
        let rebased = git.rebase(built, &Oid::new(commit), |_| false).await?;
        if rebased.conflicts.is_empty() && rebased.changes.iter().all(|change| change.from == change.to) {
            return Ok(true);
        }
    }
    Ok(false)
}
