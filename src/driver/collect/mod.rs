//! Tells an agent's work from everything else in the tree, and undoes what it had no right to do.

mod metadata;
mod private;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use self::metadata::Ruling;
use super::Error;
use super::branches::{keep_tree, keepsake};
use super::claim::Claim;
use super::journal::Running;
use super::session::{Session, some_of};
use crate::backlog::{self, Feature};
use crate::config::rules::Globs;
use crate::event::Events;
use crate::files;
use crate::git::{Change, Entry, Oid};
use crate::layout::{AIDD, TODOS};
use crate::workspace::{self, Keep, Workspace};

/// Up to when changes are the agent's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cutoff {
    Now,
    /// The run crashed then. Later changes are the user's.
    At(SystemTime),
    /// The run crashed, and nothing lived to say when.
    Unknown,
}

impl Cutoff {
    pub fn time(self) -> Option<SystemTime> {
        if let Self::At(time) = self { Some(time) } else { None }
    }

    pub fn precedes(self, file: &Path) -> bool {
        self.time().is_some_and(|time| files::changed_after(file, time))
    }
}

pub struct Collected {
    /// All of the work so far, earlier attempts included.
    pub changes: Vec<Change>,
    pub claim: Claim,
    pub snapshot: Oid,
}

pub struct Collector<'a> {
    pub session: &'a Session,
    pub workspace: &'a Workspace,
    pub running: &'a Running,
    /// The work as it was before this agent.
    pub earlier: &'a [Change],
    pub cutoff: Cutoff,
    pub events: &'a Events,
}

/// Entries by path, for the paths at which two trees differ.
type Side = HashMap<PathBuf, Option<Entry>>;

