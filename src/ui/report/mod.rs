//! What was built, what proves it, what it cost and what needs a person: gathered once, and written in any format.

mod changes;
mod charts;
mod commits;
mod features;
mod graph;
pub mod html;
pub mod markdown;
mod needs;
mod run;
pub mod terminal;

use std::path::{Path, PathBuf};

use serde::Serialize;

pub use changes::Changes;
pub use commits::diff;

use self::commits::Sizes;
use self::features::{Entry, Group};
use self::needs::Needs;
use self::run::Run;
use super::run_log::RunLogs;
use crate::backlog::Status;
use crate::driver::{Error, Stored};
use crate::event::Usage;
use crate::git::Git;
use crate::ui::words;

#[derive(Serialize)]
pub struct Report {
    project: String,
    /// Where the work is, if not in the user's checkout.
    branch: Option<String>,
    total: usize,
    done: usize,
    /// Features by status.
    statuses: Vec<Count>,
    /// What all features have cost, in every run.
    usage: Usage,
    needs: Vec<Needs>,
    /// `None` where no run has left a log, as in a fresh clone.
    run: Option<Run>,
    /// The ids of the logged runs, newest first.
    runs: Vec<String>,
    features: Vec<Entry>,
}

#[derive(Serialize)]
struct Count {
    status: Status,
    count: usize,
}

impl Report {
    fn is_live(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.state == run::State::Running)
    }

    pub fn is_empty(&self) -> bool {
        self.features.is_empty() && self.needs.is_empty() && self.run.is_none()
    }

    /// The id of the run, once it is over.
    pub fn ended_run(&self) -> Option<&str> {
        self.run.as_ref().filter(|_| !self.is_live()).map(|run| &*run.id)
    }

    fn group(&self, group: Group) -> impl Iterator<Item = &Entry> {
        self.features.iter().filter(move |entry| entry.group == group)
    }
}

/// Reads a project's reports, and remembers from one to the next what cannot change.
pub struct Reader {
    project: PathBuf,
    state: PathBuf,
    branch: Option<String>,
    sizes: Sizes,
}

impl Reader {
    /// `branch` holds the backlog, in place of the checkout or of the branch that the last run used.
    pub fn new(project: &Path, state: &Path, branch: Option<String>) -> Self {
        Self { project: project.to_owned(), state: state.to_owned(), branch, sizes: Sizes::default() }
    }

    /// Adds the sizes of the `first` features' commits. That is most of a report's time, so ask only for those shown.
    pub async fn measure(&mut self, report: &mut Report, first: usize) -> Result<(), Error> {
        let commits = report.features.iter_mut().take(first).filter_map(|entry| entry.commit.as_mut());
        Ok(self.sizes.attach(&Git::new(&self.project), commits.collect()).await?)
    }

    /// The report on the run `id`, or on the last one, without the sizes of commits.
    pub async fn read(&self, id: Option<&str>) -> Result<Report, Error> {
        self.read_with_backlog(id).await.map(|(report, _)| report)
    }

    pub async fn read_with_backlog(&self, id: Option<&str>) -> Result<(Report, Stored), Error> {
        // The log is read first, so that the backlog is never the older of the two.
        let logs = RunLogs::of(&self.state);
        let mut runs = logs.ids();
        let logged = runs.iter().find(|known| id.is_none_or(|id| id == *known));
        let mut run = logged.map(|id| logs.open(id)).transpose()?.and_then(Run::read);
        let stored = Stored::read(&self.project, &self.state, self.branch.as_deref()).await?;
        if !stored.has_history {
            (run, runs) = (None, Vec::new());
        }
        let mut features = features::entries(&stored.backlog);
        let is_evident = |id| features.iter().filter_map(Entry::evidence).any(|evidence| evidence.run == id);
        if let Some(id) = id.filter(|id| run.is_none() && !is_evident(*id)) {
            let known = runs.iter().take(5).map(|id| format!("\n  {id}")).collect::<String>();
            let hint = if runs.is_empty() { "leave --run out" } else { "the latest are:" };
            return Err(Error::Usage(format!("there is no run {id}; {hint}{known}")));
        }
        if let Some(run) = &run {
            features::mark_started(&mut features, run);
        }
        let unmerged = commits::attach(&Git::new(&self.project), stored.branch.as_ref(), &mut features).await?;
        let chosen = id.or(run.as_ref().map(|run| &*run.id));
        features::arrange(&mut features, |entry, evidence| {
            let is_unmerged = id.is_none() && entry.commit.as_ref().is_some_and(|it| unmerged.contains(&it.id));
            is_unmerged || chosen.map_or(unmerged.is_empty(), |id| id == evidence.run)
        });
        let count = |status| Count { status, count: features.iter().filter(|entry| entry.status == status).count() };
        let mut usage = Usage::default();
        features.iter().for_each(|entry| usage += entry.tally.usage);
        let branch = stored.branch.as_ref().map(|(name, _)| words::line(name));
        let report = Report {
            project: words::line(&self.project.file_name().unwrap_or_default().to_string_lossy()),
            total: features.len(),
            done: stored.backlog.done(),
            statuses: Status::ALL.into_iter().map(count).filter(|it| it.count > 0).collect(),
            needs: needs::gather(&features, &stored.backlog, run.as_ref(), branch.as_deref()),
            usage,
            branch,
            run,
            runs,
            features,
        };
        Ok((report, stored))
    }
}
