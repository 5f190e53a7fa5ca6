//! `aidd chat` against a scripted model: in line mode, on a terminal and over its websocket.

mod lines;
mod screen;
mod terminal;
mod topics;
mod websocket;

use std::fs::File;
use std::process::Command;

use serde_json::json;

use crate::support::model::{Model, Reply, frame};
use crate::support::{Ran, World};

fn command(world: &World, model: &Model, arguments: &[&str]) -> Command {
    let mut command = world.aidd(&["chat", "--provider", "openai", "--no-sandbox"]);
    command.args(arguments).envs(model.env());
    command
}

/// A chat in line mode, with `input` on stdin.
fn chat(world: &World, model: &Model, arguments: &[&str], input: &str) -> Ran {
    world.write(world.scratch.join("input"), input);
    Ran::of(command(world, model, arguments).stdin(File::open(world.scratch.join("input")).unwrap()))
}

fn bash(command: &str) -> Reply {
    Reply::call("bash", json!({"command": command}))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write_file", json!({"path": path, "content": content}))
}

/// An answer in exactly these pieces.
fn streamed(pieces: &[&str]) -> Reply {
    let piece = |text| frame(json!({"choices": [{"delta": {"content": text}}]}));
    Reply::raw(pieces.iter().map(piece).chain(["data: [DONE]\n\n".into()]))
}

/// An answer that stalls after `start`.
fn stalled(start: &str) -> Reply {
    streamed(&[start]).cut_after(1).then_hang()
}
