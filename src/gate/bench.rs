//! Runs checks.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::report::{Reach, Report};
use super::runners::Reader;
use super::{regressions, script, unrunnable};
use crate::event::{CheckState, Event, Events, Stage};
use crate::process::{Cancel, Family, drain};

/// The time that a check has to clean up after a timeout or a cancellation.
const GRACE: Duration = Duration::from_secs(2);

/// How long a check may take, given its last green run. The floor allows for a cold build.
pub fn timeout(last_good: Option<Duration>) -> Duration {
    last_good.map_or(Duration::from_mins(30), |time| time.saturating_mul(5).max(Duration::from_mins(10)))
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the check was cancelled")]
    Cancelled,
    #[error("cannot start a check in {}: {source}", dir.display())]
    Start { dir: PathBuf, source: io::Error },
}

pub type Prepare = Arc<dyn Fn(&mut Command) + Send + Sync>;

/// Where and how checks are run.
#[derive(Clone)]
pub struct Bench {
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
    /// Applies the sandbox.
    pub prepare: Option<Prepare>,
    pub events: Events,
    pub cancel: Cancel,
}

impl Bench {
    /// Runs a check once. Nothing that it started is left afterwards.
    pub async fn run(&self, command: &str, stage: Stage, timeout: Duration) -> Result<Report, Error> {
        let report = self.measure(command, stage, timeout).await?;
        Ok(self.announce(report, stage))
    }

    /// Runs a check, and again if it fails and is worse than `before`. What passes only once is flaky.
    pub async fn run_against(
        &self,
        command: &str,
        stage: Stage,
        timeout: Duration,
        before: Option<&Report>,
    ) -> Result<Report, Error> {
        let mut report = self.measure(command, stage, timeout).await?;
        let failed = report.state == CheckState::Failed || report.total().failed > 0;
        if failed && !report.timed_out && before.is_none_or(|before| !regressions(before, &report).is_empty()) {
            report = report.with_retry(self.measure(command, stage, timeout).await?);
        }
        Ok(self.announce(report, stage))
    }

    fn announce(&self, report: Report, stage: Stage) -> Report {
        let Report { state, seconds, .. } = report;
        self.events.emit(Event::Check {
            command: report.command.clone(),
            stage,
            state,
            seconds,
            output: report.output.clone(),
        });
        report
    }

    async fn measure(&self, command: &str, stage: Stage, timeout: Duration) -> Result<Report, Error> {
        let started = Instant::now();
        let mut reader = Reader::new(&self.dir);
        let script = if stage == Stage::Setup { command.to_owned() } else { script::for_check(command, &self.dir) };
        let mut shell = self.shell("-c", &script);
        let junit = JunitPath::new(&shell);
        shell.env("AIDD_JUNIT", &junit.0);
        let status = match self.watch(shell, timeout, &mut reader).await {
            Err(Error::Start { source, .. }) if is_about_the_command(&source) => {
                reader.feed(format!("aidd: the shell cannot be given this command: {source}\n").as_bytes());
                return Ok(Report { state: CheckState::Unrunnable, ..reader.finish(command, &junit.0) });
            }
            other => other?,
        };
        let mut report = reader.finish(command, &junit.0);
        report.seconds = started.elapsed().as_secs_f64();
        report.exit_code = status.and_then(|status| status.code());
        match status {
            Some(status) if status.success() => report.state = CheckState::Passed,
            Some(status) => match self.why_unrunnable(&report).await? {
                Some(reason) => {
                    report.state = CheckState::Unrunnable;
                    report.output += &format!("aidd: {reason}\n");
                }
                None => {
                    if unrunnable::is_not_there_yet(&report.output) {
                        report.reach = report.reach.max(Reach::NoTests);
                    }
                    report.output += &format!("aidd: the check ended with {status}\n");
                }
            },
            None => {
                (report.timed_out, report.reach) = (true, Reach::Partial);
                report.output += &format!("aidd: the check timed out after {}\n", humantime::format_duration(timeout));
            }
        }
        Ok(report)
    }

    async fn why_unrunnable(&self, report: &Report) -> Result<Option<String>, Error> {
        if unrunnable::hints_at_syntax(&report.output) {
            let parse = self.shell("-nc", &report.command);
            let status = self.watch(parse, timeout(None), &mut Reader::new(&self.dir)).await?;
            if status.is_some_and(|status| !status.success()) {
                return Ok(Some("this is not valid shell".to_owned()));
            }
        }
        Ok(unrunnable::reason(report, &self.dir))
    }

    fn shell(&self, flags: &str, script: &str) -> Command {
        let mut command = script::shell(flags, script);
        command.current_dir(&self.dir).envs(self.env.iter().cloned());
        if let Some(prepare) = &self.prepare {
            prepare(&mut command);
        }
        command
    }

    /// Feeds the command's output to `reader`. There is no status after a timeout.
    async fn watch(
        &self,
        command: Command,
        timeout: Duration,
        reader: &mut Reader,
    ) -> Result<Option<ExitStatus>, Error> {
        if self.cancel.soft.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let (mut child, output) =
            Family::default().spawn_merged(command).map_err(|source| Error::Start { dir: self.dir.clone(), source })?;
        let supervise = async {
            let ended = tokio::select! {
                status = child.wait() => Ok(Some(status)),
                () = tokio::time::sleep(timeout) => Ok(None),
                () = self.cancel.soft.cancelled() => Err(Error::Cancelled),
            };
            if !matches!(ended, Ok(Some(_))) {
                self.cancel.hard.run_until_cancelled(child.end(GRACE)).await;
            }
            child.end(Duration::ZERO).await;
            ended
        };
        let mut supervise = pin!(supervise);
        let mut read = pin!(drain(output, |chunk| reader.feed(chunk)));
        tokio::select! {
            () = &mut read => supervise.await,
            ended = &mut supervise => {
                // The pipe stays open only if it was handed to a process outside the check's tree.
                let _ = tokio::time::timeout(GRACE, read).await;
                ended
            }
        }
    }
}

/// A NUL in the command, or more of it than a program's argument can hold.
fn is_about_the_command(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::ArgumentListTooLong)
}

/// A name that nothing has yet. Whatever a check puts there is removed.
struct JunitPath(PathBuf);

impl JunitPath {
    /// In the command's own temporary folder, if the sandbox gave it one: it may be unable to write to the usual one.
    fn new(command: &Command) -> Self {
        let own = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "TMPDIR"));
        let folder = own.map_or_else(std::env::temp_dir, PathBuf::from);
        Self(folder.join(format!("aidd-junit-{:016x}.xml", fastrand::u64(..))))
    }
}

impl Drop for JunitPath {
    fn drop(&mut self) {
        let Self(path) = self;
        let _ = if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
    }
}
