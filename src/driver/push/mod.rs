//! `--push`: sends the branch to `origin` after each landing, and at the end all that a later clone needs to go on.

mod catch_up;
mod handover;

use std::collections::BTreeSet;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use self::catch_up::catch_up;
use super::session::Session;
use super::{End, Error};
use crate::config::environment::PushSecrets;
use crate::git::{self, Git, Oid, Remote};
use crate::workspace::Head;

/// Before the second try at an exchange that a night depends on.
pub const PAUSE: Duration = Duration::from_secs(2);

pub struct Push {
    /// For each exchange with the remote.
    pub timeout: Duration,
    pub secrets: PushSecrets,
}

impl Push {
    /// Gives up on `exchange` when its time is over, or on `cancel`.
    pub(super) async fn bounded<T>(
        &self,
        cancel: &CancellationToken,
        exchange: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let timed = cancel.run_until_cancelled(tokio::time::timeout(self.timeout, exchange));
        timed.await.ok_or(Error::Cancelled)?.unwrap_or_else(|_| {
            let time = humantime::format_duration(self.timeout);
            Err(Error::Refused(format!("origin took longer than --push-timeout {time}")))
        })
    }

    pub(super) async fn remote(&self, session: &Session) -> Result<Remote, Error> {
        let missing = "--push needs a remote; add one with `git remote add origin URL`";
        Remote::open(&session.desk.repository.git, &self.secrets).await?.ok_or_else(|| Error::Usage(missing.into()))
    }
}

/// Where commits go that `branch` would not take. The next run merges them.
pub fn spare_folder(branch: &str) -> String {
    format!("aidd/unpushed/{branch}")
}

pub fn branch_of(head: &Head) -> Result<String, Error> {
    let name = head.branch.as_deref().and_then(|branch| branch.strip_prefix("refs/heads/")).map(str::to_owned);
    name.ok_or_else(|| Error::Usage("HEAD is detached, so --push needs --branch NAME".into()))
}

/// Awaits `run`, pushing beside it so that a slow remote holds up no work.
pub async fn alongside(session: &Session, run: impl Future<Output = Result<End, Error>>) -> Result<End, Error> {
    let Some(push) = &session.options.push else { return run.await };
    handover::take_up(session)?;
    let (remote, git) = (push.remote(session).await?, &session.desk.repository.git);
    let mut pusher = Pusher { session, remote, git, seen: handover::saved_branches(session) };
    let (ended, hard) = (CancellationToken::new(), &session.cancel.hard);
    let working = async {
        let _ending = ended.drop_guard_ref();
        run.await
    };
    let pushing = async {
        let mut has_failed = false;
        while ended.run_until_cancelled(session.desk.published.notified()).await.is_some() {
            let sent = push.bounded(hard, pusher.send(false)).await;
            if let Some(error) = sent.as_ref().err().filter(|_| !has_failed) {
                session.events.warn(format!("Cannot push; the run goes on, and will try again: {}", cause(error)));
            }
            has_failed = sent.is_err();
        }
    };
    let (result, ()) = tokio::join!(working, pushing);

    // With a step half done the counters cannot be trusted, but what has landed can.
    let is_settled = session.desk.journal.state().is_settled();
    let left = if is_settled { handover::leave(session).await } else { Ok(()) };
    let sent = push.bounded(hard, pusher.send_last()).await;
    if sent.is_ok() {
        // A remote may forbid deleting, and a branch that is left over does no harm.
        let _ = push.bounded(hard, pusher.tidy()).await;
    }
    let Err(error) = sent.and(left) else { return result };
    session.flag(&session.events, "--push", cause(&error));
    Ok(match result? {
        End::Finished(reason) | End::Limit(reason) => {
            End::Broken(format!("{reason} The push failed; the work is in this clone, for the next run with --push."))
        }
        end => end,
    })
}

pub fn cause(error: &Error) -> String {
    match error {
        Error::Git(git::Error::Failed { message, .. }) => message.clone(),
        error => error.to_string(),
    }
}

struct Pusher<'a> {
    session: &'a Session,
    remote: Remote,
    git: &'a Git,
    /// Every branch that has held unfinished or blocked work during this run.
    seen: BTreeSet<String>,
}

impl Pusher<'_> {
    /// The branch on which work lands, and its tip. Not HEAD, which an agent in the user's tree may have moved.
    fn landed(&self) -> Result<(String, Oid), Error> {
        let (side, head) = (self.session.desk.journal.state().side_branch.clone(), self.session.desk.view().head);
        Ok((side.map_or_else(|| branch_of(&head), Ok)?, head.commit.id))
    }

    async fn send_last(&mut self) -> Result<(), Error> {
        if self.send(false).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(PAUSE).await;
        self.send(true).await
    }

    /// Tries everything, and returns the first failure.
    async fn send(&mut self, is_last: bool) -> Result<(), Error> {
        let ((branch, tip), mut saved) = (self.landed()?, Ok(()));
        let sent = self.send_landed(&branch, &tip, is_last).await;
        for branch in handover::saved_branches(self.session) {
            saved = saved.and(self.send_saved(&branch).await);
            self.seen.insert(branch);
        }
        sent.and(saved)
    }

    async fn send_landed(&self, branch: &str, tip: &Oid, is_last: bool) -> Result<(), Error> {
        if let Some(theirs) = self.remote.tip(branch).await?
            && self.git.is_ancestor(tip, &theirs).await?
        {
            return Ok(());
        }
        let Err(refusal) = self.remote.push(tip, branch).await else {
            self.session.events.info(format!("Pushed {} to {branch}.", tip.short()));
            return Ok(());
        };
        let (refusal, spare) = (refusal.into(), format!("{}/{}", spare_folder(branch), self.session.id));
        if is_last && self.remote.push(tip, &spare).await.is_ok() {
            let why = cause(&refusal);
            return Err(Error::Refused(format!("origin refused {branch}, so the work was pushed to {spare}\n{why}")));
        }
        Err(refusal)
    }

    /// Saved work is one commit on what it was made on. Its earlier version becomes a second parent, to need no force.
    async fn send_saved(&self, branch: &str) -> Result<(), Error> {
        let (git, name) = (self.git, format!("refs/heads/{branch}"));
        let Some(mut saved) = git.find(&name).await? else { return Ok(()) };
        if let Some(theirs) = self.remote.tip(branch).await? {
            let base = Oid::new(&git.text(&["rev-parse", &format!("{}^", saved.id)]).await?);
            let their_base = git.find(&format!("{theirs}^")).await?.map(|commit| commit.id);
            if their_base.as_ref() == Some(&base) && git.diff(&theirs, &saved.id)?.is_empty() {
                return Ok(());
            }
            let message = git.text(&["log", "-1", "--no-show-signature", "--format=%B", saved.id.as_str()]).await?;
            saved = git.commit(saved.tree, &[&base, &theirs], &format!("{message}\n")).await?;
        }
        Ok(self.remote.push(&saved.id, branch).await?)
    }

    /// Deletes aidd's branches whose work has since been landed or blocked, and pushed as such.
    async fn tidy(&self) -> Result<(), Error> {
        let ((branch, tip), needed) = (self.landed()?, handover::saved_branches(self.session));
        for spent in self.seen.difference(&needed).filter(|branch| branch.starts_with("aidd/wip/")) {
            if self.remote.tip(spent).await?.is_some() {
                self.remote.delete(spent).await?;
            }
        }
        for (spare, commit) in self.remote.branches_in(&spare_folder(&branch)).await? {
            if self.git.is_ancestor(&commit, &tip).await? {
                self.remote.delete(&spare).await?;
            }
        }
        Ok(())
    }
}
