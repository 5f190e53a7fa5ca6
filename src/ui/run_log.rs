//! The steps of each run as lines of JSON, for reports and live views. What agents say is in the transcripts.
//!
//! A run keeps its log locked, and the kernel ends the lock with the process. So a log that has neither a lock nor an
//! ending is that of a run which was killed.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use super::render::is_chatter;
use crate::event::{Event, Record, Usage};
use crate::files::{self, Error, failed};
use crate::text::head;

const RUNS_KEPT: usize = 200;
const LONGEST_TEXT: usize = 2000;
/// A running iteration's cost is recorded once it has grown by this factor, so that a long one adds few lines.
const METER_STEP: f64 = 1.1;

/// The logs of one project.
#[derive(Clone)]
pub struct RunLogs(PathBuf);

impl RunLogs {
    /// `state` is the project's private folder.
    pub fn of(state: &Path) -> Self {
        Self(state.join("runs"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Newest first.
    pub fn ids(&self) -> Vec<String> {
        let id = |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned());
        let mut ids: Vec<_> = fs::read_dir(&self.0).into_iter().flatten().flatten().filter_map(id).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids
    }

    pub fn open(&self, id: &str) -> Result<RunLog, Error> {
        let path = self.path(id);
        File::open(&path).map(RunLog).map_err(failed("read", &path))
    }

    fn path(&self, id: &str) -> PathBuf {
        self.0.join(format!("{id}.jsonl"))
    }

    /// The log gets its name only once it is locked, so that no reader takes its run for a dead one.
    fn create(&self, id: &str, first_line: &[u8]) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        for old in self.ids().iter().skip(RUNS_KEPT - 1) {
            fs::remove_file(self.path(old))?;
        }
        let mut file = tempfile::Builder::new().prefix(files::TEMP_PREFIX).tempfile_in(&self.0)?;
        file.as_file().lock()?;
        file.write_all(first_line)?;
        Ok(file.persist(self.path(id))?)
    }
}

pub struct RunLog(File);

impl RunLog {
    pub fn is_live(&self) -> bool {
        matches!(self.0.try_lock_shared(), Err(TryLockError::WouldBlock))
    }

    /// Blocks until the run's process is gone.
    pub fn outlast(self) {
        let _ = self.0.lock_shared();
    }

    /// A line that was cut short, or that only a newer aidd understands, is passed over.
    pub fn records(self) -> impl Iterator<Item = Record> {
        let lines = BufReader::with_capacity(64 << 10, self.0).split(b'\n').map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_slice(&line).ok())
    }
}

pub(super) struct Recorder {
    logs: RunLogs,
    file: Option<File>,
    /// What was last recorded of each running iteration's cost.
    metered: HashMap<Option<u64>, Usage>,
}

impl Recorder {
    pub fn new(logs: RunLogs) -> Self {
        Self { logs, file: None, metered: HashMap::new() }
    }

    pub fn write(&mut self, record: &Record) -> Result<(), Error> {
        if !self.is_wanted(record) {
            return Ok(());
        }
        let mut record = record.clone();
        if let Event::Notice { text, .. } | Event::IterationEnded { reason: text, .. } = &mut record.event {
            text.truncate(head(text, LONGEST_TEXT).len());
        }
        let mut write = || {
            let mut line = serde_json::to_vec(&record)?;
            line.push(b'\n');
            match (&record.event, &mut self.file) {
                (Event::RunStarted { run, .. }, file) => *file = Some(self.logs.create(run, &line)?),
                (_, Some(file)) => file.write_all(&line)?,
                (_, None) => {}
            }
            Ok(())
        };
        write().map_err(failed("write a log in", &self.logs.0))
    }

    fn is_wanted(&mut self, Record { iteration, event, .. }: &Record) -> bool {
        match event {
            Event::Usage(now) => {
                let is_due = self.metered.get(iteration).is_none_or(|last| {
                    now.cost.dollars > last.cost.dollars * METER_STEP
                        || now.tokens.total() as f64 > last.tokens.total() as f64 * METER_STEP
                });
                self.metered.extend(is_due.then_some((*iteration, *now)));
                is_due
            }
            Event::IterationEnded { .. } => {
                self.metered.remove(iteration);
                true
            }
            Event::Check { .. } | Event::Nudged { .. } => false,
            event => !is_chatter(event),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(logs: &RunLogs, id: usize) -> Recorder {
        let mut recorder = Recorder::new(logs.clone());
        let event = Event::RunStarted { run: format!("{id:03}"), project: "p".into(), cli: "c".into() };
        recorder.write(&Record { time: Default::default(), iteration: None, job: None, event }).unwrap();
        recorder
    }

    #[test]
    fn chatter_is_left_out_and_the_meter_is_thinned() {
        let dir = tempfile::tempdir().unwrap();
        let logs = RunLogs::of(dir.path());
        let mut recorder = start(&logs, 1);
        for input in 100..130 {
            let usage = Usage { tokens: crate::event::Tokens { input, ..Default::default() }, ..Default::default() };
            for event in [Event::Usage(usage), Event::Text { text: "words".into() }] {
                let time = chrono::DateTime::from_timestamp(input.cast_signed(), 0).unwrap();
                recorder.write(&Record { time, iteration: Some(1), job: None, event }).unwrap();
            }
        }
        let log = logs.open("001").unwrap();
        assert!(log.is_live());
        assert_eq!(log.records().map(|record| record.time.timestamp()).collect::<Vec<_>>(), [0, 100, 111, 123]);
    }

    #[test]
    fn the_oldest_logs_are_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let logs = RunLogs::of(dir.path());
        (1..=RUNS_KEPT + 2).for_each(|id| drop(start(&logs, id)));
        let ids = logs.ids();
        assert_eq!((ids.len(), &*ids[0], &*ids[RUNS_KEPT - 1]), (RUNS_KEPT, "202", "003"));
    }
}
