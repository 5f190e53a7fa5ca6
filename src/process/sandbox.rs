//! Confines commands that a model wrote: a Landlock ruleset, and an environment without secrets.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use tempfile::TempDir;

use crate::files::real_path;

/// What a confined command is kept from. It may read whatever is not hidden, and write to its workspace.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// False leaves the file system open. Variables are removed either way.
    pub sandbox: bool,
    pub removed_variables: Vec<OsString>,
    /// Set in the place of some that are removed.
    pub set_variables: Vec<(String, String)>,
    /// Neither read nor written.
    pub hidden: Vec<PathBuf>,
    /// Not written, even when they lie inside a writable folder.
    pub read_only: Vec<PathBuf>,
    /// Read, even when they lie inside a hidden folder.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Writable, and created first if the program that each belongs to is installed.
    pub caches: Vec<(&'static str, PathBuf)>,
}

/// A [`Profile`] aimed at one workspace. Clones share the ruleset, which is built for the first command.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    profile: Arc<Profile>,
    target: Arc<Target>,
}

#[derive(Debug, Default)]
struct Target {
    workspace: PathBuf,
    guarded: OnceLock<Guarded>,
    temp: OnceLock<io::Result<TempDir>>,
    #[cfg(target_os = "linux")]
    ruleset: OnceLock<io::Result<std::os::fd::OwnedFd>>,
}

/// The profile's paths with their links followed.
#[derive(Debug)]
struct Guarded {
    hidden: Vec<PathBuf>,
    /// The hidden and the read-only paths.
    unwritable: Vec<PathBuf>,
}

impl Confinement {
    pub fn new(profile: Profile, workspace: &Path) -> Self {
        Self { profile: Arc::new(profile), ..Self::default() }.for_workspace(workspace)
    }

    pub fn for_workspace(&self, workspace: &Path) -> Self {
        let target = Target { workspace: real_path(workspace), ..Target::default() };
        Self { profile: self.profile.clone(), target: Arc::new(target) }
    }

    pub fn is_enforced(&self) -> bool {
        self.profile.sandbox && os::is_available()
    }

    /// What the user should be told at start-up, if the sandbox is not as they would expect.
    pub fn notice(&self) -> Option<String> {
        if !self.profile.sandbox {
            return None;
        }
        if !os::is_available() {
            let text = "there is no sandbox on this machine (it needs Linux 5.19 or later with Landlock), \
                        so commands can read and write whatever you can";
            return Some(text.to_owned());
        }
        let mut guarded = self.profile.hidden.iter().chain(&self.profile.read_only);
        let inner = guarded.find(|path| is_below(path, &self.target.workspace))?;
        Some(format!(
            "the project contains {}, which the sandbox guards, so commands cannot create files in the folders \
             above it; work in a folder of its own",
            inner.display()
        ))
    }

    /// Whether `path`, which has no links in it, is one that commands may not read.
    pub fn hides(&self, path: &Path) -> bool {
        self.guarded().hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    /// The hidden and read-only paths inside the workspace. Usually there are none.
    pub fn guarded_in_workspace(&self) -> Vec<PathBuf> {
        self.guarded().unwritable.iter().filter(|path| is_below(path, &self.target.workspace)).cloned().collect()
    }

    /// A private folder that confined commands can always write to. It is removed with the last clone.
    pub fn temp_dir(&self) -> io::Result<&Path> {
        let create = || {
            let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            tempfile::Builder::new().prefix("aidd-").permissions(private).tempdir_in(real_path(&std::env::temp_dir()))
        };
        self.target.temp.get_or_init(create).as_ref().map(TempDir::path).map_err(|error| error.kind().into())
    }

    /// Removes the secret variables, except those that the caller has set on `command`.
    pub fn remove_secrets(&self, command: &mut Command) {
        for (name, value) in &self.profile.set_variables {
            if command.get_envs().all(|(set, _)| set != name.as_str()) {
                command.env(name, value);
            }
        }
        for name in &self.profile.removed_variables {
            if command.get_envs().all(|(set, _)| set != name) {
                command.env_remove(name);
            }
        }
    }

    /// Confines `command`. If the ruleset cannot be built, spawning it fails.
    pub fn apply(&self, command: &mut Command) {
        self.remove_secrets(command);
        if self.is_enforced() {
            os::restrict(self, command);
        }
    }

    fn guarded(&self) -> &Guarded {
        self.target.guarded.get_or_init(|| {
            let hidden: Vec<_> = self.profile.hidden.iter().map(|path| real_path(path)).collect();
            let read_only = self.profile.read_only.iter().map(|path| real_path(path));
            Guarded { unwritable: read_only.chain(hidden.clone()).collect(), hidden }
        })
    }
}

fn is_below(path: &Path, folder: &Path) -> bool {
    path != folder && path.starts_with(folder)
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod os {
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::os::unix::process::CommandExt;

    use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
    use nix::libc;

    use super::*;

    const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts"];
    const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
    /// `CAP_SYS_MODULE`, `CAP_SYS_RAWIO`, `CAP_SYS_PTRACE`, `CAP_SYS_ADMIN` and `CAP_PERFMON`: with any of them,
    /// root could read the memory or the environment of aidd.
    const PRYING_CAPABILITIES: [libc::c_ulong; 5] = [16, 17, 19, 21, 38];

    /// The first version of Landlock forbids moving a file to another folder, which every build tool does.
    pub fn is_available() -> bool {
        const ASK_FOR_VERSION: libc::c_uint = 1;
        // SAFETY: with this flag, the call reads no memory.
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) >= 2 }
    }

