//! `aidd man`: the man pages, made from the same definitions as `--help`.

use std::path::PathBuf;

use clap_mangen::Man;

use super::{Error, exit};
use crate::files;
use crate::ui::print;

/// What only the main page has, in roff.
const APPENDIX: &str = include_str!("manual.roff");

#[derive(clap::Args)]
pub struct Arguments {
    /// Write aidd.1 and a page for each subcommand into this folder, instead of printing aidd.1
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
}

pub fn run(arguments: Arguments, command: clap::Command) -> Result<u8, Error> {
    let (command, mut page) = (command.disable_help_subcommand(true), Vec::new());
    Man::new(command.clone()).render(&mut page)?;
    page.extend(APPENDIX.as_bytes());
    let Some(dir) = arguments.out_dir else {
        print::result(page)?;
        return Ok(exit::OK);
    };
    std::fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(command, &dir))
        .map_err(files::failed("write to", &dir))?;
    files::write_atomic(&dir.join("aidd.1"), page)?;
    Ok(exit::OK)
}
