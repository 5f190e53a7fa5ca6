//! Turns the working tree into a git tree and back, without touching the user's index.
//!
//! A snapshot holds tracked files, untracked ones that are not ignored, and the backlog and settings in `.aidd/`
//! even where they are ignored.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::excludes::{LITTER, OUTPUT, SECRETS, is_manifest};
use super::{Error, Workspace};
use crate::files;
use crate::git::{self, Change, Entry, Oid};

/// A larger untracked file is left out: it would bloat the repository, and forges refuse it.
const LARGEST_NEW_FILE: u64 = 100 << 20;

impl Workspace {
    /// Starts the mirror index afresh from the user's, whose file times spare reading every file.
    pub fn reseed(&self) -> Result<(), Error> {
        let (index, mirror) = (self.git_dir.join("index"), self.state.join("mirror"));
        self.known.borrow_mut().tree = None;
        Ok(if index.exists() { files::copy(&index, &mirror) } else { files::remove(&mirror) }?)
    }

    pub async fn snapshot(&self) -> Result<Oid, Error> {
        let listing = self.list(&["-t", "--modified", "--others"]).await?;
        let (mut changed, mut left_out) = (BTreeSet::new(), BTreeSet::new());
        for record in git::fields(&listing) {
            let (path, is_new) = (git::path(&record[2..]), record[0] == b'?');
            if is_new && !can_be_added(&self.root.join(&path)) { &mut left_out } else { &mut changed }.insert(path);
        }
        self.known.borrow_mut().left_out = left_out;
        if !changed.is_empty() {
            self.known.borrow_mut().tree = None;
            // A file that replaced a folder, or the reverse, can only be added once the old paths are gone.
            let (present, gone): (Vec<_>, Vec<_>) = changed.iter().partition(|path| self.holds(path));
            for (paths, how) in [(gone, "--force-remove"), (present, "--remove")] {
                if !paths.is_empty() {
                    let update = ["update-index", "--add", how, "--replace", "-z", "--stdin"];
                    self.mirror.feed(&update, &git::path_list(paths)).await?;
                }
            }
            self.known.borrow_mut().touched.extend(changed);
        }
        if let Some(tree) = self.known.borrow().tree.clone() {
            return Ok(tree);
        }
        let tree = self.mirror.write_tree().await?;
        self.known.borrow_mut().tree = Some(tree.clone());
        Ok(tree)
    }

    /// The last snapshot, where nothing is known to have changed since.
    pub async fn recent_snapshot(&self) -> Result<Oid, Error> {
        let known = self.known.borrow().tree.clone();
        match known {
            Some(tree) => Ok(tree),
            None => self.snapshot().await,
        }
    }

    /// Whether there is a file, link or submodule at `path`, reached without following a link.
    fn holds(&self, path: &Path) -> bool {
        let full = self.root.join(path);
        full.symlink_metadata().is_ok_and(|it| !it.is_dir() || full.join(".git").exists())
            && !full.ancestors().skip(1).take_while(|folder| *folder != self.root).any(Path::is_symlink)
    }

    /// Makes the working tree hold the `to` side of each change.
    pub async fn put(&self, changes: &[Change]) -> Result<(), Error> {
        if changes.is_empty() {
            return Ok(());
        }
        let (written, removed): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.to.is_some());
        for path in removed.iter().filter(|change| self.holds(&change.path)).map(|change| self.root.join(&change.path))
        {
            if path.is_symlink() || !path.is_dir() {
                files::remove(&path)?;
                let folders = path.ancestors().skip(1).take_while(|folder| !self.dir.starts_with(folder));
                let _ = folders.into_iter().try_for_each(fs::remove_dir);
            }
        }
        self.known.borrow_mut().tree = None;
        self.known.borrow_mut().touched.extend(changes.iter().map(|change| change.path.clone()));
        self.mirror.stage(changes).await?;
        if !written.is_empty() {
            let paths = git::path_list(written.iter().map(|change| &change.path));
            self.mirror.feed(&["checkout-index", "--force", "--index", "-z", "--stdin"], &paths).await?;
        }
        Ok(())
    }

    /// The paths that snapshots and [`put`](Self::put) have seen change since this was last called.
    pub fn take_touched(&self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.known.borrow_mut().touched)
    }

    /// What the last snapshot could not hold: nested repositories, and huge or unreadable files.
    pub fn left_out(&self) -> BTreeSet<PathBuf> {
        self.known.borrow().left_out.clone()
    }

    /// Paths in the snapshot that the ignore rules match, as happens once the rules change.
    pub async fn ignored_in_snapshot(&self) -> Result<HashSet<PathBuf>, Error> {
        Ok(git::fields(&self.list(&["--cached", "--ignored"]).await?).map(git::path).collect())
    }

    /// The files that say which dependencies the project has, as they are now.
    pub async fn manifests(&self) -> Result<Vec<(PathBuf, Entry)>, Error> {
        self.snapshot().await?;
        Ok(self.mirror.indexed().await?.into_iter().filter(|(path, _)| is_manifest(path)).collect())
    }

    /// `git ls-files` on the mirror. Rules on the command line outrank every ignore file, and the last match wins.
    pub(super) async fn list(&self, flags: &[&str]) -> Result<Vec<u8>, Error> {
        let mut own = String::from("/");
        for character in self.in_repository(".aidd").to_string_lossy().chars() {
            own.extend(r"\*?[".contains(character).then_some('\\').into_iter().chain([character]));
        }
        let (first, last) =
            ([format!("!{own}/"), format!("!{own}/*")], [format!("!{own}/features/**"), format!("{own}/iterations/")]);
        let mut rules: Vec<&str> = first.iter().map(String::as_str).collect();
        rules.extend(
            SECRETS.iter().chain(OUTPUT).copied().chain(last.iter().map(String::as_str)).chain(LITTER.iter().copied()),
        );
        let mut command = self.mirror.command(&["ls-files", "-z", "--exclude-standard"]);
        command.args(flags).args(rules.into_iter().flat_map(|rule| ["-x", rule]));
        Ok(self.mirror.succeed(command, &[]).await?)
    }
}

fn can_be_added(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| {
        it.is_symlink() || it.is_file() && it.len() <= LARGEST_NEW_FILE && access(path, AccessFlags::R_OK).is_ok()
    })
}
