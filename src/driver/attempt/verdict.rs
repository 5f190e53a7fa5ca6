//! The gate: decides from the checks, and from nothing that an agent says, whether work may land.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Attempt;
use super::review::Opinion;
use crate::driver::Error;
use crate::driver::claim::{Claim, Dispute};
use crate::driver::job::{describe, timeout_after};
use crate::driver::setback::Setback;
use crate::driver::tally::{Checked, Evidence, hundredths};
use crate::driver::work::Work;
use crate::event::Stage;
use crate::gate::{self, Kind, Reach, Regression, Report, tamper};
use crate::layout::{NOTES, TODOS};
use crate::text::first_few;

/// An earlier `verify` that is this quick is affordable after any attempt.
const ALWAYS_AFFORDABLE: Duration = Duration::from_millis(250);

pub enum Verdict {
    Accept(Box<Proof>),
    Reject(String),
    /// A review was needed, and its agent could not be reached.
    Undecided(Setback),
}

#[derive(Default)]
pub struct Proof {
    /// The feature's `verify` failed before and passes now.
    pub verified: bool,
    pub evidence: Evidence,
    /// Every result on the new tree.
    pub reports: Vec<Rc<Report>>,
    pub amended: Option<Amended>,
    /// Tests that may be gone or skipped.
    pub excused: HashSet<String>,
}

/// A `verify` that a review has replaced.
pub struct Amended {
    pub feature: String,
    pub verify: String,
    pub reason: String,
}

/// The gate's working notes on one attempt.
#[derive(Default)]
struct Case {
    proof: Proof,
    /// Tests that passed before, and are gone or skipped now.
    missing: Vec<Regression>,
    added: usize,
    /// What only a review can settle.
    questions: Vec<String>,
}

/// Ends the examination with a verdict, if a step has reached one.
macro_rules! settle {
    ($step:expr) => {
        if let Some(verdict) = $step.await? {
            return Ok(verdict);
        }
    };
}

fn reject(reason: impl Into<String>) -> Result<Option<Verdict>, Error> {
    Ok(Some(Verdict::Reject(reason.into())))
}

impl Attempt {
    pub async fn judge(&mut self, claim: &Claim) -> Result<Verdict, Error> {
        if matches!(self.work(), Work::Audit(_)) {
            return self.judge_findings().await;
        }
        let position = self.workspace().position().await?;
        let verdict = self.examine(claim).await;
        self.workspace().restore(&position, None).await?;
        self.absorb_side_effects().await?;
        verdict
    }

    async fn examine(&mut self, claim: &Claim) -> Result<Verdict, Error> {
        if !claim.trespassed.is_empty() {
            let paths = first_few(claim.trespassed.iter(), 20, ", ");
            return Ok(Verdict::Reject(format!("It changed protected paths, which have been put back: {paths}")));
        }
        let mut case = Case::default();
        let has_code = self.piece.held.changes.iter().any(|change| self.is_code(change));
        let faults = self.plan_faults(&mut case.proof).await?;
        if !faults.is_empty() {
            return Ok(Verdict::Reject(format!("The plan has faults: {}", faults.join("\n- "))));
        }
        if !self.work().is_planning() {
            if let Some(report) = self.job.set_up(&self.bench(), self.rules.setup.as_deref()).await? {
                return Ok(Verdict::Reject(format!("The project's setup {}", describe(&report))));
            }
            if let Some(dispute) = &claim.dispute {
                settle!(self.hear_dispute(dispute, claim, &mut case));
            }
            settle!(self.check_claim(claim, has_code, &mut case));
        }
        if has_code || !self.work().is_planning() {
            settle!(self.check_project(&mut case));
            settle!(self.check_earlier_features(claim, &mut case));
            self.check_old_tests(&mut case).await?;
        }
        if !claim.hidden.is_empty() {
            case.questions.push(format!(
                "It wrote {} and had git ignore that, so the checks may pass only here.",
                claim.hidden.join(", ")
            ));
        }
        if self.session.options.review_all && !self.work().is_planning() {
            case.questions.push("Whether the change does what the task asks, completely and soundly.".to_owned());
        }
        if !case.questions.is_empty() {
            match self.review(claim, &case.questions, false).await? {
                Opinion::Approve { reason, .. } => case.proof.evidence.review = Some(reason),
                Opinion::Reject(reason) => {
                    return Ok(Verdict::Reject(format!("{}\n{reason}", case.questions.join("\n"))));
                }
                Opinion::Unavailable(setback) => return Ok(Verdict::Undecided(setback)),
            }
        }
        case.proof.excused = case.missing.into_iter().map(|test| test.name).collect();
        Ok(Verdict::Accept(Box::new(case.proof)))
    }

    /// Runs a command on the attempt's tree, once however many features share it.
    async fn after(&self, command: &str, before: Option<&Report>, case: &mut Case) -> Result<Rc<Report>, Error> {
        if let Some(report) = case.proof.reports.iter().find(|report| report.command == command) {
            return Ok(report.clone());
        }
        let report = Rc::new(self.bench().run_against(command, Stage::After, timeout_after(before), before).await?);
        case.proof.reports.push(report.clone());
        Ok(report)
    }

