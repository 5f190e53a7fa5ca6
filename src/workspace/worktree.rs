//! aidd's own worktrees. They live outside the project and are reused, so that build caches stay warm.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Error, Head, Repository, Workspace};
use crate::files;
use crate::git::{Commit, Git, Oid};

impl Repository {
    /// The worktree called `name`, if an earlier run left it whole.
    pub fn existing_worktree(&self, name: &str) -> Result<Option<Workspace>, Error> {
        let root = self.worktrees().join(name);
        let git_dir = self.git_dir_of_own(&root).filter(|dir| dir.join("HEAD").exists());
        git_dir.map(|git_dir| Workspace::new(self, root, git_dir, self.state.join(name))).transpose()
    }

    /// The worktree called `name`. A new one has no files until it is [reset](Workspace::reset).
    pub async fn worktree(&self, name: &str, at: &Oid) -> Result<Workspace, Error> {
        if let Some(worktree) = self.existing_worktree(name)? {
            return Ok(worktree);
        }
        let _adding = self.adding.lock().await;
        let root = self.worktrees().join(name);
        remove_all(self.folders_of(name));
        let add = ["worktree", "add", "-q", "--force", "--force", "--detach", "--no-checkout"].map(OsStr::new);
        self.git.run(&[&add[..], &[root.as_os_str(), at.as_str().as_ref()]].concat()).await?;
        let missing = || files::failed("find", &root)(std::io::ErrorKind::NotFound.into()).into();
        self.existing_worktree(name)?.ok_or_else(missing)
    }

    pub fn remove_worktrees(&self) {
        let names = fs::read_dir(self.worktrees()).into_iter().flatten().flatten().map(|entry| entry.file_name());
        std::thread::scope(|scope| {
            for folders in names.map(|name| self.folders_of(&name.to_string_lossy())) {
                scope.spawn(|| remove_all(folders));
            }
        });
    }

    /// All that belongs to a worktree. `git worktree prune` would also forget the user's, on drives that are not mounted.
    fn folders_of(&self, name: &str) -> Vec<PathBuf> {
        let root = self.worktrees().join(name);
        let git_dir = self.git_dir_of_own(&root);
        git_dir.into_iter().chain([root, self.state.join(name)]).collect()
    }

    fn git_dir_of_own(&self, worktree: &Path) -> Option<PathBuf> {
        git_dir_of(worktree).filter(|dir| dir.parent() == Some(&self.common_dir.join("worktrees")))
    }

    fn worktrees(&self) -> PathBuf {
        Self::worktrees_in(&self.state)
    }

    pub fn worktrees_in(state: &Path) -> PathBuf {
        state.join("worktrees")
    }
}

fn remove_all(folders: Vec<PathBuf>) {
    folders.iter().for_each(|folder| _ = fs::remove_dir_all(folder));
}

fn git_dir_of(worktree: &Path) -> Option<PathBuf> {
    let link = fs::read_to_string(worktree.join(".git")).ok()?;
    worktree.join(link.strip_prefix("gitdir: ")?.trim_end()).canonicalize().ok()
}

impl Workspace {
    /// Makes a worktree hold exactly `tree`, ignored files aside, with HEAD detached at `commit`.
    pub async fn reset(&self, commit: &Commit, tree: &Oid, project: &Workspace) -> Result<(), Error> {
        if self.known.borrow().tree.is_none() && self.state.join("mirror").exists() {
            // Only files that the mirror knows of are removed.
            self.snapshot().await?;
        }
        self.clear_stale_locks(None).await?;
        self.mirror.run(&["read-tree", "--reset", "-u", tree.as_str()]).await?;
        self.known.borrow_mut().tree = Some(tree.clone());
        files::copy(&self.state.join("mirror"), &self.git_dir.join("index"))?;
        if *tree != commit.tree {
            self.git.run(&["read-tree", "--reset", commit.tree.as_str()]).await?;
        }
        let head = Head { commit: commit.clone(), branch: None };
        if self.common_dir.join("reftable").exists() {
            self.git.run(&["update-ref", "-m", "aidd", "--no-deref", "HEAD", commit.id.as_str()]).await?;
        } else {
            files::clear_way_to(&self.git_dir, Path::new("HEAD"))?;
            files::write_atomic(&self.git_dir.join("HEAD"), format!("{}\n", commit.id))?;
        }
        self.moved_to(&head);
        fs::create_dir_all(&self.dir).map_err(files::failed("create", &self.dir))?;
        copy_submodules(&self.git, &project.root, &self.root, &self.state.join("modules")).await
    }

    /// Puts back the two files that tie a linked worktree to its repository.
    pub(super) fn relink(&self) -> Result<(), Error> {
        if self.git_dir == self.common_dir {
            return Ok(());
        }
        let common = fs::read_to_string(self.git_dir.join("commondir")).unwrap_or_default();
        if self.git_dir.join(common.trim_end()).canonicalize().ok().as_ref() != Some(&self.common_dir) {
            files::clear_way_to(&self.git_dir, Path::new("commondir"))?;
            files::write_atomic(&self.git_dir.join("commondir"), "../..\n")?;
        }
        if git_dir_of(&self.root).as_ref() != Some(&self.git_dir) {
            files::clear_way_to(&self.root, Path::new(".git"))?;
            let link = [b"gitdir: ", self.git_dir.as_os_str().as_encoded_bytes(), b"\n"].concat();
            files::write_atomic(&self.root.join(".git"), link)?;
        }
        Ok(())
    }
}

/// Checks out the submodules that the user has, from their copies, so that no network is needed.
/// Their git directories go in `private`, where a sandboxed agent cannot configure them.
async fn copy_submodules(git: &Git, from: &Path, to: &Path, private: &Path) -> Result<(), Error> {
    if !to.join(".gitmodules").exists() {
        return Ok(());
    }
    for (path, entry) in git.indexed().await? {
        let (source, target, git_dir) = (from.join(&path), to.join(&path), private.join(&path).join("git"));
        if entry.is_submodule() && source.join(".git").exists() && !target.is_symlink() {
            if !git_dir.exists() || !target.join(".git").exists() {
                let _ = [&git_dir, &target].map(fs::remove_dir_all);
                fs::create_dir_all(private.join(&path)).map_err(files::failed("create", private))?;
                let clone = ["clone", "-q", "--shared", "--no-checkout", "--separate-git-dir"].map(OsStr::new);
                Git::new(private)
                    .run(&[&clone[..], &[&git_dir, &source, &target].map(|it| it.as_os_str())].concat())
                    .await?;
            }
            let git = Git::new(&target).pinned(&target, &git_dir, &git_dir);
            git.run(&["checkout", "-q", "--force", "--detach", entry.oid.as_str()]).await?;
            Box::pin(copy_submodules(&git, &source, &target, &git_dir.join("modules"))).await?;
        }
    }
    Ok(())
}
