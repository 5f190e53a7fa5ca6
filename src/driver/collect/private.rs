//! What must stay out of a commit, or stay as the user had it: secrets, ignored files and uncommitted edits.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::metadata::Ruling;
use super::{Collector, Side};
use crate::driver::Error;
use crate::driver::branches::keep_uncommitted;
use crate::driver::work::Work;
use crate::files;
use crate::gate::tamper;
use crate::git::{Change, Entry, Oid};

impl Collector<'_> {
    pub(super) fn flag(&self, paths: &[impl AsRef<Path>], reason: &str) {
        self.session.flag_paths(self.events, paths, reason);
    }

    /// Masks secrets in the files, so that the gate checks what will be committed. True if there were any.
    pub(super) fn mask_secrets(&self, changes: &mut Vec<Change>, earlier: &Side) -> Result<bool, Error> {
        let (secrets, workspace) = (&self.session.options.secrets, self.workspace);
        let holds_secret = |entry: Option<&Entry>| -> Result<bool, Error> {
            let bytes = workspace.git.content(entry)?.unwrap_or_default();
            Ok(matches!(secrets.mask_bytes(&bytes), Cow::Owned(_)))
        };
        let is_new = |it: &&Change| it.to.as_ref().is_some_and(Entry::is_file) && earlier.get(&it.path) != Some(&it.to);
        let (mut users, mut agents) = (Vec::new(), Vec::new());
        for change in changes.iter().filter(|_| !secrets.is_empty()).filter(is_new) {
            let file = workspace.root.join(&change.path);
            let bytes = std::fs::read(&file).map_err(files::failed("read", &file))?;
            let Cow::Owned(masked) = secrets.mask_bytes(&bytes) else { continue };
            // A value that the repository already holds there is no secret, and the code may depend on it.
            let last = workspace.git.entries(&self.running.position.head.commit.tree, &[&change.path])?;
            if holds_secret(last.get(&change.path))? {
                continue;
            }
            if !workspace.is_metadata(&change.path) && holds_secret(change.from.as_ref())? {
                users.push(change.path.clone());
            } else {
                files::write_atomic(&file, masked)?;
                agents.push(change.path.clone());
            }
        }
        self.flag(&users, "the agent changed it, but it holds a secret of yours, so it is not committed");
        self.flag(&agents, "it held one of your secrets, now masked");
        changes.retain(|change| !users.contains(&change.path));
        Ok(!(users.is_empty() && agents.is_empty()))
    }

    /// An agent may have thrown the user's uncommitted edits away before it made its own. They are merged back,
    /// or else the path is added to `replaced`.
    pub(super) async fn keep_users_edits(
        &self,
        change: &Change,
        committed: Option<&Entry>,
        replaced: &mut Vec<PathBuf>,
    ) -> Result<Ruling, Error> {
        let git = &self.workspace.git;
        let (Some(users), Some(agents)) = (&change.from, &change.to) else { return Ok(Ruling::Keep) };
        if committed.is_some()
            && agents.is_file()
            && let Ok(merged) = git.merge_file(committed, users, agents, false).await?
        {
            let merged = git.content(Some(&merged).filter(|merged| merged.oid != agents.oid))?;
            return Ok(merged.map_or(Ruling::Keep, Ruling::Rewrite));
        }
        if self.drops_lines(committed, users, agents)? {
            replaced.push(change.path.clone());
        }
        Ok(Ruling::Keep)
    }

    /// Whether the user's version may hold lines that are in neither of the others.
    fn drops_lines(&self, committed: Option<&Entry>, users: &Entry, agents: &Entry) -> Result<bool, Error> {
        let git = &self.workspace.git;
        if git.any_is_large(committed.into_iter().chain([users, agents]))? {
            return Ok(true);
        }
        let text =
            |entry| git.content(entry).map(|bytes| String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned());
        let (committed, users, agents) = (text(committed)?, text(Some(users))?, text(Some(agents))?);
        let accounted: HashSet<_> = committed.lines().chain(agents.lines()).collect();
        let is_ticked = |line: &str| matches!(&self.running.work, Work::Todo(item) if line.trim_end().ends_with(item));
        Ok(users.lines().any(|line| !accounted.contains(line) && !is_ticked(line)))
    }

    pub(super) async fn save_users_versions(&self, replaced: &[PathBuf]) -> Result<(), Error> {
        if !replaced.is_empty() {
            let start = &self.running.position.head.commit.id;
            let saved = keep_uncommitted(self.workspace, &self.running.base, start).await?;
            self.flag(replaced, &format!("the agent replaced uncommitted lines; your version is on {saved}"));
        }
        Ok(())
    }

    /// Deals with the user's ignored files that new ignore rules have brought to light, and that were written since.
    /// Text may be code that the work needs, and is returned. Anything else, such as a database, is left out.
    pub(super) fn sort_exposed(&self, changes: &mut Vec<Change>) -> Result<Vec<String>, Error> {
        let carry = self.session.carry.borrow();
        let (mut texts, mut others) = (Vec::new(), BTreeSet::new());
        for Change { path, to, .. } in changes.iter().filter(|change| change.from.is_none()) {
            if carry.was_ignored(self.workspace, path) {
                match self.workspace.git.content(to.as_ref())?.is_some_and(|bytes| bytes.contains(&0)) {
                    true => _ = others.insert(path.clone()),
                    false => texts.push(path.display().to_string()),
                }
            }
        }
        changes.retain(|change| !others.contains(&change.path));
        self.flag(&Vec::from_iter(others), "not committed: it was an ignored file of yours when the run began");
        Ok(texts)
    }

    /// Leaves out files whose uncommitted edits the user has told git to overlook.
    pub(super) async fn drop_overlooked(&self, changes: &mut Vec<Change>, users: &[String]) -> Result<(), Error> {
        if users.is_empty() {
            return Ok(());
        }
        let overlooked = self.workspace.overlooked().await?;
        let is_private = |change: &mut Change| {
            overlooked.contains(&change.path) && users.contains(&change.path.display().to_string())
        };
        let private = Vec::from_iter(changes.extract_if(.., is_private).map(|change| change.path));
        self.flag(&private, "the agent changed it, but you hide your edits of it from git, so it is not committed");
        Ok(())
    }

    /// Whether a commit holds one of the user's secret files.
    pub(super) fn holds_private(&self, commit: &Oid) -> Result<bool, Error> {
        let carry = self.session.carry.borrow();
        let added = self.workspace.git.diff(&self.running.base, commit)?;
        Ok(added.iter().any(|change| change.from.is_none() && carry.backup.is_private(&change.path)))
    }

    /// Leaves out untracked files that the ignore rules have come to match.
    pub(super) async fn drop_ignored(&self, changes: &mut Vec<Change>, uncommitted: &Side) -> Result<(), Error> {
        let ignored = self.workspace.ignored_in_snapshot().await?;
        let is_untracked = |change: &Change| uncommitted.get(&change.path).unwrap_or(&change.from).is_none();
        changes.retain(|change| !(ignored.contains(&change.path) && is_untracked(change)));
        Ok(())
    }

    /// Settings for a test runner that the agent has written and had git ignore.
    pub(super) async fn hidden_test_files(&self) -> Result<Vec<String>, Error> {
        let is_hidden = |path: &PathBuf| {
            let file = self.workspace.root.join(path);
            let content =
                files::read(&file).ok().flatten().filter(|_| files::changed_after(&file, self.running.started));
            content.is_some_and(|it| tamper::concerns(path) && tamper::old_version(path, None, Some(&it)).is_some())
        };
        Ok(self
            .workspace
            .ignored()
            .await?
            .into_iter()
            .filter(is_hidden)
            .map(|path| path.display().to_string())
            .collect())
    }

    /// True if the agent has written files that can be in no commit.
    pub(super) fn flag_left_out(&self) -> Result<bool, Error> {
        let backup = &self.session.carry.borrow().backup;
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for (path, why) in self.workspace.left_out() {
            let is_written = files::changed_after(&self.workspace.root.join(&path), self.running.started);
            if is_written && !backup.is_private(&path) {
                if !self.workspace.git.entries(&self.running.base, &[&path])?.contains_key(&path) {
                    backup.leave_to_agents(self.workspace, &path);
                }
                by_reason.entry(why).or_default().push(path);
            }
        }
        by_reason.iter().for_each(|(why, paths)| self.flag(paths, &format!("not committed: it {why}")));
        Ok(!by_reason.is_empty())
    }
}
