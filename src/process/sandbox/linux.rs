//! Turns a confinement into a Landlock ruleset, and puts a command under it.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use nix::libc;

use super::{Confinement, is_below};
use crate::files::{real_path, repository_top};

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
    let Confinement { profile, target } = confinement;
    let (guarded, workspace) = (confinement.guarded(), &target.workspace);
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
    let top = repository_top(workspace)?;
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
