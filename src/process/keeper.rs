//! The keeper: a fork of aidd that sits between it and one child.
//!
//! As a subreaper it inherits every orphan below it, whatever their session or environment. It holds one end of a
//! socket, over which it reports the child's id and wait status. When the other end closes, which includes aidd's
//! death by SIGKILL, it kills all its descendants and exits.
//!
//! The keeper never calls `exec`, so everything here after the fork is async-signal-safe: no allocation, no locks.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use nix::libc::{self, c_int, pid_t};

const LINE: RawFd = 0;
const SHARED: RawFd = 1;

static SHARED_FILE: OnceLock<File> = OnceLock::new();

/// Makes every later keeper hold `file` open, and touch it on exit.
///
/// A lock on the file then lasts until the last supervised process is gone, and its time says when that was.
pub fn share_with_keepers(file: File) {
    let _ = SHARED_FILE.set(file);
}

/// Whether aidd was started with SIGHUP ignored, as `nohup` does.
pub fn ignores_hangup() -> bool {
    // SAFETY: with no new action, the call only fills in `current`.
    unsafe {
        let mut current: libc::sigaction = zeroed();
        libc::sigaction(libc::SIGHUP, null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Arranges for `command` to be spawned as the child of a keeper that reports on `line`.
pub(super) fn interpose(command: &mut Command, line: OwnedFd) {
    let shared = SHARED_FILE.get().map(File::as_raw_fd);
    let identity = os::Identity::of_this_process();
    let split = move || {
        // SAFETY: only async-signal-safe calls, on descriptors that this closure or a static keeps open.
        unsafe {
            let (mut all, mut usual) = (zeroed(), zeroed());
            libc::sigfillset(&mut all);
            libc::sigprocmask(libc::SIG_SETMASK, &all, &mut usual);
            libc::setsid();
            os::adopt_orphans();
            match libc::fork() {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    libc::setpgid(0, 0);
                    os::die_with_parent();
                    // Until `exec`, a signal would otherwise run aidd's handlers.
                    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
                        libc::signal(signal, libc::SIG_DFL);
                    }
                    libc::sigprocmask(libc::SIG_SETMASK, &usual, null_mut());
                    Ok(())
                }
                child => {
                    identity.replace();
                    libc::dup2(line.as_raw_fd(), LINE);
                    match shared {
                        Some(file) => libc::dup2(file, SHARED),
                        None => libc::close(SHARED),
                    };
                    os::close_from(SHARED + 1);
                    keep(child, all);
                    libc::futimens(SHARED, null());
                    libc::_exit(0)
                }
            }
        }
    };
    // SAFETY: the closure is async-signal-safe, as `pre_exec` requires.
    unsafe { command.pre_exec(split) };
}

extern "C" fn wake(_: c_int) {}

/// Reaps until no descendant is left, killing them once the line has closed. Signals in `blocked` stay blocked.
unsafe fn keep(child: pid_t, mut blocked: libc::sigset_t) {
    // SAFETY: every pointer is to a live local of the type that the call expects.
    unsafe {
        let report = |value: c_int| libc::write(LINE, (&raw const value).cast(), size_of::<c_int>());
        report(child);
        libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t);
        libc::sigdelset(&mut blocked, libc::SIGCHLD);
        let mut killing = false;
        loop {
            let mut status = 0;
            match libc::waitpid(-1, &mut status, libc::WNOHANG) {
                -1 => return os::kill_unadopted(child),
                0 if killing => {
                    // Each death hands its children to the keeper, so a round reaches one more generation.
                    os::kill_children(child);
                    let pause = libc::timespec { tv_sec: 0, tv_nsec: 20_000_000 };
                    libc::pselect(0, null_mut(), null_mut(), null_mut(), &pause, &blocked);
                }
                0 => {
                    let mut readable = zeroed();
                    libc::FD_SET(LINE, &mut readable);
                    killing = libc::pselect(LINE + 1, &mut readable, null_mut(), null_mut(), null(), &blocked) > 0;
                }
                pid if pid == child => _ = report(status),
                _ => {}
            }
        }
    }
}

