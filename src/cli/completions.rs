//! `aidd completions`.

use super::{Error, exit};
use crate::ui::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to print a script for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(arguments: Arguments, mut command: clap::Command) -> Result<u8, Error> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "aidd", &mut script);
    print::result(script)?;
    Ok(exit::OK)
}
