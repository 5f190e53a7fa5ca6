//! Programs that talk to the outside world, and so may hang.

use std::process::Command;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::Family;

const KEPT_BYTES: usize = 2000;

/// Runs `command` without a terminal. The error is the end of what it printed. Dropping the future kills it all.
pub async fn succeed(command: Command) -> Result<(), String> {
    let (mut child, mut output) = Family::default().spawn_merged(command).map_err(|error| error.to_string())?;
    let reading = async {
        let (mut kept, mut chunk) = (Vec::new(), [0; 4096]);
        while let Ok(length @ 1..) = output.read(&mut chunk).await {
            kept.extend(&chunk[..length]);
            kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
        }
        kept
    };
    let ending = async {
        child.wait().await;
        child.end(Duration::ZERO).await
    };
    let (said, status) = tokio::join!(reading, ending);
    match String::from_utf8_lossy(&said).trim() {
        _ if status.success() => Ok(()),
        "" => Err(status.to_string()),
        said => Err(said.to_owned()),
    }
}
