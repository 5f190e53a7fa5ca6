//! The one place where a run's events are masked and handed to its views.

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::console::{self, Console};
use super::render::{Detail, is_chatter, render};
use super::run_log::{Recorder, RunLogs};
use super::scrub::{mask, scrub};
use super::transcript::Transcripts;
use crate::config::secrets::Secrets;
use crate::event::{Event, Events, Level, Record, Summary};

/// More lines or kilobytes of an agent's plain output than this in a second are a flood, which nobody could read.
const FLOOD: usize = 500;

pub struct Options {
    /// Print events as JSON lines in place of the console.
    pub json: bool,
    /// Whether transcripts are rid of escape codes and redraws. What is printed always is.
    pub clean: bool,
    pub secrets: Arc<Secrets>,
    /// The folder of transcripts.
    pub iterations: PathBuf,
    /// The project's private folder, which holds the run's log and guards its transcripts.
    pub state: PathBuf,
    pub jobs: u32,
}

pub struct Output(Arc<Mutex<Views>>);

impl Output {
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Mutex::new(Views {
            console: (!options.json).then(|| Console::new(options.jobs > 1)),
            transcripts: Transcripts::new(options.iterations, Some(options.state.join("transcripts"))),
            recorder: Recorder::new(RunLogs::of(&options.state)),
            secrets: options.secrets,
            clean: options.clean,
            second: 0,
            lines: 0,
            warned: false,
        })))
    }

    pub fn events(&self) -> Events {
        let views = self.0.clone();
        Events::new(move |record| views.lock().take(record))
    }

    /// Ends the log of a run that an error cut short, so that it is not taken for a killed one. Prints nothing.
    pub fn record_failure(&self, summary: Summary) {
        let mut views = self.0.lock();
        let mut event = Event::RunEnded(summary);
        scrub(&mut event, &views.secrets);
        let _ = views.recorder.write(&Record { time: chrono::Utc::now(), iteration: None, job: None, event });
    }
}

struct Views {
    console: Option<Console>,
    transcripts: Transcripts,
    recorder: Recorder,
    secrets: Arc<Secrets>,
    clean: bool,
    /// The current second, and the lines of plain output in it.
    second: i64,
    lines: usize,
    /// Whether the user knows that transcripts cannot be written.
    warned: bool,
}

impl Views {
    fn take(&mut self, mut record: Record) {
        if matches!(record.event, Event::TextDelta { .. }) {
            return;
        }
        let flood = self.is_flood(&record);
        // Cleaning a line costs more than reading it, so one that no view wants is only counted.
        if let (true, Some(console)) = (flood, &mut self.console)
            && self.transcripts.leaves_out(&record)
        {
            return console.skip();
        }
        let uncleaned = (!self.clean).then(|| {
            let mut record = record.clone();
            mask(&mut record.event, &self.secrets);
            record
        });
        scrub(&mut record.event, &self.secrets);
        let written = self.transcripts.write(uncleaned.as_ref().unwrap_or(&record), flood);
        let written = written.and(self.recorder.write(&record));
        if !is_chatter(&record.event) {
            for entry in render(&record, Detail::Short) {
                tracing::info!(iteration = record.iteration, job = record.job, "{entry}");
            }
        }
        match &mut self.console {
            Some(console) if flood => console.skip(),
            Some(console) => console.show(&record),
            None => console::print_json(&record),
        }
        if let Err(error) = written
            && !std::mem::replace(&mut self.warned, true)
        {
            let text = format!("{error}; the run goes on, but its records will have gaps");
            self.take(Record { iteration: None, event: Event::Notice { level: Level::Warning, text }, ..record });
        }
    }

    fn is_flood(&mut self, record: &Record) -> bool {
        if self.second != record.time.timestamp() || matches!(record.event, Event::IterationStarted { .. }) {
            (self.second, self.lines) = (record.time.timestamp(), 0);
        }
        let Event::Output { text, .. } = &record.event else { return false };
        let is_flood = self.lines >= FLOOD;
        self.lines = self.lines.saturating_add(1 + text.len() / 1000);
        is_flood
    }
}
