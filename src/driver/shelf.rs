//! A piece of work between iterations: keeping it, moving it to a branch, blocking it, and bringing it back.

use std::collections::HashSet;
use std::path::Path;

use super::Error;
use super::branches::{keep_uncommitted, retire};
use super::desk::{Draft, write_of};
use super::journal::{Held, Transaction};
use super::session::Session;
use super::tally::Tally;
use super::work::{Work, headline};
use crate::backlog::{Feature, Status, TodoState, Todos};
use crate::event::{Attention, Event};
use crate::git::{Change, Oid, RefUpdate};
use crate::layout::{NOTES, STRUCTURE};
use crate::text::clip;
use crate::workspace::Workspace;

/// The most of a failure that is stored and shown to the next agent.
const LONGEST_FAILURE: usize = 1700;

/// Everything that is known about one piece of work.
pub struct Piece {
    pub feature: Option<Feature>,
    pub tally: Tally,
    pub held: Held,
}

impl Piece {
    pub fn load(session: &Session, work: &Work) -> Self {
        let (desk, key) = (&session.desk, work.key());
        let feature = work.feature().and_then(|id| desk.feature(id));
        let state = desk.journal.state();
        let mut tally =
            state.tallies.get(&key).cloned().or_else(|| feature.as_ref().map(Tally::of)).unwrap_or_default();
        if tally.reason.is_some() | tally.evidence.take().is_some() {
            tally.reopen();
        }
        let held = state.held.get(&key).cloned().unwrap_or_else(|| Held::new(work, &desk.view().head.commit.id));
        Self { feature, tally, held: Held { work: work.clone(), ..held } }
    }

    pub fn title(&self) -> String {
        self.feature.as_ref().map_or_else(|| self.held.work.title(), |feature| headline(&feature.title))
    }

    /// How the summary names it.
    pub fn subject(&self) -> String {
        self.held.work.feature().map_or_else(|| self.title(), str::to_owned)
    }

    pub fn fail(&mut self, session: &Session, failure: &str) {
        self.tally.failure = Some(excerpt(&session.mask(failure)));
    }

    /// The feature's file with this status and the current tally, keeping what the user has edited meanwhile.
    pub fn feature_as(&self, session: &Session, status: Status) -> Option<Feature> {
        let known = self.feature.as_ref()?;
        let mut feature = session.desk.feature(&known.id).unwrap_or_else(|| known.clone());
        if let Some(notes) =
            self.held.claim.as_ref().and_then(|claim| claim.notes.clone()).or_else(|| known.get("notes"))
        {
            feature.set("notes", notes);
        }
        feature.set_status(status);
        self.tally.store_in(&mut feature);
        Some(feature)
    }

    /// A transaction that records this piece as it stands.
    pub fn record(&self, session: &Session) -> Transaction {
        let key = self.held.work.key();
        Transaction {
            writes: self.feature_as(session, Status::InProgress).iter().map(write_of).collect(),
            tallies: vec![(key.clone(), self.feature.is_none().then(|| self.tally.clone()))],
            held: vec![(key, Some(self.held.clone()))],
            ..Transaction::default()
        }
    }

    /// Accounts for the agent that ran in `job`, in the journal alone: the feature's file is written soon anyway.
    pub fn note(&self, session: &Session, job: &str) -> Result<(), Error> {
        let (key, ends) = (self.held.work.key(), Some(job.to_owned()));
        let (held, tallies) = (vec![(key.clone(), Some(self.held.clone()))], vec![(key, Some(self.tally.clone()))]);
        session.desk.journal.record(|state| state.apply(Transaction { held, tallies, ends, ..Transaction::default() }))
    }

    /// Records the piece for a later iteration. Its work stays in the user's tree, or else goes to a branch.
    pub async fn keep(&mut self, session: &Session, ends: Option<String>) -> Result<(), Error> {
        let refs = if self.held.in_tree { Vec::new() } else { self.save_to(session, "wip").await? };
        let mut transaction = Transaction { refs, ends, ..self.record(session) };
        if self.held.changes.is_empty() && self.held.claim.is_none() {
            transaction.held = vec![(self.held.work.key(), None)];
        }
        session.desk.perform(transaction).await
    }

    /// Copies work that stays in the user's tree to its branch.
    pub async fn back_up(&mut self, session: &Session) -> Result<(), Error> {
        let refs = self.save_to(session, "wip").await?;
        session.desk.perform(Transaction { refs, ..self.record(session) }).await
    }

