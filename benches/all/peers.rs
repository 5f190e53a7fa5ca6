//! The built-in agent and other agents' CLIs in turn, on the same conversation.

use std::process::Command;

use crate::engine::{converse, describe, echo, exec};
use crate::measure::sample;
use crate::support::model::Model;
use crate::support::{World, offline};

const PEERS: [(&str, &str); 4] = [
    ("claude", "--print --output-format stream-json --verbose --dangerously-skip-permissions"),
    ("codex", "exec --model coder --json --dangerously-bypass-approvals-and-sandbox"),
    ("opencode", "run --model scripted/coder --format json --auto"),
    ("pi", "--provider scripted --model coder --print"),
];

pub fn race() {
    if std::env::var_os(offline::CLIS).is_none() {
        return println!("  left out, since {} is not set; see docs/performance.md", offline::CLIS);
    }
    if let Some(mut isolated) = offline::isolate() {
        return assert!(isolated.args(["--bench", "--no-headings", "peers"]).status().unwrap().success());
    }
    run("aidd", |world, model| exec(world, model, &[]));
    for (program, flags) in PEERS {
        run(program, |world, model| {
            let mut command = world.command(program);
            // Claude Code skips its permissions for root only in a sandbox.
            command.args(flags.split(' ')).arg("Go on.").env("IS_SANDBOX", "1");
            offline::aim(&mut command, model);
            command
        });
    }
}

/// The runs share a home, so that only the first pays for setting it up. Memory is that of the largest process.
fn run(name: &str, command: impl Fn(&World, &Model) -> Command) {
    let world = World::new();
    world.write("README.md", "A project.\n");
    world.commit();
    offline::provide_clis(&world);
    let largest = |_| offline::other_pids().filter_map(sample).map(|it| it.peak_mib).fold(0.0, f64::max);
    let start = |model: &Model| {
        offline::configure(&world, model);
        command(&world, model)
    };
    let runs = Vec::from_iter((0..6).map(|_| converse(start, largest, 50, echo)).skip(1));
    println!("  {name}: {}", describe(&runs));
}
