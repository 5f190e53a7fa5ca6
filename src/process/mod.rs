//! Starts child processes, and makes sure that none outlives its owner.
//!
//! Each child runs under a [`keeper`], which adopts whatever the child leaves behind and kills it all when the
//! [`Child`] is ended or dropped, or when aidd dies.

pub mod activity;
mod keeper;
mod printed;
pub mod sandbox;
pub mod tree;
mod trusted;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio_util::sync::CancellationToken;

pub use keeper::{ignores_hangup, share_with_keepers};
pub use printed::{drain, last_words, succeed};
pub use trusted::{Server, output, witness};

/// A request to end work: `soft` asks for a clean end, `hard` allows no more waiting. `hard` implies `soft`.
#[derive(Clone, Debug)]
pub struct Cancel {
    pub soft: CancellationToken,
    pub hard: CancellationToken,
}

impl Default for Cancel {
    fn default() -> Self {
        let hard = CancellationToken::new();
        Self { soft: hard.child_token(), hard }
    }
}

impl Cancel {
    /// Follows `self`, and can also be softly cancelled on its own.
    pub fn child(&self) -> Self {
        Self { soft: self.soft.child_token(), hard: self.hard.clone() }
    }
}

/// `sh -c script`, with stdin closed.
pub fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(script).stdin(Stdio::null());
    command
}

/// The shell for what agents write: bash, where there is one.
pub fn bash() -> &'static Path {
    static BASH: LazyLock<PathBuf> = LazyLock::new(|| which::which("bash").unwrap_or_else(|_| "/bin/sh".into()));
    &BASH
}

/// The children of one piece of work, such as an agent or a check.
#[derive(Clone, Default)]
pub struct Family(Arc<Mutex<Members>>);

#[derive(Default)]
struct Members {
    keepers: Vec<Pid>,
    /// Keepers of dropped children, busy killing what is left.
    leaving: Vec<tokio::process::Child>,
}

impl Family {
    /// Starts `command` in a session of its own, with the stdio that the caller chose.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        keeper::interpose(&mut command, theirs.into());
        let mut keeper = tokio::process::Command::from(command).spawn()?;
        let id = Pid::from_raw(keeper.id().ok_or(io::ErrorKind::NotFound)?.cast_signed());
        ours.set_nonblocking(true)?;
        let line = UnixStream::from_std(ours)?;
        let mut members = self.0.lock();
        members.leaving.retain_mut(|keeper| matches!(keeper.try_wait(), Ok(None)));
        members.keepers.push(id);
        Ok(Child {
            stdin: keeper.stdin.take(),
            stdout: keeper.stdout.take(),
            stderr: keeper.stderr.take(),
            keeper: Some(keeper),
            id,
            line,
            report: Vec::new(),
            family: self.clone(),
        })
    }

    /// Like [`spawn`](Self::spawn), with stdout and stderr in one pipe, in the order in which they were written.
    pub fn spawn_merged(&self, mut command: Command) -> io::Result<(Child, pipe::Receiver)> {
        let (reader, writer) = io::pipe()?;
        command.stdout(writer.try_clone()?).stderr(writer);
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        Ok((self.spawn(command)?, output))
    }

    /// Every live process of the family, keepers aside.
    pub fn processes(&self) -> Vec<tree::Process> {
        let keepers = self.0.lock().keepers.clone();
        tree::descendants(&keepers)
    }

    /// Waits until the processes of every dropped [`Child`] are gone.
    pub async fn settle(&self) {
        let leaving = std::mem::take(&mut self.0.lock().leaving);
        for mut keeper in leaving {
            let _ = keeper.wait().await;
        }
    }
}

/// A process and all its descendants. Dropping it kills them.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    keeper: Option<tokio::process::Child>,
    id: Pid,
    line: UnixStream,
    /// What the keeper has sent so far: the process's id, then its wait status.
    report: Vec<u8>,
    family: Family,
}

impl Child {
    /// Waits for the process itself; what it started may live on. Safe to cancel and to call again.
    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            if let [_, status] = self.report.as_chunks().0 {
                return ExitStatus::from_raw(i32::from_ne_bytes(*status));
            }
            if !matches!(self.line.read_buf(&mut self.report).await, Ok(1..)) {
                // Someone killed the keeper, so the process group is all that can still be reached.
                if let Some(pid) = self.report.first_chunk() {
                    let _ = killpg(Pid::from_raw(i32::from_ne_bytes(*pid)), Signal::SIGKILL);
                }
                self.report = [0, Signal::SIGKILL as i32].map(i32::to_ne_bytes).concat();
            }
        }
    }

    /// Whether the process and everything it started have ended.
    pub fn is_gone(&mut self) -> bool {
        self.keeper.as_mut().is_none_or(|keeper| !matches!(keeper.try_wait(), Ok(None)))
    }

    /// Sends the whole tree SIGTERM, and SIGKILL after `grace`. Returns when all of it is gone.
    pub async fn end(&mut self, grace: Duration) -> ExitStatus {
        if !grace.is_zero() && !self.is_gone() {
            for process in tree::descendants(&[self.id]) {
                let _ = kill(process.pid, Signal::SIGTERM);
            }
            let _ = tokio::time::timeout(grace, self.keeper_exit()).await;
        }
        let _ = self.line.shutdown().await;
        self.keeper_exit().await;
        self.wait().await
    }

    async fn keeper_exit(&mut self) {
        if let Some(keeper) = &mut self.keeper {
            let _ = keeper.wait().await;
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let mut members = self.family.0.lock();
        members.keepers.retain(|&keeper| keeper != self.id);
        members.leaving.extend(self.keeper.take());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{AsyncBufReadExt, BufReader};

    #[tokio::test]
    async fn reports_exit_codes_signals_and_missing_programs() {
        let family = Family::default();
        assert_eq!(family.spawn(shell("exit 3")).unwrap().wait().await.code(), Some(3));
        assert_eq!(family.spawn(shell("kill -TERM $$")).unwrap().wait().await.signal(), Some(15));
        let missing = family.spawn(Command::new("/no/such/program")).err().unwrap();
        assert_eq!(missing.kind(), io::ErrorKind::NotFound);
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn ending_a_child_ends_escapees_and_spares_other_families() {
        let (family, other) = (Family::default(), Family::default());
        let mut bystander = other.spawn(shell("exec sleep 60")).unwrap();
        let script = r#"env -i setsid /bin/sh -c 'trap "" TERM; echo $$; exec sleep 60' &"#;
        let (mut child, output) = family.spawn_merged(shell(script)).unwrap();
        let line = BufReader::new(output).lines().next_line().await.unwrap().unwrap();
        let escapee = Pid::from_raw(line.parse().unwrap());
        assert!(child.wait().await.success());
        assert!(family.processes().iter().any(|process| process.pid == escapee && process.detached));

        child.end(Duration::from_millis(20)).await;
        assert!(kill(escapee, None).is_err());
        assert!(!bystander.is_gone());
    }

    #[tokio::test]
    async fn dropping_a_child_kills_it() {
        let family = Family::default();
        let (child, output) = family.spawn_merged(shell("echo $$; exec sleep 60")).unwrap();
        let line = BufReader::new(output).lines().next_line().await.unwrap().unwrap();
        drop(child);
        family.settle().await;
        assert!(kill(Pid::from_raw(line.parse().unwrap()), None).is_err());
    }
}
