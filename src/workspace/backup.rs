//! Guards the user's files that no snapshot holds against deleting and overwriting, by an agent or a check.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::Workspace;
use super::carry::{files_below, mirror};
use super::excludes::looks_secret;
use crate::files;

/// In the git folder, and so on the project's file system.
pub(super) const OVERWRITTEN: &str = "aidd-overwritten";
/// Large files are copied, the smallest first, up to this much in all. The others only get a second name.
const MOST_COPIED: u64 = 2 << 30;
/// Of a larger file that is overwritten again and again, as a database is, a run keeps only the first version.
const LARGEST_KEPT_TWICE: u64 = 1 << 20;

#[derive(Default)]
pub struct Backup {
    /// By their paths from the top of the repository.
    private: BTreeSet<PathBuf>,
    /// Those of which this run has kept an overwritten version.
    kept: RefCell<BTreeSet<PathBuf>>,
    /// What appeared during the work in hand. Its agents may delete that again, but it may be the user's all the same.
    theirs: RefCell<BTreeSet<PathBuf>>,
    /// Those that are kept if a check overwrites them. Until that is known, all are.
    watched: RefCell<Option<BTreeSet<PathBuf>>>,
}

/// Which versions of a small file that is overwritten again and again are kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Each,
    /// For checks, which may write the same file whenever they run.
    First,
}

pub struct Restored {
    pub put_back: Vec<PathBuf>,
    /// Files that were overwritten, and the folder that has what they held.
    pub kept: [(Vec<PathBuf>, PathBuf); 2],
}

impl Backup {
    /// `private` are ignored files and secrets. Whatever snapshots leave out is guarded too.
    pub fn of(private: BTreeSet<PathBuf>) -> Self {
        Self { private, ..Self::default() }
    }

    pub fn is_private(&self, path: &Path) -> bool {
        self.private.contains(path)
    }

    /// Until other work starts, keeps a deleted file instead of putting it back, unless it was there when the backup was made.
    pub fn leave_to_agents(&self, project: &Workspace, path: &Path) {
        if [copies(project), links(project)].iter().all(|folder| !folder.join(path).exists()) && !looks_secret(path) {
            self.theirs.borrow_mut().insert(path.to_owned());
        }
    }

    pub fn make(&self, project: &Workspace, is_new_work: bool) -> Result<(), files::Error> {
        self.theirs.borrow_mut().retain(|_| !is_new_work);
        let copy = |path: &PathBuf| mirror(&project.root, &copies(project), path, |_, target| target);
        // A container may have left a key that only root can read.
        let is_readable = |path: &&PathBuf| access(&project.root.join(path), AccessFlags::R_OK) != Err(Errno::EACCES);
        self.private.iter().filter(is_readable).try_for_each(copy)?;
        let _ = fs::remove_dir_all(links(project));
        let size = |path: &Path| project.root.join(path).metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let others = project.left_out().into_keys().filter(|path| !self.is_private(path));
        let mut total = 0;
        for (size, path) in BTreeSet::from_iter(others.filter_map(|path| Some((size(&path)?, path)))) {
            total += size;
            // A full disk is no reason to end the run.
            if total > MOST_COPIED || !project.is_set_aside(&path) || copy(&path).is_err() {
                files::remove(&copies(project).join(&path))?;
                let _ = link(&project.root.join(&path), &links(project).join(path));
            }
        }
        Ok(())
    }

    /// Of the files that are guarded now, chooses those to keep if a check overwrites them. Later ones may be its own.
    pub fn watch(&self, project: &Workspace, is_users: impl Fn(&PathBuf) -> bool) {
        self.watched.replace(Some(guarded(project).filter(is_users).collect()));
    }

    /// The guarded files that are not watched, or have been overwritten.
    pub fn spent(&self, project: &Workspace) -> Vec<PathBuf> {
        guarded(project).filter(|path| !self.is_watched(path) || self.kept.borrow().contains(path)).collect()
    }