    /// Takes the work out of the user's tree and onto a branch, to make room for other work.
    pub async fn shelve(&mut self, session: &Session) -> Result<(), Error> {
        self.held.in_tree = false;
        let (refs, put) = (self.save_to(session, "wip").await?, Change::all_reversed(&self.held.changes));
        session.desk.perform(Transaction { refs, put, ..self.record(session) }).await?;
        if let Some(branch) = &self.tally.branch {
            session.events.info(format!("The unfinished work on \"{}\" waits on the branch {branch}.", self.title()));
        }
        Ok(())
    }

    /// Gives up: the work goes to a branch, the tree is restored, and the reason is committed.
    pub async fn block(&mut self, session: &Session, reason: &str) -> Result<(), Error> {
        let desk = &session.desk;
        let _exclusive = desk.exclusively().await;
        if desk.isolated {
            desk.refresh().await?;
        }
        let (workspace, key) = (desk.workspace(), self.held.work.key());
        // What a feature's agent has learnt or proposed is of use whatever became of its code.
        let is_lesson = |change: &Change| self.feature.is_some() && workspace.is_metadata(&change.path);
        let (mut lessons, work): (Vec<_>, Vec<_>) = self.held.changes.iter().cloned().partition(is_lesson);
        self.held.changes = work;
        self.tally.reason = Some(session.mask(reason));

        let mut stack = desk.stack().await?;
        stack.transaction.refs = self.save_to(session, "blocked").await?;
        if self.held.in_tree {
            stack.transaction.put = Change::all_reversed(&self.held.changes);
        } else {
            lessons = workspace.git.rebase(&lessons, &workspace.snapshot().await?, is_notes).await?.changes;
            stack.transaction.put = lessons.clone();
        }
        let writes = self.feature_as(session, Status::Blocked).iter().map(write_of).collect();
        let message = format!("Block \"{}\"\n\n{}\n", self.title(), self.tally.reason.as_deref().unwrap_or_default());
        desk.push(&mut stack, Draft { changes: lessons, writes, message: session.mask(&message), always: false })
            .await?;
        stack.transaction.held = vec![(key.clone(), None)];
        stack.transaction.tallies = vec![(key, self.feature.is_none().then(|| self.tally.clone()))];
        session.results.carry_over(&stack.base.head.commit.id, &stack.top.head.commit.id);
        desk.publish(stack).await?;
        let (feature, branch) = (self.held.work.feature().map(str::to_owned), self.tally.branch.clone());
        session.events.emit(Event::Blocked { feature, title: self.title(), reason: reason.to_owned(), branch });

        if let Work::Todo(text) = &self.held.work {
            let dir = &desk.workspace().dir;
            Todos::mark(dir, text, TodoState::Deferred)?;
            let message = session.mask(&format!("Defer \"{}\"", self.title()));
            session.commit_files(&message, &Vec::from_iter(Todos::find(dir)), Vec::new()).await?;
        }
        if self.feature.is_none() {
            let item = Attention { subject: self.subject(), reason: self.tally.why_blocked() };
            session.summary.borrow_mut().blocked.push(item);
        }
        Ok(())
    }

    /// The ref updates that put the work on `aidd/KIND/KEY`, as one commit on what it was made on.
    async fn save_to(&mut self, session: &Session, kind: &str) -> Result<Vec<RefUpdate>, Error> {
        let workspace = session.desk.workspace();
        let branch = format!("aidd/{kind}/{}", self.held.work.key().trim_start_matches('_'));
        let Some(parent) = workspace.git.find(self.held.head.as_str()).await? else { return Ok(Vec::new()) };
        let tree = workspace.git.tree_with(&parent.tree, &self.held.changes)?;
        if tree == parent.tree && (kind == "wip" || self.tally.branch.is_some()) {
            return Ok(Vec::new());
        }
        let message = session.mask(&format!("Unfinished: {}\n", self.title()));
        let commit = workspace.git.commit(tree, &[&parent.id], &message).await?;
        let mut refs = Vec::new();
        for replaced in
            HashSet::<String>::from_iter(self.tally.branch.replace(branch.clone()).into_iter().chain([branch.clone()]))
        {
            refs.extend(retire(&workspace, &replaced).await?);
        }
        let name = format!("refs/heads/{branch}");
        refs.retain(|update| update.name != name);
        refs.push(RefUpdate::set(name, &commit.id));
        Ok(refs)
    }