    /// A feature's `verify`, as a review may have amended it.
    fn verify_of(&self, id: &str, case: &Case) -> Option<String> {
        match &case.proof.amended {
            Some(amended) if amended.feature == id => Some(amended.verify.clone()),
            _ if self.work().feature() == Some(id) => self.verify(),
            _ => self.session.desk.backlog().get(id).filter(|feature| feature.status.is_done())?.verify.clone(),
        }
    }

    async fn hear_dispute(
        &mut self,
        dispute: &Dispute,
        claim: &Claim,
        case: &mut Case,
    ) -> Result<Option<Verdict>, Error> {
        let Some(verify) = self.verify_of(&dispute.feature, case) else { return Ok(None) };
        let report = self.after(&verify, None, case).await?;
        if report.state.is_green() {
            return Ok(None);
        }
        let question = format!(
            "The agent disputes the `verify` of {}: {}\nIt suggests: {}\nOn its work, {}",
            dispute.feature,
            dispute.reason,
            dispute.verify.as_deref().unwrap_or("nothing"),
            describe(&report)
        );
        match self.review(claim, &[question], true).await? {
            Opinion::Unavailable(setback) => Ok(Some(Verdict::Undecided(setback))),
            Opinion::Reject(reason) => reject(format!("The dispute was turned down. {reason}\n{}", describe(&report))),
            Opinion::Approve { reason, verify } => {
                let verify = verify.or(dispute.verify.clone());
                case.proof.amended = verify.map(|verify| Amended { feature: dispute.feature.clone(), verify, reason });
                self.piece.held.broke.push(dispute.feature.clone());
                Ok(None)
            }
        }
    }

    /// The work's own proof or, where there can be none, the agent's word together with a change.
    async fn check_claim(&mut self, claim: &Claim, has_code: bool, case: &mut Case) -> Result<Option<Verdict>, Error> {
        let mut is_claimed = claim.done;
        if let Some(verify) = self.work().feature().and_then(|id| self.verify_of(id, case)) {
            let (before, after) = (self.before(&verify).await?, self.after(&verify, None, case).await?);
            if !after.state.is_green() {
                return reject(format!("Its verify {}", describe(&after)));
            }
            if after.total().passed == 0 && after.total().skipped > 0 {
                return reject(format!("Its verify `{verify}` passes only because all its tests are skipped."));
            }
            let has_turned = !before.state.is_green() && !before.is_unrunnable() && !after.has_no_tests_yet();
            // On an unchanged tree, it is something other than the work that has turned it.
            let is_changed = self.piece.held.changes.iter().any(|change| !change.path.ends_with(NOTES));
            (case.proof.verified, is_claimed) = (has_turned && is_changed, is_claimed || has_turned);
            self.session.rota.ran(self.work().feature().unwrap_or_default(), &after);
            case.proof.evidence.verify = Some(checked(&before, &after));
        } else if let Some(verify) = &claim.verify {
            let after = self.after(verify, None, case).await?;
            if !after.state.is_green() {
                return reject(format!("The verify that it added, {}", describe(&after)));
            }
        }
        let is_planned = |path: &std::path::Path| path.ends_with("feature.json") || path.ends_with(TODOS);
        let has_plans = self.piece.held.changes.iter().any(|change| is_planned(&change.path));
        match self.work() {
            _ if case.proof.verified => {}
            Work::Feature(_) if !is_claimed => {
                return reject(
                    "No check can prove this feature, and the agent did not set `\"passes\": true` in its file.",
                );
            }
            Work::Todo(_) if !claim.done => return reject("The agent did not tick the item."),
            Work::Repair(_) => {}
            Work::Directive(_) if has_plans => {}
            _ if has_code => {}
            _ => case.questions.push("The work is claimed as done with no change and no proof. Is it done?".to_owned()),
        }
        Ok(None)
    }

    async fn check_project(&mut self, case: &mut Case) -> Result<Option<Verdict>, Error> {
        for before in self.checks_before().await? {
            if before.is_unrunnable() {
                continue;
            }
            // A check that gave no signal has no tests to be compared with.
            let is_repaired = before.gives_no_signal() && matches!(self.work(), Work::Repair(_));
            let after = self.after(&before.command, Some(&before), case).await?;
            if matches!(self.work(), Work::Repair(fault) if fault.command == after.command) && after.is_unusable() {
                return reject(format!("The check still names no test: {}", describe(&after)));
            }
            let (missing, broken): (Vec<_>, Vec<_>) =
                gate::regressions(&before, &after).into_iter().partition(is_missing);
            if !broken.is_empty() && !is_repaired {
                return reject(describe_regressions(&[broken, missing].concat(), &after));
            }
            case.missing.extend(missing);
            case.added += gate::added_passing(&before, &after);
            case.proof.evidence.checks.push(checked(&before, &after));
        }
        Ok(None)
    }

