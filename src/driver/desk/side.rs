//! Landing on a branch other than the user's: on request, or because the user's own work is in the way.

use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;

use super::{Desk, Error, SIDE_WORKTREE};
use crate::backlog::{Backlog, Status};
use crate::files;
use crate::git::{Change, Commit, RefUpdate};
use crate::workspace::{Head, Workspace};

impl Desk {
    /// A path at which `put` would overwrite something of the user's.
    pub(super) async fn first_in_the_way(&self, put: &[Change]) -> Result<Option<PathBuf>, Error> {
        if put.is_empty() {
            return Ok(None);
        }
        let paths: Vec<_> = put.iter().map(|change| &*change.path).collect();
        let present = self.project.git.entries(&self.project.snapshot().await?, &paths)?;
        let obstructed = self.project.obstructed(put);
        let blocks = |change: &&Change| match &change.from {
            Some(from) => present.get(&change.path) != Some(from),
            None => obstructed.contains(&change.path),
        };
        Ok(put.iter().find(blocks).map(|change| change.path.clone()))
    }

    /// Goes on from the last landed commit on a new branch, and leaves the user's tree as the user had it.
    pub(super) async fn divert(&self, why: &str) -> Result<(), Error> {
        let _performing = self.performing.lock().await;
        let branch = format!("aidd/run-{}", chrono::Local::now().format("%Y%m%d-%H%M%S"));
        let view = self.view();
        self.project.git.update_refs(&[RefUpdate::set(format!("refs/heads/{branch}"), &view.head.commit.id)]).await?;
        let side = self.repository.worktree(SIDE_WORKTREE, &view.head.commit.id).await?;
        side.reset(&view.head.commit, &view.tree, &self.project).await?;
        for (path, (_, text)) in self.scribbles.borrow().iter() {
            files::write_atomic(&side.dir.join(path), text)?;
        }
        self.move_to(side, &branch, view.head.commit)?;
        for (path, (earlier, text)) in self.scribbles.borrow().iter().filter(|_| !self.ignores_metadata) {
            let file = self.project.dir.join(path);
            if let Some(earlier) =
                earlier.as_ref().filter(|_| std::fs::read(&file).is_ok_and(|now| now == text.as_bytes()))
            {
                files::write_atomic(&file, earlier)?;
            }
        }
        self.events.warn(format!("Work now lands on the branch {branch}, because {why}."));
        Ok(())
    }

    /// Lands work on `branch`, which starts at the user's commit unless it exists. `None` is the user's own.
    pub async fn land_on(&self, branch: Option<&str>) -> Result<(), Error> {
        let resumed = self.side.take().filter(|_| self.journal.state().side_branch.as_deref() == branch);
        let Some(branch) = branch else { return self.journal.record(|state| state.side_branch = None) };
        let (git, ours) = (&self.project.git, self.project.head().await?.commit);
        let name = format!("refs/heads/{branch}");
        let found = git.find(&name).await?;
        let tip = match &found {
            Some(tip) if !git.is_ancestor(&tip.id, &ours.id).await? => tip.clone(),
            _ => ours.clone(),
        };
        git.update_refs(&[RefUpdate { name, new: Some(tip.id.clone()), old: found.map(|it| it.id) }]).await?;

        // What the user has added to the backlog comes along, unless the branch has its own version.
        let fork = git.fork_point(&ours.id, &tip.id).await?.unwrap_or(ours.id);
        let mut overlay = git.diff(&fork, &self.project.snapshot().await?)?;
        let taken: HashSet<_> = git.diff(&fork, &tip.id)?.into_iter().map(|change| change.path).collect();
        overlay.retain(|change| self.project.is_metadata(&change.path) && !taken.contains(&change.path));
        let started = resumed.map(|side| Backlog::load(&side.dir)).unwrap_or_default();
        let side = self.repository.worktree(SIDE_WORKTREE, &tip.id).await?;
        side.reset(&tip, &self.project.git.tree_with(&tip.tree, &overlay)?, &self.project).await?;
        for feature in started.features().iter().filter(|it| it.status == Status::InProgress && !self.ignores_metadata)
        {
            feature.save(&side.dir)?;
        }
        self.move_to(side, branch, tip)
    }

    fn move_to(&self, side: Workspace, branch: &str, commit: Commit) -> Result<(), Error> {
        self.journal.record(|state| state.side_branch = Some(branch.to_owned()))?;
        self.side.replace(Some(Rc::new(side)));
        self.view.borrow_mut().head = Head { commit, branch: None };
        Ok(())
    }
}