impl Collector<'_> {
    pub async fn collect(&self) -> Result<Collected, Error> {
        let Self { session, workspace, running, .. } = *self;
        let (git, start) = (&workspace.git, &running.position.head.commit);
        session.desk.repository.refuse_if_replaced()?;
        let moves = workspace.restore(&running.position, self.cutoff.time()).await?;
        session.restore_unsnapshotted(self.events, Keep::Each)?;
        let mut claim = self.take_back_feature()?;
        let mut snapshot = workspace.snapshot().await?;
        let (mut changes, mut replaced) = workspace.changes(&running.base, &snapshot)?;

        let from = |changes: Vec<Change>| changes.into_iter().map(|it| (it.path, it.from)).collect::<Side>();
        let to = |changes: Vec<Change>| changes.into_iter().map(|it| (it.path, it.to)).collect::<Side>();
        // Where the user has uncommitted work: what the last commit holds there.
        let uncommitted = from(git.diff(&start.tree, &running.base)?);
        let committed_since = to(git.diff(&start.id, &workspace.head().await?.commit.id)?);
        let jumped = to(git.diff(&start.id, moves.jumped_to.as_ref().unwrap_or(&start.id))?);
        let earlier = to(self.earlier.to_vec());
        let rules_changed = changes.iter().any(|change| change.path.ends_with(".gitignore"));
        changes.retain(|change| {
            let is_committed = committed_since.get(&change.path) == Some(&change.to);
            !is_committed && (earlier.contains_key(&change.path) || self.is_agents(change, rules_changed))
        });
        if rules_changed && !session.desk.isolated {
            claim.user_files = self.sort_exposed(&mut changes)?;
        }
        let leaked = self.mask_secrets(&mut changes, &earlier)?;
        if leaked {
            snapshot = self.follow(&snapshot, &mut changes).await?;
        }

        let protect = Globs::new(&running.protect).ok();
        let wiped = changes.iter().any(|change| change.to.is_none() && metadata::is_keystone(workspace, &change.path));
        let (mut kept, mut undone, mut rewritten) = (Vec::new(), Vec::new(), false);
        let mut outside = Vec::new();
        // A file of the user's that has outgrown snapshots cannot be searched for their lines.
        replaced.retain(|path| uncommitted.contains_key(path) && !session.desk.isolated);
        let is_created = |change: &&Change| change.from.is_none() && !uncommitted.contains_key(&change.path);
        let created: HashSet<_> = changes.iter().filter(is_created).map(|change| change.to.clone()).collect();
        for mut change in changes {
            let last_commit = uncommitted.get(&change.path).filter(|_| !workspace.is_metadata(&change.path));
            let local = workspace.local(&change.path);
            let is_renamed =
                matches!((last_commit, &change.to), (Some(Some(_)), None)) && created.contains(&change.from);
            let is_lost = !is_renamed && last_commit.is_some_and(|entry| change.to.is_none() || change.to == *entry);
            let ruling = match local {
                _ if running.is_review || is_lost || jumped.get(&change.path) == Some(&change.to) => Ruling::Undo,
                _ if metadata::oversteps_audit(&running.work, local, &change) => Ruling::Undo,
                _ if earlier.get(&change.path) == Some(&change.to) => Ruling::Keep,
                None if workspace::is_lockfile(&change.path) => Ruling::Keep,
                None => {
                    outside.push(change.path);
                    continue;
                }
                Some(local) if protect.as_ref().is_some_and(|protect| protect.matches(local, false)) => {
                    claim.trespassed.push(local.display().to_string());
                    Ruling::Undo
                }
                Some(local) if last_commit.is_some() && self.is_shared(local) => continue,
                Some(local) if local.starts_with(AIDD) => metadata::rule(workspace, &running.work, &change, wiped)?,
                Some(_) => match last_commit.filter(|_| !session.desk.isolated) {
                    Some(committed) => self.keep_users_edits(&change, committed.as_ref(), &mut replaced).await?,
                    None => Ruling::Keep,
                },
            };
            if let Ruling::Rewrite(bytes) = &ruling {
                files::write_atomic(&workspace.root.join(&change.path), bytes)?;
                rewritten = true;
            }
            if ruling == Ruling::Undo {
                undone.push(change);
                continue;
            }
            match last_commit {
                // In a worktree, what is uncommitted is only what checks have left behind.
                Some(entry) if session.desk.isolated => change.from = entry.clone(),
                Some(_) => claim.user_files.push(change.path.display().to_string()),
                None => {}
            }
            change.from = committed_since.get(&change.path).cloned().unwrap_or(change.from);
            kept.push(change);
        }

        self.flag(&outside, "changed outside the project, and not committed");
        self.save_users_versions(&replaced).await?;
        if let Some(abandoned) = moves.abandoned.filter(|_| !leaked)
            && !self.holds_private(&abandoned)?
        {
            git.update_refs(&[keepsake(&abandoned)]).await?;
        }
        if !undone.is_empty() {
            self.undo(&undone, &snapshot).await?;
        }
        if rewritten || !undone.is_empty() {
            snapshot = self.follow(&snapshot, &mut kept).await?;
        }
        if rules_changed || !claim.user_files.is_empty() {
            self.drop_ignored(&mut kept, &uncommitted).await?;
            self.drop_overlooked(&mut kept, &claim.user_files).await?;
            let paths = Change::paths(&kept);
            claim.user_files.retain(|path| paths.contains(Path::new(path)));
        }
        if rules_changed {
            claim.hidden = self.hidden_test_files().await?;
        }
        claim.leaves_files = self.flag_left_out()?;
        kept.retain(|change| change.from != change.to);
        Ok(Collected { changes: kept, claim, snapshot })
    }

    /// Reads what the agent wrote in its feature's file, and puts the driver's version back.
    fn take_back_feature(&self) -> Result<Claim, Error> {
        let Some((path, text)) = &self.running.feature else { return Ok(Claim::default()) };
        let file = self.workspace.dir.join(path);
        if !self.cutoff.precedes(&file) {
            files::clear_way_to(&self.workspace.dir, path)?;
        }
        let returned = files::read(&file).ok().flatten().unwrap_or_default();
        if returned == text.as_bytes() || self.cutoff.precedes(&file) {
            return Ok(Claim::default());
        }
        files::write_atomic(&file, text)?;
        let returned = self.session.options.secrets.mask_bytes(&returned);
        let versions = Feature::parse(path, text.as_bytes()).ok().zip(Feature::parse(path, &returned).ok());
        Ok(versions.map(|(given, returned)| Claim::in_feature(&given, &returned)).unwrap_or_default())
    }

    fn is_agents(&self, change: &Change, rules_changed: bool) -> bool {
        let (file, local) = (self.workspace.root.join(&change.path), self.workspace.local(&change.path));
        let is_own_feature = self.running.feature.as_ref().is_some_and(|(path, _)| local == Some(path));
        // A changed .gitignore can bring to light files that were there all along.
        let is_old = rules_changed && change.from.is_none() && !files::changed_after(&file, self.running.started);
        let adds_work = local
            .is_some_and(|local| local == Path::new(TODOS) || change.from.is_none() && backlog::is_feature_file(local));
        let may_be_users = self.cutoff == Cutoff::Unknown && self.running.work.feature().is_some() && adds_work;
        !(is_own_feature || is_old || may_be_users && change.to.is_some() || self.cutoff.precedes(&file))
    }

    fn is_shared(&self, local: &Path) -> bool {
        self.session.options.shared.iter().flat_map(|shared| shared.names()).any(|name| local.starts_with(name))
    }

    /// Takes a new snapshot, and brings `changes` up to date with it.
    async fn follow(&self, snapshot: &Oid, changes: &mut [Change]) -> Result<Oid, Error> {
        let new = self.workspace.snapshot().await?;
        let moved: Side = self.workspace.git.diff(snapshot, &new)?.into_iter().map(|it| (it.path, it.to)).collect();
        for change in changes {
            change.to = moved.get(&change.path).unwrap_or(&change.to).clone();
        }
        Ok(new)
    }

    async fn undo(&self, changes: &[Change], snapshot: &Oid) -> Result<(), Error> {
        let is_submodule =
            |change: &&Change| [&change.from, &change.to].iter().all(|it| it.as_ref().is_some_and(Entry::is_submodule));
        let (submodules, changes): (Vec<_>, Vec<_>) = changes.iter().partition(is_submodule);
        for (path, commit) in submodules.iter().filter_map(|change| Some((&change.path, &change.from.as_ref()?.oid))) {
            self.flag(
                &[path],
                &format!("the agent moved this submodule; to undo that, run `git checkout {commit}` in it"),
            );
        }
        if changes.is_empty() {
            return Ok(());
        }
        let mut text = format!("Undid changes to {}", some_of(changes.iter().map(|change| &change.path)));
        if changes.iter().any(|change| change.to.is_some()) {
            let message = format!("The tree after iteration {}", self.running.iteration);
            let saved = keep_tree(self.workspace, snapshot, &[&self.running.position.head.commit.id], &message).await?;
            text += &format!("; they are kept on {saved}");
        }
        self.workspace.put(&Change::all_reversed(changes)).await?;
        self.events.warn(text + ".");
        Ok(())
    }
}