unsafe fn close_each_from(first: RawFd) {
    // SAFETY: the keeper uses no descriptor from `first` on.
    unsafe {
        for fd in first..libc::getdtablesize().min(1 << 16) {
            libc::close(fd);
        }
    }
}

#[cfg(target_os = "linux")]
mod os {
    use super::*;

    /// Where the process's command line lies in memory.
    #[derive(Clone, Copy)]
    pub struct Identity(Option<(usize, usize)>);

    impl Identity {
        pub fn of_this_process() -> Self {
            static FOUND: OnceLock<Identity> = OnceLock::new();
            let find = || {
                let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
                let mut bounds = stat.rsplit_once(") ")?.1.split(' ').skip(45).map(|field| field.parse().ok());
                Some((bounds.next()??, bounds.next()??)).filter(|&(start, end)| start != 0 && start < end)
            };
            *FOUND.get_or_init(|| Self(find()))
        }

        /// Renames the keeper, so that `killall aidd` and `pkill -f aidd` leave it to clean up.
        pub unsafe fn replace(self) {
            let name = c"keeper";
            // SAFETY: the kernel gave this range as the writable argument strings, which the keeper never reads.
            unsafe {
                libc::prctl(libc::PR_SET_NAME, name.as_ptr());
                if let Some((start, end)) = self.0 {
                    let line = std::ptr::with_exposed_provenance_mut::<u8>(start);
                    line.write_bytes(0, end - start);
                    line.copy_from(name.as_ptr().cast(), name.count_bytes().min(end - start - 1));
                }
            }
        }
    }

    pub unsafe fn adopt_orphans() {
        // SAFETY: takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) };
    }

    pub unsafe fn die_with_parent() {
        // SAFETY: takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    }

    pub unsafe fn close_from(first: RawFd) {
        // SAFETY: the keeper uses no descriptor from `first` on.
        unsafe {
            if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) != 0 {
                close_each_from(first);
            }
        }
    }

    /// An unreaped child keeps its id, so no other process can be hit.
    pub unsafe fn kill_children(group: pid_t) {
        let mut list = [0u8; 16384];
        // SAFETY: `read` fills at most `list`.
        unsafe {
            let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
            if file < 0 {
                // A kernel without this list: the group is all that can be found.
                libc::kill(-group, libc::SIGKILL);
                libc::_exit(0);
            }
            let length = libc::read(file, list.as_mut_ptr().cast(), list.len()).max(0).cast_unsigned();
            libc::close(file);
            for entry in list[..length].split_inclusive(|&byte| byte == b' ') {
                let pid = entry.strip_suffix(b" ").and_then(|pid| str::from_utf8(pid).ok()?.parse().ok());
                if let Some(pid) = pid {
                    // The group first, so that a process that forks without pause cannot stay ahead.
                    let its_group = libc::getpgid(pid);
                    if its_group > 1 && its_group != libc::getpid() {
                        libc::killpg(its_group, libc::SIGKILL);
                    }
                    libc::kill(pid, libc::SIGKILL);
                }
            }
        }
    }

    pub unsafe fn kill_unadopted(_group: pid_t) {}
}

/// Without subreapers, the keeper can reach the child's process group only.
#[cfg(not(target_os = "linux"))]
mod os {
    use super::*;

    #[derive(Clone, Copy)]
    pub struct Identity;

    impl Identity {
        pub fn of_this_process() -> Self {
            Self
        }

        pub unsafe fn replace(self) {}
    }

    pub unsafe fn adopt_orphans() {}

    pub unsafe fn die_with_parent() {}

    pub unsafe fn close_from(first: RawFd) {
        // SAFETY: the keeper uses no descriptor from `first` on.
        unsafe { close_each_from(first) }
    }

    pub unsafe fn kill_children(group: pid_t) {
        // SAFETY: takes no pointer.
        unsafe { libc::killpg(group, libc::SIGKILL) };
    }

    pub unsafe fn kill_unadopted(group: pid_t) {
        // SAFETY: takes no pointer.
        unsafe { libc::killpg(group, libc::SIGKILL) };
    }
}
