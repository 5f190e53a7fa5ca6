//! Where HEAD and the index stand, and putting them back after an agent has used git.

use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Error, Workspace};
use crate::files::{self, Stamp};
use crate::git::{Commit, Oid, RefUpdate};
use crate::process::tree;

/// Given to agents and checks. git writes it into the reflog, which tells their moves from the user's.
pub const AGENT_MARK: (&str, &str) = ("GIT_REFLOG_ACTION", "aidd-agent");

/// How the reflog's entries start when a person moves HEAD.
const USER_ACTIONS: [&str; 8] = ["commit", "checkout", "merge", "pull", "rebase", "reset", "cherry-pick", "revert"];

/// Files that git keeps during an operation, and the command that forgets it.
const OPERATIONS: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub commit: Commit,
    /// The full name of the branch; `None` when detached.
    pub branch: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Position {
    pub head: Head,
    reflog_length: u64,
    index: Stamp,
}

/// What had happened to HEAD before it was put back.
#[derive(Default)]
pub struct Moves {
    /// Where the agent had left it.
    pub abandoned: Option<Oid>,
    /// The commit that the agent last checked out or reset to, if that dropped landed work from the tree.
    pub jumped_to: Option<Oid>,
}

impl Workspace {
    pub async fn head(&self) -> Result<Head, Error> {
        let source = self.head_source();
        if let Some((head, _)) = self.known.borrow().head.as_ref().filter(|known| Some(&known.1) == source.as_ref()) {
            return Ok(head.clone());
        }
        let text = self.git.text(&["rev-parse", "HEAD", "HEAD^{tree}", "--symbolic-full-name", "HEAD"]).await?;
        let mut lines = text.lines();
        let mut oid = || Oid::new(lines.next().unwrap_or_default());
        let commit = Commit { id: oid(), tree: oid() };
        let head = Head { commit, branch: lines.next().filter(|name| *name != "HEAD").map(str::to_owned) };
        self.moved_to(&head);
        Ok(head)
    }

    /// Notes where HEAD is now, which saves asking git.
    pub fn moved_to(&self, head: &Head) {
        let branch = head.branch.as_ref().map(|branch| format!("ref: {branch}\n")).unwrap_or_default();
        self.known.borrow_mut().head = Some((head.clone(), format!("{branch}{}\n", head.commit.id).into_bytes()));
    }

    /// The content of the files that say where HEAD is, where refs are plain files.
    fn head_source(&self) -> Option<Vec<u8>> {
        let mut source = fs::read(self.git_dir.join("HEAD")).ok()?;
        if let Some(branch) = source.strip_prefix(b"ref: ") {
            source.extend(fs::read(self.common_dir.join(crate::git::path(branch.trim_ascii()))).ok()?);
        }
        Some(source)
    }

    pub fn refuse_if_busy(&self) -> Result<(), Error> {
        let busy = OPERATIONS.iter().any(|(file, _)| self.git_dir.join(file).exists());
        if busy { Err(Error::Busy(self.root.clone())) } else { Ok(()) }
    }

    /// Records HEAD and keeps a copy of the index.
    pub async fn position(&self) -> Result<Position, Error> {
        let index = self.git_dir.join("index");
        let stamp = files::stamp(&index);
        if stamp.is_some() && stamp != self.known.borrow().index_copied {
            files::copy(&index, &self.state.join("index"))?;
            self.known.borrow_mut().index_copied = stamp;
        }
        let reflog_length = self.git_dir.join("logs/HEAD").metadata().map_or(0, |it| it.len());
        Ok(Position { head: self.head().await?, reflog_length, index: stamp })
    }

    /// Undoes an agent's commits, switches, resets and staging, and leaves the files alone.
    ///
    /// What the user did with git meanwhile, or after `until`, stands.
    pub async fn restore(&self, position: &Position, until: Option<SystemTime>) -> Result<Moves, Error> {
        self.relink()?;
        self.clear_stale_locks(position.head.branch.as_deref()).await?;
        let log = self.reflog_since(position.reflog_length);
        let by_user = |(_, action): &&(Oid, String)| USER_ACTIONS.iter().any(|known| action.starts_with(known));
        if log.last().is_some_and(|entry| by_user(&entry)) {
            return Ok(Moves::default());
        }
        let is_later = |path: &PathBuf| until.is_some_and(|until| files::changed_after(path, until));
        for (file, operation) in OPERATIONS.map(|(file, operation)| (self.git_dir.join(file), operation)) {
            if file.exists() && !is_later(&file) {
                self.git.ask(&[operation, "--quit"]).await?;
            }
        }
        let index = self.git_dir.join("index");
        if position.index.is_some() && files::stamp(&index) != position.index && !is_later(&index) {
            files::copy(&self.state.join("index"), &index)?;
        }

        let mut moves = Moves::default();
        let now = self.head().await.ok();
        if now.as_ref() == Some(&position.head) {
            return Ok(moves);
        }
        let users = log.iter().rfind(by_user).map(|(commit, _)| commit);
        let wanted = users.unwrap_or(&position.head.commit.id);
        match &position.head.branch {
            Some(branch) => {
                self.git.update_refs(&[RefUpdate::set(branch, wanted)]).await?;
                self.git.run(&["symbolic-ref", "-m", "aidd", "HEAD", branch]).await?
            }
            None => self.git.run(&["update-ref", "-m", "aidd", "--no-deref", "HEAD", wanted.as_str()]).await?,
        };
        self.git.stage(&self.git.diff(&position.head.commit.id, wanted)?).await?;
        moves.abandoned = now.map(|head| head.commit.id);
        let is_jump = |action: &str| matches!(action.strip_prefix(AGENT_MARK.1), Some("" | ": updating HEAD"));
        if let Some((commit, _)) = log.iter().rfind(|(_, action)| is_jump(action))
            && !self.git.is_ancestor(wanted, commit).await?
        {
            moves.jumped_to = Some(commit.clone());
        }
        Ok(moves)
    }

    /// Each later entry of HEAD's reflog: the commit, and how it got there.
    fn reflog_since(&self, length: u64) -> Vec<(Oid, String)> {
        let mut added = Vec::new();
        if let Ok(mut log) = fs::File::open(self.git_dir.join("logs/HEAD")) {
            let _ = log.seek(SeekFrom::Start(length)).and_then(|_| log.read_to_end(&mut added));
        }
        let entry = |line: &str| Some((Oid::new(line.split(' ').nth(1)?), line.split_once('\t')?.1.to_owned()));
        String::from_utf8_lossy(&added).lines().filter_map(entry).collect()
    }

    /// Removes the lock files of a git that was killed. A git that still runs here gets time to finish.
    pub async fn clear_stale_locks(&self, branch: Option<&str>) -> Result<(), Error> {
        let files = fs::read_dir(&self.git_dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut locks: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "lock")).collect();
        locks.push(self.common_dir.join("objects/maintenance.lock"));
        locks.extend(branch.map(|branch| self.common_dir.join(format!("{branch}.lock"))));
        for lock in locks.iter().filter(|lock| lock.exists()) {
            if self.wait_for_git().await {
                files::remove(lock)?;
            }
        }
        Ok(())
    }

    /// Waits a little for other git processes in this working tree. False if one is still running.
    pub async fn wait_for_git(&self) -> bool {
        for _ in 0..150 {
            if !tree::is_running_in("git", &self.root) {
                return true;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        false
    }
}
