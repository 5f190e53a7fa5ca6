//! `bash`: runs a command, and hands it to [`tasks`](super::tasks) if it goes on.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use serde::Deserialize;
use tokio::net::unix::pipe;

use super::{Call, Error, Output, fail};
use crate::files;
use crate::policy::Action;
use crate::process::{Child, bash, drain};

const DEFAULT_TIMEOUT_SECONDS: u64 = 120;
/// How long a finished command's output may trail it, before whatever holds the pipe counts as a daemon.
const LINGER: Duration = Duration::from_millis(100);
/// Between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_millis(500);
/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;

const SANDBOX_HINT: &str = "[If the sandbox refused this: commands can write only to the project, ${TMPDIR:-/tmp} and \
    package caches, and cannot read credentials. Install into the project, for example in a venv. Only the user can \
    widen it, with sandbox_write or --no-sandbox.]";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    command: String,
    timeout: Option<u64>,
    background: Option<bool>,
    python: Option<bool>,
    /// Some models add one out of habit.
    #[serde(rename = "description")]
    _description: Option<String>,
}

pub async fn run(call: Call<'_>) -> Result<Output, Error> {
    let Arguments { command, timeout, background, python, .. } = call.parse()?;
    // As a shell line, a snippet meets the same rules and questions as any other command.
    let line = match python {
        Some(true) => shlex::try_join(["python3", "-u", "-c", &command]).or_else(|error| fail(error.to_string()))?,
        _ => command,
    };
    if line.len() > MAX_COMMAND_BYTES {
        return fail("The command is longer than 128 KiB. Put it in a file with write_file, and run that.");
    }
    if background == Some(true) && call.raw.is_some() {
        return fail("A background command has no output to save yet. Use > in the command.");
    }
    call.permit_showing(Action::Run(&line), || line.clone()).await?;
    let mut shell = call.tools.command(bash());
    shell.arg("-c").arg(&line).env("GIT_EDITOR", "true").env("GIT_TERMINAL_PROMPT", "0");
    let (mut running, mut capture) = (Running::start(call, shell)?, call.capture());
    if background == Some(true) {
        return Ok(format!("Started task {}.", call.tools.tasks.adopt(&line, running, call.tools)?).into());
    }

    let seconds = timeout.filter(|&seconds| seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let mut raw = Vec::new();
    let receive = |bytes: &[u8]| {
        (call.printed)();
        capture.push(bytes);
        if call.raw.is_some() && raw.len() <= call.limit {
            raw.extend(bytes);
        }
    };
    let finish = tokio::time::timeout(Duration::from_secs(seconds), running.finish(receive));
    let ending = call.unless_interrupted(finish).await;
    call.keep(&raw);
    let is_error = match &ending {
        Ok(Ok(status)) => !status.success(),
        Ok(Err(_timed_out)) => call.raw.is_some(),
        Err(_interrupted) => true,
    };
    let mut notes = Vec::new();
    let hand_over = |running, what: &str| match call.tools.tasks.adopt(&line, running, call.tools) {
        Ok(id) => format!("[{what} It goes on as task {id}.]"),
        Err(error) => format!("[{what} {error}]"),
    };
    match ending {
        Ok(Ok(status)) => {
            notes.extend((!status.success()).then(|| format!("[{}]", describe(status))));
            if running.is_open {
                notes.push(hand_over(running, "Something that it started is still running."));
            } else {
                call.tools.tasks.keep_until_gone(running.child);
            }
        }
        Ok(Err(_timed_out)) if call.raw.is_some() => {
            running.end(|bytes| capture.push(bytes)).await;
            notes.push(format!("[Still running after {seconds} s, so it was ended. Give a longer timeout.]"));
        }
        Ok(Err(_timed_out)) => notes.push(hand_over(running, &format!("Still running after {seconds} s."))),
        Err(_interrupted) => {
            running.end(|bytes| capture.push(bytes)).await;
            notes.push("[Interrupted: the command was ended.]".into());
        }
    }
    let text = capture.take();
    let was_refused = ["ermission denied", "EACCES"].iter().any(|sign| text.contains(sign));
    notes.extend((was_refused && call.tools.confinement.is_enforced()).then(|| SANDBOX_HINT.into()));
    Ok(Output { is_error, ..with_notes(text, &notes).into() })
}

/// A command's output, followed by what aidd has to say about it.
pub fn with_notes(mut text: String, notes: &[String]) -> String {
    for note in notes {
        text.extend([if text.is_empty() || text.ends_with('\n') { "" } else { "\n" }, note]);
    }
    if text.is_empty() { "[No output.]".into() } else { text }
}

pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("Exit code {code}."),
        None => format!("Ended by signal {}.", status.signal().unwrap_or_default()),
    }
}

/// A confined process and its output.
pub struct Running {
    pub child: Child,
    output: pipe::Receiver,
    /// Whether any process can still write to the output.
    pub is_open: bool,
}

impl Running {
    pub fn start(call: Call<'_>, mut command: Command) -> Result<Self, Error> {
        let program = Path::new(command.get_program()).to_owned();
        call.tools.confine(&mut command)?;
        let (child, output) = call.tools.family.spawn_merged(command).map_err(files::failed("run", &program))?;
        Ok(Self { child, output, is_open: true })
    }

    /// Reads until the process ends, and does not wait for a daemon that holds the pipe.
    pub async fn finish(&mut self, mut receive: impl FnMut(&[u8])) -> ExitStatus {
        let status = tokio::select! {
            status = self.child.wait() => status,
            () = drain(&mut self.output, &mut receive) => self.child.wait().await,
        };
        self.is_open = tokio::time::timeout(LINGER, self.drain(receive)).await.is_err();
        status
    }

    /// Ends the process and all that it started, and reads their last words.
    pub async fn end(&mut self, receive: impl FnMut(&[u8])) {
        self.child.end(GRACE).await;
        self.finish(receive).await;
    }

    /// Reads until nothing holds the pipe.
    pub async fn drain(&mut self, receive: impl FnMut(&[u8])) {
        drain(&mut self.output, receive).await;
    }
}
