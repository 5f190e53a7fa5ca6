//! Runs commands on other versions of an attempt's tree: as it last landed, or with its old tests.

use std::path::Path;
use std::rc::Rc;

use super::Attempt;
use crate::driver::Error;
use crate::driver::branches::keep_tree;
use crate::driver::job::timeout_after;
use crate::driver::journal::Transaction;
use crate::driver::session::some_of;
use crate::event::Stage;
use crate::files;
use crate::gate::Report;
use crate::gate::tamper::{self, Old};
use crate::git::{Change, Entry};
use crate::workspace::Keep;

impl Attempt {
    /// The project's checks on the last landed tree.
    pub async fn checks_before(&self) -> Result<Vec<Rc<Report>>, Error> {
        let results = &self.session.results;
        let is_known = |check: &String| results.get(&self.view.head.commit.id, check).is_some();
        let _computing =
            if self.piece.held.checks.iter().all(is_known) { None } else { Some(results.computing().await) };
        let mut reports = Vec::new();
        for check in &self.piece.held.checks {
            reports.push(self.before(check).await?);
        }
        Ok(reports)
    }

    /// A command's result on the last landed tree. If it is not known, the work is taken out of the tree to run it.
    pub async fn before(&self, command: &str) -> Result<Rc<Report>, Error> {
        let (results, commit) = (&self.session.results, &self.view.head.commit.id);
        if let Some(report) = results.get(commit, command) {
            return Ok(report);
        }
        let (bench, timeout) = (self.bench(), timeout_after(None));
        let run = async {
            // A verify is expected to fail here, so a second try would be wasted.
            Ok(if self.verify().as_deref() == Some(command) {
                bench.run(command, Stage::Before, timeout).await?
            } else {
                bench.run_against(command, Stage::Before, timeout, None).await?
            })
        };
        let is_present = self.piece.held.in_tree || self.number > 0;
        let work = self.piece.held.changes.iter().filter(|change| is_present && self.is_code(change));
        let report = Rc::new(self.swapping(&Change::all_reversed(work), run).await?);
        results.add(commit, [report.clone()]);
        Ok(report)
    }

    /// Awaits `run` with `changes` in the tree, and takes them out again, if need be after a crash.
    pub async fn swapping<T>(
        &self,
        changes: &[Change],
        run: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if changes.is_empty() {
            return run.await;
        }
        let (desk, back) = (&self.session.desk, Change::all_reversed(changes));
        if !desk.isolated {
            desk.journal
                .record(|state| state.pending = Some(Transaction { put: back.clone(), ..Default::default() }))?;
        }
        self.workspace().put(changes).await?;
        let stamp = |change: &Change| files::stamp(&self.workspace().root.join(&change.path));
        let stamps = Vec::from_iter(changes.iter().map(stamp));
        let result = run.await;
        if !desk.isolated {
            let written = changes.iter().zip(stamps).filter(|(change, before)| stamp(change) != *before);
            self.save_edits_to(written.map(|(change, _)| change).collect()).await?;
        }
        self.workspace().put(&back).await?;
        if !desk.isolated {
            desk.journal.record(|state| state.pending = None)?;
        }
        result
    }

    /// Saves the swapped files that hold neither of their versions: the user may have been editing one.
    /// A snapshot would go by the swapped ignore rules.
    async fn save_edits_to(&self, written: Vec<&Change>) -> Result<(), Error> {
        let (workspace, mut edits) = (self.workspace(), Vec::new());
        for change in written {
            let file = workspace.root.join(&change.path);
            let is_plain = file.is_file() && !workspace.leads_through_link(&change.path);
            let Some(Ok(Some(bytes))) = is_plain.then(|| files::read(&file)) else { continue };
            let now = workspace.git.store_as(&change.path, &bytes).await?;
            if !change.from.iter().chain(&change.to).any(|version| version.oid == now.oid) {
                edits.push(Change { to: Some(now), ..change.clone() });
            }
        }
        if !edits.is_empty() {
            let tree = workspace.git.tree_with(&self.snapshot, &edits)?;
            let saved = keep_tree(workspace, &tree, &[], "The tree after the checks").await?;
            let edited = Vec::from_iter(edits.iter().map(|change| &change.path));
            let reason =
                format!("it changed while an older version stood in for the checks; that change is on {saved}");
            self.session.flag_paths(&self.events, &edited, &reason);
        }
        Ok(())
    }

