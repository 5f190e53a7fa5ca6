//! `--notify-command`: hands the events that a person should hear of to a command of theirs.

use std::io::{Seek, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::print;
use super::scrub::scrub;
use crate::config::secrets::Secrets;
use crate::event::{Event, Events, Outcome, Summary};
use crate::process;

const TIMEOUT: Duration = Duration::from_secs(30);
const LONG_WAIT: TimeDelta = TimeDelta::seconds(60);
const QUEUE: usize = 64;

/// Runs the command for one event at a time, beside the run.
pub struct Notifier {
    hook: Arc<Hook>,
    /// `None` says that no more will come.
    queue: mpsc::Sender<Option<Event>>,
    worker: JoinHandle<()>,
}

struct Hook {
    script: String,
    project: String,
    secrets: Arc<Secrets>,
}

#[derive(Serialize)]
struct Message<'a> {
    time: chrono::DateTime<Utc>,
    project: &'a str,
    /// One line, under the name that chat services' webhooks expect.
    text: String,
    #[serde(flatten)]
    event: Event,
}

impl Notifier {
    /// The command's failures are reported to `events`.
    pub fn start(script: String, project: String, secrets: Arc<Secrets>, events: Events) -> Self {
        let (hook, (queue, mut queued)) = (Arc::new(Hook { script, project, secrets }), mpsc::channel(QUEUE));
        let own = hook.clone();
        let worker = tokio::spawn(async move {
            while let Some(Some(event)) = queued.recv().await {
                if let Err(warning) = own.run(event).await {
                    events.warn(warning);
                }
            }
        });
        Self { hook, queue, worker }
    }

    /// A sender whose blocks and long waits also reach the command.
    pub fn watching(&self, events: &Events) -> Events {
        // An outage is waited out in many steps, and is news only once.
        let (queue, is_waiting) = (self.queue.clone(), AtomicBool::new(false));
        events.tap(move |event| {
            let is_news = match event {
                Event::Blocked { .. } => true,
                Event::Waiting { until, .. } => {
                    *until - Utc::now() >= LONG_WAIT && !is_waiting.swap(true, Ordering::Relaxed)
                }
                Event::IterationEnded { outcome, .. } if *outcome != Outcome::Unfinished => {
                    is_waiting.store(false, Ordering::Relaxed);
                    false
                }
                _ => false,
            };
            if is_news {
                let _ = queue.try_send(Some(event.clone()));
            }
        })
    }

    /// Delivers what is queued, for a bounded time, and then the run's end.
    pub async fn finish(mut self, summary: Summary) {
        let drained = async {
            let _ = self.queue.send(None).await;
            let _ = (&mut self.worker).await;
        };
        let _ = tokio::time::timeout(TIMEOUT, drained).await;
        self.worker.abort();
        // The event stream has had its last line.
        if let Err(warning) = self.hook.run(Event::RunEnded(summary)).await {
            print::warn(&self.hook.secrets.mask(&warning));
        }
    }
}

impl Hook {
    async fn run(&self, mut event: Event) -> Result<(), String> {
        scrub(&mut event, &self.secrets);
        let text = match &event {
            Event::Blocked { title, reason, .. } => format!("aidd has blocked \"{title}\". {reason}"),
            Event::Waiting { until, reason } => format!("aidd waits until {}: {reason}", until.format("%H:%M UTC")),
            Event::RunEnded(summary) => format!("aidd has ended with code {}. {}", summary.exit_code, summary.reason),
            _ => String::new(),
        };
        let message = Message { time: Utc::now(), project: &self.project, text: text.replace('\n', " "), event };
        let input = || {
            let mut file = tempfile::tempfile()?;
            writeln!(file, "{}", serde_json::to_string(&message)?)?;
            file.rewind().map(|()| file)
        };
        let failed = |cause: String| format!("--notify-command failed: {cause}");
        let mut command = process::shell(&self.script);
        command.stdin(input().map_err(|error| failed(error.to_string()))?);
        let ended = tokio::time::timeout(TIMEOUT, process::succeed(command)).await;
        ended.unwrap_or_else(|_| Err(format!("it was ended after {} seconds", TIMEOUT.as_secs()))).map_err(failed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notifier(script: String) -> Notifier {
        Notifier::start(script, "shop".into(), Arc::default(), Events::discard())
    }

    #[tokio::test]
    async fn a_long_wait_is_told_once_until_work_has_gone_on() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let notifier = notifier(format!("cat >> '{}'", log.path().display()));
        let events = notifier.watching(&Events::discard());
        let ended = |outcome| {
            let (reason, usage) = (String::new(), Default::default());
            events.emit(Event::IterationEnded { outcome, reason, commit: None, seconds: 1.0, usage });
        };
        let wait = |seconds, reason: &str| {
            events.emit(Event::Waiting { until: Utc::now() + TimeDelta::seconds(seconds), reason: reason.into() });
        };
        wait(5, "short");
        wait(600, "first");
        ended(Outcome::Unfinished);
        wait(900, "still");
        ended(Outcome::Verified);
        wait(600, "second");
        notifier.finish(Summary { reason: "end".into(), ..Summary::default() }).await;
        let told = std::fs::read_to_string(log.path()).unwrap();
        let reason = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["reason"].clone();
        assert_eq!(told.lines().map(reason).collect::<Vec<_>>(), ["first", "second", "end"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_command_that_hangs_is_ended() {
        let warning = notifier("exec sleep 600".into()).hook.run(Event::RunEnded(Summary::default())).await;
        assert_eq!(warning.unwrap_err(), "--notify-command failed: it was ended after 30 seconds");
    }
}
