//! Blobs, commits, refs and the index.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::{Change, Entry, Error, Git, Oid, fields, path, trimmed};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Commit {
    pub id: Oid,
    pub tree: Oid,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefUpdate {
    pub name: String,
    /// `None` deletes the ref.
    pub new: Option<Oid>,
    /// If given, the update fails unless the ref still has this value.
    pub old: Option<Oid>,
}

impl RefUpdate {
    pub fn set(name: impl Into<String>, new: &Oid) -> Self {
        Self { name: name.into(), new: Some(new.clone()), old: None }
    }

    pub fn delete(name: impl Into<String>) -> Self {
        Self { name: name.into(), new: None, old: None }
    }
}

impl Git {
    /// The commit that `revision` names, if any.
    pub async fn find(&self, revision: &str) -> Result<Option<Commit>, Error> {
        let format = "--format=%H %T";
        let line = self.ask(&["log", "-1", "--no-show-signature", format, "--end-of-options", revision, "--"]).await?;
        let ids = line.as_deref().and_then(|line| line.split_once(' '));
        Ok(ids.map(|(id, tree)| Commit { id: Oid::new(id), tree: Oid::new(tree) }))
    }

    /// A branch, or in a fresh clone the remote's branch of that name.
    pub async fn find_branch(&self, name: &str) -> Result<Option<Commit>, Error> {
        match self.find(&format!("refs/heads/{name}")).await? {
            None => self.find(&format!("refs/remotes/origin/{name}")).await,
            found => Ok(found),
        }
    }

    pub async fn is_ancestor(&self, ancestor: &Oid, descendant: &Oid) -> Result<bool, Error> {
        Ok(self.ask(&["merge-base", "--is-ancestor", ancestor.as_str(), descendant.as_str()]).await?.is_some())
    }

    /// The last commit that both have, if they share any history.
    pub async fn fork_point(&self, one: &Oid, other: &Oid) -> Result<Option<Oid>, Error> {
        Ok(self.ask(&["merge-base", one.as_str(), other.as_str()]).await?.map(|id| Oid::new(&id)))
    }

    /// Everything in the index.
    pub async fn indexed(&self) -> Result<Vec<(PathBuf, Entry)>, Error> {
        // Each record is `MODE OID STAGE`, a tab and the path.
        let parse = |record: &[u8]| {
            let (head, name) = record.split_at(record.iter().position(|&byte| byte == b'\t')?);
            let mut words = str::from_utf8(head).ok()?.split(' ');
            Some((path(&name[1..]), Entry::parse(words.next()?, Oid::new(words.next()?))?))
        };
        Ok(fields(&self.run(&["ls-files", "-z", "--stage"]).await?).filter_map(parse).collect())
    }

    /// Stores `bytes`, converted as a working file at `path` would be.
    pub async fn store_as(&self, path: &Path, bytes: &[u8]) -> Result<Entry, Error> {
        let mut command = self.command(&["hash-object", "-w", "--stdin", "--path"]);
        command.arg(path);
        Ok(Entry::file(Oid::new(&trimmed(&self.succeed(command, bytes).await?))))
    }

    /// Applies `changes` to the index alone.
    pub async fn stage(&self, changes: &[Change]) -> Result<(), Error> {
        if !changes.is_empty() {
            self.feed(&["update-index", "-z", "--index-info"], &Change::index_info(changes)).await?;
        }
        Ok(())
    }

    pub async fn write_tree(&self) -> Result<Oid, Error> {
        Ok(Oid::new(&self.text(&["write-tree"]).await?))
    }

    /// Makes a commit that no ref points at yet. Where the user has no identity, it is aidd's.
    pub async fn commit(&self, tree: Oid, parents: &[&Oid], message: &str) -> Result<Commit, Error> {
        static NAMELESS: AtomicBool = AtomicBool::new(false);
        let message = message.replace('\0', "");
        loop {
            let mut command = self.command(&["commit-tree", tree.as_str()]);
            command.args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]));
            let nameless = NAMELESS.load(Ordering::Relaxed);
            for role in ["AUTHOR", "COMMITTER"].iter().filter(|_| nameless) {
                command.env(format!("GIT_{role}_NAME"), "aidd").env(format!("GIT_{role}_EMAIL"), "aidd@localhost");
            }
            match self.succeed(command, message.as_bytes()).await {
                Err(Error::Failed { message, .. }) if !nameless && message.contains("ident") => {
                    NAMELESS.store(true, Ordering::Relaxed);
                }
                id => return Ok(Commit { id: Oid::new(&trimmed(&id?)), tree }),
            }
        }
    }

    /// Makes all of `updates`, or none.
    pub async fn update_refs(&self, updates: &[RefUpdate]) -> Result<(), Error> {
        if updates.is_empty() {
            return Ok(());
        }
        let line = |RefUpdate { name, new, old }: &RefUpdate| {
            let old = old.as_ref().map(|old| format!(" {old}")).unwrap_or_default();
            match new {
                Some(new) => format!("update {name} {new}{old}\n"),
                None => format!("delete {name}{old}\n"),
            }
        };
        let script: String = updates.iter().map(line).collect();
        self.feed(&["update-ref", "-m", "aidd", "--stdin"], script.as_bytes()).await.map(drop)
    }
}
