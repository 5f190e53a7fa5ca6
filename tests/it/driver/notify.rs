//! `--notify-command`.

use serde_json::Value;

use super::BUILD;
use crate::support::{Ran, World};

const LOG: [&str; 2] = ["--notify-command", r#"cat >> "$SCRATCH/told""#];

fn told(world: &World) -> Vec<Value> {
    world.read(world.scratch.join("told")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn blocks_and_the_end_are_told_masked() {
    let world = World::backlog(&["a"]);
    let mut command = world.agent(r#"touch half; echo "BLOCKED: $API_KEY is refused""#, &LOG);
    Ran::of(command.env("API_KEY", "sk-0123456789")).exits(75);
    let [blocked, ended] = &told(&world)[..] else { panic!("{:?}", told(&world)) };
    assert_eq!([&blocked["type"], &blocked["feature"], &blocked["branch"]], ["blocked", "a", "aidd/blocked/a"]);
    assert!(blocked["text"].as_str().unwrap().ends_with("[masked API_KEY] is refused"));
    assert_eq!((&ended["type"], &ended["exit_code"]), (&"run_ended".into(), &75.into()));
}

#[test]
fn a_run_that_cannot_start_is_told_too() {
    let world = World::backlog(&["a"]);
    world.drive(BUILD, &[LOG[0], LOG[1], "--push"]).exits(2);
    assert!(told(&world)[0]["reason"].as_str().unwrap().contains("needs a remote"));
}

#[test]
fn a_failing_command_changes_nothing() {
    let world = World::backlog(&["a"]);
    let ran = world.drive(BUILD, &["--json", "--notify-command", "echo no route; exit 3"]).exits(0);
    assert_eq!(ran.says("--notify-command failed: no route").events("run_ended").len(), 1);
}
