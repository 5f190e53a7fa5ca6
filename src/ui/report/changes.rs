//! Waits, without polling, until what a live view shows may have changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::layout::{FEATURES, TODOS};
use crate::ui::run_log::RunLogs;

/// Changes come in bursts, and a view is drawn once for each.
const SETTLING: Duration = Duration::from_millis(200);

/// Watches are shared with the user's other programs. In a larger backlog, an edit by hand shows with the next step.
const MAX_WATCHES: usize = 1000;

pub struct Changes {
    folders: Vec<PathBuf>,
    watcher: RecommendedWatcher,
    woken: Arc<Notify>,
    logs: Option<RunLogs>,
    /// The run whose end a thread is waiting for.
    awaited: Option<String>,
}

impl Changes {
    /// Of the backlog and the runs.
    pub fn of_project(project: &Path, state: &Path) -> notify::Result<Self> {
        let logs = RunLogs::of(state);
        Self::new(vec![logs.folder().to_owned(), project.join(FEATURES), project.join(TODOS)], Some(logs))
    }

    pub fn of_transcripts(iterations: &Path) -> notify::Result<Self> {
        Self::new(vec![iterations.to_owned()], None)
    }

    fn new(folders: Vec<PathBuf>, logs: Option<RunLogs>) -> notify::Result<Self> {
        let woken = Arc::new(Notify::new());
        let (wanted, wake) = (folders.clone(), woken.clone());
        let matters = move |path: &PathBuf| wanted.iter().any(|it| path.starts_with(it) || it.starts_with(path));
        let heard = move |event: notify::Result<notify::Event>| {
            if event.is_ok_and(|event| event.need_rescan() || event.paths.iter().any(&matters)) {
                wake.notify_one();
            }
        };
        let watcher = RecommendedWatcher::new(heard, Config::default().with_event_kinds(EventKindMask::CORE))?;
        let mut changes = Self { folders, watcher, woken, logs, awaited: None };
        changes.arm()?;
        Ok(changes)
    }

    pub async fn next(&mut self) {
        self.woken.notified().await;
        tokio::time::sleep(SETTLING).await;
        if let Err(error) = self.arm() {
            tracing::debug!("cannot watch: {error}");
        }
    }

    /// Folders come and go, so each is watched anew, or else the nearest one above it.
    fn arm(&mut self) -> notify::Result<()> {
        // A killed run writes nothing, but lets go of its log.
        if let Some(logs) = &self.logs
            && let Some(id) = logs.ids().into_iter().next().filter(|id| self.awaited.as_ref() != Some(id))
            && let Ok(log) = logs.open(&id)
        {
            self.awaited = Some(id);
            let wake = self.woken.clone();
            if log.is_live() {
                std::thread::spawn(move || {
                    log.outlast();
                    wake.notify_one();
                });
            }
        }
        for folder in &self.folders {
            let Some(nearest) = folder.ancestors().find(|path| path.is_dir()) else { continue };
            let is_small = || folder.read_dir().is_ok_and(|mut entries| entries.nth(MAX_WATCHES).is_none());
            let is_deep = folder.ends_with("features") && is_small();
            self.watcher
                .watch(nearest, if is_deep { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive })?;
        }
        Ok(())
    }
}
