//! Finds the project's repository, or gives it one.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::excludes::{OUTPUT, SECRETS, USUAL_OUTPUT};
use super::{Error, Workspace};
use crate::files;
use crate::git::{self, ConfigGuard, Git, RefUpdate};
use crate::layout::{AIDD, FEATURES};

const IDENTITY: &str = "aidd-id";

pub struct Repository {
    pub git: Git,
    pub guard: Rc<ConfigGuard>,
    pub(super) root: PathBuf,
    pub(super) prefix: PathBuf,
    pub(super) common_dir: PathBuf,
    pub(super) state: PathBuf,
    /// git reads every worktree's files while it adds one, and fails on one that is half made.
    pub(super) adding: tokio::sync::Mutex<()>,
    git_dir: PathBuf,
}

impl Repository {
    /// The repository that tracks `project`. If none does, the project gets its own.
    pub async fn open(project: &Path, state: &Path) -> Result<Self, Error> {
        let git = Git::new(project);
        if !Self::exists(project).await? {
            git.run(&["init", "-q"]).await?;
        }
        let found = git.run(&["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"]).await?;
        let mut lines = found.split(|&byte| byte == b'\n').map(|line| project.join(git::path(line)));
        let mut next = || {
            let path = lines.next().unwrap_or_default();
            path.canonicalize().map_err(files::failed("find", &path))
        };
        let (root, git_dir, common_dir) = (next()?, next()?, next()?);
        // Only a linked worktree has another directory in common. Elsewhere, an agent has made it look so.
        let common_dir = if git_dir == root.join(".git") { git_dir.clone() } else { common_dir };
        let guard = Rc::new(ConfigGuard::new(common_dir.clone(), state.join("git-config.json")));
        Ok(Self {
            git: git.pinned(&root, &git_dir, &common_dir).guarded_by(guard.clone()),
            prefix: project.strip_prefix(&root).unwrap_or(Path::new("")).to_owned(),
            state: state.to_owned(),
            adding: tokio::sync::Mutex::default(),
            guard,
            root,
            git_dir,
            common_dir,
        })
    }

    /// Whether a repository tracks `project`. It fails on a project that aidd cannot guard.
    pub async fn exists(project: &Path) -> Result<bool, Error> {
        let metadata = project.join(AIDD);
        if metadata.is_symlink() || metadata.join(".git").exists() {
            return Err(Error::Unguardable(metadata));
        }
        Ok(project.join(".git").exists() || is_tracked(&Git::new(project)).await?)
    }

    /// The user's own working tree.
    pub fn project(&self) -> Result<Workspace, Error> {
        let project = Workspace::new(self, self.root.clone(), self.git_dir.clone(), self.state.join("project"))?;
        // A worktree's mirror also becomes its index, which other programs read.
        Ok(Workspace { mirror: project.mirror.without_index_checksum(), ..project })
    }

    /// Removes locks that a killed git left on aidd's own refs, which nothing else writes.
    pub fn clear_own_locks(&self) -> Result<(), Error> {
        let refs = ["refs/aidd", "refs/heads/aidd"].map(|folder| walkdir::WalkDir::new(self.common_dir.join(folder)));
        let locks =
            refs.into_iter().flatten().flatten().filter(|it| it.path().extension().is_some_and(|it| it == "lock"));
        Ok(locks.into_iter().try_for_each(|lock| files::remove(lock.path()))?)
    }

    pub fn refuse_if_replaced(&self) -> Result<(), Error> {
        if self.common_dir.join(IDENTITY).exists() { Ok(()) } else { Err(Error::Replaced(self.common_dir.clone())) }
    }

    /// A name that this repository keeps for life, and that a new one at the same path does not have.
    pub fn identity(&self) -> Result<String, Error> {
        if let Some(identity) = Self::identity_in(&self.common_dir)? {
            return Ok(identity);
        }
        let identity = format!("{}-{}\n", chrono::Utc::now().timestamp_micros(), std::process::id());
        files::write_atomic(&self.common_dir.join(IDENTITY), &identity)?;
        Ok(identity)
    }

    /// `None` if aidd has never run in the repository.
    pub fn identity_in(common_dir: &Path) -> Result<Option<String>, Error> {
        Ok(files::read_text(&common_dir.join(IDENTITY))?)
    }
}

async fn is_tracked(git: &Git) -> Result<bool, Error> {
    let output = git.output(git.command(&["ls-files", "-z"]), &[]).await?;
    let said = String::from_utf8_lossy(&output.stderr);
    if !output.status.success() && !said.contains("not a git repository") {
        // A repository that git refuses to use must not get a second one inside it.
        git.run(&["ls-files", "-z"]).await?;
    }
    Ok(!output.stdout.is_empty())
}

impl Workspace {
    /// Commits what is there, secrets and build output aside, if the repository has no commit yet.
    pub async fn ensure_first_commit(&self) -> Result<(), Error> {
        if self.git.find("HEAD").await?.is_some() {
            return Ok(());
        }
        let path = self.common_dir.join("info/exclude");
        let mut rules = files::read_text(&path)?.unwrap_or_default();
        let heading = "\n# Added by aidd: secrets and build output\n";
        if !rules.contains(heading) {
            rules += &format!("{heading}{}\n", [SECRETS, OUTPUT, USUAL_OUTPUT].concat().join("\n"));
            files::write_atomic(&path, rules)?;
        }
        self.reseed().await?;
        self.known.borrow_mut().aside.clear();
        let empty = self.git.empty_tree()?;
        let mut all = self.git.diff(&empty, &self.snapshot().await?)?;
        if self.ignores_metadata().await? {
            all.retain(|change| !self.is_metadata(&change.path));
        }
        self.git.stage(&all).await?;
        let commit = self.git.commit(self.git.tree_with(&empty, &all)?, &[], "Start the repository\n").await?;
        Ok(self.git.update_refs(&[RefUpdate::set("HEAD", &commit.id)]).await?)
    }

    /// Whether the user keeps `.aidd/` out of git.
    pub async fn ignores_metadata(&self) -> Result<bool, Error> {
        let git = self.git.at(&self.dir);
        Ok(git.ask(&["check-ignore", "-q", "--no-index", ".aidd/features/any/feature.json"]).await?.is_some()
            && git.run(&["ls-files", "-z", FEATURES]).await?.is_empty())
    }
}
