//! Arguments, wiring, error printing and exit codes.

mod agents;
mod auth;
mod backlog;
mod chat;
mod completions;
mod conversation;
mod debug_log;
mod demo;
mod doctor;
mod engine;
mod error;
mod exec;
mod exit;
mod logs;
mod manual;
mod metering;
mod models;
mod project;
mod report;
mod run;
mod serve;
mod settings;
mod signals;
pub mod tools;
mod watch;
mod web_chat;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

pub use error::Error;

#[derive(Parser)]
#[command(version, about, args_conflicts_with_subcommands = true, max_term_width = 120)]
#[command(mut_args = |argument| argument.hide_env(true))]
#[command(
    after_help = "Agent, limit and workspace flags can also be set as AIDD_MAX_COST, or max_cost in config.toml."
)]
struct Arguments {
    #[command(flatten)]
    main: run::Loop,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Watch a scripted model build a small program; needs no key or network
    Demo(demo::Demo),
    /// Run the built-in agent once
    Exec(Box<exec::Exec>),
    /// Talk to the built-in agent
    Chat(Box<chat::Chat>),
    /// Show the transcript of an iteration, or the debug log
    Logs(logs::Arguments),
    /// Print a shell's completion script
    Completions(completions::Arguments),
    /// Print the man page
    Man(manual::Arguments),
    /// Set up, show, test and remove the built-in agent's keys
    #[command(subcommand)]
    Auth(auth::Auth),
    /// Find what would stop a run, and say how to fix it
    Doctor(Box<doctor::Doctor>),
    /// List a provider's models, with their tiers and prices
    Models(models::Arguments),
    /// Print what the last run built, what proves it, what it cost and what needs you
    Report(report::Arguments),
    /// Follow and steer the project's runs, or chat, in a browser
    Serve(serve::Arguments),
}

pub fn main() -> ExitCode {
    crate::config::environment::forget_empty_settings();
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
        Some(Command::Demo(demo)) => demo.run().await,
        Some(Command::Exec(exec)) => exec.run().await,
        Some(Command::Chat(chat)) => chat.run().await,
        Some(Command::Logs(arguments)) => logs::run(arguments),
        Some(Command::Completions(arguments)) => completions::run(arguments, Arguments::command()),
        Some(Command::Man(arguments)) => manual::run(arguments, Arguments::command()),
        Some(Command::Auth(auth)) => auth.run().await,
        Some(Command::Doctor(doctor)) => doctor.run().await,
        Some(Command::Models(arguments)) => models::run(arguments).await,
        Some(Command::Report(arguments)) => report::run(arguments).await,
        Some(Command::Serve(arguments)) => serve::run(arguments).await,
        None => arguments.main.run().await,
    }
}
