//! The built-in agent against a scripted model.

mod compaction;
mod conversations;
mod demo;
mod in_the_loop;
mod providers;
mod turns;

use std::process::Command;

use serde_json::{Value, json};

use crate::support::model::{Model, Reply, frame};
use crate::support::{Ran, World};

/// One provider for each protocol.
const PROVIDERS: [&str; 3] = ["anthropic", "openai-responses", "openai"];

fn command(world: &World, model: &Model, provider: &str, arguments: &[&str]) -> Command {
    let mut command = world.aidd(&["exec", "--allow-all", "--provider", provider]);
    command.args(arguments).envs(model.env());
    command
}

fn exec(world: &World, model: &Model, provider: &str, arguments: &[&str]) -> Ran {
    Ran::of(&mut command(world, model, provider, arguments))
}

fn configure(world: &World, text: &str) {
    world.write(world.home.join(".config/aidd/config.toml"), text);
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

/// An error that may be retried at once.
fn hiccup(status: u16) -> Reply {
    Reply::error(status, "try again").header("retry-after-ms", 1)
}

/// One event of Chat Completions.
fn chunk(delta: Value) -> String {
    frame(json!({"choices": [{"delta": delta}]}))
}

/// A whole stream of Chat Completions that holds these fragments of calls.
fn fragments(calls: &[Value]) -> Reply {
    Reply::raw(calls.iter().map(|call| chunk(json!({"tool_calls": [call]}))).chain(["data: [DONE]\n\n".into()]))
}
