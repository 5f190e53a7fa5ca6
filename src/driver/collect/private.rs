//! What must stay out of a commit, or stay as the user had it: secrets, ignored files and uncommitted edits.

use std::borrow::Cow;
use std::collections::HashSet;

use super::{Collector, Side};
use crate::driver::Error;
use crate::driver::metadata::Ruling;
use crate::driver::shelf::keepsake;
use crate::files;
use crate::gate::tamper;
use crate::git::{Change, Entry};
use crate::workspace::Carry;

impl Collector<'_> {
    fn flag(&self, path: &std::path::Path, reason: impl Into<String>) {
        self.session.flag(self.events, path.display(), reason);
    }

    /// Puts back the user's files that no snapshot holds.
    pub(super) fn restore_unsnapshotted(&self) -> Result<(), Error> {
        if std::ptr::eq(self.workspace, &*self.session.desk.project) {
            for (path, copy) in Carry::restore(self.workspace, self.running.iteration)? {
                self.flag(&path, format!("it was overwritten; what it held is in {}", copy.display()));
            }
        }
        Ok(())
    }

    /// Masks secrets in the files, so that the gate checks what will be committed. True if there were any.
    pub(super) fn mask_secrets(&self, changes: &mut Vec<Change>, earlier: &Side) -> Result<bool, Error> {
        let (secrets, workspace) = (&self.session.options.secrets, self.workspace);
        let holds_secret = |entry: Option<&Entry>| -> Result<bool, Error> {
            let bytes = workspace.git.content(entry)?.unwrap_or_default();
            Ok(matches!(secrets.mask_bytes(&bytes), Cow::Owned(_)))
        };
        let is_new = |it: &&Change| it.to.as_ref().is_some_and(Entry::is_file) && earlier.get(&it.path) != Some(&it.to);
        let (mut found, mut users) = (false, HashSet::new());
        for change in changes.iter().filter(|_| !secrets.is_empty()).filter(is_new) {
            let file = workspace.root.join(&change.path);
            let bytes = std::fs::read(&file).map_err(files::failed("read", &file))?;
            let Cow::Owned(masked) = secrets.mask_bytes(&bytes) else { continue };
            // A value that the repository already holds there is no secret, and the code may depend on it.
            let last = workspace.git.entries(&self.running.position.head.commit.tree, &[&change.path])?;
            if holds_secret(last.get(&change.path))? {
                continue;
            }
            found = true;
            if !workspace.is_metadata(&change.path) && holds_secret(change.from.as_ref())? {
                self.flag(&change.path, "the agent changed it, but it holds a secret of yours, so it is not committed");
                users.insert(change.path.clone());
            } else {
                files::write_atomic(&file, masked)?;
                self.flag(&change.path, "it held one of your secrets, now masked");
            }
        }
        changes.retain(|change| !users.contains(&change.path));
        Ok(found)
    }

    /// An agent may have thrown the user's uncommitted edits away before it made its own. They are merged back.
    pub(super) async fn keep_users_edits(&self, change: &Change, committed: Option<&Entry>) -> Result<Ruling, Error> {
        let git = &self.workspace.git;
        let (Some(users), Some(agents)) = (&change.from, &change.to) else { return Ok(Ruling::Keep) };
        if committed.is_some()
            && agents.is_file()
            && let Ok(merged) = git.merge_file(committed, users, agents, false).await?
        {
            let merged = git.content(Some(&merged).filter(|merged| merged.oid != agents.oid))?;
            return Ok(merged.map_or(Ruling::Keep, Ruling::Rewrite));
        }
        let [old, users, agents] = [committed, Some(users), Some(agents)].map(|entry| git.content(entry));
        let (old, users, agents) = (old?.unwrap_or_default(), users?.unwrap_or_default(), agents?.unwrap_or_default());
        let accounted: HashSet<_> =
            [&old, &agents].into_iter().flat_map(|text| text.split(|&byte| byte == b'\n')).collect();
        if users.split(|&byte| byte == b'\n').any(|line| !accounted.contains(line)) {
            let (base, start) = (self.running.base.clone(), &self.running.position.head.commit.id);
            let saved = keepsake(&git.commit(base, &[start], "Your uncommitted work\n").await?.id);
            self.flag(&change.path, format!("the agent replaced uncommitted lines; your version is on {}", saved.name));
            git.update_refs(&[saved]).await?;
        }
        Ok(Ruling::Keep)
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
        let is_hidden = |path: &std::path::PathBuf| {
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
    pub(super) fn flag_left_out(&self) -> bool {
        let mut left_out = self.workspace.left_out();
        left_out.retain(|path, _| files::changed_after(&self.workspace.root.join(path), self.running.started));
        left_out.retain(|path, _| !self.session.carry.borrow().guards(path));
        left_out.iter().for_each(|(path, why)| self.flag(path, format!("not committed: it {why}")));
        !left_out.is_empty()
    }
}
