//! The commands that read or sync the backlog without an agent.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::project::state_of;
use super::{Error, exit};
use crate::backlog::{self, Backlog, Filter, Problem, Todos};
use crate::driver::{self, Stored};
use crate::ui::feature_list::{FeatureList, write_check, write_sync};
use crate::ui::print;

/// `--feature-list`
pub async fn feature_list(project: &Path, filter: &Filter, json: bool) -> Result<u8, Error> {
    let (mut backlog, todos, mut problems) = load(project);
    if let Some(state) = state_of(project).ok().filter(|state| Stored::is_on_a_branch(state))
        && let Stored { backlog: newer, branch: Some((branch, _)), .. } = Stored::read(project, &state, None).await?
    {
        print::tell(&format!("The work is on the branch {branch}, so this is its backlog."));
        (problems, backlog) = (newer.problems(), newer);
    }
    let is_all_read = problems.iter().all(|problem| !problem.fatal);
    if let Some(id) = filter.id.as_deref().filter(|id| is_all_read && backlog.get(id).is_none()) {
        return Err(Error::no_feature(id));
    }
    let list = FeatureList::new(&backlog, filter, &todos, &problems);
    show(json.then(|| list.json()), |out| list.write(out))?;
    Ok(exit::OK)
}

/// `--check-features`, which fails if there is anything to correct.
pub fn check_features(project: &Path, json: bool) -> Result<u8, Error> {
    let (backlog, _, problems) = load(project);
    let total = backlog.features().len();
    let report = json.then(|| json!({"total": total, "done": backlog.done(), "problems": problems}));
    show(report, |out| write_check(out, total, &problems))?;
    Ok(if problems.is_empty() { exit::OK } else { exit::GENERAL })
}

/// `--sync`, which fails if the two sides still differ.
pub async fn sync(project: &Path, json: bool) -> Result<u8, Error> {
    let _lock = driver::lock_project(project).await.map_err(Error::from_driver)?;
    let report = backlog::sync(project)?;
    show(json.then_some(&report), |out| write_sync(out, &report))?;
    Ok(if report.conflicts.is_empty() && report.problems.is_empty() { exit::OK } else { exit::GENERAL })
}

pub fn load(project: &Path) -> (Backlog, Todos, Vec<Problem>) {
    let backlog = Backlog::load(project);
    let mut problems = backlog.problems();
    let todos = Todos::load(project).unwrap_or_else(|error| {
        problems.insert(0, Problem::unreadable(&Todos::find(project).unwrap_or_default(), &error));
        Todos::default()
    });
    (backlog, todos, problems)
}

fn show(json: Option<impl Serialize>, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    match json {
        Some(value) => print::json(&value),
        None => print::while_read(write).map(drop),
    }
}
