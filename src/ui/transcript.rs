//! The files of an iteration: `NNN.log` to read, and `NNN.jsonl` with the backend's own JSON.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use chrono::Timelike;
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

use super::render::{Detail, is_chatter, render};
use super::shelter::Shelter;
use crate::event::{Event, Record};
use crate::files::{self, Error, failed};

/// How much of an agent's floods a transcript keeps, so that one stuck in a loop cannot fill the disk.
const MOST_FLOOD_BYTES: usize = 100 << 20;

pub fn transcript_path(iterations: &Path, number: u64) -> PathBuf {
    iterations.join(format!("{number:03}.log"))
}

/// Opens for reading too. The folder is within an agent's reach, so the name may be a link or a pipe.
pub(super) fn open_transcript(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    options.read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)
}

/// The highest number that has a transcript.
pub fn last_iteration(iterations: &Path) -> Result<Option<u64>, Error> {
    let entries = match fs::read_dir(iterations) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(failed("list", iterations))?,
    };
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".log")?.parse::<u32>().ok();
    Ok(entries.flatten().filter_map(number).max().map(u64::from))
}

/// Gives a run's iterations their numbers: each is at least the one asked for, and the first follows those on disk.
pub fn iteration_claimer(iterations: PathBuf) -> impl Fn(u64) -> Result<u64, Error> {
    let is_first = Cell::new(true);
    move |at_least| {
        let on_disk = if is_first.replace(false) { last_iteration(&iterations)? } else { None };
        claim(&iterations, at_least.max(on_disk.unwrap_or(0) + 1))
    }
}

/// Creates the first free transcript from `number` on, and returns its number.
fn claim(iterations: &Path, mut number: u64) -> Result<u64, Error> {
    prepare(iterations).map_err(failed("create", iterations))?;
    loop {
        let path = transcript_path(iterations, number);
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            other => return other.map(|_| number).map_err(failed("create", &path)),
        }
    }
}

/// Makes the folder, which keeps itself out of git.
fn prepare(iterations: &Path) -> io::Result<()> {
    let ignore = iterations.join(".gitignore");
    if fs::symlink_metadata(&ignore).is_ok_and(|found| found.len() > 0) {
        return Ok(());
    }
    fs::create_dir_all(iterations)?;
    fs::write(ignore, "*\n")
}

pub(super) struct Transcripts {
    folder: PathBuf,
    shelter: Option<Shelter>,
    /// The iterations that have started and not ended.
    running: BTreeMap<u64, Transcript>,
}

#[derive(Default)]
struct Transcript {
    log: Option<Log>,
    raw: Option<Log>,
    /// Bytes that came in floods, and lines of them dropped since the last entry.
    flooded: usize,
    dropped: u64,
}

impl Transcripts {
    pub fn new(folder: PathBuf, shelter: Option<PathBuf>) -> Self {
        Self { shelter: shelter.map(|dir| Shelter::new(dir, folder.clone())), folder, running: BTreeMap::new() }
    }

    /// For a line of a flood: true if its transcript has had its fill of those, and has only counted it.
    pub fn leaves_out(&mut self, record: &Record) -> bool {
        record.iteration.and_then(|number| self.running.get_mut(&number)).is_some_and(Transcript::leaves_out)
    }

    /// A line that is part of a `flood` may wait for the next record to be flushed.
    pub fn write(&mut self, record: &Record, flood: bool) -> Result<(), Error> {
        let Some(number) = record.iteration else { return Ok(()) };
        let mut passing = Transcript::default();
        let transcript = match record.event {
            Event::IterationStarted { .. } => self.running.entry(number).or_default(),
            _ => self.running.get_mut(&number).unwrap_or(&mut passing),
        };
        let written = transcript.write(&self.folder, number, record, flood);
        match (&record.event, &mut self.shelter) {
            (Event::IterationStarted { .. }, Some(shelter)) => shelter.open(),
            (Event::IterationEnded { .. }, shelter) => {
                let ended = self.running.remove(&number).into_iter().flat_map(|it| [it.log, it.raw]).flatten();
                if let Some(shelter) = shelter {
                    shelter.update(ended.map(|log| log.path));
                }
            }
            _ => {}
        }
        written.map_err(|source| Error::Io { action: "write", path: transcript_path(&self.folder, number), source })
    }
}

impl Transcript {
    fn leaves_out(&mut self) -> bool {
        let is_full = self.flooded > MOST_FLOOD_BYTES;
        self.dropped += u64::from(is_full);
        is_full
    }