    fn is_watched(&self, path: &Path) -> bool {
        self.watched.borrow().as_ref().is_none_or(|watched| watched.contains(path))
    }

    /// Puts back what has been deleted, and keeps what has been overwritten in a new folder named `occasion`.
    pub fn restore(&self, project: &Workspace, occasion: &Path, keep: Keep) -> Result<Restored, files::Error> {
        let mut put_back = Vec::new();
        let mut kept = [project.state.join("overwritten"), project.git_dir.join(OVERWRITTEN)]
            .map(|folder| (Vec::new(), folder.join(occasion)));
        let [(copied, copied_to), (linked, linked_to)] = &mut kept;
        let (copies, links) = (copies(project), links(project));
        for path in files_below(&copies, usize::MAX, &copies) {
            let (file, copy) = (project.root.join(&path), copies.join(&path));
            let is_there = || file.symlink_metadata().is_ok();
            // A check may regenerate a carried folder, and leave files out on purpose.
            let may_be_generated = keep == Keep::First && self.is_private(&path) && !looks_secret(&path);
            let keeps = if is_there() || may_be_generated {
                differ(&file, &copy) && self.is_worth_keeping(&path, &copy, keep)
            } else if mirror(&copies, &project.root, &path, |_, target| target).is_ok() && is_there() {
                put_back.push(path.clone());
                false
            } else {
                // Something else stands in the place of its folder.
                true
            };
            if keeps {
                mirror(&copies, copied_to, &path, |_, target| target)?;
                if !is_there() {
                    files::remove(&copy)?;
                }
                copied.push(path);
            }
        }
        for path in files_below(&links, usize::MAX, &links) {
            let (file, name) = (project.root.join(&path), links.join(&path));
            let inode = |path: &Path| path.symlink_metadata().ok().map(|it| it.ino());
            if !self.theirs.borrow().contains(&path) && link(&name, &file).is_ok() {
                put_back.push(path);
            } else if inode(&file) != inode(&name) && self.is_worth_keeping(&path, &name, keep) {
                linked.extend(link(&name, &linked_to.join(&path)).ok().map(|()| path));
            }
        }
        Ok(Restored { put_back, kept })
    }

    fn is_worth_keeping(&self, path: &Path, backup: &Path, keep: Keep) -> bool {
        let is_first = || self.kept.borrow_mut().insert(path.to_owned());
        match keep {
            Keep::Each => is_first() || backup.symlink_metadata().is_ok_and(|it| it.len() <= LARGEST_KEPT_TWICE),
            Keep::First => self.is_watched(path) && is_first(),
        }
    }

    /// Deletes the backups, so that no copy of a secret outlasts the run.
    pub fn forget(project: &Workspace) {
        let _ = [copies(project), links(project)].map(fs::remove_dir_all);
    }
}

/// A copy has its file's size and time, so an untouched file is not read.
fn differ(file: &Path, copy: &Path) -> bool {
    if file.is_symlink() || copy.is_symlink() {
        return fs::read_link(file).ok() != fs::read_link(copy).ok();
    }
    let [now, then] = [file, copy].map(|path| files::stamp(path).map(|(_, size, time)| (size, time)));
    now != then && (!file.is_file() || files::digest(file).ok() != files::digest(copy).ok())
}

fn guarded(project: &Workspace) -> impl Iterator<Item = PathBuf> {
    [copies(project), links(project)]
        .into_iter()
        .flat_map(|folder| Vec::from_iter(files_below(&folder, usize::MAX, &folder)))
}

fn copies(project: &Workspace) -> PathBuf {
    project.state.join("carry")
}

/// On the project's file system, as hard links must be.
fn links(project: &Workspace) -> PathBuf {
    project.git_dir.join("aidd-kept").join(project.prefix.to_string_lossy().replace('/', "%") + "%")
}

/// Fails if `to` exists.
fn link(from: &Path, to: &Path) -> std::io::Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::hard_link(from, to))
}
