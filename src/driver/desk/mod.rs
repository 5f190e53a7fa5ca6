//! The working tree that holds the true backlog and receives commits. Every lasting change goes through here.
//!
//! That is the user's own tree, unless work is landing on a side branch: then it is a worktree of aidd's.

mod side;

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tokio::sync::{Mutex, MutexGuard, Notify};

use super::Error;
use super::journal::{Journal, Transaction, transition};
use crate::backlog::{self, Backlog, Feature};
use crate::event::Events;
use crate::files;
use crate::git::{Change, Oid, RefUpdate};
use crate::layout::AIDD;
use crate::workspace::{Head, Repository, Workspace};

pub const SIDE_WORKTREE: &str = "landing";

/// What work starts from.
#[derive(Clone, Default)]
pub struct View {
    pub head: Head,
    /// The tree that a worktree is given: the commit's, with `.aidd/` as it is on the desk.
    pub tree: Oid,
}

/// A commit that is yet to be made.
#[derive(Default)]
pub struct Draft {
    pub changes: Vec<Change>,
    /// Files of the driver's own, by their path in the project.
    pub writes: Vec<(PathBuf, String)>,
    pub message: String,
    /// Make the commit even if it changes nothing.
    pub always: bool,
}

/// Commits made on top of a view, and not yet on any branch.
pub struct Stack {
    pub base: View,
    pub top: View,
    pub transaction: Transaction,
}

/// An uncommitted write of the driver's: what the file held before, and what it holds now.
type Scribble = (Option<Vec<u8>>, String);

pub struct Desk {
    pub journal: Journal,
    pub repository: Repository,
    pub project: Rc<Workspace>,
    /// Whether agents work in worktrees.
    pub isolated: bool,
    /// Told of each new commit.
    pub published: Notify,
    ignores_metadata: bool,
    events: Events,
    side: RefCell<Option<Rc<Workspace>>>,
    view: RefCell<View>,
    backlog: RefCell<Backlog>,
    scribbles: RefCell<BTreeMap<PathBuf, Scribble>>,
    committing: Mutex<()>,
    performing: Mutex<()>,
}

impl Desk {
    pub async fn open(journal: Journal, repository: Repository, events: Events) -> Result<Self, Error> {
        let project = Rc::new(repository.project()?);
        let side = journal.state().side_branch.as_ref().map(|_| repository.existing_worktree(SIDE_WORKTREE));
        Ok(Self {
            ignores_metadata: project.ignores_metadata().await?,
            side: RefCell::new(side.transpose()?.flatten().map(Rc::new)),
            view: RefCell::default(),
            backlog: RefCell::default(),
            scribbles: RefCell::default(),
            committing: Mutex::default(),
            performing: Mutex::default(),
            journal,
            repository,
            project,
            isolated: false,
            published: Notify::new(),
            events,
        })
    }

