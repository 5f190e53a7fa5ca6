//! The directory that an agent works in: its repository, snapshots, worktrees and shared directories.

mod backup;
mod carry;
mod excludes;
mod position;
mod repository;
pub mod scaffold;
pub mod shared;
mod snapshot;
mod unsnapshotted;
mod worktree;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use backup::{Backup, Keep};
pub use carry::Carry;
pub use excludes::is_lockfile;
pub use position::{AGENT_MARK, Head, Position};
pub use repository::Repository;

use crate::files;
use crate::git::{self, Entry, Git, Oid};
use crate::layout::AIDD;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Git(#[from] git::Error),
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("{} is in the middle of a merge, rebase or cherry-pick; finish or abort it first", .0.display())]
    Busy(PathBuf),
    #[error("{} is a link or a repository of its own, so aidd cannot guard it; make it a plain folder", .0.display())]
    Unguardable(PathBuf),
    #[error("{} was deleted during the iteration; restore it from a backup or a remote", .0.display())]
    Replaced(PathBuf),
}

/// One working tree of the project's repository: the user's own, or a worktree of aidd's.
pub struct Workspace {
    /// The top of the working tree. Paths in a [`git::Change`] start here.
    pub root: PathBuf,
    /// The project's folder in it.
    pub dir: PathBuf,
    pub git: Git,
    /// This workspace's private files.
    pub state: PathBuf,
    prefix: PathBuf,
    git_dir: PathBuf,
    common_dir: PathBuf,
    /// Keeps an index that mirrors the working tree, untracked files included.
    mirror: Git,
    known: RefCell<Known>,
}

/// What earlier git calls found, to save later ones.
#[derive(Default)]
struct Known {
    /// The tree of the mirror index.
    tree: Option<Oid>,
    /// Files that aidd has written and committed, and that the mirror has yet to take in.
    written: BTreeMap<PathBuf, (Entry, String)>,
    /// With the content of the files that it was read from.
    head: Option<(Head, Vec<u8>)>,
    /// The index as it was when its copy was made.
    index_copied: files::Stamp,
    touched: BTreeSet<PathBuf>,
    left_out: BTreeMap<PathBuf, &'static str>,
    /// The user's large untracked files.
    aside: BTreeSet<PathBuf>,
    /// Folders that had to make way for a file, and where each is now.
    displaced: Vec<(PathBuf, PathBuf)>,
}

impl Workspace {
    fn new(repository: &Repository, root: PathBuf, git_dir: PathBuf, state: PathBuf) -> Result<Self, Error> {
        std::fs::create_dir_all(&state).map_err(files::failed("create", &state))?;
        files::remove(&state.join("mirror.lock"))?;
        let git = repository.git.pinned(&root, &git_dir, &repository.common_dir);
        Ok(Self {
            dir: root.components().chain(repository.prefix.components()).collect(),
            mirror: git.with_index(state.join("mirror")),
            prefix: repository.prefix.clone(),
            common_dir: repository.common_dir.clone(),
            known: RefCell::new(Known { aside: unsnapshotted::read_aside(&state)?, ..Known::default() }),
            root,
            git,
            git_dir,
            state,
        })
    }

    /// A path of the repository, as the project sees it. `None` if it lies outside the project.
    pub fn local<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.strip_prefix(&self.prefix).ok()
    }

    /// A path of the project, as the repository sees it.
    pub fn in_repository(&self, local: impl AsRef<Path>) -> PathBuf {
        self.prefix.join(local)
    }

    /// Whether a path of the repository lies in the project's `.aidd/`.
    pub fn is_metadata(&self, path: &Path) -> bool {
        self.local(path).is_some_and(|local| local.starts_with(AIDD))
    }
}
