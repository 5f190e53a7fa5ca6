//! `aidd completions`.

use std::io::Write;

use super::{Error, exit};

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to print a script for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(arguments: Arguments, mut command: clap::Command) -> Result<u8, Error> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "aidd", &mut script);
    print(&script)
}

/// A reader that stops early is no failure.
pub fn print(text: &[u8]) -> Result<u8, Error> {
    match std::io::stdout().write_all(text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit::OK),
    }
}
