//! Background tasks. They go on between turns, and end when the toolbox closes.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::shell::{GRACE, Running, describe, with_notes};
use super::{Call, Error, OUTPUT_LIMIT, Output, Toolbox, fail};
use crate::policy::Action;
use crate::process::Child;
use crate::text::headline;

/// The oldest finished task makes room for a new one.
const MAX_TASKS: usize = 32;

#[derive(Default)]
pub struct Tasks {
    tasks: Mutex<BTreeMap<u64, Arc<Task>>>,
    /// Finished commands, which may have left a daemon behind that writes elsewhere.
    leftovers: Mutex<Vec<Child>>,
    closing: CancellationToken,
}

struct Task {
    command: String,
    started: Instant,
    unread: Mutex<Capture>,
    printed: Notify,
    /// How it ended, once it has.
    ending: OnceLock<String>,
    ended: CancellationToken,
    stop: CancellationToken,
    /// Its processes are gone, daemons included.
    gone: CancellationToken,
}

impl Task {
    fn status(&self) -> String {
        self.ending.get().cloned().unwrap_or_else(|| format!("Running for {} s.", self.started.elapsed().as_secs()))
    }

    async fn watch(&self, mut running: Running) {
        let receive = |bytes: &[u8]| {
            self.unread.lock().push(bytes);
            self.printed.notify_waiters();
        };
        let follow = async {
            let status = running.finish(receive).await;
            running.drain(receive).await;
            let _ = self.ending.set(describe(status));
            self.ended.cancel();
        };
        self.stop.run_until_cancelled(follow).await;
        self.stop.cancelled().await;
        running.end(receive).await;
        let _ = self.ending.set("Stopped.".into());
        self.ended.cancel();
        self.gone.cancel();
    }

    async fn end(&self) {
        self.stop.cancel();
        self.gone.cancelled().await;
    }
}

impl Tasks {
    /// Lets a command go on in the background, and returns its number.
    pub fn adopt(&self, command: &str, running: Running, tools: &Toolbox) -> Result<u64, Error> {
        let mut tasks = self.tasks.lock();
        let id = tasks.keys().last().map_or(1, |last| last + 1);
        if tasks.len() >= MAX_TASKS {
            let Some((&oldest, task)) = tasks.iter().find(|(_, task)| task.ended.is_cancelled()) else {
                return fail(format!("It was ended, because {MAX_TASKS} tasks are running already. Stop some."));
            };
            task.stop.cancel();
            tasks.remove(&oldest);
        }
        let task = Arc::new(Task {
            command: headline(command, 120),
            started: Instant::now(),
            unread: Mutex::new(Capture::new(OUTPUT_LIMIT, tools.spills.clone())),
            printed: Notify::new(),
            ending: OnceLock::new(),
            ended: CancellationToken::new(),
            stop: self.closing.child_token(),
            gone: CancellationToken::new(),
        });
        tasks.insert(id, task.clone());
        tokio::spawn(async move { task.watch(running).await });
        Ok(id)
    }

    pub fn any_running(&self) -> bool {
        self.tasks.lock().values().any(|task| !task.ended.is_cancelled())
    }

    /// Even a command that has ended may have left a daemon.
    pub fn may_have_processes(&self) -> bool {
        self.tasks.lock().values().any(|task| !task.gone.is_cancelled())
            || self.leftovers.lock().iter_mut().any(|child| !child.is_gone())
    }

    pub fn keep_until_gone(&self, child: Child) {
        let mut leftovers = self.leftovers.lock();
        leftovers.retain_mut(|child| !child.is_gone());
        leftovers.push(child);
    }

    pub async fn close(&self) {
        self.closing.cancel();
        let (tasks, mut leftovers) =
            (std::mem::take(&mut *self.tasks.lock()), std::mem::take(&mut *self.leftovers.lock()));
        futures_util::future::join_all(leftovers.iter_mut().map(|child| child.end(GRACE))).await;
        for task in tasks.values() {
            task.end().await;
        }
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    action: Verb,
    id: Option<u64>,
    wait: Option<u64>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Verb {
    List,
    #[serde(alias = "status")]
    Output,
    Stop,
}

pub async fn run(call: Call<'_>) -> Result<Output, Error> {
    let Arguments { action, id, wait } = call.parse()?;
    call.permit(Action::Look).await?;
    let tasks = call.tools.tasks.tasks.lock().clone();
    if action == Verb::List {
        let lines: Vec<_> =
            tasks.iter().map(|(id, task)| format!("{id}. {} {}", task.status(), task.command)).collect();
        return Ok(if lines.is_empty() { "There are no tasks.".into() } else { lines.join("\n") }.into());
    }
    let Some(task) = id.and_then(|id| tasks.get(&id)) else {
        return fail(format!("id must be that of a task: {:?}.", tasks.keys()));
    };
    if action == Verb::Stop {
        task.end().await;
    } else if let Some(seconds) = wait {
        let follow = async {
            while task.ended.run_until_cancelled(task.printed.notified()).await.is_some() {
                (call.printed)();
            }
        };
        let _ = call.unless_interrupted(tokio::time::timeout(Duration::from_secs(seconds), follow)).await?;
    }
    let text = task.unread.lock().take();
    Ok(with_notes(text, &[format!("[{}]", task.status())]).into())
}
