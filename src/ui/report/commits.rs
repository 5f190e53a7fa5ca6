//! The commit of each feature, found by its trailer, and what a commit changed.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::Serialize;

use super::features::Entry;
use crate::driver::Error;
use crate::git::{self, Git, Oid};
use crate::text::plain;

/// The project's own files, without aidd's bookkeeping.
const CODE: [&str; 3] = ["--", ".", ":(exclude).aidd"];
const LONGEST_PATCH_LINES: u64 = 20_000;
const LONGEST_PATCH_BYTES: usize = 512 << 10;
/// Clocks differ between machines, so commits are looked for from this many seconds before the oldest evidence.
const CLOCK_SLACK: i64 = 86_400;

#[derive(Clone, Serialize)]
pub struct Commit {
    pub id: String,
    /// `None` until it is measured, which it cannot be without a parent.
    pub size: Option<Size>,
    /// False at the edge of a shallow clone.
    #[serde(skip)]
    has_parent: bool,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Size {
    pub files: u64,
    pub added: u64,
    pub removed: u64,
}

/// Gives each entry its commit, without a size. Returns the commits that only `branch` has.
pub async fn attach(
    git: &Git,
    branch: Option<&(String, git::Commit)>,
    entries: &mut [Entry],
) -> Result<HashSet<String>, Error> {
    let Some(oldest) = entries.iter().filter_map(Entry::evidence).map(|it| it.time.timestamp()).min() else {
        return Ok(HashSet::new());
    };
    let tip = branch.map_or("HEAD", |(_, tip)| tip.id.as_str());
    let since = format!("--max-age={}", (oldest - CLOCK_SLACK).max(0));
    let format = "--format=%H%x09%P%x09%(trailers:key=Aidd-Feature,valueonly,separator=%x2C)";
    let log = git.ask(&["log", "--no-show-signature", &since, format, tip, "--"]).await?.unwrap_or_default();
    let (mut newest, mut by_parent) = (HashMap::new(), HashMap::new());
    for line in log.lines().rev() {
        if let [id, parent, feature] = line.split('\t').collect::<Vec<_>>()[..] {
            newest.insert(feature, (id, parent));
            by_parent.insert((feature, parent), (id, parent));
        }
    }
    for entry in entries {
        let Some(evidence) = entry.evidence() else { continue };
        // After a rebase the parent is another, and the trailer alone must do.
        let found = by_parent.get(&(&*entry.id, &*evidence.parent)).or_else(|| newest.get(&*entry.id));
        entry.commit = found.map(|&(id, parent)| Commit { id: id.into(), size: None, has_parent: !parent.is_empty() });
    }
    let unmerged = if branch.is_some() { git.ask(&["rev-list", tip, "^HEAD", "--"]).await? } else { None };
    Ok(unmerged.unwrap_or_default().lines().map(str::to_owned).collect())
}

/// The sizes that have been measured, by commit.
#[derive(Default)]
pub struct Sizes(HashMap<String, Size>);

impl Sizes {
    pub async fn attach(&mut self, git: &Git, mut commits: Vec<&mut Commit>) -> Result<(), git::Error> {
        commits.retain(|commit| commit.has_parent);
        let unmeasured = commits.iter().map(|commit| &*commit.id).filter(|id| !self.0.contains_key(*id));
        let measured = measure(git, unmeasured.collect()).await?;
        self.0.extend(measured);
        commits.into_iter().for_each(|commit| commit.size = self.0.get(&commit.id).copied());
        Ok(())
    }
}

async fn measure(git: &Git, commits: Vec<&str>) -> Result<HashMap<String, Size>, git::Error> {
    if commits.is_empty() {
        return Ok(HashMap::new());
    }
    let arguments = [&["diff-tree", "--stdin", "--always", "-r", "-M", "--numstat"][..], &CODE].concat();
    let output = git.feed(&arguments, (commits.join("\n") + "\n").as_bytes()).await?;
    let mut sizes: Vec<(String, Size)> = Vec::new();
    for line in String::from_utf8_lossy(&output).lines() {
        match (&line.splitn(3, '\t').collect::<Vec<_>>()[..], sizes.last_mut()) {
            ([added, removed, _], Some((_, size))) => {
                size.files += 1;
                // A binary file has dashes.
                size.added += added.parse().unwrap_or(0);
                size.removed += removed.parse().unwrap_or(0);
            }
            _ => sizes.push((line.to_owned(), Size::default())),
        }
    }
    Ok(sizes.into_iter().collect())
}

/// What a commit, or the tip of a branch, changed: as plain text of bounded length.
pub async fn diff(project: &Path, name: &str) -> Result<String, Error> {
    let git = Git::new(project);
    let commit = match name {
        _ if !git::is_branch_name(name) => None,
        _ if name.bytes().all(|byte| byte.is_ascii_hexdigit()) => git.find(name).await?,
        _ => git.find_branch(name).await?,
    };
    let id: Oid = commit.ok_or_else(|| Error::Usage(format!("this repository has no {name}")))?.id;
    let size = measure(&git, vec![id.as_str()]).await?.into_values().next().unwrap_or_default();
    let is_long = size.added + size.removed > LONGEST_PATCH_LINES;
    let show = ["-c", "core.bigFileThreshold=1m", "diff-tree", "--no-commit-id", "-r", "-M", "--stat=100"];
    let paths = if size.files > 0 { &CODE[..] } else { &CODE[..2] };
    let detail = if is_long { "--stat-count=200" } else { "-p" };
    let output = git.run(&[&show[..], &[detail, id.as_str()], paths].concat()).await?;
    let mut text = plain(&String::from_utf8_lossy(&output[..output.len().min(LONGEST_PATCH_BYTES)])).into_owned();
    if is_long || output.len() > LONGEST_PATCH_BYTES {
        text += &format!("\nToo long to show whole; see `git show {}`.\n", id.short());
    }
    Ok(text)
}
