//! Moves a set of changes onto a tree other than the one that they were made on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Change, Entry, Error, Git, Oid};
use crate::files;

#[derive(Debug, Default)]
pub struct Rebased {
    /// What applies, as changes to the new tree.
    pub changes: Vec<Change>,
    /// What does not, each with its conflicting lines where it is text.
    pub conflicts: Vec<(PathBuf, String)>,
}

impl Git {
    /// Merges `changes` into the tree `onto`. Where `keeps_both` says so, clashing lines are all kept.
    pub async fn rebase(
        &self,
        changes: &[Change],
        onto: &Oid,
        keeps_both: impl Fn(&Path) -> bool,
    ) -> Result<Rebased, Error> {
        let present = self.entries(onto, &Vec::from_iter(changes.iter().map(|change| &*change.path)))?;
        let removed: HashSet<_> = changes.iter().filter(|change| change.to.is_none()).map(|c| &*c.path).collect();
        let is_in_the_way = |path: &Path| present.get(path).is_some_and(|it| !it.is_tree()) && !removed.contains(path);

        let mut rebased = Rebased::default();
        for change in changes {
            let path = change.path.clone();
            let emptied = |it: &Entry| it.is_tree() && removed.iter().any(|gone| gone.starts_with(&path));
            let current = present.get(&path).filter(|it| !emptied(it)).cloned();
            let merged = match (&current, &change.to) {
                _ if current == change.to => continue,
                (_, Some(_)) if path.ancestors().skip(1).any(is_in_the_way) => Err(String::new()),
                _ if current == change.from => Ok(change.to.clone()),
                (Some(theirs), Some(ours)) if theirs.is_file() && ours.is_file() => {
                    self.merge_file(change.from.as_ref(), theirs, ours, keeps_both(&path)).await?.map(Some)
                }
                _ => Err(String::new()),
            };
            match merged {
                Ok(to) => rebased.changes.push(Change { path, from: current, to }),
                Err(lines) => rebased.conflicts.push((path, lines)),
            }
        }
        Ok(rebased)
    }

    /// The merged entry, or the lines in conflict.
    pub async fn merge_file(
        &self,
        base: Option<&Entry>,
        current: &Entry,
        ours: &Entry,
        keep_both: bool,
    ) -> Result<Result<Entry, String>, Error> {
        if self.any_is_large(base.into_iter().chain([current, ours]))? {
            return Ok(Err(String::new()));
        }
        let dir = tempfile::tempdir().map_err(files::failed("write to", &std::env::temp_dir()))?;
        let mut command = self.command(&["merge-file", "-p", "-L", "landed", "-L", "base", "-L", "yours"]);
        command.args(keep_both.then_some("--union"));
        for (name, entry) in [("current", Some(current)), ("base", base), ("ours", Some(ours))] {
            files::write_atomic(&dir.path().join(name), self.content(entry)?.unwrap_or_default())?;
            command.arg(dir.path().join(name));
        }
        let output = self.output(command, &[]).await?;
        if !output.status.success() {
            return Ok(Err(conflicting_lines(&String::from_utf8_lossy(&output.stdout))));
        }
        let mode = if base.is_some_and(|base| base.same_mode(ours)) { current } else { ours };
        Ok(Ok(mode.with_content(self.store(&output.stdout)?)))
    }
}

fn conflicting_lines(merged: &str) -> String {
    let mut inside = false;
    let marked = merged.split_inclusive('\n').filter(|line| {
        let shown = inside || line.starts_with("<<<<<<< ");
        inside = shown && !line.starts_with(">>>>>>> ");
        shown
    });
    marked.collect()
}
