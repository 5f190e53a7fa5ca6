//! The merge queue: puts finished work on the newest commit, checks the merged tree, and lands only what passes.
//!
//! All that is ready is checked together. A batch that fails is halved until the fault is found.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use crate::config::rules::Rules;
use crate::driver::attempt::{Attempt, Turn};
use crate::driver::attempt::{Proof, describe_regressions, is_missing};
use crate::driver::desk::{Stack, View};
use crate::driver::job::{Job, describe, timeout_after};
use crate::driver::session::Session;
use crate::driver::shelf::{describe_conflicts, is_notes};
use crate::driver::work::Work;
use crate::driver::{Error, survey};
use crate::event::Stage;
use crate::gate::{self, Report};
use crate::git::Change;

pub type Candidate = Box<(Attempt, Proof)>;

pub struct Queue<'a> {
    session: &'a Session,
    job: &'a Job,
    turns: Vec<(Work, Turn)>,
}

impl<'a> Queue<'a> {
    pub async fn land(session: &'a Session, job: &'a Job, ready: Vec<Candidate>) -> Result<Vec<(Work, Turn)>, Error> {
        let _exclusive = session.desk.exclusively().await;
        let (mut queue, mut batches) = (Self { session, job, turns: Vec::new() }, VecDeque::from([ready]));
        while let Some(batch) = batches.pop_front() {
            let mut failed = queue.try_batch(batch).await?;
            if !failed.is_empty() {
                batches.push_front(failed.split_off(failed.len() / 2));
                batches.push_front(failed);
            }
        }
        Ok(queue.turns)
    }

    /// Returns the batch if it has to be split.
    async fn try_batch(&mut self, batch: Vec<Candidate>) -> Result<Vec<Candidate>, Error> {
        let (session, desk) = (self.session, &self.session.desk);
        desk.refresh().await?;
        let (mut stack, mut merged, mut commits) = (desk.stack().await?, Vec::new(), Vec::new());
        for mut candidate in batch {
            let (attempt, proof) = &mut *candidate;
            let rebased = desk.workspace().git.rebase(&attempt.piece.held.changes, &stack.top.tree, is_notes).await?;
            if rebased.conflicts.is_empty() {
                let put = std::mem::take(&mut stack.transaction.put);
                stack.transaction.put = Change::combine(put, rebased.changes.clone());
                commits.push(attempt.push(&mut stack, rebased.changes, proof).await?);
                merged.push(candidate);
            } else {
                let turn = attempt.send_back(&describe_conflicts(&rebased.conflicts)).await?;
                self.turns.push((attempt.work().clone(), turn));
            }
        }

        let tip = stack.top.head.commit.id.clone();
        match &mut merged[..] {
            [] => return Ok(Vec::new()),
            [only] if only.0.is_judged_on(&stack.base) => only.0.remember(&only.1, &tip),
            all => match self.check(&stack, all).await {
                Ok(Ok(reports)) => {
                    session.rota.confirm(&tip, &reports);
                    session.results.add(&tip, reports);
                }
                Ok(Err(_)) if all.len() > 1 => return Ok(merged),
                Ok(Err(reason)) => {
                    let attempt = &mut all[0].0;
                    let turn = attempt
                        .send_back(&format!("Merged with the newest commit in a clean worktree, it fails: {reason}"))
                        .await?;
                    self.turns.push((attempt.work().clone(), turn));
                    return Ok(Vec::new());
                }
                Err(Error::Cancelled) => {
                    for (attempt, _) in all.iter_mut().map(|candidate| &mut **candidate) {
                        let turn = attempt.pause("The run ended before the work was merged.", Turn::Paused).await?;
                        self.turns.push((attempt.work().clone(), turn));
                    }
                    return Ok(Vec::new());
                }
                Err(error) => return Err(error),
            },
        }
        session.results.save(desk, &stack.top.tree)?;
        desk.publish(stack).await?;
        for (candidate, commit) in merged.iter().zip(commits) {
            let (attempt, proof) = &**candidate;
            session.rota.landed(attempt.work().feature());
            attempt.announce_landing(proof, &commit);
            self.turns.push((attempt.work().clone(), Turn::Landed));
        }
        Ok(Vec::new())
    }

