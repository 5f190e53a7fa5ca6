//! The loop, driven by shell scripts that stand in for an agent.

mod audits;
mod belongings;
mod crashes;
mod flags;
mod gate;
mod graphs;
mod large_files;
mod limits;
mod modes;
mod notify;
mod parallel;
mod push;
mod workspace;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Ran, World};

/// Builds any feature made by [`World::backlog`].
pub const BUILD: &str = r#"echo "$AIDD_FEATURE" > "$AIDD_FEATURE.txt""#;

/// Before each script: its prompt is saved, its call is logged, and it gets a few helpers.
const PRELUDE: &str = r#"
cat > "$SCRATCH/prompt-$AIDD_ITERATION"
echo "$AIDD_MODE${AIDD_FEATURE:+ $AIDD_FEATURE} $AIDD_ATTEMPT" >> "$SCRATCH/calls"
OWN=".aidd/features/$AIDD_FEATURE/feature.json"
edit() { sed "$2" "$1" > "$SCRATCH/edit-$$" && cat "$SCRATCH/edit-$$" > "$1"; }
claim() { edit "$OWN" 's/"passes": *false/"passes": true/'; }
add() { edit "$OWN" "s|\"status\": *\"in_progress\"|$1|"; }
feature() { mkdir -p ".aidd/features/$1"
    printf '{"id": "%s", "description": "Make %s", "verify": "%s"%s}\n' "$1" "$1" "${2:-test -f $1.txt}" "$3" > ".aidd/features/$1/feature.json"; }
once() { mkdir "$SCRATCH/once-$1" 2> /dev/null; }
await() { until test -e "$SCRATCH/$1"; do sleep 0.02; done; }
signal() { touch "$SCRATCH/$1"; }
"#;

impl World {
    /// A committed project whose features each ask for `ID.txt`.
    pub fn backlog(ids: &[&str]) -> Self {
        let world = Self::new();
        world.write(".aidd/app_spec.txt", "One file for each feature.\n");
        ids.iter().for_each(|id| world.simple_feature(id, json!({})));
        world.commit();
        world
    }

    pub fn simple_feature(&self, id: &str, extra: Value) {
        let verify = format!("test -f {id}.txt");
        let mut feature = json!({"id": id, "description": format!("Make {id}"), "status": "backlog", "verify": verify});
        feature.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        feature.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        self.add_feature(feature);
    }

    pub fn agent(&self, script: &str, flags: &[&str]) -> Command {
        let mut command = self.aidd(&["--cli", "command", "--agent-command", &format!("{PRELUDE}{script}")]);
        command.args(flags);
        command
    }

    pub fn drive(&self, script: &str, flags: &[&str]) -> Ran {
        Ran::of(&mut self.agent(script, flags))
    }

    /// Each call of the agent so far: its mode, feature and attempt.
    pub fn calls(&self) -> Vec<String> {
        std::fs::read_to_string(self.scratch.join("calls")).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    pub fn prompt(&self, iteration: u32) -> String {
        self.read(self.scratch.join(format!("prompt-{iteration}")))
    }

    pub fn status(&self, id: &str) -> String {
        self.feature(id)["status"].as_str().unwrap_or("backlog").to_owned()
    }

    /// The features that have a commit on the current branch, oldest first.
    pub fn landed(&self) -> Vec<String> {
        let trailers = self.sh("git log --reverse --format='%(trailers:key=Aidd-Feature,valueonly)'");
        trailers.split_whitespace().map(str::to_owned).collect()
    }

    pub fn git_status(&self) -> String {
        self.sh("git status --porcelain --untracked-files=all")
    }

    pub fn await_signal(&self, name: &str) {
        crate::support::wait_until(name, || self.scratch.join(name).exists());
    }

    pub fn signal(&self, name: &str) {
        self.write(self.scratch.join(name), "");
    }
}

/// A run in the background.
pub struct Started(std::process::Child);

impl Started {
    pub fn new(mut command: Command) -> Self {
        use std::process::Stdio;
        Self(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub fn send(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id().cast_signed()), signal).unwrap();
    }

    pub fn wait(self) -> Ran {
        self.0.wait_with_output().unwrap().into()
    }
}

pub fn is_alive(pid: &str) -> bool {
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.trim().parse().unwrap()), None).is_ok()
}
