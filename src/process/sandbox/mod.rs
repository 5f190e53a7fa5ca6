//! Confines commands that a model wrote: a Landlock ruleset, and an environment without secrets.

#[cfg(target_os = "linux")]
mod linux;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use tempfile::TempDir;

use crate::files::real_path;
#[cfg(target_os = "linux")]
use linux as os;

/// What a confined command is kept from. It may read whatever is not hidden, and write to its workspace.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// False leaves the file system open. Variables are removed either way.
    pub sandbox: bool,
    pub removed_variables: Vec<OsString>,
    /// Set in the place of some that are removed.
    pub set_variables: Vec<(String, String)>,
    /// Neither read nor written.
    pub hidden: Vec<PathBuf>,
    /// Not written, even when they lie inside a writable folder.
    pub read_only: Vec<PathBuf>,
    /// Read, even when they lie inside a hidden folder.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Writable, and created first if the program that each belongs to is installed.
    pub caches: Vec<(&'static str, PathBuf)>,
}

/// A [`Profile`] aimed at one workspace. Clones share the ruleset, which is built for the first command.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    profile: Arc<Profile>,
    target: Arc<Target>,
}

#[derive(Debug, Default)]
struct Target {
    workspace: PathBuf,
    guarded: OnceLock<Guarded>,
    temp: OnceLock<io::Result<TempDir>>,
    #[cfg(target_os = "linux")]
    ruleset: OnceLock<io::Result<std::os::fd::OwnedFd>>,
}

/// The profile's paths with their links followed.
#[derive(Debug)]
struct Guarded {
    hidden: Vec<PathBuf>,
    /// The hidden and the read-only paths.
    unwritable: Vec<PathBuf>,
}

impl Confinement {
    pub fn new(profile: Profile, workspace: &Path) -> Self {
        Self { profile: Arc::new(profile), ..Self::default() }.for_workspace(workspace)
    }

    pub fn for_workspace(&self, workspace: &Path) -> Self {
        let target = Target { workspace: real_path(workspace), ..Target::default() };
        Self { profile: self.profile.clone(), target: Arc::new(target) }
    }

    pub fn is_enforced(&self) -> bool {
        self.profile.sandbox && os::is_available()
    }

    /// What the user should be told at start-up, if the sandbox is not as they would expect.
    pub fn notice(&self) -> Option<String> {
        if !self.profile.sandbox {
            return None;
        }
        if !os::is_available() {
            let text = "there is no sandbox on this machine (it needs Linux 5.19 or later with Landlock), \
                        so commands can read and write whatever you can";
            return Some(text.to_owned());
        }
        let mut guarded = self.profile.hidden.iter().chain(&self.profile.read_only);
        let inner = guarded.find(|path| is_below(path, &self.target.workspace))?;
        Some(format!(
            "the project contains {}, which the sandbox guards, so commands cannot create files in the folders \
             above it; work in a folder of its own",
            inner.display()
        ))
    }

    /// Whether `path`, which has no links in it, is one that commands may not read.
    pub fn hides(&self, path: &Path) -> bool {
        self.guarded().hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    /// The hidden and read-only paths inside the workspace. Usually there are none.
    pub fn guarded_in_workspace(&self) -> Vec<PathBuf> {
        self.guarded().unwritable.iter().filter(|path| is_below(path, &self.target.workspace)).cloned().collect()
    }

    /// A private folder that confined commands can always write to. It is removed with the last clone.
    pub fn temp_dir(&self) -> io::Result<&Path> {
        let create = || {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            tempfile::Builder::new().prefix("aidd-").permissions(private).tempdir_in(real_path(&std::env::temp_dir()))
        };
        self.target.temp.get_or_init(create).as_ref().map(TempDir::path).map_err(|error| error.kind().into())
    }

    /// Removes the secret variables, except those that the caller has set on `command`.
    pub fn remove_secrets(&self, command: &mut Command) {
        for (name, value) in &self.profile.set_variables {
            if command.get_envs().all(|(set, _)| set != name.as_str()) {
                command.env(name, value);
            }
        }
        for name in &self.profile.removed_variables {
            if command.get_envs().all(|(set, _)| set != name) {
                command.env_remove(name);
            }
        }
    }

    /// Confines `command`. If the ruleset cannot be built, spawning it fails.
    pub fn apply(&self, command: &mut Command) {
        self.remove_secrets(command);
        if self.is_enforced() {
            os::restrict(self, command);
        }
    }

    fn guarded(&self) -> &Guarded {
        self.target.guarded.get_or_init(|| {
            let hidden: Vec<_> = self.profile.hidden.iter().map(|path| real_path(path)).collect();
            let read_only = self.profile.read_only.iter().map(|path| real_path(path));
            Guarded { unwritable: read_only.chain(hidden.clone()).collect(), hidden }
        })
    }
}

fn is_below(path: &Path, folder: &Path) -> bool {
    path != folder && path.starts_with(folder)
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::*;

    pub fn is_available() -> bool {
        false
    }

    pub fn restrict(_: &Confinement, _: &mut Command) {}
}
