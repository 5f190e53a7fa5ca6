//! The files that a snapshot does not hold, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::backup::OVERWRITTEN;
use super::carry::files_below;
use super::excludes::looks_secret;
use super::{Error, Workspace};
use crate::git::{Change, Oid};
use crate::layout::AIDD;
use crate::{files, git};

/// A larger untracked file is left out: it would bloat the repository, and forges refuse it.
const LARGEST_NEW_FILE: u64 = 100 << 20;
/// The same for one of the user's, such as a database: git would store each version that a check leaves behind.
const LARGEST_OF_THE_USERS: u64 = 10 << 20;
/// Lists the files that are set aside, for the run after a crash.
const ASIDE: &str = "aside";

pub(super) fn read_aside(state: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    Ok(git::fields(&files::read(&state.join(ASIDE))?.unwrap_or_default()).map(git::path).collect())
}

impl Workspace {
    /// Keeps the large untracked files that are here now out of this run's snapshots, unless they are `work`.
    pub async fn set_aside_large_files(&self, is_work: impl Fn(&Path) -> bool) -> Result<(), Error> {
        let mut aside: BTreeSet<_> = git::fields(&self.list(&["--others"]).await?).map(git::path).collect();
        aside.retain(|path| self.size_of(path) > LARGEST_OF_THE_USERS && !self.is_metadata(path) && !is_work(path));
        files::write_atomic(&self.state.join(ASIDE), git::path_list(&aside))?;
        self.known.borrow_mut().aside = aside;
        Ok(())
    }

    pub(super) fn is_set_aside(&self, path: &Path) -> bool {
        self.known.borrow().aside.contains(path)
    }

    /// Why a file cannot be in a snapshot. One that the mirror has already can only have grown too large.
    pub(super) async fn objection_to(&self, path: &Path, is_new: bool) -> Result<Option<&'static str>, Error> {
        let full = self.root.join(path);
        let Ok(found) = full.symlink_metadata() else { return Ok(None) };
        let is_huge = found.len() > LARGEST_NEW_FILE;
        if !is_new && (!is_huge || self.is_committed(path).await?) {
            return Ok(None);
        }
        Ok(match found {
            found if found.is_dir() => Some("is a repository of its own"),
            _ if looks_secret(path) => Some("looks like a secret"),
            _ if self.is_set_aside(path) => Some("was an untracked file of over 10 MiB when the run began"),
            _ if is_huge => Some("is over 100 MiB"),
            found if found.is_file() && access(&full, AccessFlags::R_OK).is_err() => Some("cannot be read"),
            _ => None,
        })
    }

    /// The changes up to `snapshot`, which is the last, and apart from them the files that have outgrown snapshots.
    pub fn changes(&self, from: &Oid, snapshot: &Oid) -> Result<(Vec<Change>, Vec<PathBuf>), Error> {
        let mut changes = self.git.diff(from, snapshot)?;
        let has_outgrown = |change: &mut Change| change.to.is_none() && self.size_of(&change.path) > LARGEST_NEW_FILE;
        let outgrown = changes.extract_if(.., has_outgrown).map(|change| change.path).collect();
        Ok((changes, outgrown))
    }

    /// The new files of `changes` that would take the place of something else, such as an ignored file.
    pub fn obstructed(&self, changes: &[Change]) -> BTreeSet<PathBuf> {
        let known = Change::paths(changes);
        let is_file = |path: &Path| self.root.join(path).symlink_metadata().is_ok_and(|it| !it.is_dir());
        let is_foreign = |path: &Path| !known.contains(path) && is_file(path);
        let is_repository = |path: &Path| {
            path.file_name().is_some() && !known.contains(path) && self.root.join(path).join(".git").exists()
        };
        let is_taken = |path: &&PathBuf| {
            let mut below = walkdir::WalkDir::new(self.root.join(path)).follow_root_links(false).into_iter().flatten();
            is_file(path)
                || below.any(|it| it.path().strip_prefix(&self.root).is_ok_and(is_foreign))
                || path.ancestors().skip(1).any(|folder| is_foreign(folder) || is_repository(folder))
        };
        changes.iter().filter(|change| change.from.is_none()).map(|it| &it.path).filter(is_taken).cloned().collect()
    }

    async fn is_committed(&self, path: &Path) -> Result<bool, Error> {
        let Ok(head) = self.head().await else { return Ok(false) };
        Ok(self.git.entries(&head.commit.tree, &[path])?.contains_key(path))
    }

    fn size_of(&self, path: &Path) -> u64 {
        self.root.join(path).symlink_metadata().map_or(0, |found| found.len())
    }

    /// The files that are not ignored, and that the last snapshot could not hold, each with the reason.
    pub fn left_out(&self) -> BTreeMap<PathBuf, &'static str> {
        self.known.borrow().left_out.clone()
    }

    /// The files here that the user's index marks as `skip-worktree` or `assume-unchanged`.
    pub async fn overlooked(&self) -> Result<BTreeSet<PathBuf>, Error> {
        let listed = self.git.feed(&["ls-files", "-v", "-z"], &[]).await?;
        let marked = git::fields(&listed).filter(|record| record[0] == b'S' || record[0].is_ascii_lowercase());
        Ok(marked.map(|record| git::path(&record[2..])).filter(|path| self.root.join(path).is_file()).collect())
    }

    /// Moves aside a folder that git would delete, with all that is in it, to write a file at `path`.
    pub(super) fn displace_folder(&self, path: &Path) -> Result<(), Error> {
        let full = self.root.join(path);
        if full.is_dir() && !self.leads_through_link(path) && files_below(&full, usize::MAX, &full).next().is_some() {
            let time = chrono::Local::now().format("%Y%m%d-%H%M%S-%3f").to_string();
            let place = self.git_dir.join(OVERWRITTEN).join(time).join(path);
            let moved = place.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(&full, &place));
            moved.map_err(files::failed("move", &full))?;
            self.known.borrow_mut().displaced.push((path.to_owned(), place));
        }
        Ok(())
    }

    /// The folders that have made way for a file since this was last called, and where each is now.
    pub fn take_displaced(&self) -> Vec<(PathBuf, PathBuf)> {
        std::mem::take(&mut self.known.borrow_mut().displaced)
    }

    /// Ignored files, and wholly ignored folders without their content.
    pub async fn ignored(&self) -> Result<Vec<PathBuf>, Error> {
        Ok(git::fields(&self.list(&["--others", "--ignored", "--directory"]).await?).map(git::path).collect())
    }

    /// Removes the files that aidd was writing when it was killed.
    pub async fn remove_half_written(&self) -> Result<(), Error> {
        let metadata = walkdir::WalkDir::new(self.dir.join(AIDD)).into_iter().flatten().map(|it| it.into_path());
        let paths = self.ignored().await?.into_iter().map(|path| self.root.join(path)).chain(metadata);
        let is_ours =
            |path: &PathBuf| path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(files::TEMP_PREFIX));
        Ok(paths.filter(is_ours).filter(|path| path.is_file()).try_for_each(|path| files::remove(&path))?)
    }
}
