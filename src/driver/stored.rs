//! The backlog as another process finds it: in the user's tree, or on the branch where a run has put its work.

use std::path::{Path, PathBuf};

use super::Error;
use super::control::{self, Message};
use super::desk::SIDE_WORKTREE;
use super::journal::State;
use super::lock::Lock;
use super::reopen::reopened;
use crate::backlog::{self, Backlog, Feature, Status};
use crate::git::{Change, Commit, Git, RefUpdate};
use crate::layout::FEATURES;
use crate::workspace::Repository;

pub struct Stored {
    pub backlog: Backlog,
    /// The branch that holds the work, and its tip, unless the user's checkout does.
    pub branch: Option<(String, Commit)>,
    /// Whether the private state is about this repository, and not an earlier one at the same path.
    pub has_history: bool,
    /// The project's path in its repository.
    prefix: PathBuf,
}

impl Stored {
    /// Whether the last run put its work on a branch other than the user's. It asks no git.
    pub fn is_on_a_branch(state: &Path) -> bool {
        State::read(state).is_ok_and(|journal| journal.side_branch.is_some())
    }

    /// Writes nothing, and needs no lock. `branch` stands in for the one that the last run used.
    pub async fn read(project: &Path, state: &Path, branch: Option<&str>) -> Result<Self, Error> {
        let (git, journal) = (Git::new(project), State::read(state)?);
        let found = git.ask(&["rev-parse", "--git-common-dir", "--show-prefix"]).await?.unwrap_or_default();
        let (common_dir, prefix) = found.split_once('\n').unwrap_or((&found, ""));
        let has_history = Repository::identity_in(&project.join(common_dir))?.is_some_and(|it| journal.is_about(&it));
        let mut side = None;
        if let Some(name) = branch.or(journal.side_branch.as_deref().filter(|_| has_history)) {
            side = git.find_branch(name).await?.map(|tip| (name.to_owned(), tip));
        }
        if let Some(name) = branch.filter(|_| side.is_none()) {
            return Err(Error::Usage(format!("there is no branch {name}; fetch it, or check its name")));
        }
        let mut backlog = Backlog::default();
        if let Some((name, tip)) = &side {
            let landing = Repository::worktrees_in(state).join(SIDE_WORKTREE).join(prefix);
            let is_theirs = git.ask(&["symbolic-ref", "-q", "HEAD"]).await? == Some(format!("refs/heads/{name}"));
            let head = git.find("HEAD").await?.unwrap_or_default();
            let is_merged = is_theirs || git.is_ancestor(&tip.id, &head.id).await?;
            // The run's own tree also has the counters of unfinished features, which are not committed.
            let is_current = has_history && !is_theirs && (!is_merged || head == *tip) && landing.is_dir();
            if is_current && git.at(&landing).find("HEAD").await?.as_ref() == Some(tip) {
                backlog = Backlog::load(&landing);
            } else if !is_merged {
                backlog = committed(&git, tip, Path::new(prefix))?;
            }
            if is_merged {
                side = None;
                if !journal.open && backlog.features().iter().all(|it| it.status != Status::InProgress) {
                    backlog = Backlog::default();
                }
            }
        }
        if backlog.features().is_empty() {
            backlog = Backlog::load(project);
        }
        Ok(Self { backlog, branch: side, has_history, prefix: prefix.into() })
    }

    /// Makes the change as the user would: in the files, or as a commit on the branch that holds them.
    async fn save(&self, project: &Path, features: &[Feature], message: &str) -> Result<(), Error> {
        let (git, store) = (Git::new(project), self.prefix.join(FEATURES));
        let (name, tip) = match &self.branch {
            Some((name, tip)) if git.entries(&tip.id, &[&store])?.contains_key(&store) => (name, tip),
            _ => return Ok(features.iter().try_for_each(|feature| feature.save(project))?),
        };
        let mut changes = Vec::new();
        for feature in features {
            let to = Some(git.store_as(&feature.path, &feature.to_bytes()).await?);
            changes.push(Change { path: self.prefix.join(&feature.path), from: None, to });
        }
        let commit = git.commit(git.tree_with(&tip.tree, &changes)?, &[&tip.id], message).await?;
        Ok(git.update_refs(&[RefUpdate::set(format!("refs/heads/{name}"), &commit.id)]).await?)
    }
}

fn committed(git: &Git, commit: &Commit, prefix: &Path) -> Result<Backlog, Error> {
    let mut files = Vec::new();
    for (path, entry) in git.files_below(&commit.id, &prefix.join(FEATURES))? {
        let path = Path::new(FEATURES).join(path);
        let content = git.content(Some(&entry).filter(|_| backlog::is_feature_file(&path)))?;
        files.extend(content.map(|bytes| Feature::parse(&path, &bytes)));
    }
    Ok(Backlog::from_files(files.into_iter()))
}

/// Passes `message` to the project's run. Without one, a retry or an approval is carried out here, and starts no agent.
/// Returns a sentence that says what became of it.
pub async fn deliver(project: &Path, state: &Path, message: &Message) -> Result<String, Error> {
    if control::send(state, message)? {
        return Ok(match message {
            Message::Stop => "aidd will stop when the work in hand is finished.",
            Message::Nudge(_) => "Passed on to the running agents.",
            Message::Retry(_) | Message::Approve(_) => "The run will take this up before its next iteration.",
        }
        .to_owned());
    }
    if matches!(message, Message::Stop | Message::Nudge(_)) {
        return Err(Error::Refused("no aidd is running in this project".to_owned()));
    }
    let _lock = Lock::take(project, state).await?;
    let stored = Stored::read(project, state, None).await?;
    // One feature saved in today's layout would hide all the others.
    if let Some(source) = stored.backlog.source().filter(|source| !source.ends_with(FEATURES)) {
        return Err(Error::Refused(format!("{} has not been imported yet; a first run does that", source.display())));
    }
    let (features, said) = reopened(&stored.backlog, message)?;
    if !features.is_empty() {
        stored.save(project, &features, &format!("{}\n", said.trim_end_matches('.'))).await?;
    }
    Ok(said)
}
