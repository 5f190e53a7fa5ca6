//! How the claim on a todo is read from its list, and taken back.

use std::collections::HashMap;

use super::Attempt;
use crate::backlog::{TodoState, Todos};
use crate::driver::Error;
use crate::driver::claim::Claim;
use crate::driver::work::Work;
use crate::git::Change;

impl Attempt {
    /// A todo is claimed by ticking or removing it. Doing that to other items too is undone.
    pub async fn claim_todo(&mut self, before: &Todos, mut claim: Claim) -> Result<Claim, Error> {
        let (Work::Todo(text), dir) = (self.work().clone(), self.workspace().dir.clone()) else { return Ok(claim) };
        let after = Todos::load(&dir).ok().filter(|after| after.path == before.path).unwrap_or_default();
        let (was_open, is_open) = (open(before), open(&after));
        let deferred =
            |todos: &Todos| todos.items.iter().filter(|it| it.text == text && it.state == TodoState::Deferred).count();
        claim.done = is_open.get(&*text) < was_open.get(&*text);
        if deferred(&after) > deferred(before) {
            claim.blocked = Some("it has deferred the item".to_owned());
        }
        if was_open.keys().any(|other| *other != text && !is_open.contains_key(other)) {
            self.untick().await?;
            if claim.done {
                Todos::mark(&dir, &text, TodoState::Done)?;
            }
            let earlier = std::mem::replace(&mut self.snapshot, self.job.workspace.snapshot().await?);
            let ticked = self.workspace().git.diff(&earlier, &self.snapshot)?;
            self.piece.held.changes = Change::combine(std::mem::take(&mut self.piece.held.changes), ticked);
        }
        Ok(claim)
    }

    /// Takes back the agent's edit of the todo list, so that the item is still open.
    pub async fn untick(&mut self) -> Result<(), Error> {
        let edits = self.piece.held.take_todo_edits();
        if !edits.is_empty() {
            self.workspace().put(&Change::all_reversed(&edits)).await?;
            self.snapshot = self.workspace().snapshot().await?;
        }
        Ok(())
    }
}

/// How many open items have each text.
fn open(todos: &Todos) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    todos.open().for_each(|todo| *counts.entry(&*todo.text).or_default() += 1);
    counts
}
