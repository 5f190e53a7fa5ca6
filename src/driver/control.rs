//! Requests to a run from another process, as lines of JSON in a named pipe.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use futures_util::StreamExt;
use nix::sys::stat::Mode;
use serde::{Deserialize, Serialize};
use tokio::net::unix::pipe;
use tokio_util::codec::{FramedRead, LinesCodec};

use super::Error;
use crate::files;

/// A write of up to this size is never mixed with another.
const LONGEST: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Finish the iterations in hand, then end the run.
    Stop,
    /// Say this to every running agent.
    Nudge(String),
    /// Reopen a blocked feature, or `all`.
    Retry(String),
    /// Accept a feature that waits for approval, or `all`.
    Approve(String),
}

impl Message {
    /// What `--retry` and `--approve` ask for.
    pub fn reopenings(retry: &[String], approve: &[String]) -> impl Iterator<Item = Self> {
        retry.iter().cloned().map(Self::Retry).chain(approve.iter().cloned().map(Self::Approve))
    }
}

/// Passes `message` to the run whose state is in `state`. False if there is no run.
pub fn send(state: &Path, message: &Message) -> Result<bool, Error> {
    let line = format!("{}\n", serde_json::json!(message));
    if line.len() > LONGEST {
        return Err(Error::Usage(format!("the message is longer than {LONGEST} bytes; shorten it")));
    }
    let path = state.join("control");
    // Without a reader, opening fails at once.
    let Ok(mut pipe) = std::fs::File::options().write(true).custom_flags(nix::libc::O_NONBLOCK).open(&path) else {
        return Ok(false);
    };
    pipe.write_all(line.as_bytes()).map_err(files::failed("write", &path))?;
    Ok(true)
}

pub(super) struct Inbox {
    lines: FramedRead<pipe::Receiver, LinesCodec>,
    /// Keeps the pipe from reaching its end between senders.
    _writer: pipe::Sender,
}

impl Inbox {
    pub fn open(state: &Path) -> Result<Self, files::Error> {
        let path = state.join("control");
        files::remove(&path)?;
        let open = || {
            nix::unistd::mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
            let reader = pipe::OpenOptions::new().open_receiver(&path)?;
            let lines = FramedRead::new(reader, LinesCodec::new_with_max_length(LONGEST));
            Ok(Self { lines, _writer: pipe::OpenOptions::new().open_sender(&path)? })
        };
        open().map_err(files::failed("create", &path))
    }

    pub async fn next(&mut self) -> Message {
        loop {
            if let Some(Ok(message)) = self.lines.next().await.and_then(Result::ok).map(|it| serde_json::from_str(&it))
            {
                return message;
            }
        }
    }
}