    /// The changes that would bring back the tests, and the scripts of `commands`, that the work has altered.
    pub async fn old_tests(&self, commands: &[&str]) -> Result<Vec<Change>, Error> {
        let (workspace, mut old) = (self.workspace(), Vec::new());
        for change in self.piece.held.changes.iter().filter(|change| self.is_code(change)) {
            let Some(local) = workspace.local(&change.path) else { continue };
            let is_script = change.from.is_some() && commands.iter().any(|command| tamper::named_by(command, local));
            if !is_script && !tamper::concerns(local) {
                continue;
            }
            let to = if workspace.git.any_is_large(change.from.iter().chain(&change.to))? {
                change.from.clone().or_else(|| change.to.clone())
            } else {
                self.old_version(local, change)?
            };
            old.extend((to != change.to).then(|| Change { path: change.path.clone(), from: change.to.clone(), to }));
        }
        Ok(old)
    }

    /// What stands at a changed path while the old tests are run.
    fn old_version(&self, local: &Path, change: &Change) -> Result<Option<Entry>, Error> {
        let workspace = self.workspace();
        let before = workspace.git.content(change.from.as_ref())?;
        let after = change.to.as_ref().and_then(|_| std::fs::read(workspace.root.join(&change.path)).ok());
        Ok(match tamper::old_version(local, before.as_deref(), after.as_deref()) {
            None => change.to.clone(),
            Some(Old::Absent) => None,
            Some(Old::Content(bytes)) if Some(&bytes) == before.as_ref() => change.from.clone(),
            Some(Old::Content(bytes)) => {
                let oid = workspace.git.store(&bytes)?;
                Some(change.from.as_ref().map_or(Entry::file(oid.clone()), |entry| entry.with_content(oid)))
            }
        })
    }

    /// Deals with what the checks have written. Most of it is left where it is, and out of the commit.
    pub async fn absorb_side_effects(&mut self) -> Result<(), Error> {
        let workspace = self.job.workspace.clone();
        self.session.restore_unsnapshotted(&self.events, Keep::First)?;
        let earlier = std::mem::replace(&mut self.snapshot, workspace.snapshot().await?);
        let (work, mut adopted, mut undone) = (Change::paths(&self.piece.held.changes), Vec::new(), Vec::new());
        let (changes, outgrown) = workspace.changes(&earlier, &self.snapshot)?;
        for change in changes {
            let local = workspace.local(&change.path);
            let is_work = work.contains(&*change.path);
            let is_guarded =
                workspace.is_metadata(&change.path) || local.is_some_and(|it| self.rules.protect.matches(it, false));
            if is_guarded || is_work && change.to.is_none() {
                undone.push(change);
            } else if is_work || self.is_new_lockfile(&change) {
                adopted.push(change);
            }
        }
        let altered = adopted.iter().map(|change| &change.path).chain(&outgrown);
        let altered = Vec::from_iter(altered.filter(|path| work.contains(path.as_path())));
        self.session.flag_paths(&self.events, &altered, "it changed while the checks were running");
        if !undone.is_empty() {
            let saved = keep_tree(&workspace, &self.snapshot, &[], "The tree after the checks").await?;
            let paths = some_of(undone.iter().map(|change| &change.path));
            self.events.warn(format!("Undid changes made to {paths} during the checks; they are kept on {saved}."));
            workspace.put(&Change::all_reversed(&undone)).await?;
        }
        self.piece.held.changes = Change::combine(std::mem::take(&mut self.piece.held.changes), adopted);
        self.session.results.save(&self.session.desk, &self.snapshot)
    }
}
