//! Reads what a program prints, in bounded memory.

use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};

use super::Family;
use crate::text::Tail;

const ERROR_BYTES: usize = 2000;

/// Hands each chunk to `receive`, until nothing holds the pipe. Safe to cancel.
pub async fn drain(mut pipe: impl AsyncRead + Unpin, mut receive: impl FnMut(&[u8])) {
    let mut chunk = Vec::with_capacity(64 << 10);
    while let Ok(1..) = pipe.read_buf(&mut chunk).await {
        receive(&chunk);
        chunk.clear();
        // A flood must not keep timers and other jobs waiting.
        tokio::task::yield_now().await;
    }
}

/// Runs `command` without a terminal, and keeps the last `limit` bytes that it prints. Dropping the future kills it.
pub async fn last_words(command: Command, limit: usize) -> io::Result<(ExitStatus, String)> {
    let (mut child, output) = Family::default().spawn_merged(command)?;
    let mut said = Tail::new(limit);
    let ending = async {
        child.wait().await;
        child.end(Duration::ZERO).await
    };
    let (status, ()) = tokio::join!(ending, drain(output, |chunk| said.push(&String::from_utf8_lossy(chunk))));
    Ok((status, said.text().to_owned()))
}

/// Runs a program that talks to the outside world, and so may hang. The error is its [`last_words`].
pub async fn succeed(command: Command) -> Result<(), String> {
    match last_words(command, ERROR_BYTES).await.map_err(|error| error.to_string())? {
        (status, _) if status.success() => Ok(()),
        (status, said) if said.is_empty() => Err(status.to_string()),
        (_, said) => Err(said),
    }
}