    /// Those that the work is likely to affect, then the longest unchecked, for a tenth of the agent's time.
    async fn check_earlier_features(&mut self, claim: &Claim, case: &mut Case) -> Result<Option<Verdict>, Error> {
        let session = self.session.clone();
        let changed: Vec<_> =
            self.piece.held.changes.iter().filter(|it| it.from.is_some() && self.is_code(it)).collect();
        let scripts: Vec<_> = changed.iter().take(200).filter_map(|it| self.workspace().local(&it.path)).collect();
        let is_affected = |id: &String, verify: &str| {
            self.piece.held.broke.contains(id) || scripts.iter().any(|path| tamper::named_by(verify, path))
        };
        let mut due = session.rota.due(&session.desk.backlog(), is_affected);
        // These are not in this tree. The merge queue runs them.
        let newer = session.rota.landed_since(self.landings_seen);
        due.retain(|turn| !newer.contains(&turn.id));
        // The jobs share the machine, and so the tenth.
        let budget = Duration::from_secs_f64(claim.seconds / 10.0) / session.options.jobs;
        let started = Instant::now();
        let mut is_first = true;
        for turn in due {
            let takes = || session.rota.takes(&session.desk.backlog(), &turn.id);
            let fits = started.elapsed() < budget && started.elapsed() + takes() <= budget;
            if !(turn.is_urgent || fits || is_first && takes() < ALWAYS_AFFORDABLE) {
                continue;
            }
            is_first &= turn.is_urgent;
            let Some(verify) = self.verify_of(&turn.id, case) else { continue };
            let after = self.after(&verify, None, case).await?;
            session.rota.ran(&turn.id, &after);
            let is_amended = case.proof.amended.as_ref().is_some_and(|amended| amended.feature == turn.id);
            if !after.state.is_green() && (is_amended || self.before(&verify).await?.state.is_green()) {
                self.piece.held.broke.push(turn.id.clone());
                return reject(format!("It breaks the earlier feature {}: its verify {}", turn.id, describe(&after)));
            }
        }
        Ok(None)
    }

    /// Where the work changed tests or their runner, the old ones must pass on the new code, or a review must agree.
    async fn check_old_tests(&mut self, case: &mut Case) -> Result<(), Error> {
        let checks = self.checks_before().await?;
        let commands: Vec<_> = case.proof.reports.iter().map(|report| report.command.as_str()).collect();
        let old = self.old_tests(&commands).await?;
        let names: Vec<_> = old.iter().map(|change| change.path.display().to_string()).collect();
        let run = async {
            let mut faults = Vec::new();
            for after in case.proof.reports.iter().filter(|_| !old.is_empty()) {
                let before =
                    checks.iter().find(|before| before.command == after.command).filter(|it| !it.is_unusable());
                let is_check = checks.iter().any(|check| check.command == after.command);
                let is_repaired = matches!(self.work(), Work::Repair(fault) if fault.command == after.command);
                let is_proof = !is_check || is_repaired || self.verify().as_ref() == Some(&after.command);
                let is_proof = is_proof && after.state.is_green();
                if before.is_none() && !is_proof {
                    continue;
                }
                let compared = before.map(|before| &**before);
                let report = self
                    .bench()
                    .run_against(&after.command, Stage::OldTests, timeout_after(Some(after)), compared)
                    .await?;
                let mut broken = before.map(|before| gate::regressions(before, &report)).unwrap_or_default();
                broken.retain(|regression| regression.kind != Kind::AddedFailing);
                // The old tests cannot be expected to hold a new one that a verify asks for by name.
                let is_telling = report.total().failed > 0 || report.reach >= Reach::Partial || after.tests.is_empty();
                if !broken.is_empty() {
                    faults.push(describe_regressions(&broken, &report));
                } else if is_proof && !report.state.is_green() && is_telling {
                    faults.push(describe(&report));
                }
            }
            Ok(faults)
        };
        let faults = self.swapping(&old, run).await?;
        if !faults.is_empty() {
            let (names, faults) = (first_few(names.iter(), 20, ", "), faults.join("\n"));
            case.questions.push(format!("It changed {names}, and the old version fails on the new code. {faults}"));
        } else if !case.missing.is_empty() {
            // Renaming or moving tests loses nothing: the old ones still pass, and as many new ones do.
            let is_renamed = !old.is_empty() && case.added >= case.missing.len();
            if !is_renamed || case.missing.iter().any(|test| test.kind == Kind::Skipped) {
                case.questions.push(format!("Tests that passed no longer run: {}", join(&case.missing)));
            }
        }
        case.proof.evidence.changed_tests = names;
        Ok(())
    }
}

fn checked(before: &Report, after: &Report) -> Checked {
    Checked {
        command: after.command.clone(),
        before: before.state,
        after: after.state,
        seconds: hundredths(after.seconds),
    }
}

pub fn is_missing(regression: &Regression) -> bool {
    matches!(regression.kind, Kind::Gone | Kind::Skipped)
}

fn join(regressions: &[Regression]) -> String {
    first_few(regressions.iter(), 10, "; ")
}

pub fn describe_regressions(regressions: &[Regression], report: &Report) -> String {
    format!("{}\nOutput of `{}`:\n{}", join(regressions), report.command, report.output.trim_end())
}
