//! Finds what is wrong with the features and commands that an agent has written.

use std::collections::HashSet;
use std::rc::Rc;

use super::Attempt;
use super::verdict::Proof;
use crate::backlog::{self, Backlog, Feature};
use crate::config::rules::Rules;
use crate::driver::Error;
use crate::driver::job::{describe, timeout_after};
use crate::driver::survey::{self};
use crate::driver::work::Work;
use crate::event::Stage;
use crate::git::Change;
use crate::layout::SPEC;

impl Attempt {
    /// What is wrong with the features and commands that this work has written.
    pub async fn plan_faults(&self, proof: &mut Proof) -> Result<Vec<String>, Error> {
        let (workspace, work) = (self.workspace(), self.work());
        let locals = self.piece.held.changes.iter().filter_map(|change| workspace.local(&change.path));
        let written: HashSet<_> = locals.filter(|path| backlog::is_feature_file(path)).collect();
        if !(work.is_planning() || matches!(work, Work::Directive(_) | Work::Audit(_)) && !written.is_empty()) {
            return Ok(Vec::new());
        }
        let backlog = Backlog::load(&workspace.dir);
        let features: Vec<_> = backlog.features().iter().filter(|it| written.contains(&*it.path)).collect();
        let problems = backlog.problems().into_iter().filter(|it| it.fatal && written.contains(&*it.path));
        let mut faults: Vec<_> = problems.map(|problem| problem.to_string()).collect();
        if faults.is_empty() {
            faults
                .extend(backlog.cycles().iter().map(|cycle| format!("a cycle of dependencies: {}", cycle.join(", "))));
        }
        for feature in backlog.features().iter().filter(|feature| !feature.status.is_done()) {
            let is_new = |id: &&String| written.contains(&*feature.path) || self.deleted_feature(id);
            let unknown = feature.dependencies.iter().filter(|id| backlog.get(id).is_none()).filter(is_new);
            faults.extend(unknown.map(|id| format!("{} depends on {id}, which does not exist", feature.id)));
        }
        if matches!(work, Work::Plan(_)) && backlog.features().is_empty() && faults.is_empty() {
            faults.push("there is no .aidd/features/ID/feature.json".to_owned());
        }
        if matches!(work, Work::Plan(_)) && survey::stored_spec_hash(&workspace.dir).ok().flatten().is_none() {
            faults.push(format!("there is no {SPEC}"));
        }
        match Rules::read(&self.session.options.user_config, &workspace.dir) {
            Err(error) => faults.push(error.to_string()),
            Ok(rules) if faults.is_empty() && work.is_planning() => {
                return self.command_faults(&rules, &backlog, features, proof).await;
            }
            Ok(_) => {}
        }
        Ok(faults)
    }

    fn deleted_feature(&self, id: &str) -> bool {
        let is_its_file = |change: &Change| change.path.parent().is_some_and(|folder| folder.ends_with(id));
        self.piece.held.changes.iter().any(|change| change.to.is_none() && is_its_file(change))
    }

    async fn command_faults<'a>(
        &self,
        rules: &Rules,
        backlog: &'a Backlog,
        mut features: Vec<&'a Feature>,
        proof: &mut Proof,
    ) -> Result<Vec<String>, Error> {
        let (bench, dir, mut faults) = (self.bench(), &self.workspace().dir, Vec::new());
        if let Some(report) = self.job.set_up(&bench, rules.setup.as_deref()).await?
            && (report.is_unrunnable() || survey::has_code(&self.session.options, dir))
        {
            return Ok(vec![format!("the setup {}", describe(&report))]);
        }
        let checks = survey::checks(rules, dir);
        for dropped in
            self.piece.held.checks.iter().filter(|check| !checks.contains(check) && self.rules.checks.is_some())
        {
            self.session.flag(&self.events, dropped, "planning has taken this off the project's checks");
        }
        for check in checks {
            let report = bench.run_against(&check, Stage::After, timeout_after(None), None).await?;
            faults.extend(report.is_unrunnable().then(|| format!("this check cannot run: {}", describe(&report))));
            proof.reports.push(report.into());
        }
        if let Work::Commands(Some(fault)) = self.work() {
            features.extend(fault.feature.as_ref().and_then(|id| backlog.get(id)).filter(|it| !features.contains(it)));
        }
        for (feature, verify) in features.iter().filter_map(|feature| Some((feature, feature.verify.as_ref()?))) {
            let known = proof.reports.iter().find(|report| report.command == *verify).cloned();
            let report = match known {
                Some(report) => report,
                None => Rc::new(bench.run(verify, Stage::Before, timeout_after(None)).await?),
            };
            let id = &feature.id;
            if report.is_unrunnable() {
                faults.push(format!("the verify of {id} cannot run: {}", describe(&report)));
            } else if report.state.is_green() && !feature.status.is_done() {
                faults.push(format!("the verify of {id} already passes, so it would prove nothing: `{verify}`"));
            } else if !report.state.is_green() && feature.status.is_done() {
                faults.push(format!("{id} is marked as done, but its verify {}", describe(&report)));
            }
            proof.reports.push(report);
        }
        Ok(faults)
    }
}
