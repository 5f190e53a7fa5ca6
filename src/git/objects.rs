//! Reads and writes blobs, trees, commits and refs.

use std::collections::HashMap;
use std::ffi::OsStr;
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

    pub async fn diff(&self, from: &Oid, to: &Oid) -> Result<Vec<Change>, Error> {
        if from == to {
            return Ok(Vec::new());
        }
        let output = self.run(&["diff-tree", "-r", "-z", "--no-renames", from.as_str(), to.as_str()]).await?;
        let fields: Vec<_> = fields(&output).collect();
        let parse = |[head, name]: &[&[u8]; 2]| {
            let head: Vec<_> = str::from_utf8(head).ok()?.trim_start_matches(':').split(' ').collect();
            let [from_mode, to_mode, from, to, _] = head[..] else { return None };
            Some(Change { path: path(name), from: Entry::parse(from_mode, from), to: Entry::parse(to_mode, to) })
        };
        Ok(fields.as_chunks().0.iter().filter_map(parse).collect())
    }

    /// What `tree` holds at each of `paths`.
    pub async fn entries(&self, tree: &Oid, paths: &[&Path]) -> Result<HashMap<PathBuf, Entry>, Error> {
        let mut found = HashMap::new();
        for some in paths.chunks(500) {
            let mut command = self.command(&["ls-tree", "-z", "-t", tree.as_str(), "--"]);
            command.args(some).env("GIT_LITERAL_PATHSPECS", "1");
            found.extend(listed(&self.succeed(command, &[]).await?, 2));
        }
        Ok(found)
    }

    /// Everything in the index.
    pub async fn indexed(&self) -> Result<Vec<(PathBuf, Entry)>, Error> {
        Ok(listed(&self.run(&["ls-files", "-z", "--stage"]).await?, 1).collect())
    }

    pub async fn read(&self, entry: &Entry) -> Result<Vec<u8>, Error> {
        self.run(&["cat-file", "blob", entry.oid.as_str()]).await
    }

    /// The content of a regular file's entry; `None` for anything else.
    pub async fn content(&self, entry: Option<&Entry>) -> Result<Option<Vec<u8>>, Error> {
        match entry {
            Some(entry) if entry.is_file() => self.read(entry).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Stores `bytes`. With `path`, they are first converted as a working file of that name would be.
    pub async fn store(&self, bytes: &[u8], path: Option<&Path>) -> Result<Oid, Error> {
        let mut command = self.command(&["hash-object", "-w", "--stdin"]);
        command.args(path.iter().flat_map(|path| [OsStr::new("--path"), path.as_os_str()]));
        Ok(Oid::new(&trimmed(&self.succeed(command, bytes).await?)))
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

/// Parses `MODE ... <tab>PATH` records, whose object id is word number `oid`.
fn listed(output: &[u8], oid: usize) -> impl Iterator<Item = (PathBuf, Entry)> {
    fields(output).filter_map(move |record| {
        let (head, name) = record.split_at(record.iter().position(|&byte| byte == b'\t')?);
        let words: Vec<_> = str::from_utf8(head).ok()?.split(' ').collect();
        Some((path(&name[1..]), Entry::parse(words.first()?, words.get(oid)?)?))
    })
}
