//! Keeps finished features honest: whose `verify` is due, and the sweep of all of them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::desk::write_of;
use super::job::{Job, describe, timeout_after};
use super::session::Session;
use super::shelf::excerpt;
use super::tally::Tally;
use super::{Error, Request, survey};
use crate::backlog::{Backlog, Feature, Status};
use crate::config::rules::Rules;
use crate::event::Stage;
use crate::gate::Report;
use crate::git::Oid;

/// More than this many would not fit into any attempt's share of time.
const MOST_DUE: usize = 500;

/// When each finished feature's `verify` last ran in this run.
#[derive(Default)]
pub struct Rota {
    last: RefCell<HashMap<String, Last>>,
    landed: RefCell<Vec<String>>,
    /// A commit, and the commands that are known to pass on it where the sweep would run them.
    passing: RefCell<(Oid, HashSet<String>)>,
}

struct Last {
    when: Instant,
    took: Option<Duration>,
}

pub struct Due {
    pub id: String,
    pub is_urgent: bool,
    pub takes: Duration,
}

impl Rota {
    /// Urgent ones first, then the longest unchecked.
    pub fn due(&self, backlog: &Backlog, is_urgent: impl Fn(&String, &str) -> bool) -> Vec<Due> {
        let last = self.last.borrow();
        let mut due: Vec<_> = guarded(backlog)
            .map(|(feature, verify)| {
                (!is_urgent(&feature.id, verify), last.get(&feature.id).map(|it| it.when), feature)
            })
            .collect();
        due.sort_by_key(|&(can_wait, when, _)| (can_wait, when));
        let takes = |feature: &Feature| {
            let recorded = || Duration::try_from_secs_f64(Tally::of(feature).evidence?.verify?.seconds).ok();
            last.get(&feature.id).and_then(|last| last.took).or_else(recorded).unwrap_or_default()
        };
        let due = due.into_iter().take(MOST_DUE);
        due.map(|(can_wait, _, it)| Due { id: it.id.clone(), is_urgent: !can_wait, takes: takes(it) }).collect()
    }

    pub fn ran(&self, id: &str, report: &Report) {
        let (when, took) = (Instant::now(), Duration::try_from_secs_f64(report.seconds).ok());
        self.last.borrow_mut().insert(id.to_owned(), Last { when, took });
    }

    pub fn confirm(&self, commit: &Oid, reports: &[Rc<Report>]) {
        let green = reports.iter().filter(|report| report.state.is_green());
        self.passing.replace((commit.clone(), green.map(|report| report.command.clone()).collect()));
    }

    fn passes_on(&self, command: &str, commit: &Oid) -> bool {
        let (known, commands) = &*self.passing.borrow();
        known == commit && commands.contains(command)
    }

    pub fn landed(&self, feature: Option<&str>) {
        self.landed.borrow_mut().extend(feature.map(str::to_owned));
    }

    pub fn landings(&self) -> usize {
        self.landed.borrow().len()
    }

    pub fn landed_since(&self, landings: usize) -> Vec<String> {
        self.landed.borrow()[landings..].to_vec()
    }
}

fn guarded(backlog: &Backlog) -> impl Iterator<Item = (&Feature, &str)> {
    backlog.features().iter().filter(|it| it.status.is_done()).filter_map(|it| Some((it, it.verify.as_deref()?)))
}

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
