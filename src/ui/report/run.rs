//! One run, as its log tells it.

use std::collections::VecDeque;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::backend::Cli;
use crate::event::{Cost, Event, Level, Mode, Outcome, Record, Summary, Usage};
use crate::ui::run_log::RunLog;
use crate::ui::words::{clean, line, moment};

const MESSAGES_KEPT: usize = 100;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    /// With exit code 0.
    Ended,
    Failed,
    /// It is gone, and never said why.
    #[default]
    Killed,
}

#[derive(Default, Serialize)]
pub struct Run {
    pub id: String,
    pub cli: String,
    pub state: State,
    /// What it is doing or why it ended, as a sentence.
    pub reason: String,
    pub exit_code: Option<u8>,
    pub started: DateTime<Utc>,
    pub seconds: f64,
    pub usage: Usage,
    pub iterations: Vec<Iteration>,
    /// The latest notices.
    pub messages: VecDeque<Message>,
    /// Features done and all features, over time.
    #[serde(skip)]
    pub progress: Vec<(DateTime<Utc>, usize, usize)>,
    #[serde(skip)]
    pub summary: Summary,
}

#[derive(Clone, Serialize)]
pub struct Iteration {
    pub number: u64,
    pub job: Option<u32>,
    pub mode: Mode,
    pub feature: Option<String>,
    pub title: String,
    pub attempt: u32,
    pub cli: String,
    pub model: Option<String>,
    pub started: DateTime<Utc>,
    pub seconds: f64,
    /// `None` while it runs, or if the run was killed meanwhile.
    pub outcome: Option<Outcome>,
    pub reason: String,
    pub commit: Option<String>,
    /// An attempt's includes that of its review.
    pub usage: Usage,
}

#[derive(Serialize)]
pub struct Message {
    time: DateTime<Utc>,
    level: Level,
    text: String,
}

impl Run {
    pub fn read(log: RunLog) -> Option<Self> {
        let is_live = log.is_live();
        Self::replay(log.records(), is_live)
    }

    fn replay(mut records: impl Iterator<Item = Record>, is_live: bool) -> Option<Self> {
        let Record { time: started, event: Event::RunStarted { run: id, cli, .. }, .. } = records.next()? else {
            return None;
        };
        let (mut run, mut last) = (Self { id, cli, started, ..Self::default() }, started);
        for record in records {
            last = record.time;
            run.take(record);
        }
        match run.exit_code {
            Some(code) => run.state = if code == 0 { State::Ended } else { State::Failed },
            None if is_live => (run.state, last) = (State::Running, Utc::now()),
            None => {
                let last = moment(last);
                run.reason =
                    format!("The run was killed; it was last heard of on {last}. The next one resumes its work.");
            }
        }
        run.seconds = (last - started).as_seconds_f64();
        for it in run.iterations.iter_mut().filter(|it| it.outcome.is_none()) {
            it.seconds = (last - it.started).as_seconds_f64();
            // A live agent that has reported nothing has spent nothing yet, unless it is one that never reports.
            if it.usage == Usage::default() && (run.state != State::Running || it.cli == Cli::Command.name()) {
                it.usage.cost = Cost::UNKNOWN;
            }
        }
        // Only a run that came to its own end has added up its iterations.
        if run.usage == Usage::default() {
            let counted = run.iterations.iter().filter(|it| it.mode != Mode::Review || it.outcome.is_none());
            counted.for_each(|it| run.usage += it.usage);
        }
        Some(run)
    }

    fn take(&mut self, Record { time, iteration: number, job, event }: Record) {
        let own = |it: &&mut Iteration| Some(it.number) == number;
        match event {
            Event::IterationStarted { mode, feature, title, attempt, cli, model } => {
                self.reason.clear();
                self.iterations.push(Iteration {
                    number: number.unwrap_or_default(),
                    title: line(&title),
                    started: time,
                    seconds: 0.0,
                    outcome: None,
                    reason: String::new(),
                    commit: None,
                    usage: Usage::default(),
                    job,
                    mode,
                    feature,
                    attempt,
                    cli,
                    model,
                });
            }
            Event::Usage(usage) => self.iterations.iter_mut().rfind(own).into_iter().for_each(|it| it.usage = usage),
            Event::IterationEnded { outcome, reason, commit, seconds, usage } => {
                let mut earlier = self.iterations.iter_mut();
                let Some(it) = earlier.rfind(own) else { return };
                (it.outcome, it.reason, it.commit) = (Some(outcome), clean(&reason), commit);
                (it.seconds, it.usage) = (seconds, usage);
                if it.mode == Mode::Review
                    && let Some(attempt) = earlier.rfind(|other| other.outcome.is_none() && other.feature == it.feature)
                {
                    attempt.usage += usage;
                }
            }
            Event::Progress { done, total, .. } => self.progress.push((time, done, total)),
            Event::Waiting { until, reason } => {
                self.reason = format!("Waiting until {}: {}", moment(until), line(&reason))
            }
            Event::Notice { level, text } => {
                self.messages.truncate(MESSAGES_KEPT - 1);
                self.messages.push_front(Message { time, level, text: clean(&text) });
            }
            Event::RunEnded(summary) => {
                (self.reason, self.exit_code) = (clean(&summary.reason), Some(summary.exit_code));
                (self.usage, self.summary) = (summary.usage, summary);
            }
            _ => {}
        }
    }

    /// The iterations that are under way.
    pub fn working(&self) -> impl Iterator<Item = &Iteration> {
        self.iterations.iter().filter(|it| self.state == State::Running && it.outcome.is_none())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_run_that_was_cut_short_costs_what_its_iterations_did_with_each_review_counted_once() {
        let usage = |dollars| json!({"cost": {"dollars": dollars, "basis": "reported"}});
        let start = |number, mode| json!({"type": "iteration_started", "iteration": number, "mode": mode, "title": "", "attempt": 1, "cli": ""});
        let end = |number, dollars| {
            json!({"type": "iteration_ended", "iteration": number, "outcome": "approved", "reason": "", "seconds": 1,
                "usage": usage(dollars)})
        };
        let meter = |number, dollars| json!({"type": "usage", "iteration": number, "cost": usage(dollars)["cost"]});
        let begin = json!({"type": "run_started", "run": "r", "project": "", "cli": ""});
        let events =
            [begin, start(1, "coding"), meter(1, 2.0), start(2, "review"), meter(2, 0.5), end(2, 1.0), end(1, 3.0)];
        let record = |mut event: Value| {
            event["time"] = "2030-01-01T00:00:00Z".into();
            serde_json::from_value(event).unwrap()
        };
        for (count, dollars) in [(3, 2.0), (5, 2.5), (6, 3.0), (7, 3.0)] {
            let run = Run::replay(events[..count].iter().cloned().map(record), false).unwrap();
            assert_eq!(run.usage.cost.dollars, dollars);
            assert!(run.state == State::Killed);
        }

        let mut failure = json!(Summary { exit_code: 1, ..Summary::default() });
        failure["type"] = "run_ended".into();
        let failed = Run::replay(events.into_iter().chain([failure]).map(record), false).unwrap();
        assert_eq!(failed.usage.cost.dollars, 3.0);
    }
}
