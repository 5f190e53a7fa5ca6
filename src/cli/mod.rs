//! Arguments, wiring, error printing and exit codes.

pub mod backlog;
pub mod engine;
mod error;
mod exec;
pub mod logs;
pub mod tools;

use std::process::ExitCode;

use clap::Parser;

pub use error::{Error, exit};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the built-in agent once
    Exec(Box<exec::Exec>),
    /// Show the transcript of an iteration, or the debug log
    Logs(logs::Arguments),
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Error::from).and_then(|runtime| {
        let result = runtime.block_on(dispatch(arguments));
        runtime.shutdown_background();
        result
    });
    ExitCode::from(result.unwrap_or_else(Error::report))
}

async fn dispatch(arguments: Arguments) -> Result<u8, Error> {
    match arguments.command {
        Some(Command::Exec(exec)) => exec.run().await,
        Some(Command::Logs(arguments)) => logs::run(arguments),
        None => Err(Error::usage("nothing to do")),
    }
}