    pub fn workspace(&self) -> Rc<Workspace> {
        self.side.borrow().as_ref().unwrap_or(&self.project).clone()
    }

    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    pub fn backlog(&self) -> Ref<'_, Backlog> {
        self.backlog.borrow()
    }

    pub fn load_backlog(&self) {
        self.backlog.replace(Backlog::load(&self.workspace().dir));
    }

    /// A feature as its file has it now, since the user may have edited it.
    pub fn feature(&self, id: &str) -> Option<Feature> {
        let path = self.backlog().get(id)?.path.clone();
        self.backlog.borrow_mut().refresh(&self.workspace().dir, [&*path]);
        self.backlog().get(id).cloned()
    }

    /// Whoever holds this may [`refresh`](Self::refresh) and [`publish`](Self::publish).
    pub async fn exclusively(&self) -> MutexGuard<'_, ()> {
        self.committing.lock().await
    }

    /// Takes in what has changed on disk. Returns the snapshot, and whether anything outside `.aidd/` changed.
    pub async fn refresh(&self) -> Result<(Oid, bool), Error> {
        let known = self.view().head;
        if self.isolated && known != Head::default() && self.workspace().head().await? != known {
            self.divert("your branch has moved").await?;
        }
        let workspace = self.workspace();
        let (snapshot, head) = (workspace.snapshot().await?, workspace.head().await?);
        let has_changed = self.absorb();
        let mut tree = head.commit.tree.clone();
        if self.isolated {
            let mut overlay = workspace.git.diff(&tree, &snapshot)?;
            overlay.retain(|change| workspace.is_metadata(&change.path) && !self.is_scribble(change));
            tree = workspace.git.tree_with(&tree, &overlay)?;
        }
        self.view.replace(View { head, tree });
        Ok((snapshot, has_changed))
    }

    /// Takes in the changes that snapshots have seen. True if any is outside `.aidd/`.
    pub fn absorb(&self) -> bool {
        let workspace = self.workspace();
        let touched = workspace.take_touched();
        self.reread(touched.iter().filter_map(|path| workspace.local(path)));
        touched.iter().any(|path| !workspace.is_metadata(path))
    }

    /// Whether a change is just the counters of a feature in progress, which other jobs need not see.
    fn is_scribble(&self, change: &Change) -> bool {
        let local = self.project.local(&change.path);
        change.from.is_some() && local.is_some_and(|local| self.scribbles.borrow().contains_key(local))
    }

    fn reread<'a>(&self, paths: impl Iterator<Item = &'a Path>) {
        self.backlog.borrow_mut().refresh(&self.workspace().dir, paths.filter(|path| backlog::is_feature_file(path)));
    }

    pub async fn stack(&self) -> Result<Stack, Error> {
        if !self.isolated {
            self.view.borrow_mut().head = self.project.head().await?;
        }
        Ok(Stack { base: self.view(), top: self.view(), transaction: Transaction::default() })
    }

    /// Commits `draft` on top of `stack`. Its changes are not put in the working tree unless the caller asks.
    pub async fn push(&self, stack: &mut Stack, draft: Draft) -> Result<(), Error> {
        let workspace = self.workspace();
        let mut all = draft.changes;
        for (local, text) in &draft.writes {
            let path = workspace.in_repository(local);
            let to = Some(workspace.git.store_as(&path, text.as_bytes()).await?);
            all.push(Change { path, from: None, to });
        }
        let is_committed = |change: &&Change| !(self.ignores_metadata && workspace.is_metadata(&change.path));
        let committed: Vec<_> = all.iter().filter(is_committed).cloned().collect();
        let View { head: Head { commit, .. }, tree: view } = &mut stack.top;
        let tree = workspace.git.tree_with(&commit.tree, &committed)?;
        let is_plain = !self.isolated || *view == commit.tree && committed.len() == all.len();
        *view = if is_plain { tree.clone() } else { workspace.git.tree_with(view, &all)? };
        if draft.always || tree != commit.tree {
            *commit = workspace.git.commit(tree, &[&commit.id], &draft.message).await?;
        }
        stack.transaction.stage.extend(committed);
        stack.transaction.writes.extend(draft.writes);
        Ok(())
    }

    /// Moves the branch to the top of `stack`, and makes the rest of its transaction happen.
    pub async fn publish(&self, stack: Stack) -> Result<(), Error> {
        let Stack { base, mut top, mut transaction } = stack;
        if self.isolated && self.side.borrow().is_none() {
            if self.project.head().await? != base.head {
                self.divert("your branch has moved").await?;
            } else if let Some(path) = self.first_in_the_way(&transaction.put).await? {
                self.divert(&format!("your uncommitted {} is in the way", path.display())).await?;
            }
        }
        top.head.branch = self.view().head.branch;
        if top.head.commit != base.head.commit {
            let side = self.journal.state().side_branch.as_ref().map(|branch| format!("refs/heads/{branch}"));
            let (new, old) = (Some(top.head.commit.id.clone()), Some(base.head.commit.id));
            let moves = ["HEAD".to_owned()].into_iter().chain(side);
            transaction.refs.splice(..0, moves.map(|name| RefUpdate { name, new: new.clone(), old: old.clone() }));
        }
        let written: Vec<_> = transaction.writes.iter().map(|(path, _)| path.clone()).collect();
        self.perform(transaction).await?;
        self.scribbles.borrow_mut().retain(|path, _| !written.contains(path));
        self.workspace().moved_to(&top.head);
        self.view.replace(top);
        self.published.notify_one();
        Ok(())
    }

    /// Commits files of the driver's own.
    pub async fn commit(
        &self,
        message: &str,
        changes: Vec<Change>,
        writes: Vec<(PathBuf, String)>,
    ) -> Result<(), Error> {
        let mut stack = self.stack().await?;
        self.push(&mut stack, Draft { changes, writes, message: format!("{message}\n"), always: false }).await?;
        self.publish(stack).await
    }

    pub async fn perform(&self, transaction: Transaction) -> Result<(), Error> {
        let _performing = self.performing.lock().await;
        self.journal.record(|state| state.pending = Some(transaction.clone()))?;
        self.workspace().git.update_refs(&transaction.refs).await?;
        self.finish(transaction).await
    }

    /// The steps of a transaction that follow its refs.
    pub async fn finish(&self, transaction: Transaction) -> Result<(), Error> {
        let workspace = self.workspace();
        transition();
        if workspace.git.stage(&transaction.stage).await.is_err() {
            // An editor's git may have had the index locked.
            workspace.clear_stale_locks(None).await?;
            workspace.git.stage(&transaction.stage).await?;
        }
        transition();
        workspace.put(&transaction.put).await?;
        transition();
        for (path, text) in &transaction.writes {
            let file = workspace.dir.join(path);
            let earlier = self.scribbles.borrow_mut().remove(path).map(|(earlier, _)| earlier);
            let earlier = earlier.map_or_else(|| files::read(&file), Ok)?;
            files::write_atomic(&file, text)?;
            let in_repository = workspace.in_repository(path);
            if let Some(entry) =
                transaction.stage.iter().rfind(|it| it.path == in_repository).and_then(|it| it.to.as_ref())
            {
                workspace.wrote(in_repository, entry, text);
            }
            self.scribbles.borrow_mut().insert(path.clone(), (earlier, text.clone()));
        }
        let put = transaction.put.iter().filter_map(|change| workspace.local(&change.path));
        let changed: Vec<_> = put.chain(transaction.writes.iter().map(|(path, _)| &**path)).collect();
        if self.ignores_metadata && self.side.borrow().is_some() {
            // No commit will bring these to the user's tree.
            for path in changed.iter().filter(|path| path.starts_with(AIDD) && workspace.dir.join(path).exists()) {
                files::copy(&workspace.dir.join(path), &self.project.dir.join(path))?;
            }
        }
        self.reread(changed.into_iter());
        self.journal.record(|state| {
            state.apply(transaction);
            state.pending = None;
        })
    }
}

/// A feature as one of a transaction's writes.
pub fn write_of(feature: &Feature) -> (PathBuf, String) {
    (feature.path.clone(), String::from_utf8_lossy(&feature.to_bytes()).into_owned())
}