    pub fn restrict(confinement: &Confinement, command: &mut Command) {
        let target = confinement.target.clone();
        target.ruleset.get_or_init(|| build(confinement));
        // Nothing can be created directly in a folder that has a guarded path below it.
        if let Ok(own) = confinement.temp_dir()
            && confinement.guarded().unwritable.iter().any(|path| own.parent().is_some_and(|all| is_below(path, all)))
        {
            command.env("TMPDIR", own);
        }
        let enter = move || {
            let Some(Ok(ruleset)) = target.ruleset.get() else { return Err(io::Error::from_raw_os_error(libc::EPERM)) };
            // SAFETY: none of these calls takes a pointer.
            let failed = unsafe {
                for capability in PRYING_CAPABILITIES {
                    libc::prctl(libc::PR_CAPBSET_DROP, capability, 0usize, 0usize, 0usize);
                }
                // The keeper is a copy of aidd, keys included, inside the sandbox. This closes its entry in /proc.
                libc::prctl(libc::PR_SET_DUMPABLE, 0usize, 0usize, 0usize, 0usize) != 0
                    || libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) != 0
                    || libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0u32) != 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: the closure only makes system calls, so it is async-signal-safe.
        unsafe { command.pre_exec(enter) };
    }

    fn build(confinement: &Confinement) -> io::Result<OwnedFd> {
        let (profile, guarded, workspace) =
            (&confinement.profile, confinement.guarded(), &confinement.target.workspace);
        for (program, cache) in &profile.caches {
            if !cache.exists() && which::which(program).is_ok() {
                let _ = fs::create_dir_all(cache);
            }
        }
        let mut writable = vec![workspace.clone(), confinement.temp_dir()?.to_owned(), std::env::temp_dir()];
        writable.extend(git_folder(workspace));
        writable.extend(DEVICES.iter().chain(&TEMPORARY).map(PathBuf::from));
        writable.extend(profile.writable.iter().chain(profile.caches.iter().map(|(_, cache)| cache)).cloned());
        let mut writable: Vec<_> = writable.iter().filter_map(|path| path.canonicalize().ok()).collect();
        writable.retain(|path| !confinement.hides(path));
        writable.sort();
        writable.dedup();

        let readable = profile.readable.iter().filter_map(|path| path.canonicalize().ok()).chain([PathBuf::from("/")]);
        let readable = readable.flat_map(|root| around(&root, &guarded.hidden));
        let writable = writable.iter().flat_map(|root| around(root, &guarded.unwritable));
        let all = AccessFs::from_all(ABI::V3);
        let rules = path_beneath_rules(["/"], AccessFs::ReadDir)
            .chain(path_beneath_rules(readable, AccessFs::ReadFile | AccessFs::Execute))
            .chain(path_beneath_rules(writable, all & !(AccessFs::MakeBlock | AccessFs::MakeChar)));
        let ruleset = Ruleset::default().handle_access(all).and_then(|ruleset| ruleset.create()?.add_rules(rules));
        Option::from(ruleset.map_err(io::Error::other)?).ok_or(io::ErrorKind::Unsupported.into())
    }

    /// Landlock can only allow, so this lists the largest parts of `root` that hold none of `excluded`.
    fn around(root: &Path, excluded: &[PathBuf]) -> Vec<PathBuf> {
        let inside: Vec<PathBuf> = excluded.iter().filter(|path| is_below(path, root)).cloned().collect();
        if inside.is_empty() {
            return vec![root.to_owned()];
        }
        // A rule on a link would open its target, wherever that is.
        let entries = fs::read_dir(root).into_iter().flatten().flatten();
        let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        let paths = entries.map(|entry| entry.path()).filter(|path| !inside.contains(path));
        paths.flat_map(|path| around(&path, &inside)).collect()
    }

    /// Where git keeps the repository of `workspace`. A command can rewrite a `.git` file, so one is believed only
    /// if it names a worktree that points back at it, or a submodule of a repository above.
    fn git_folder(workspace: &Path) -> Option<PathBuf> {
        let top = crate::files::repository_top(workspace)?;
        let marker = top.join(".git");
        if marker.symlink_metadata().ok()?.is_dir() {
            return Some(marker);
        }
        let named = top.join(fs::read_to_string(&marker).ok()?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
        if top.ancestors().skip(1).any(|above| named.starts_with(above.join(".git/modules"))) {
            return Some(named);
        }
        let back = real_path(&named.join(fs::read_to_string(named.join("gitdir")).ok()?.trim()));
        let common = named.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?;
        (back == marker && common.join("HEAD").is_file()).then(|| common.to_owned())
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::*;

    pub fn is_available() -> bool {
        false
    }

    pub fn restrict(_: &Confinement, _: &mut Command) {}
}