    /// Runs the gate on the top of `stack`. The inner error says why it fails.
    async fn check(&self, stack: &Stack, batch: &mut [Candidate]) -> Result<Result<Vec<Rc<Report>>, String>, Error> {
        let (session, job) = (self.session, self.job);
        job.prepare(session, &stack.top).await?;
        let rules = Rules::read(&session.options.user_config, &job.workspace.dir)?;
        // Those that the work was held to, and any that have come with what has landed since.
        let mut commands: BTreeSet<_> = batch.iter().flat_map(|it| it.0.piece.held.checks.clone()).collect();
        commands.extend(survey::checks(&rules, &job.workspace.dir));
        let is_known = commands.iter().all(|it| session.results.get(&stack.base.head.commit.id, it).is_some());
        let mut checks = Vec::new();
        for command in &commands {
            checks.push(self.before(stack, &rules, command).await?);
        }
        if !is_known {
            job.prepare(session, &stack.top).await?;
        }
        let bench = job.bench(session, &job.events);
        if let Some(report) = job.set_up(&bench, rules.setup.as_deref()).await? {
            return Ok(Err(format!("the setup {}", describe(&report))));
        }

        let mut passed = Vec::new();
        let mut unfit = Vec::new();
        for (id, verify, is_own) in self.verifies(batch) {
            let report = Rc::new(bench.run_against(&verify, Stage::After, timeout_after(None), None).await?);
            session.rota.ran(&id, &report);
            if report.state.is_green() {
                passed.push(report);
            } else if is_own {
                return Ok(Err(format!("the verify of {id}, {}", describe(&report))));
            } else {
                unfit.push((id, report));
            }
        }
        for before in checks.iter().filter(|before| !before.is_unrunnable()) {
            let after =
                bench.run_against(&before.command, Stage::After, timeout_after(Some(before)), Some(before)).await?;
            let mut regressions = gate::regressions(before, &after);
            regressions
                .retain(|it| !(is_missing(it) && batch.iter().any(|candidate| candidate.1.excused.contains(&it.name))));
            if !regressions.is_empty() {
                return Ok(Err(describe_regressions(&regressions, &after)));
            }
            let is_this = |report: &Rc<Report>| report.command == after.command && report.state.is_green();
            if !after.state.is_green()
                && batch.iter().any(|it| it.1.reports.iter().any(is_this))
                && after.total().failed == 0
            {
                return Ok(Err(describe(&after)));
            }
            passed.push(after.into());
        }
        for (id, report) in unfit {
            if self.before(stack, &rules, &report.command).await?.state.is_green() {
                batch.iter_mut().for_each(|candidate| candidate.0.piece.held.broke.push(id.clone()));
                return Ok(Err(format!("the verify of the earlier feature {id}, {}", describe(&report))));
            }
        }
        Ok(Ok(passed))
    }

    /// The features of the batch, and those that have landed since any of them started: id, command, and which kind.
    fn verifies(&self, batch: &[Candidate]) -> Vec<(String, String, bool)> {
        let oldest = batch.iter().map(|candidate| candidate.0.landings_seen).min().unwrap_or_default();
        let own: Vec<_> = batch.iter().filter_map(|candidate| candidate.0.work().feature()).collect();
        let mut ids: BTreeSet<String> = self.session.rota.landed_since(oldest).into_iter().collect();
        ids.extend(own.iter().map(|&id| id.to_owned()));
        let backlog = self.session.desk.backlog();
        let verify = |id: &String| {
            let amended = batch.iter().filter_map(|it| it.1.amended.as_ref()).find(|amended| amended.feature == *id);
            let added = batch
                .iter()
                .filter(|it| it.0.work().feature() == Some(id))
                .find_map(|it| it.0.piece.held.claim.as_ref());
            let stored = || backlog.get(id)?.verify.clone().or_else(|| added?.verify.clone());
            amended.map(|amended| amended.verify.clone()).or_else(stored)
        };
        ids.iter().filter_map(|id| Some((id.clone(), verify(id)?, own.contains(&&**id)))).collect()
    }

    /// A command's result on the newest landed tree. Unless it is known, this leaves the worktree there.
    async fn before(&self, stack: &Stack, rules: &Rules, command: &str) -> Result<Rc<Report>, Error> {
        let (session, commit) = (self.session, &stack.base.head.commit.id);
        let _computing = session.results.computing().await;
        if let Some(report) = session.results.get(commit, command) {
            return Ok(report);
        }
        self.job.prepare(session, &stack.base).await?;
        let bench = self.job.bench(session, &self.job.events);
        self.job.set_up(&bench, rules.setup.as_deref()).await?;
        let report = Rc::new(bench.run_against(command, Stage::Before, timeout_after(None), None).await?);
        session.results.add(commit, [report.clone()]);
        Ok(report)
    }
}

impl Attempt {
    /// Whether the gate has already seen exactly the tree that landing on `view` makes.
    fn is_judged_on(&self, view: &View) -> bool {
        self.view.head.commit == view.head.commit && !self.piece.held.claim.as_ref().is_some_and(|it| it.leaves_files)
    }
}
