//! The commands that read or sync the backlog without an agent.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::{Error, exit};
use crate::backlog::{self, Backlog, Filter, Problem, Todos};
use crate::config::Home;
use crate::driver::{self, Stored};
use crate::ui::feature_list::{FeatureList, write_check, write_sync};

/// `--feature-list`
pub async fn feature_list(project: &Path, filter: &Filter, json: bool) -> Result<u8, Error> {
    let (mut backlog, todos, mut problems) = load(project)?;
    let state = Home::from_env().map(|home| driver::state_dir(&home, project));
    if let Some(state) = state.ok().filter(|state| Stored::is_on_a_branch(state))
        && let Stored { backlog: newer, branch: Some((branch, _)), .. } = Stored::read(project, &state, None).await?
    {
        let _ = writeln!(io::stderr(), "The work is on the branch {branch}, so this is its backlog.");
        (problems, backlog) = (newer.problems(), newer);
    }
    if let Some(id) = filter.id.as_deref().filter(|id| backlog.get(id).is_none() && problems.iter().all(|p| !p.fatal)) {
        return Err(Error::usage(format!("there is no feature {id:?}; `aidd --feature-list` shows them")));
    }
    let list = FeatureList::new(&backlog, filter, &todos, &problems);
    print(|out| if json { write_json(out, &list.json()) } else { list.write(out) })?;
    Ok(exit::OK)
}

/// `--check-features`, which fails if there is anything to correct.
pub fn check_features(project: &Path, json: bool) -> Result<u8, Error> {
    let (backlog, _, problems) = load(project)?;
    let total = backlog.features().len();
    let report = json!({"total": total, "done": backlog.done(), "problems": problems});
    print(|out| if json { write_json(out, &report) } else { write_check(out, total, &problems) })?;
    Ok(if problems.is_empty() { exit::OK } else { exit::GENERAL })
}

/// `--sync`, which fails if the two sides still differ.
pub fn sync(project: &Path, json: bool) -> Result<u8, Error> {
    require_directory(project)?;
    let report = backlog::sync(project)?;
    print(|out| if json { write_json(out, &report) } else { write_sync(out, &report) })?;
    Ok(if report.conflicts.is_empty() && report.problems.is_empty() { exit::OK } else { exit::GENERAL })
}

pub(super) fn load(project: &Path) -> Result<(Backlog, Todos, Vec<Problem>), Error> {
    require_directory(project)?;
    let backlog = Backlog::load(project);
    let mut problems = backlog.problems();
    let todos = Todos::load(project).unwrap_or_else(|error| {
        problems.insert(0, Problem::unreadable(&Todos::find(project).unwrap_or_default(), &error));
        Todos::default()
    });
    Ok((backlog, todos, problems))
}

pub(super) fn require_directory(project: &Path) -> Result<(), Error> {
    if project.is_dir() {
        return Ok(());
    }
    Err(Error::usage(format!("{} is not a directory; check --project-dir", project.display())))
}

fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// A reader that has seen enough and closed the pipe is no error.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
