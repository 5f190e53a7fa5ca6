//! What comes before an agent: the commands must be fit to judge by, and earlier work is brought back.

use super::Attempt;
use crate::driver::job::describe;
use crate::driver::journal::Transaction;
use crate::driver::work::{Fault, Work};
use crate::driver::{Error, survey};
use crate::gate::Report;
use crate::git::Change;
use crate::workspace::Keep;

impl Attempt {
    /// Runs the commands on the landed tree. Returns the work that one of them calls for, if it is of no use.
    pub async fn obstacle(&mut self) -> Result<Option<Work>, Error> {
        if self.work().is_planning() || matches!(self.work(), Work::Audit(_)) {
            return Ok(None);
        }
        let fault =
            |report: &Report, feature| Fault { command: report.command.clone(), feature, output: describe(report) };
        let has_code = || survey::has_code(&self.session.options, &self.workspace().dir);
        match self.job.set_up(&self.bench(), self.rules.setup.as_deref()).await? {
            Some(report) if report.is_unrunnable() => return Ok(Some(Work::Commands(Some(fault(&report, None))))),
            Some(report) if !self.piece.held.in_tree && has_code() => {
                let remedy = "Make it pass, or correct `setup` in .aidd/config.toml, and run aidd again.";
                return Err(Error::Refused(format!("the project's setup {}\n{remedy}", describe(&report))));
            }
            _ => {}
        }
        let verify = self.verify();
        for report in self.checks_before().await? {
            if report.is_unrunnable() {
                return Ok(Some(Work::Commands(Some(fault(&report, None)))));
            }
            if !report.state.is_green() && report.has_no_tests_yet() && has_code() {
                self.session.flag(
                    &self.events,
                    &report.command,
                    "this check had nothing to run, so it guarded nothing",
                );
            }
            // A check cannot be repaired before the first code exists, nor before the feature that it is the proof of.
            let is_expected = matches!(self.work(), Work::Repair(_)) || verify.as_ref() == Some(&report.command);
            if report.gives_no_signal() && !is_expected && !self.piece.held.in_tree && has_code() {
                return Ok(Some(Work::Repair(fault(&report, None))));
            }
        }
        let Some(verify) = verify else { return Ok(None) };
        let report = self.before(&verify).await?;
        let id = self.work().feature().map(str::to_owned);
        Ok(report.is_unrunnable().then(|| Work::Commands(Some(fault(&report, id)))))
    }

    /// Puts earlier work on this piece into the workspace.
    pub async fn resume(&mut self) -> Result<(), Error> {
        let (session, job) = (self.session.clone(), self.job.clone());
        session.restore_unsnapshotted(&self.events, Keep::First)?;
        let clean = std::mem::replace(&mut self.snapshot, job.workspace.snapshot().await?);
        session.results.save(&session.desk, &self.snapshot)?;
        let mut lockfiles = job.workspace.git.diff(&clean, &self.snapshot)?;
        lockfiles.retain(|change| self.is_new_lockfile(change));
        if !self.piece.held.in_tree {
            self.piece.recall(&session, &job.workspace, &self.snapshot).await?;
            self.piece.held.head = self.view.head.commit.id.clone();
            self.piece.held.in_tree = !session.desk.isolated;
            let put = self.piece.held.changes.clone();
            if !put.is_empty() {
                if session.desk.isolated {
                    job.workspace.put(&put).await?;
                } else {
                    session.desk.perform(Transaction { put, ..self.piece.record(&session) }).await?;
                }
                self.snapshot = job.workspace.snapshot().await?;
            }
        }
        self.piece.held.changes = Change::combine(lockfiles, std::mem::take(&mut self.piece.held.changes));
        Ok(())
    }
}
