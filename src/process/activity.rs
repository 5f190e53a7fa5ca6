//! Signs that a silent agent is still at work: tools that burn CPU, and files that change.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ignore::{DirEntry, WalkBuilder};
use nix::unistd::Pid;
use notify::{Config, EventKindMask, PathOp, RecommendedWatcher, Watcher};

use super::tree::Process;
use crate::layout::ITERATIONS;

/// Linux counts CPU time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);

/// The share of one core that counts as work. Servers that only poll or collect garbage stay below it.
const BUSY_SHARE: f64 = 0.05;

/// Watches are shared with the user's other programs, so a tree with more folders is scanned instead.
const MAX_WATCHES: usize = 4096;

/// Compares each sample of some processes' CPU time with the one before.
#[derive(Default)]
pub struct CpuMeter(HashMap<Pid, u64>);

impl CpuMeter {
    /// Whether `processes` were busy in the `interval` since the last sample.
    pub fn sample(&mut self, processes: impl IntoIterator<Item = Process>, interval: Duration) -> bool {
        let now: HashMap<_, _> = processes.into_iter().map(|process| (process.pid, process.ticks)).collect();
        let used: u64 = now.iter().map(|(pid, ticks)| ticks.saturating_sub(*self.0.get(pid).unwrap_or(&0))).sum();
        self.0 = now;
        // A single tick may be no more than rounding.
        used > 1 && used as f64 >= BUSY_SHARE * interval.div_duration_f64(TICK)
    }
}

/// Tells when a workspace last changed, leaving out `.git`, transcripts and ignored folders.
///
/// It works on a thread of its own, which ends when this is dropped. Folders made later are not entered, so start a
/// new watch after each change.
pub struct FileWatch {
    latest: Arc<Latest>,
    _alive: mpsc::Sender<()>,
}

/// Microseconds since 1970.
#[derive(Default)]
struct Latest(AtomicU64);

impl Latest {
    fn note(&self, time: SystemTime) {
        let micros = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        self.0.fetch_max(micros as u64, Ordering::Relaxed);
    }
}

impl FileWatch {
    /// Where the system gives no watches, the tree is scanned every `rescan`.
    pub fn start(dir: &Path, rescan: Duration) -> Self {
        let (alive, dropped) = mpsc::channel();
        let latest = Arc::<Latest>::default();
        let (dir, shared) = (dir.to_owned(), latest.clone());
        let follow = move || {
            let watcher = watch(&dir, shared.clone());
            scan(&dir, &shared, &dropped);
            while watcher.is_none() && dropped.recv_timeout(rescan) == Err(RecvTimeoutError::Timeout) {
                scan(&dir, &shared, &dropped);
            }
            let _ = dropped.recv();
        };
        if let Err(error) = std::thread::Builder::new().spawn(follow) {
            tracing::warn!("cannot watch files: {error}");
        }
        Self { latest, _alive: alive }
    }

    /// How long ago the last change was, even if that was before the watch began.
    pub fn unchanged_for(&self) -> Duration {
        let latest = UNIX_EPOCH + Duration::from_micros(self.latest.0.load(Ordering::Relaxed));
        latest.elapsed().unwrap_or(Duration::MAX)
    }
}

fn entries(dir: &Path) -> impl Iterator<Item = DirEntry> {
    let counts = |entry: &DirEntry| entry.file_name() != ".git" && !entry.path().ends_with(ITERATIONS);
    WalkBuilder::new(dir).hidden(false).require_git(false).filter_entry(counts).build().flatten()
}

fn watch(dir: &Path, latest: Arc<Latest>) -> Option<RecommendedWatcher> {
    let folders = entries(dir).filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir()));
    let folders: Vec<PathBuf> = folders.take(MAX_WATCHES + 1).map(DirEntry::into_path).collect();
    if folders.len() > MAX_WATCHES {
        return None;
    }
    let changed = move |event: notify::Result<notify::Event>| {
        if event.is_ok() {
            latest.note(SystemTime::now());
        }
    };
    let mut watcher = RecommendedWatcher::new(changed, Config::default().with_event_kinds(EventKindMask::CORE)).ok()?;
    watcher.update_paths(folders.into_iter().map(PathOp::watch_non_recursive).collect()).ok()?;
    Some(watcher)
}

/// Reads change times, which a program cannot set as it can modification times.
fn scan(dir: &Path, latest: &Latest, dropped: &Receiver<()>) {
    let wanted = entries(dir).take_while(|_| dropped.try_recv() == Err(TryRecvError::Empty));
    for metadata in wanted.filter_map(|entry| entry.metadata().ok()) {
        let changed = UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        if changed <= SystemTime::now() {
            latest.note(changed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idling_is_not_work() {
        let pid = Pid::from_raw(2);
        let process = |ticks| [Process { pid, detached: true, ticks }];
        let (mut meter, interval) = (CpuMeter::default(), Duration::from_secs(5));
        assert!(meter.sample(process(400), interval));
        assert!(!meter.sample(process(410), interval));
        assert!(meter.sample(process(500), interval));
        assert!(!meter.sample([], interval));
    }

    #[test]
    fn ignored_folders_git_and_transcripts_are_left_out() {
        let dir = tempfile::tempdir().unwrap();
        for folder in [".git/objects", ".aidd/iterations", "target/debug", "src"] {
            std::fs::create_dir_all(dir.path().join(folder)).unwrap();
        }
        std::fs::write(dir.path().join(".gitignore"), "target/\n").unwrap();
        let mut seen: Vec<_> = entries(dir.path()).skip(1).map(|entry| entry.file_name().to_owned()).collect();
        seen.sort();
        assert_eq!(seen, [".aidd", ".gitignore", "src"]);
    }
}
