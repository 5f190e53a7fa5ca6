//! Turns the working tree into a git tree and back, without touching the user's index.
//!
//! A snapshot holds tracked files, untracked ones that are not ignored, and the backlog and settings in `.aidd/`
//! even where they are ignored.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::excludes::{LITTER, OUTPUT, is_manifest};
use super::{Error, Workspace};
use crate::files;
use crate::git::{self, Change, Entry, Oid};
use crate::layout::AIDD;

/// From about a thousand files on, a second git is started sooner than one goes through both files and folders.
const LARGE_INDEX: u64 = 100 << 10;

impl Workspace {
    /// Starts the mirror index afresh from the user's, whose file times spare reading every file.
    pub async fn reseed(&self) -> Result<(), Error> {
        let (index, mirror) = (self.git_dir.join("index"), self.state.join("mirror"));
        self.forget_tree();
        if index.exists() { files::copy(&index, &mirror) } else { files::remove(&mirror) }?;
        let overlooked = self.overlooked().await?;
        for unmark in ["--no-skip-worktree", "--no-assume-unchanged"].iter().filter(|_| !overlooked.is_empty()) {
            self.mirror.feed(&["update-index", unmark, "-z", "--stdin"], &git::path_list(&overlooked)).await?;
        }
        Ok(())
    }

    pub async fn snapshot(&self) -> Result<Oid, Error> {
        let (mut changed, mut left_out) = (BTreeSet::new(), BTreeMap::new());
        for record in git::fields(&self.scan().await?) {
            let (path, is_new) = (git::path(&record[2..]), record[0] == b'?');
            let objection = self.objection_to(&path, is_new).await?;
            left_out.extend(objection.map(|why| (path.clone(), why)));
            changed.extend((objection.is_none() || !is_new).then_some(path));
        }
        self.known.borrow_mut().left_out = left_out;
        if let Some(tree) = self.foreseen(&changed)? {
            return Ok(tree);
        }
        self.forget_tree();
        // A file that replaced a folder, or the reverse, can only be added once the old paths are gone.
        let stays = |path: &&PathBuf| self.holds(path) && !self.known.borrow().left_out.contains_key(*path);
        let (present, gone): (Vec<_>, Vec<_>) = changed.iter().partition(stays);
        for (paths, how) in [(gone, "--force-remove"), (present, "--remove")] {
            if !paths.is_empty() {
                let update = ["update-index", "--add", how, "--replace", "-z", "--stdin"];
                self.mirror.feed(&update, &git::path_list(paths)).await?;
            }
        }
        self.known.borrow_mut().touched.extend(changed);
        let tree = self.mirror.write_tree().await?;
        self.known.borrow_mut().tree = Some(tree.clone());
        Ok(tree)
    }

    /// The files that differ from the mirror, each after a letter and a space.
    async fn scan(&self) -> Result<Vec<u8>, Error> {
        if self.state.join("mirror").metadata().map_or(0, |index| index.len()) < LARGE_INDEX {
            return self.list(&["-t", "--modified", "--others"]).await;
        }
        let (modified, new) = tokio::join!(self.list(&["-t", "--modified"]), self.list(&["-t", "--others"]));
        Ok([modified?, new?].concat())
    }

    /// Tells of a file that aidd has written, and whose content git holds as `entry`.
    pub fn wrote(&self, path: PathBuf, entry: &Entry, text: &str) {
        // How git converts a carriage return depends on the index.
        if !text.contains('\r') {
            self.known.borrow_mut().written.insert(path, (entry.clone(), text.to_owned()));
        }
    }

    /// The snapshot, if no file has `changed` but as aidd [`wrote`](Self::wrote) it. That saves rewriting the mirror.
    fn foreseen(&self, changed: &BTreeSet<PathBuf>) -> Result<Option<Oid>, Error> {
        let known = self.known.borrow();
        let change = |path: &PathBuf| {
            let ((entry, text), full) = (known.written.get(path)?, self.root.join(path));
            let is_plain =
                self.holds(path) && full.symlink_metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o100 == 0);
            let is_intact = is_plain && files::read(&full).ok()?? == text.as_bytes();
            is_intact.then(|| Change { path: path.clone(), from: None, to: Some(entry.clone()) })
        };
        let changes: Option<Vec<_>> = changed.iter().map(change).collect();
        Ok(known.tree.as_ref().zip(changes).map(|(tree, changes)| self.git.tree_with(tree, &changes)).transpose()?)
    }

    /// For when the mirror is about to change.
    fn forget_tree(&self) {
        let mut known = self.known.borrow_mut();
        known.tree = None;
        known.written.clear();
    }

    /// The mirror's tree, for when nothing but aidd's own files can have changed since the last snapshot.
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
            && !path.parent().is_some_and(|folder| self.leads_through_link(folder))
    }

    /// Whether `path`, or a folder above it in the working tree, is a link.
    pub fn leads_through_link(&self, path: &Path) -> bool {
        self.root.join(path).ancestors().take_while(|part| *part != self.root).any(Path::is_symlink)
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
        let is_file = |change: &&&Change| change.to.as_ref().is_some_and(|entry| !entry.is_submodule());
        written.iter().filter(is_file).try_for_each(|change| self.displace_folder(&change.path))?;
        self.forget_tree();
        self.known.borrow_mut().touched.extend(changes.iter().map(|change| change.path.clone()));
        self.mirror.stage(changes).await?;
        if !written.is_empty() {
            let paths = git::path_list(written.iter().map(|change| &change.path));
            let is_code = |change: &&&Change| !self.is_metadata(&change.path);
            let written: Vec<_> = written.iter().filter(is_code).copied().collect();
            let look = |change: &&Change| coarse_stamp(&self.root.join(&change.path));
            let before: Vec<_> = written.iter().map(look).collect();
            self.mirror.feed(&["checkout-index", "--force", "--index", "-z", "--stdin"], &paths).await?;
            let alike =
                written.iter().zip(before).filter(|(change, before)| before.is_some() && *before == look(change));
            tell_apart(alike.map(|(change, _)| self.root.join(&change.path)).collect()).await;
        }
        Ok(())
    }

    /// The paths that snapshots and [`put`](Self::put) have seen change since this was last called.
    pub fn take_touched(&self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.known.borrow_mut().touched)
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
        for character in self.in_repository(AIDD).to_string_lossy().chars() {
            own.extend(r"\*?[".contains(character).then_some('\\').into_iter().chain([character]));
        }
        let (first, last) =
            ([format!("!{own}/"), format!("!{own}/*")], [format!("!{own}/features/**"), format!("{own}/iterations/")]);
        let mut rules: Vec<&str> = first.iter().map(String::as_str).collect();
        rules.extend(OUTPUT.iter().copied().chain(last.iter().map(String::as_str)).chain(LITTER.iter().copied()));
        let mut command = self.mirror.command(&["ls-files", "-z", "--exclude-standard"]);
        command.args(flags).args(rules.into_iter().flat_map(|rule| ["-x", rule]));
        Ok(self.mirror.succeed(command, &[]).await?)
    }
}

/// What Python's bytecode cache, among others, goes by: the size, and the time in whole seconds.
fn coarse_stamp(path: &Path) -> Option<(u64, i64)> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|it| (it.len(), it.mtime()))
}

/// Dates files in the next second, so that no cache takes them for those that they have replaced.
async fn tell_apart(paths: Vec<PathBuf>) {
    if !paths.is_empty() {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_millis();
        tokio::time::sleep(Duration::from_millis((1010 - elapsed).into())).await;
    }
    for path in paths {
        let _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
}
