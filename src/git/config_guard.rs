//! Undoes what an agent does to a repository's configuration and hooks, which name programs that git will run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::files::{self, Error};

/// In the git directory, and in each submodule's.
const GUARDED: [&str; 7] =
    ["config", "config.worktree", "commondir", "info", "info/attributes", "info/exclude", "hooks"];

/// Each file's mode and content, or each link's target, by its path in the git directory.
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
        for name in added.chain(trusted.keys()).filter(|name| trusted.get(*name) != current.get(*name)) {
            let path = self.git_dir.join(name);
            if !applies(&path) {
                continue;
            }
            // Nothing is written through what has been put in the file's place.
            files::clear_way_to(&self.git_dir, name)?;
            match trusted.get(name) {
                Some((mode, target)) if mode & 0o170000 == 0o120000 => {
                    files::remove(&path)?;
                    symlink(super::path(target), &path).map_err(files::failed("write", &path))?;
                }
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
        let mut found = Files::new();
        self.read_repository(Path::new(""), &mut found)?;
        for worktree in self.names_in(Path::new("worktrees")) {
            self.read(worktree.join("config.worktree"), &mut found)?;
        }
        let mut folders = self.names_in(Path::new("modules"));
        while let Some(folder) = folders.pop() {
            let is_repository = self.git_dir.join(&folder).join("HEAD").exists();
            if is_repository {
                self.read_repository(&folder, &mut found)?;
            }
            folders.extend(self.names_in(&if is_repository { folder.join("modules") } else { folder }));
        }
        Ok(found)
    }

    fn read_repository(&self, folder: &Path, found: &mut Files) -> Result<(), Error> {
        let hooks = self.names_in(&folder.join("hooks")).into_iter().filter(|hook| hook.extension().is_none());
        GUARDED.iter().map(|name| folder.join(name)).chain(hooks).try_for_each(|name| self.read(name, found))
    }

    fn read(&self, name: PathBuf, found: &mut Files) -> Result<(), Error> {
        let path = self.git_dir.join(&name);
        let Some(metadata) = path.symlink_metadata().ok().filter(|_| self.is_real(name.parent())) else {
            return Ok(());
        };
        if metadata.is_symlink() {
            let target = fs::read_link(&path).map_err(files::failed("read", &path))?;
            found.insert(name, (metadata.mode(), target.into_os_string().into_encoded_bytes()));
        } else if metadata.is_file() {
            found.insert(name, (metadata.mode(), files::read(&path)?.unwrap_or_default()));
        }
        Ok(())
    }

    fn names_in(&self, folder: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.git_dir.join(folder)).ok().filter(|_| self.is_real(Some(folder)));
        entries.into_iter().flatten().flatten().map(|entry| folder.join(entry.file_name())).collect()
    }

    /// Whether a folder is reached without a link, which could lead anywhere.
    fn is_real(&self, folder: Option<&Path>) -> bool {
        let mut parts = folder.into_iter().flat_map(Path::ancestors).filter(|part| !part.as_os_str().is_empty());
        !parts.any(|part| self.git_dir.join(part).is_symlink())
    }
}
