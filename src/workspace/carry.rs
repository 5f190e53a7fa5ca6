//! The user's files that git does not hold, such as `.env`: finding them, and copying them into worktrees.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::excludes::looks_secret;
use super::{Backup, Error, Workspace};
use crate::config::rules::Globs;
use crate::files::{self, real_path, without_dots};

#[derive(Default)]
pub struct Carry {
    /// Relative to the top of the repository.
    carried: Vec<PathBuf>,
    /// Of these, and of every other untracked file that looks like a secret.
    pub backup: Backup,
    /// The ignored files and wholly ignored folders that were found, and when.
    ignored: Option<(BTreeSet<PathBuf>, SystemTime)>,
}

impl Carry {
    /// Finds the files outside snapshots that are `wanted`.
    pub async fn find(project: &Workspace, wanted: &Globs) -> Result<Self, Error> {
        let is_wanted = |path: &Path, is_dir| project.local(path).is_some_and(|local| wanted.matches(local, is_dir));
        let names = Vec::from_iter(wanted.patterns.iter().map(|pattern| Path::new(pattern.trim_start_matches('/'))));
        let (mut carried, mut private) = (Vec::new(), BTreeSet::new());
        let (ignored, time) =
            (BTreeSet::from_iter(project.ignored().await?), files::clock(&project.state.join("found"))?);
        for path in ignored.iter().cloned().chain(project.left_out().into_keys()) {
            let (full, local) = (project.root.join(&path), project.local(&path).unwrap_or(&path));
            let is_named = names.iter().any(|name| name.starts_with(local) || local.starts_with(name));
            // The default `.env*` also matches a virtualenv, which nobody means by it.
            if !is_named && is_wanted(&path, true) && is_in_virtualenv(&project.root, &path) {
                continue;
            }
            // An ignored folder can be huge, so it is entered only if a pattern names it.
            let enter = is_named || is_wanted(&path, true);
            for path in files_below(&full, if enter { usize::MAX } else { 0 }, &project.root) {
                if is_wanted(&path, false) {
                    carried.push(path.clone());
                } else if !looks_secret(&path) {
                    continue;
                }
                private.insert(path);
            }
        }
        Ok(Self { carried, backup: Backup::of(private), ignored: Some((ignored, time)) })
    }

    /// Whether the file was there and ignored when the others were found.
    pub fn was_ignored(&self, workspace: &Workspace, path: &Path) -> bool {
        let Some((ignored, time)) = &self.ignored else { return false };
        let born = || workspace.root.join(path).symlink_metadata().and_then(|it| it.created());
        ignored.contains(path) || path.ancestors().any(|it| ignored.contains(it)) && born().is_ok_and(|it| it <= *time)
    }

    pub fn copy(&self, project: &Workspace, worktree: &Workspace) -> Result<(), files::Error> {
        // A link leads to the worktree's own version of its target if there is one, and else where it led before.
        let aim = |link: &Path, target: PathBuf| {
            let target = link.parent().unwrap_or(link).join(target);
            let inner = without_dots(&target).strip_prefix(&project.root).map(Path::to_owned).ok();
            let inner = inner.filter(|inner| self.carried.contains(inner) || worktree.root.join(inner).is_file());
            inner.map_or(target, |inner| worktree.root.join(inner))
        };
        self.carried.iter().try_for_each(|path| mirror(&project.root, &worktree.root, path, aim))
    }
}

fn is_in_virtualenv(root: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().filter(|folder| !folder.as_os_str().is_empty());
    folders.any(|folder| root.join(folder).join("pyvenv.cfg").exists())
}

/// The files and links down to `depth` below `start`, or `start` itself, by their paths from `root`.
pub(super) fn files_below(start: &Path, depth: usize, root: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(start).max_depth(depth).follow_root_links(false).into_iter().flatten();
    let files = entries.filter(|entry| entry.path_is_symlink() || entry.file_type().is_file());
    files.filter_map(move |file| Some(file.path().strip_prefix(root).ok()?.to_owned()))
}

/// Mirrors `path` from one folder to another. No link is followed, since it may lead to what the sandbox hides: a link
/// is carried as one, to the target that `aim` makes of its own.
pub(super) fn mirror(
    from: &Path,
    to: &Path,
    path: &Path,
    aim: impl Fn(&Path, PathBuf) -> PathBuf,
) -> Result<(), files::Error> {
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
