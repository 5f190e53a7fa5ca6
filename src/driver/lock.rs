//! One run per project, and the moment at which the previous one ended.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Error;
use crate::config::Home;
use crate::text::digest;
use crate::{files, process};

/// The folder, outside the project, that holds its journal and worktrees.
pub fn state_dir(home: &Home, project: &Path) -> PathBuf {
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(30).collect();
    home.state.join("projects").join(format!("{name}-{}", digest(&*project.to_string_lossy(), 12)))
}

/// When the previous run's last process ended. `None` if nothing lived to record it, as after a power cut.
pub fn last_end(state: &Path) -> Option<SystemTime> {
    state.join("vigil").metadata().ok().filter(|metadata| metadata.len() > 0)?.modified().ok()
}

/// The kernel holds these locks, so they end with the process however it ends.
pub struct Lock {
    _held: Vec<File>,
    /// Locked by every supervised process, and touched as each one ends.
    vigil: File,
    path: PathBuf,
    witness: Option<tokio::process::Child>,
}

impl Lock {
    pub async fn take(project: &Path, state: &Path) -> Result<Self, Error> {
        DirBuilder::new().recursive(true).mode(0o700).create(state).map_err(files::failed("create", state))?;
        // The project's folder is the same for every user and home. The other lock is for where it cannot be locked.
        let held = vec![lock_project(project).await?, exclusive(open(&state.join("lock"))?, project).await?];
        let path = state.join("vigil");
        let vigil = open(&path)?;
        if !acquire(&vigil, Duration::from_secs(10)).await {
            return Err(Error::Refused("processes of the previous run have not ended yet; try again".to_owned()));
        }
        Ok(Self { _held: held, vigil, path, witness: None })
    }

    /// Starts recording the end of this run, in place of the previous one's.
    pub fn keep_vigil(&mut self) -> Result<(), Error> {
        let mut start = || {
            self.vigil.set_len(0)?;
            process::share_with_keepers(self.vigil.try_clone()?);
            self.witness = Some(process::witness(self.vigil.try_clone()?)?);
            Ok(())
        };
        Ok(start().map_err(files::failed("write", &self.path))?)
    }

    pub async fn release(mut self) {
        if let Some(witness) = &mut self.witness {
            let _ = witness.wait().await;
        }
        let _ = self.vigil.unlock();
    }
}

/// Keeps runs out of a project for as long as the result lives.
pub async fn lock_project(project: &Path) -> Result<File, Error> {
    exclusive(File::open(project).map_err(files::failed("open", project))?, project).await
}

async fn exclusive(file: File, project: &Path) -> Result<File, Error> {
    if acquire(&file, Duration::from_millis(300)).await {
        return Ok(file);
    }
    let project = project.display();
    Err(Error::Refused(format!(
        "another aidd is already running in {project}; wait for it, or end it with `aidd --stop`"
    )))
}

fn open(path: &Path) -> Result<File, files::Error> {
    File::options().append(true).create(true).open(path).map_err(files::failed("open", path))
}

/// A holder that has just died may have left a fork that is about to let go.
async fn acquire(file: &File, patience: Duration) -> bool {
    let deadline = tokio::time::Instant::now() + patience;
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        if tokio::time::Instant::now() > deadline {
            return false;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    true
}
