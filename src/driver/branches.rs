//! The refs that keep what is on none of the user's branches.

use super::Error;
use crate::git::{Oid, RefUpdate};
use crate::workspace::Workspace;

/// A ref that keeps a commit which is on no branch.
pub fn keepsake(commit: &Oid) -> RefUpdate {
    RefUpdate::set(format!("refs/aidd/saved/{}", commit.short()), commit)
}

/// Keeps `tree` as a commit on `parents`, and returns the ref's name.
pub async fn keep_tree(workspace: &Workspace, tree: &Oid, parents: &[&Oid], message: &str) -> Result<String, Error> {
    let saved = keepsake(&workspace.git.commit(tree.clone(), parents, &format!("{message}\n")).await?.id);
    workspace.git.update_refs(std::slice::from_ref(&saved)).await?;
    Ok(saved.name)
}

/// Keeps a snapshot for the sake of the user's files in it, on the commit that it was taken at.
pub async fn keep_uncommitted(workspace: &Workspace, snapshot: &Oid, head: &Oid) -> Result<String, Error> {
    keep_tree(workspace, snapshot, &[head], "Your uncommitted work").await
}

/// Whether unfinished or blocked work is saved there.
pub fn is_own_branch(branch: &str) -> bool {
    ["aidd/wip/", "aidd/blocked/"].iter().any(|folder| branch.starts_with(folder))
}

/// The ref updates that delete one of aidd's branches, and keep its commit.
pub async fn retire(workspace: &Workspace, branch: &str) -> Result<Vec<RefUpdate>, Error> {
    let name = format!("refs/heads/{branch}");
    Ok(match workspace.git.find(&name).await?.filter(|_| is_own_branch(branch)) {
        Some(commit) => vec![keepsake(&commit.id), RefUpdate::delete(name)],
        None => Vec::new(),
    })
}