    fn write(&mut self, folder: &Path, number: u64, record: &Record, flood: bool) -> io::Result<()> {
        if let (true, Event::Output { text, .. }) = (flood, &record.event) {
            self.flooded = self.flooded.saturating_add("00:00:00 [ASSISTANT] \n".len() + text.len());
            if self.leaves_out() {
                return Ok(());
            }
        }
        let (slot, extension) = match record.event {
            Event::Raw { .. } => (&mut self.raw, "jsonl"),
            _ => (&mut self.log, "log"),
        };
        let Log { file, .. } = match slot {
            Some(log) => log,
            None => slot.insert(Log::open(folder, transcript_path(folder, number).with_extension(extension))?),
        };
        match &record.event {
            Event::Raw { line } => writeln!(file, "{}", line.trim_end())?,
            Event::IterationStarted { .. } => writeln!(file, "{}", record.time.format("%Y-%m-%d, times in UTC"))?,
            _ if self.dropped > 0 => {
                writeln!(file, "[{} lines of a flood left out]", std::mem::take(&mut self.dropped))?
            }
            _ => {}
        }
        let time = record.time.time();
        for entry in render(record, Detail::Full) {
            writeln!(file, "{:02}:{:02}:{:02} {entry}", time.hour(), time.minute(), time.second())?;
        }
        if !flood {
            file.flush()?;
        }
        if !is_chatter(&record.event) {
            self.log.iter_mut().chain(&mut self.raw).try_for_each(|log| log.put_back(folder))?;
        }
        Ok(())
    }
}

struct Log {
    path: PathBuf,
    file: BufWriter<File>,
}

impl Log {
    fn open(folder: &Path, path: PathBuf) -> io::Result<Self> {
        prepare(folder)?;
        let file = open_transcript(File::options().append(true).create(true), &path)?;
        Ok(Self { path, file: BufWriter::with_capacity(64 << 10, file) })
    }

    /// Writes the file again from its open descriptor, if it was deleted or replaced.
    fn put_back(&mut self, folder: &Path) -> io::Result<()> {
        let mut open = self.file.get_ref();
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        if fs::symlink_metadata(&self.path).map(identity).ok() == Some(identity(open.metadata()?)) {
            return Ok(());
        }
        prepare(folder)?;
        let mut copy = tempfile::Builder::new().prefix(files::TEMP_PREFIX).tempfile_in(folder)?;
        copy.as_file().set_permissions(open.metadata()?.permissions())?;
        open.rewind()?;
        io::copy(&mut open, copy.as_file_mut())?;
        *self.file.get_mut() = copy.persist(&self.path)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Mode, Outcome};

    #[test]
    fn numbers_go_on_past_999_and_never_overwrite() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("a/iterations");
        assert_eq!(iteration_claimer(folder.clone())(1).unwrap(), 1);
        assert_eq!(fs::read_to_string(folder.join(".gitignore")).unwrap(), "*\n");
        fs::write(folder.join("999.log"), "old").unwrap();
        assert_eq!(iteration_claimer(folder.clone())(1).unwrap(), 1000);
        assert_eq!(claim(&folder, 999).unwrap(), 1001);
        assert_eq!(iteration_claimer(folder.clone())(1).unwrap(), 1002);
        assert_eq!(fs::read_to_string(folder.join("999.log")).unwrap(), "old");
    }

    #[test]
    fn an_endless_flood_is_cut_with_a_note() {
        let dir = tempfile::tempdir().unwrap();
        let mut transcript = Transcript { flooded: MOST_FLOOD_BYTES - 30, ..Default::default() };
        for (text, flood) in [("a", true), ("b", true), ("c", true), ("end", false)] {
            let event = Event::Output { text: text.into(), stderr: false };
            let record = Record { time: Default::default(), iteration: Some(1), job: None, event };
            transcript.write(dir.path(), 1, &record, flood).unwrap();
        }
        let log = "00:00:00 [ASSISTANT] a\n[2 lines of a flood left out]\n00:00:00 [ASSISTANT] end\n";
        assert_eq!(fs::read_to_string(dir.path().join("001.log")).unwrap(), log);
    }

    #[test]
    fn deleted_files_are_written_back_and_closed_at_the_end() {
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("iterations");
        let mut transcripts = Transcripts::new(folder.clone(), None);
        let mut write = |event| {
            transcripts
                .write(&Record { time: Default::default(), iteration: Some(1), job: None, event }, false)
                .unwrap();
        };
        let (title, cli) = ("Title".to_owned(), "command".to_owned());
        write(Event::IterationStarted { mode: Mode::Todo, feature: None, title, attempt: 1, cli, model: None });
        write(Event::Raw { line: "{}".into() });
        fs::remove_dir_all(&folder).unwrap();
        write(Event::Text { text: "gone".into() });
        write(Event::Nudged { text: "hello".into() });
        write(Event::Raw { line: "[]".into() });
        let (reason, usage) = ("no".to_owned(), Default::default());
        write(Event::IterationEnded { outcome: Outcome::Rejected, reason, commit: None, seconds: 2.0, usage });
        write(Event::Text { text: "late".into() });

        let log = "1970-01-01, times in UTC\n00:00:00 [ITERATION] 001 todo: Title (command)\n00:00:00 [ASSISTANT] gone\n\
            00:00:00 [NUDGE] hello\n00:00:00 [REJECTED] no (2s)\n00:00:00 [ASSISTANT] late\n";
        assert_eq!(fs::read_to_string(folder.join("001.log")).unwrap(), log);
        assert_eq!(fs::read_to_string(folder.join("001.jsonl")).unwrap(), "{}\n[]\n");
        assert!(folder.join(".gitignore").exists() && transcripts.running.is_empty());
    }
}
