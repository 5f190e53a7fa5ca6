//! The supervisor and the backends, with shell scripts for agents.

mod binary;
mod failures;
mod fuzz;
mod protocols;
mod supervision;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aidd::backend::{self, Backend, Cli, External, Finish, Task, Timeouts};
use aidd::event::{Event, Events};
use aidd::process::Cancel;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use tokio::sync::mpsc;

use crate::support::World;

/// One CLI of each dialect. Kilo's is OpenCode's.
const CLIS: [Cli; 4] = [Cli::ClaudeCode, Cli::Codex, Cli::Opencode, Cli::Gemini];

const FAKES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/backends/fakes");
const PROMPT: &str = "Build the thing.";
const SHORT: Duration = Duration::from_secs(1);

/// Starts a plain child, one in its own session and one that ignores SIGTERM, and waits until they run.
const SPAWN_CHILDREN: &str = r#"
    note='echo $$ >> "$SCRATCH/pids"; exec sleep 600'
    sh -c "$note" & setsid sh -c "$note" & sh -c "trap '' TERM; $note" &
    until [ "$(cat "$SCRATCH/pids" 2> /dev/null | wc -l)" -eq 3 ]; do sleep 0.01; done
"#;

/// One supervised run. No timer is short unless a test makes it so.
struct Trial {
    world: World,
    backend: Box<dyn Backend>,
    task: Task,
    timeouts: Timeouts,
    cancel: Cancel,
    seen: Arc<Mutex<Vec<Event>>>,
}

impl Trial {
    /// `script` is the whole agent for `command`, and each turn of the fake for the others.
    fn new(cli: Cli, script: &str) -> Self {
        let world = World::new();
        let backend = match cli {
            Cli::Command => backend::external(cli, Some(script), Arc::default()).unwrap(),
            _ => Box::new(External { cli, program: format!("{FAKES}/agent").into(), prices: Arc::default() }),
        };
        let [path, scratch] = [&world.bin, &world.scratch].map(|dir| dir.to_str().unwrap());
        let env = [("PATH", path), ("SCRATCH", scratch), ("TURN", script)];
        let task = Task {
            prompt: PROMPT.into(),
            dir: world.project.clone(),
            model: Some("claude-sonnet-4-5".into()),
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
        };
        let timeouts = Timeouts { wall: 120 * SHORT, wall_is_hard: true, idle: Duration::ZERO, nudge: Duration::ZERO };
        Self { world, backend, task, timeouts, cancel: Cancel::default(), seen: Arc::default() }
    }

    async fn run(&self) -> Finish {
        self.run_reacting(|_, _| {}).await
    }

    /// Shows each event to `react`, along with the user's channel for nudges.
    async fn run_reacting(&self, react: impl Fn(&Event, &mpsc::Sender<String>) + Send + Sync + 'static) -> Finish {
        let (user, mut nudges) = mpsc::channel(4);
        let seen = self.seen.clone();
        let events = Events::new(move |record| {
            react(&record.event, &user);
            seen.lock().unwrap().push(record.event);
        });
        backend::supervise(&*self.backend, &self.task, &self.timeouts, &self.cancel, &mut nudges, &events).await
    }

    fn events(&self, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        self.seen.lock().unwrap().iter().filter(|event| wanted(event)).cloned().collect()
    }

    fn scratch(&self, name: &str) -> String {
        self.world.read(self.world.scratch.join(name))
    }

    #[track_caller]
    fn assert_children_are_gone(&self) {
        let pids: Vec<i32> = self.scratch("pids").lines().map(|pid| pid.parse().unwrap()).collect();
        assert_eq!(pids.len(), 3);
        assert!(pids.into_iter().all(|pid| kill(Pid::from_raw(pid), None).is_err()));
    }
}

/// Runs `test` for each of `clis` at once, so that their waits overlap.
async fn for_each<const N: usize>(clis: [Cli; N], test: impl AsyncFn(Cli)) {
    futures_util::future::join_all(clis.map(|cli| test(cli))).await;
}
