//! Runs every finished feature's `verify`, before a run says that the backlog is finished.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::desk::write_of;
use super::job::{Job, describe, timeout_after};
use super::rota::guarded;
use super::session::Session;
use super::shelf::excerpt;
use super::tally::Tally;
use super::{Error, Request, survey};
use crate::backlog::Status;
use crate::config::rules::Rules;
use crate::event::Stage;
use crate::gate::Report;

#[derive(Default)]
pub struct Swept {
    pub passed: usize,
    pub reopened: Vec<String>,
    /// Commands that cannot run, and with `--validate` the project's checks that fail.
    pub faults: usize,
}

/// Runs the `verify` of every finished feature on the last landed tree, and reopens those that fail.
pub async fn sweep(session: &Session, job: &Job) -> Result<Swept, Error> {
    let (desk, events, mut swept) = (&session.desk, &session.events, Swept::default());
    let view = desk.view();
    let mut due: Vec<_> = guarded(&desk.backlog())
        .filter(|(feature, _)| session.options.filter.matches(feature))
        .map(|(feature, verify)| (feature.id.clone(), verify.to_owned()))
        .collect();
    swept.passed = due.extract_if(.., |(_, verify)| session.rota.passes_on(verify, &view.head.commit.id)).count();
    let validates = session.options.request == Request::Validate;
    if due.is_empty() && !validates {
        return Ok(swept);
    }
    job.prepare(session, &view).await?;
    let (dir, bench) = (&job.workspace.dir, job.bench(session, events));
    let rules = Rules::read(&session.options.user_config, dir)?;
    if let Some(report) = job.set_up(&bench, rules.setup.as_deref()).await? {
        return Err(Error::Refused(format!("nothing can be verified, because the setup {}", describe(&report))));
    }
    for check in survey::checks(&rules, dir).iter().filter(|_| validates) {
        if !bench.run_against(check, Stage::Sweep, timeout_after(None), None).await?.state.is_green() {
            session.flag(events, check, "this check fails");
            swept.faults += 1;
        }
    }

    let (mut reports, mut writes) = (HashMap::<String, Rc<Report>>::new(), Vec::new());
    for (id, verify) in due {
        let report = match reports.get(&verify) {
            Some(report) => report.clone(),
            None => Rc::new(without_tests_if_green(
                bench.run_against(&verify, Stage::Sweep, timeout_after(None), None).await?,
            )),
        };
        session.rota.ran(&id, &report);
        if report.state.is_green() {
            swept.passed += 1;
        } else if report.is_unrunnable() {
            session.flag(events, &id, format!("its verify cannot run here: {}", describe(&report)));
            swept.faults += 1;
        } else if let Some(mut feature) = desk.feature(&id) {
            let failure = format!("This feature was done, but its verify {}", describe(&report));
            let failure = Some(excerpt(&session.mask(&failure)));
            Tally { attempts: 0, evidence: None, failure, ..Tally::of(&feature) }.store_in(&mut feature);
            feature.set_status(Status::Backlog);
            events.warn(format!("Reopened {id}: its verify fails."));
            session.results.add(&view.head.commit.id, [report.clone()]);
            writes.push(write_of(&feature));
            swept.reopened.push(id);
        }
        reports.insert(verify, report);
    }
    if !writes.is_empty() {
        let _exclusive = desk.exclusively().await;
        let mut summary = session.summary.take();
        for list in [&mut summary.verified, &mut summary.unproven] {
            list.retain(|id| !swept.reopened.contains(id));
        }
        session.summary.replace(summary);
        let message = format!("Reopen features whose verify fails\n\n{}", swept.reopened.join("\n"));
        session.commit_files(&message, &[], writes).await?;
    }
    Ok(swept)
}

/// Each feature's command may run the whole suite, and only a red result is compared with later ones.
fn without_tests_if_green(report: Report) -> Report {
    if report.state.is_green() { Report { tests: BTreeMap::new(), counts: BTreeMap::new(), ..report } } else { report }
}
