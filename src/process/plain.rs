//! Trusted programs that run without a keeper.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};

/// Runs `command` with `input` on stdin, and collects what it prints.
///
/// Neither Ctrl-C nor aidd's death reaches it, and its input is a whole file rather than a pipe. So it finishes its
/// step and leaves no lock behind.
pub async fn output(mut command: Command, input: &[u8]) -> io::Result<Output> {
    let stdin = if input.is_empty() {
        Stdio::null()
    } else {
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        file.rewind()?;
        file.into()
    };
    command.process_group(0).stdin(stdin);
    tokio::process::Command::from(command).output().await
}

/// A shell that appends a line to `file` and exits, once the returned handle is dropped or aidd dies.
pub fn witness(file: File) -> io::Result<tokio::process::Child> {
    let mut command = super::shell("read _; echo");
    command.process_group(0).current_dir("/").env_clear().stdin(Stdio::piped()).stdout(file).stderr(Stdio::null());
    tokio::process::Command::from(command).spawn()
}