    /// Follows what the user has done to work that is in their tree: edits join it, and commits leave it.
    pub async fn follow_tree(&mut self, session: &Session, snapshot: &Oid, head: &Oid) -> Result<(), Error> {
        let (workspace, subject) = (&session.desk.project, self.subject());
        let paths: Vec<_> = self.held.changes.iter().map(|change| &*change.path).collect();
        let mut present = workspace.git.entries(snapshot, &paths)?;
        let committed = workspace.git.diff(&self.held.head, head).unwrap_or_default();
        let paths = Change::paths(&self.held.changes);
        let undone = Change::all_reversed(committed.iter().filter(|change| paths.contains(&*change.path)));
        let mut edited = Vec::new();
        self.held.changes = Change::combine(undone, std::mem::take(&mut self.held.changes));
        for change in &mut self.held.changes {
            let now = present.remove(&change.path).filter(|entry| !entry.is_tree());
            if now != change.to && now != change.from {
                edited.push(change.path.clone());
            }
            change.to = now;
        }
        if !edited.is_empty() {
            let saved = keep_uncommitted(workspace, snapshot, head).await?;
            let reason = format!("your edit is now part of the unfinished work on {subject}; a copy is on {saved}");
            session.flag_paths(&session.events, &edited, &reason);
        }
        self.held.changes.retain(|change| change.from != change.to);
        self.held.head = head.clone();
        Ok(())
    }

    /// Turns saved work into changes to `snapshot`. What conflicts stays on its branch.
    pub async fn recall(&mut self, session: &Session, workspace: &Workspace, snapshot: &Oid) -> Result<(), Error> {
        if let Some(branch) = self.tally.branch.clone().filter(|_| self.held.changes.is_empty()) {
            let git = &workspace.git;
            match git.find_branch(&branch).await? {
                Some(saved) => {
                    // The user may have added commits.
                    let log =
                        ["log", "-1", "--first-parent", "--grep=^Unfinished: ", "--format=%H^", saved.id.as_str()];
                    let base = Some(git.text(&log).await?).filter(|base| !base.is_empty());
                    let base = git.find(&base.unwrap_or_else(|| format!("{}^", saved.id))).await?;
                    self.held.changes = git.diff(&base.map_or(saved.id.clone(), |it| it.id), &saved.id)?;
                }
                None => (self.tally.branch, self.held.claim) = (None, None),
            }
        }
        if self.held.changes.is_empty() {
            return Ok(());
        }
        let mut rebased = workspace.git.rebase(&self.held.changes, snapshot, is_notes).await?;
        let obstructed = workspace.obstructed(&rebased.changes);
        let overwrites = |change: &mut Change| obstructed.contains(&change.path);
        rebased.conflicts.extend(rebased.changes.extract_if(.., overwrites).map(|it| (it.path, String::new())));
        self.held.changes = rebased.changes;
        if !rebased.conflicts.is_empty() {
            self.held.claim = None;
            self.fail(session, &describe_conflicts(&rebased.conflicts));
        }
        Ok(())
    }
}

impl Session {
    /// Moves unfinished work other than `next` out of the user's tree. True if there was any.
    pub async fn clear_tree_for(&self, next: Option<&Work>) -> Result<bool, Error> {
        let (desk, next) = (&self.desk, next.map(Work::key).filter(|_| !self.desk.isolated));
        let is_in_the_way = |(key, held): &(&String, &Held)| held.in_tree && Some(*key) != next.as_ref();
        let Some(work) = desk.journal.state().held.iter().find(is_in_the_way).map(|(_, held)| held.work.clone()) else {
            return Ok(false);
        };
        let mut piece = Piece::load(self, &work);
        let is_wanted = match &work {
            Work::Feature(_) => piece.feature.as_ref().is_some_and(|feature| feature.status.is_open()),
            Work::Todo(text) if piece.held.claim.is_none() => {
                Todos::load(&desk.project.dir)?.open().any(|it| it.text == *text)
            }
            _ => true,
        };
        if is_wanted && desk.journal.state().side_branch.is_none() {
            piece.follow_tree(self, &desk.project.snapshot().await?, &desk.view().head.commit.id).await?;
            piece.shelve(self).await?;
            desk.absorb();
        } else {
            // The user has taken the work over, so the files are theirs.
            desk.perform(Transaction { held: vec![(work.key(), None)], ..Default::default() }).await?;
        }
        Ok(true)
    }
}

/// As much of a failure as is stored.
pub fn excerpt(failure: &str) -> String {
    clip(failure.trim(), LONGEST_FAILURE).into_owned()
}

/// Lines that two agents have added to these are both kept.
pub fn is_notes(path: &Path) -> bool {
    path.ends_with(NOTES) || path.ends_with(STRUCTURE)
}

pub fn describe_conflicts(conflicts: &[(std::path::PathBuf, String)]) -> String {
    let each: String = conflicts.iter().map(|(path, lines)| format!("\n{}\n{lines}", path.display())).collect();
    format!(
        "The work has a merge conflict with what has landed since.\n\
         These files now hold the landed version; make your changes to them again, keeping both sides working:{each}"
    )
}
