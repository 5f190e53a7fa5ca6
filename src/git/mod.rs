//! Drives the `git` program. It runs no hooks, and never asks a question.

mod change;
mod config_guard;
mod folder;
mod merge;
mod objects;
mod remote;
mod servers;
mod trees;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::rc::Rc;

pub use change::{Change, Entry, Oid};
pub use config_guard::ConfigGuard;
pub use objects::{Commit, RefUpdate};
pub use remote::Remote;

use crate::{files, process};

/// Set inside a git hook or alias, these would aim git at another repository.
const LOCATION_VARIABLES: [&str; 5] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

const SETTINGS: [&str; 5] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.safecrlf=false", "gc.auto=0", "maintenance.auto=false"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run git: {0}. aidd needs git on PATH")]
    Start(std::io::Error),
    #[error("`git {command}` failed in {}: {message}", dir.display())]
    Failed { command: String, dir: PathBuf, message: String },
    #[error(transparent)]
    File(#[from] files::Error),
}

/// git, in one directory.
#[derive(Clone)]
pub struct Git {
    dir: PathBuf,
    /// Values for the [`LOCATION_VARIABLES`].
    location: BTreeMap<&'static str, PathBuf>,
    skips_checksum: bool,
    guard: Option<Rc<ConfigGuard>>,
    servers: Rc<servers::Servers>,
}

impl Git {
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            location: BTreeMap::new(),
            skips_checksum: false,
            guard: None,
            servers: Rc::default(),
        }
    }

    /// The same git, started in another directory.
    pub fn at(&self, dir: &Path) -> Self {
        Self { dir: dir.to_owned(), ..self.clone() }
    }

    /// In the working tree `root`, and deaf to the files there that could send git to an agent's configuration.
    pub fn pinned(&self, root: &Path, git_dir: &Path, common_dir: &Path) -> Self {
        let location = [("GIT_WORK_TREE", root), ("GIT_DIR", git_dir), ("GIT_COMMON_DIR", common_dir)];
        Self { location: location.map(|(name, path)| (name, path.to_owned())).into(), ..self.at(root) }
    }

    /// With an index file of aidd's own, in place of the user's.
    pub fn with_index(&self, index: PathBuf) -> Self {
        let mut git = self.clone();
        git.location.insert("GIT_INDEX_FILE", index);
        git
    }

    /// Leaves the checksum out of the index that it writes. That halves the time, and only git itself can then read it.
    pub fn without_index_checksum(self) -> Self {
        Self { skips_checksum: true, ..self }
    }

    pub fn guarded_by(self, guard: Rc<ConfigGuard>) -> Self {
        Self { guard: Some(guard), ..self }
    }

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.dir).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        if self.skips_checksum {
            // The shared part of a split index is named after its checksum.
            command.args(["-c", "index.skipHash=true", "-c", "core.splitIndex=false"]);
        }
        command.args(arguments);
        for name in LOCATION_VARIABLES {
            command.env_remove(name);
        }
        command.envs([
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("LC_ALL", "C"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        command.envs(&self.location);
        command
    }

    /// Runs a command whatever its exit code.
    pub async fn output(&self, command: Command, input: &[u8]) -> Result<Output, Error> {
        self.enforce_guard()?;
        let (name, started) = (subcommand(&command), std::time::Instant::now());
        let output = process::output(command, input).await.map_err(Error::Start)?;
        tracing::trace!(took = ?started.elapsed(), status = %output.status, "git {name}");
        Ok(output)
    }

    fn enforce_guard(&self) -> Result<(), Error> {
        Ok(self.guard.iter().try_for_each(|guard| guard.enforce())?)
    }

    /// Runs a command that must succeed, and returns its stdout.
    pub async fn succeed(&self, command: Command, input: &[u8]) -> Result<Vec<u8>, Error> {
        let name = subcommand(&command);
        let output = self.output(command, input).await?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        let message = if said.is_empty() { output.status.to_string() } else { said };
        Err(Error::Failed { command: name, dir: self.dir.clone(), message })
    }

    pub async fn feed(&self, arguments: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>, Error> {
        self.succeed(self.command(arguments), input).await
    }

    pub async fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>, Error> {
        self.feed(arguments, &[]).await
    }

    pub async fn text(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String, Error> {
        Ok(trimmed(&self.run(arguments).await?))
    }

    /// The answer of a command that exits with an error to say no.
    pub async fn ask(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Option<String>, Error> {
        let output = self.output(self.command(arguments), &[]).await?;
        Ok(output.status.success().then(|| trimmed(&output.stdout)))
    }
}

/// The first argument after the options, each of which has a value.
fn subcommand(command: &Command) -> String {
    let name = command.get_args().step_by(2).find(|argument| !matches!(argument.as_bytes(), b"-c" | b"-C"));
    name.unwrap_or_default().to_string_lossy().into_owned()
}

fn trimmed(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// The rules of git-check-ref-format(1), for `refs/heads/NAME`.
pub fn is_branch_name(name: &str) -> bool {
    let is_bad_part = |part: &str| part.is_empty() || part.starts_with('.') || part.ends_with(".lock");
    !(name.split('/').any(is_bad_part)
        || name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        || ["..", "@{"].iter().any(|sequence| name.contains(sequence))
        || name.starts_with('-')
        || name.ends_with('.')
        || name == "HEAD")
}

/// The fields of `-z` output.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn path(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Paths as the input of `-z --stdin`.
pub fn path_list<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(&[0])).copied().collect()
}
