//! Turns accepted work into one commit that holds its code, its status and its evidence.

use chrono::{SubsecRound, Utc};

use super::verdict::Proof;
use super::{Attempt, Turn};
use crate::backlog::{Feature, Status};
use crate::driver::Error;
use crate::driver::belongings::save_staged;
use crate::driver::branches::retire;
use crate::driver::desk::{Draft, Stack, write_of};
use crate::driver::session::some_of;
use crate::driver::survey::{self, PlanRecord};
use crate::driver::tally::{Amendment, Evidence, Tally};
use crate::driver::work::Work;
use crate::event::Outcome;
use crate::git::{Change, Oid};
use crate::text::counted;

impl Attempt {
    /// Lands work that is already in the user's tree.
    pub async fn land(&self, proof: Proof) -> Result<Turn, Error> {
        let (session, desk) = (&self.session, &self.session.desk);
        let _exclusive = desk.exclusively().await;
        if self.piece.held.claim.as_ref().is_some_and(|claim| !claim.user_files.is_empty()) {
            save_staged(session, &self.events, &self.piece.held.changes).await?;
        }
        let mut stack = desk.stack().await?;
        let commit = self.push(&mut stack, self.piece.held.changes.clone(), &proof).await?;
        if stack.base.head.commit == self.view.head.commit {
            self.remember(&proof, &commit);
            session.rota.confirm(&commit, &proof.reports);
            session.results.save(desk, &self.snapshot)?;
        }
        desk.publish(stack).await?;
        desk.absorb();
        self.announce_landing(&proof, &commit);
        Ok(Turn::Landed)
    }

    /// The results on this work's own tree are the "before" of whatever starts from `commit`.
    pub fn remember(&self, proof: &Proof, commit: &Oid) {
        if !self.piece.held.changes.iter().any(|change| self.is_code(change)) {
            self.session.results.carry_over(&self.view.head.commit.id, commit);
        }
        self.session.results.add(commit, proof.reports.iter().cloned());
    }

    /// Adds this work's commit to `stack`.
    pub async fn push(&self, stack: &mut Stack, changes: Vec<Change>, proof: &Proof) -> Result<Oid, Error> {
        let (session, desk) = (&self.session, &self.session.desk);
        let mut features = Vec::from_iter(self.finished_feature(proof, &stack.top.head.commit.id));
        if let Some(amended) = &proof.amended {
            features.extend(desk.feature(&amended.feature).filter(|it| Some(&*it.id) != self.work().feature()));
            for feature in features.iter_mut().filter(|feature| feature.id == amended.feature) {
                let (mut tally, from) = (Tally::of(feature), feature.verify.clone().unwrap_or_default());
                tally.amendments.push(Amendment {
                    from,
                    reason: amended.reason.clone(),
                    disputed_by: self.piece.subject(),
                });
                feature.set("verify", amended.verify.as_str().into());
                tally.store_in(feature);
            }
        }
        let mut writes: Vec<_> = features.iter().map(write_of).collect();
        if self.work().is_planning() {
            let mut record = PlanRecord::read(&desk.workspace().dir)?.unwrap_or_default();
            if matches!(self.work(), Work::Plan(_)) {
                (record.spec, record.pending) = (survey::stored_spec_hash(&self.workspace().dir)?, None);
            }
            writes.push(record.as_write());
        }
        let message = session.mask(&self.message(proof));
        desk.push(stack, Draft { changes, writes, message, always: self.work().feature().is_some() }).await?;
        if let Some(branch) = &self.piece.tally.branch {
            stack.transaction.refs.extend(retire(&desk.workspace(), branch).await?);
        }
        stack.transaction.held.push((self.work().key(), None));
        stack.transaction.tallies.push((self.work().key(), None));
        Ok(stack.top.head.commit.id.clone())
    }

    fn finished_feature(&self, proof: &Proof, parent: &Oid) -> Option<Feature> {
        let status = if proof.verified { Status::Verified } else { Status::Completed };
        let mut feature = self.piece.feature_as(&self.session, status)?;
        if feature.verify != self.verify() {
            // The user has changed it meanwhile, so the proof is of another command. The sweep runs this one.
            feature.set_status(Status::Completed);
        }
        let claim = self.piece.held.claim.clone().unwrap_or_default();
        if let Some(verify) = claim.verify {
            feature.set("verify", verify.into());
        }
        let mut evidence = Evidence {
            time: Utc::now().trunc_subsecs(0),
            run: self.session.id.clone(),
            iteration: self.number,
            parent: parent.to_string(),
            cli: claim.cli,
            model: claim.model,
            user_files: claim.user_files,
            ..proof.evidence.clone()
        };
        for checked in evidence.checks.iter_mut().chain(&mut evidence.verify) {
            checked.command = self.session.mask(&checked.command);
        }
        let tally = self.piece.tally.clone();
        Tally { attempts: tally.attempts + 1, failure: None, branch: None, evidence: Some(evidence), ..tally }
            .store_in(&mut feature);
        Some(feature)
    }

    fn message(&self, proof: &Proof) -> String {
        let title = self.piece.title();
        match self.work() {
            Work::Feature(id) if proof.verified => format!("{title}\n\nAidd-Feature: {id}\nAidd-Status: verified\n"),
            Work::Feature(id) => format!("{title}\n\nAidd-Feature: {id}\nAidd-Status: completed\n"),
            work => format!("{title}\n\nAidd-Mode: {}\n", work.mode().name()),
        }
    }

    pub fn announce_landing(&self, proof: &Proof, commit: &Oid) {
        if matches!(self.work(), Work::Audit(_)) {
            return self.announce_findings(commit);
        }
        let (session, subject) = (&self.session, self.piece.subject());
        let flag = |reason: String| session.flag(&self.events, &subject, reason);
        if let Some(claim) = self.piece.held.claim.as_ref().filter(|claim| !claim.user_files.is_empty()) {
            flag(format!("it built on your uncommitted {}, now committed whole", some_of(claim.user_files.iter())));
        }
        if !proof.evidence.changed_tests.is_empty() {
            flag(format!(
                "it changed existing tests or their runner: {}",
                some_of(proof.evidence.changed_tests.iter())
            ));
        }
        if let Some(amended) = &proof.amended {
            flag(format!("a review replaced the verify of {}: {}", amended.feature, amended.reason));
        }
        let mut summary = session.summary.borrow_mut();
        let (outcome, reason) = if self.work().is_planning() {
            (
                Outcome::Planned,
                format!("The backlog has {}.", counted(session.desk.backlog().features().len(), "feature")),
            )
        } else if proof.verified {
            summary.verified.push(subject.clone());
            (Outcome::Verified, format!("{subject}: its verify failed before and passes now."))
        } else {
            summary.unproven.push(subject.clone());
            (Outcome::Completed, format!("{subject}: nothing broke, but no check proves the work."))
        };
        self.end(outcome, &reason, Some(commit));
    }
}
