//! Undoes what an agent does to a repository's configuration and hooks, which name programs that git will run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::{self, Error};

const GUARDED: [&str; 4] = ["config", "config.worktree", "info/attributes", "info/exclude"];

/// Each file's mode and content, by its path in the git directory.
type Files = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// git-lfs notes what it learns of a server in the config, also during aidd's own push. That is no cause for alarm.
fn without_lfs_notes((mode, bytes): &(u32, Vec<u8>)) -> (u32, Vec<&[u8]>) {
    const NOTES: [&[u8]; 4] = [b"[lfs", b"\taccess = ", b"\tlocksverify = ", b"\trepositoryformatversion = "];
    let lines = bytes.split(|&byte| byte == b'\n');
    (*mode, lines.filter(|line| !NOTES.iter().any(|note| line.starts_with(note))).collect())
}

pub struct ConfigGuard {
    git_dir: PathBuf,
    /// Holds `trusted` for the run after a crash.
    copy: PathBuf,
    trusted: RefCell<Files>,
    holders: Cell<usize>,
    restored: RefCell<Vec<PathBuf>>,
}

impl ConfigGuard {
    pub fn new(git_dir: PathBuf, copy: PathBuf) -> Self {
        Self { git_dir, copy, trusted: RefCell::default(), holders: Cell::new(0), restored: RefCell::default() }
    }

    /// Call before untrusted code runs. Until the matching [`release`](Self::release), changes are undone.
    pub fn hold(&self) -> Result<(), Error> {
        if self.holders.replace(self.holders.get() + 1) == 0 {
            let current = self.current()?;
            if current != *self.trusted.borrow() {
                files::write_atomic(&self.copy, serde_json::to_vec(&current).unwrap_or_default())?;
                self.trusted.replace(current);
            }
        }
        Ok(())
    }

    /// Returns the files that had to be restored.
    pub fn release(&self) -> Result<Vec<PathBuf>, Error> {
        self.enforce()?;
        self.holders.set(self.holders.get() - 1);
        Ok(self.restored.take())
    }

    /// Restores the files that were changed before `until`, when the last process of a crashed run ended.
    pub fn recover(&self, until: Option<SystemTime>) -> Result<(), Error> {
        let copy = files::read(&self.copy)?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        copy.map_or(Ok(()), |trusted| {
            self.restore(&trusted, |path| until.is_none_or(|it| !files::changed_after(path, it)))
        })
    }

    pub(super) fn enforce(&self) -> Result<(), Error> {
        if self.holders.get() == 0 { Ok(()) } else { self.restore(&self.trusted.borrow(), |_| true) }
    }

    fn restore(&self, trusted: &Files, applies: impl Fn(&Path) -> bool) -> Result<(), Error> {
        let current = self.current()?;
        let added = current.keys().filter(|name| !trusted.contains_key(*name));
        for name in trusted.keys().chain(added).filter(|name| trusted.get(*name) != current.get(*name)) {
            let path = self.git_dir.join(name);
            if !applies(&path) {
                continue;
            }
            match trusted.get(name) {
                Some((mode, bytes)) => {
                    files::write_atomic(&path, bytes)?;
                    fs::set_permissions(&path, PermissionsExt::from_mode(*mode))
                        .map_err(files::failed("write", &path))?;
                }
                None => files::remove(&path)?,
            }
            if trusted.get(name).map(without_lfs_notes) != current.get(name).map(without_lfs_notes) {
                self.restored.borrow_mut().push(path);
            }
        }
        Ok(())
    }

    fn current(&self) -> Result<Files, Error> {
        let hooks = fs::read_dir(self.git_dir.join("hooks")).into_iter().flatten().flatten();
        let hooks =
            hooks.map(|hook| Path::new("hooks").join(hook.file_name())).filter(|hook| hook.extension().is_none());
        let mut found = Files::new();
        for name in GUARDED.iter().map(PathBuf::from).chain(hooks) {
            let path = self.git_dir.join(&name);
            // A link to a hook in the working tree follows the project's own changes.
            if let Some(metadata) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) {
                found.insert(name, (metadata.mode(), files::read(&path)?.unwrap_or_default()));
            }
        }
        Ok(found)
    }
}
