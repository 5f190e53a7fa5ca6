//! Trusted programs that run without a keeper.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, Output, Stdio};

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

/// A program that answers requests on its stdin, and exits when that closes.
pub struct Server {
    child: std::process::Child,
    pub answers: BufReader<ChildStdout>,
}

impl Server {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let mut child =
            command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
        Ok(Self { child, answers })
    }

    /// Sends a request, and returns the first line of the answer. It blocks, so it is for quick answers only.
    pub fn ask(&mut self, request: &[u8]) -> io::Result<String> {
        let mut line = String::new();
        let sent = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(request);
        if sent.is_err() || self.answers.read_line(&mut line)? == 0 {
            self.child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?.read_to_string(&mut line)?;
            return Err(io::Error::other(line.trim()));
        }
        Ok(line.trim_end().to_owned())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
