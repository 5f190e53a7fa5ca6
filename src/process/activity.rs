//! Signs that a silent agent is still at work: tools that burn CPU, and files that change.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ignore::{DirEntry, WalkBuilder};
use nix::unistd::Pid;

use super::tree::Process;
use crate::layout::ITERATIONS;

/// Linux counts CPU time in hundredths of a second.
const TICK: Duration = Duration::from_millis(10);

/// The share of one core that counts as work. Servers that only poll or collect garbage stay below it.
const BUSY_SHARE: f64 = 0.05;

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

/// When a workspace last changed, leaving out `.git`, transcripts and ignored folders.
///
/// It reads change times, which a program cannot set as it can modification times. A deletion shows in its folder's.
pub fn last_change(dir: &Path) -> Option<SystemTime> {
    let of_folder = |folder: DirEntry| {
        let inside = folder.path().read_dir().into_iter().flatten().flatten().filter_map(|it| it.metadata().ok());
        inside.filter(|metadata| !metadata.is_dir()).chain(folder.metadata().ok())
    };
    folders(dir)
        .flat_map(of_folder)
        .map(|metadata| UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32))
        .filter(|changed| *changed <= SystemTime::now())
        .max()
}

fn folders(dir: &Path) -> impl Iterator<Item = DirEntry> {
    let counts = |entry: &DirEntry| {
        entry.file_type().is_some_and(|kind| kind.is_dir())
            && entry.file_name() != ".git"
            && !entry.path().ends_with(ITERATIONS)
    };
    WalkBuilder::new(dir).hidden(false).ignore(false).filter_entry(counts).build().flatten()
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
    fn ignored_folders_git_and_transcripts_are_left_out_and_no_more() {
        let outside = tempfile::tempdir().unwrap();
        let dir = outside.path().join("repository");
        for folder in [".git/objects", ".aidd/iterations", "target/debug", "src"] {
            std::fs::create_dir_all(dir.join(folder)).unwrap();
        }
        std::fs::write(dir.join(".gitignore"), "target/\n").unwrap();
        std::fs::write(outside.path().join(".gitignore"), "*\n").unwrap();
        let mut seen: Vec<_> = folders(&dir).skip(1).map(|entry| entry.file_name().to_owned()).collect();
        seen.sort();
        assert_eq!(seen, [".aidd", "src"]);
    }
}
