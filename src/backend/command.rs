//! Any program as an agent: the prompt on stdin, the workspace as its directory, and exit 0 for finished.

use futures_util::future::LocalBoxFuture;

use super::program::{Heard, Program};
use super::{Backend, Cli, Control, Failure, Link, Metering, Task};
use crate::event::Event;
use crate::process;
use crate::text::Tail;

/// How much of the end of stdout is the reply.
const REPLY_BYTES: usize = 64 << 10;

/// What a shell exits with when it cannot run a program, and when it cannot find one.
const CANNOT_RUN: [i32; 2] = [126, 127];

pub struct ShellCommand(pub String);

impl Backend for ShellCommand {
    fn name(&self) -> &'static str {
        Cli::Command.name()
    }

    fn command_line(&self, _task: &Task) -> String {
        self.0.clone()
    }

    fn takes_nudges(&self) -> bool {
        false
    }

    fn metering(&self, _model: Option<&str>) -> Metering {
        Metering { tokens: false, cost: false }
    }

    fn run<'a>(&'a self, task: &'a Task, mut link: Link) -> LocalBoxFuture<'a, Result<String, Failure>> {
        Box::pin(async move {
            let mut program = Program::start(process::shell(&self.0), task, &link)?;
            program.send(&task.prompt);
            program.close_input();
            let mut reply = Tail::new(REPLY_BYTES);
            let status = loop {
                tokio::select! {
                    biased;
                    Some(Control::Stop) = link.control.recv() => program.end().await,
                    heard = program.next() => match heard {
                        Heard::Line(text) => {
                            link.pulse.beat();
                            reply.push(&text);
                            reply.push("\n");
                            link.events.emit(Event::Output { text, stderr: false });
                        }
                        Heard::Noise => link.pulse.beat(),
                        Heard::Exit(status) => break status,
                    },
                }
            };
            match program.failure(status) {
                None => Ok(reply.text().to_owned()),
                Some(Failure::Exited { code, message }) if CANNOT_RUN.contains(&code) && reply.text().is_empty() => {
                    Err(Failure::Unavailable(format!("--agent-command could not be run (exit {code}): {message}")))
                }
                Some(failure) => Err(failure),
            }
        })
    }
}
