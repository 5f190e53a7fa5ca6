//! The foot of a terminal: a line for each busy job, and the progress bar.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use chrono::{DateTime, Utc};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::render::{Entry, duration, progress};
use crate::event::{Event, Record};
use crate::text::headline;

/// A line is cut again, to the width of the terminal.
const WIDEST: usize = 500;

pub(super) struct Live {
    foot: MultiProgress,
    bar: Option<ProgressBar>,
    /// By job, with the iteration: a job starts its next one while the last is still being merged.
    working: BTreeMap<Option<u32>, (Option<u64>, ProgressBar)>,
    waiting: BTreeMap<Option<u32>, ProgressBar>,
}

impl Live {
    pub fn new() -> Self {
        let foot = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        Self { foot, bar: None, working: BTreeMap::new(), waiting: BTreeMap::new() }
    }

    /// Runs `print` with the foot out of its way.
    pub fn above(&self, print: impl FnOnce()) {
        self.foot.suspend(print);
    }

    pub fn update(&mut self, record: &Record, prefix: &str, entry: Option<&Entry>) {
        if !matches!(record.event, Event::Notice { .. } | Event::Progress { .. }) {
            self.waiting.remove(&record.job);
        }
        match &record.event {
            Event::Progress { done, blocked, total: total @ 1.. } => {
                let style = || style("{bar:30.green/dim} {wide_msg}").progress_chars("━╸─");
                let bar = self.bar.get_or_insert_with(|| self.foot.add(ProgressBar::new(0).with_style(style())));
                bar.set_length(*total as u64);
                bar.set_position(*done as u64);
                bar.set_message(progress(*done, *blocked, *total));
            }
            Event::IterationStarted { mode, feature, .. } => {
                self.waiting.remove(&None);
                let work = headline(feature.as_deref().unwrap_or(mode.name()), 30);
                let line = self.clock(format!("{prefix}{work}"), record.time, "starting");
                self.working.insert(record.job, (record.iteration, line));
            }
            Event::Waiting { until, reason } => {
                let line = self.clock(format!("{prefix}waiting"), *until, reason);
                self.waiting.insert(record.job, line);
            }
            Event::IterationEnded { .. } => self.working.retain(|_, (iteration, _)| *iteration != record.iteration),
            Event::RunEnded(_) => {
                self.working.clear();
                self.waiting.clear();
                self.bar = None;
            }
            Event::Usage(_) | Event::ToolResult { .. } | Event::Progress { .. } => {}
            _ => {
                if let Some(((_, line), entry)) = self.working.get(&record.job).zip(entry) {
                    line.set_message(format!("[{}] {}", entry.tag, headline(&entry.text, WIDEST)));
                }
            }
        }
    }

    /// A line that shows, once a second, how far `moment` is from now.
    fn clock(&self, label: String, moment: DateTime<Utc>, message: &str) -> ProgressBar {
        let counts_down = moment > Utc::now();
        let style = style("{prefix:.bold} {clock} {wide_msg:.dim}").with_key(
            "clock",
            move |_: &ProgressState, out: &mut dyn Write| {
                let past = (Utc::now() - moment).as_seconds_f64().round();
                let _ = out.write_str(&duration(if counts_down { -past } else { past }));
            },
        );
        let line =
            ProgressBar::no_length().with_style(style).with_prefix(label).with_message(headline(message, WIDEST));
        let line = self.foot.insert_from_back(usize::from(self.bar.is_some()), line);
        line.enable_steady_tick(Duration::from_secs(1));
        line
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}
