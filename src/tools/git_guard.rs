//! Undoes what sandboxed commands do to git's configuration and hooks, which would later run outside the sandbox.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::event::Events;
use crate::files;
use crate::git::{ConfigGuard, Git};

pub struct GitGuard {
    /// With whether it is held.
    guard: Mutex<(ConfigGuard, bool)>,
    copy: PathBuf,
    events: Events,
}

impl GitGuard {
    /// That of the repository around `workspace`, if there is one. `state` is a folder that commands cannot write to.
    pub async fn find(workspace: &Path, state: &Path, events: &Events) -> Option<Self> {
        let folder = workspace.join(Git::new(workspace).ask(&["rev-parse", "--git-common-dir"]).await.ok()??);
        let copy = state.join(format!("git-config-{}.json", std::process::id()));
        let guard = ConfigGuard::new(folder.canonicalize().ok()?, copy.clone());
        Some(Self { guard: Mutex::new((guard, false)), copy, events: events.clone() })
    }

    pub(super) fn hold(&self) -> Result<(), files::Error> {
        let (guard, is_held) = &mut *self.guard.lock();
        if !*is_held {
            guard.hold()?;
            *is_held = true;
        }
        Ok(())
    }

    /// Restores what was changed, and tells the user. While commands `go_on`, later changes are undone too.
    pub(super) fn settle(&self, go_on: bool) {
        let (guard, is_held) = &mut *self.guard.lock();
        if !*is_held {
            return;
        }
        // A second hold keeps the guard from taking what is there next for the user's own.
        *is_held = go_on && guard.hold().is_ok();
        match guard.release() {
            Ok(restored) => restored.iter().for_each(|path| {
                self.events.warn(format!(
                    "{} changed while sandboxed commands ran, and was restored: git would obey it outside the \
                     sandbox. If you want the change, make it yourself",
                    path.display()
                ));
            }),
            Err(error) => self.events.warn(format!("check git's configuration and hooks before you run git: {error}")),
        }
    }
}

impl Drop for GitGuard {
    fn drop(&mut self) {
        self.settle(false);
        let _ = files::remove(&self.copy);
    }
}
