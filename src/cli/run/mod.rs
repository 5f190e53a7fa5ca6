//! `aidd` without a subcommand: its flags, and which job they ask for.

mod drive;
mod options;
mod steer;

use std::path::{Path, PathBuf};

use super::engine::EngineFlags;
use super::settings::Settings;
use super::{Error, auth, backlog, exit, project, watch};
use crate::backlog::Filter;
use crate::config::Home;
use crate::driver::{self, Agents};

#[derive(clap::Args, Default)]
#[command(group(clap::ArgGroup::new("job").multiple(false)))]
pub struct Loop {
    /// The project; a new one is created [default: .]
    #[arg(long, value_name = "DIR")]
    pub project_dir: Option<PathBuf>,
    /// What to build. A new project needs one; a changed one is planned again
    #[arg(long, value_name = "FILE")]
    pub spec: Option<PathBuf>,
    /// Do this one piece of work instead of the backlog
    #[arg(long, value_name = "TEXT", group = "job", conflicts_with_all = ["spec", "feature", "filter_by"])]
    pub prompt: Option<String>,
    /// Work on the open items of todo.md instead of the features
    #[arg(long, group = "job", conflicts_with_all = ["feature", "filter_by"])]
    pub todo: bool,
    /// Change nothing, and file findings as features: security, performance, tests, code-quality, or your own
    #[arg(long, value_name = "NAME", value_delimiter = ',', group = "job")]
    #[arg(conflicts_with_all = ["spec", "feature", "filter_by"])]
    pub audit: Vec<String>,
    /// Run every audit
    #[arg(long, group = "job", conflicts_with_all = ["spec", "feature", "filter_by"])]
    pub audit_all: bool,
    /// Only this feature
    #[arg(long, value_name = "ID")]
    pub feature: Option<String>,
    /// Only features whose FIELD has the value of --filter
    #[arg(long, value_name = "FIELD", requires = "filter")]
    pub filter_by: Option<String>,
    /// See --filter-by
    #[arg(long, value_name = "VALUE", requires = "filter_by")]
    pub filter: Option<String>,
    /// Reopen a blocked feature, or `all`, and run
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub retry: Vec<String>,
    /// Accept a feature that waits for approval, or `all`, and run
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub approve: Vec<String>,

    /// Show the backlog's progress
    #[arg(long, visible_alias = "status", group = "job", help_heading = "Without an agent")]
    pub feature_list: bool,
    /// With --feature-list: follow a run until it ends
    #[arg(long, requires = "feature_list", help_heading = "Without an agent")]
    pub watch: bool,
    /// Look for faults in the feature files
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub check_features: bool,
    /// Run the checks and every finished feature's verify, and reopen the features that fail
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub validate: bool,
    /// Sync the features with .automaker, both ways
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub sync: bool,
    /// Show the next step, its command and its prompt, and write nothing
    #[arg(long, conflicts_with_all = ["sync", "stop", "nudge", "retry", "approve"], help_heading = "Without an agent")]
    pub dry_run: bool,
    /// Tell the project's run to finish its iteration and exit
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub stop: bool,
    /// Say this to the project's running agents
    #[arg(long, value_name = "TEXT", group = "job", help_heading = "Without an agent")]
    pub nudge: Option<String>,

    #[command(flatten)]
    pub settings: Settings,
    /// Print JSON: a run's events, one to a line
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub engine: EngineFlags,
}

impl Loop {
    pub async fn run(self) -> Result<u8, Error> {
        let project = self.project()?;
        if self.watch {
            return watch::run(&project::existing(&project)?, &self.selection(), self.json).await;
        } else if self.feature_list {
            return backlog::feature_list(&project::existing(&project)?, &self.selection(), self.json).await;
        } else if self.check_features {
            return backlog::check_features(&project::existing(&project)?, self.json);
        } else if self.sync {
            return backlog::sync(&project::existing(&project)?, self.json).await;
        }
        let home = Home::from_env()?;
        if self.steer(&project, &driver::state_dir(&home, &project)).await? {
            return Ok(exit::OK);
        }
        if !(self.dry_run || self.validate || self.json) {
            auth::offer(&self.settings.with_implied_agent(&self.engine)?, &self.engine, &project).await?;
        }
        self.drive(home, |hiring| match hiring.agents() {
            Err(error) if self.dry_run && error.code != exit::USAGE => {
                hiring.events.warn(error.message);
                Ok(Agents::default())
            }
            agents => agents,
        })
        .await
    }

    fn project(&self) -> Result<PathBuf, Error> {
        project::existing_or_new(self.project_dir.as_deref().unwrap_or(Path::new(".")))
    }

    fn selection(&self) -> Filter {
        Filter { id: self.feature.clone(), field: self.filter_by.clone().zip(self.filter.clone()) }
    }
}
