//! `--project-dir`, and the folders that it leads to.

use std::path::{Path, PathBuf};

use super::Error;
use crate::config::Home;
use crate::driver;
use crate::files::real_path;

#[derive(clap::Args)]
pub struct ProjectFlag {
    /// The project
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub project_dir: PathBuf,
}

impl ProjectFlag {
    pub fn existing(&self) -> Result<PathBuf, Error> {
        existing(&self.project_dir)
    }
}

/// The project's one name, by which its state is found.
pub fn existing(dir: &Path) -> Result<PathBuf, Error> {
    if !dir.is_dir() {
        return Err(Error::usage(format!("{} is not a directory; check --project-dir", dir.display())));
    }
    Ok(real_path(dir))
}

/// Like [`existing`], for a run, which creates a project that is missing.
pub fn existing_or_new(dir: &Path) -> Result<PathBuf, Error> {
    let project = real_path(dir);
    if project.exists() { existing(&project) } else { Ok(project) }
}

/// The project's private folder.
pub fn state_of(project: &Path) -> Result<PathBuf, Error> {
    Ok(driver::state_dir(&Home::from_env()?, project))
}
