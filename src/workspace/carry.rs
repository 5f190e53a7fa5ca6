//! The user's files that git does not hold, such as `.env`: copied into worktrees, and guarded against `git clean`.

use std::fs;
use std::path::{Path, PathBuf};

use super::excludes::looks_secret;
use super::{Error, Workspace};
use crate::config::rules::Globs;
use crate::files;
use crate::files::real_path;

#[derive(Default)]
pub struct Carry {
    /// Relative to the top of the repository.
    carried: Vec<PathBuf>,
    /// These, and every other untracked file that looks like a secret.
    guarded: Vec<PathBuf>,
}

impl Carry {
    /// Finds the files outside snapshots that are `wanted`.
    pub async fn find(project: &Workspace, wanted: &Globs) -> Result<Self, Error> {
        let patterns = &wanted.patterns;
        let is_wanted = |path: &Path, is_dir| project.local(path).is_some_and(|local| wanted.matches(local, is_dir));
        let mut carry = Self::default();
        for path in project.ignored().await?.into_iter().chain(project.left_out().into_keys()) {
            // An ignored folder can be huge, so it is entered only if a pattern names it.
            let named =
                |local: &Path| patterns.iter().any(|it| Path::new(it.trim_start_matches('/')).starts_with(local));
            let enter = is_wanted(&path, true) || project.local(&path).is_some_and(named);
            let walk = walkdir::WalkDir::new(project.root.join(path)).max_depth(if enter { usize::MAX } else { 0 });
            for file in walk.follow_root_links(false).into_iter().flatten().filter(is_file_or_link) {
                let Ok(path) = file.path().strip_prefix(&project.root) else { continue };
                if is_wanted(path, false) {
                    carry.carried.push(path.to_owned());
                } else if !looks_secret(path) {
                    continue;
                }
                carry.guarded.push(path.to_owned());
            }
        }
        Ok(carry)
    }

    pub fn guards(&self, path: &Path) -> bool {
        self.guarded.iter().any(|guarded| guarded == path)
    }

    pub fn copy(&self, project: &Workspace, worktree: &Workspace) -> Result<(), files::Error> {
        // A relative link would lead elsewhere from the worktree.
        let aim = |link: &Path, target: PathBuf| link.parent().unwrap_or(link).join(target);
        self.carried.iter().try_for_each(|path| mirror(&project.root, &worktree.root, path, aim))
    }

    pub fn back_up(&self, project: &Workspace) -> Result<(), files::Error> {
        // These may be too large to copy, so they get a second name.
        let _ = fs::remove_dir_all(links(project));
        for path in
            project.left_out().into_keys().filter(|path| !self.guards(path) && project.root.join(path).is_file())
        {
            let _ = link(&project.root.join(&path), &links(project).join(path));
        }
        self.guarded.iter().try_for_each(|path| mirror(&project.root, &backups(project), path, |_, target| target))
    }

    /// Puts back what has been deleted. Returns what has been overwritten, each with a copy of what it held.
    pub fn restore(project: &Workspace, iteration: u64) -> Result<Vec<(PathBuf, PathBuf)>, Error> {
        for kept in walkdir::WalkDir::new(links(project)).into_iter().flatten().filter(|it| it.file_type().is_file()) {
            let _ = kept.path().strip_prefix(links(project)).map(|path| link(kept.path(), &project.root.join(path)));
        }
        let (backups, mut overwritten) = (backups(project), Vec::new());
        for backup in walkdir::WalkDir::new(&backups).into_iter().flatten().filter(is_file_or_link) {
            let Ok(path) = backup.path().strip_prefix(&backups) else { continue };
            let file = project.root.join(path);
            if file.symlink_metadata().is_err() {
                mirror(&backups, &project.root, path, |_, target| target)?;
            } else if held(&file) != held(backup.path()) {
                let folder = project.state.join(format!("overwritten/{iteration}"));
                mirror(&backups, &folder, path, |_, target| target)?;
                let kept = folder.join(path);
                overwritten.push((path.to_owned(), kept));
            }
        }
        Ok(overwritten)
    }

    /// Deletes the backups, so that no copy of a secret outlasts the run.
    pub fn forget(project: &Workspace) {
        let _ = fs::remove_dir_all(backups(project));
        let _ = fs::remove_dir_all(links(project));
    }
}

fn is_file_or_link(entry: &walkdir::DirEntry) -> bool {
    entry.path_is_symlink() || entry.file_type().is_file()
}

/// Where a link leads, or else what the file holds.
fn held(path: &Path) -> Result<PathBuf, Option<Vec<u8>>> {
    fs::read_link(path).map_err(|_| fs::read(path).ok())
}

/// Mirrors `path` from one folder to another. No link is followed, since it may lead to what the sandbox hides: a link
/// is carried as one, to the target that `aim` makes of its own.
fn mirror(from: &Path, to: &Path, path: &Path, aim: impl Fn(&Path, PathBuf) -> PathBuf) -> Result<(), files::Error> {
    let folder = path.parent().unwrap_or(path);
    if [from, to].iter().any(|root| real_path(&root.join(folder)) != real_path(root).join(folder)) {
        return Ok(());
    }
    let (source, copy) = (from.join(path), to.join(path));
    if source.is_symlink() || copy.is_symlink() {
        files::remove(&copy)?;
    }
    let Ok(target) = fs::read_link(&source) else { return files::mirror(&source, &copy) };
    let linked =
        fs::create_dir_all(to.join(folder)).and_then(|()| std::os::unix::fs::symlink(aim(&source, target), &copy));
    linked.map_err(files::failed("create", &copy))
}

fn backups(project: &Workspace) -> PathBuf {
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
