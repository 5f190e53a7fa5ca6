//! `aidd logs`

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use super::project::ProjectFlag;
use super::{Error, debug_log, exit};
use crate::config::Home;
use crate::layout::ITERATIONS;
use crate::text::plain;
use crate::ui::print;
use crate::{files, ui};

#[derive(clap::Args)]
pub struct Arguments {
    /// The iteration to show [default: the last]
    #[arg(value_name = "N")]
    number: Option<u64>,
    /// Show aidd's own debug log, whose level AIDD_LOG sets
    #[arg(long, conflicts_with = "number")]
    debug: bool,
    #[command(flatten)]
    project: ProjectFlag,
}

pub fn run(arguments: Arguments) -> Result<u8, Error> {
    let paths = if arguments.debug { debug_log::files(&Home::from_env()?)? } else { vec![transcript(&arguments)?] };
    for path in paths {
        print::while_read(|out| copy_plain(&path, out)).map_err(files::failed("show", &path))?;
    }
    Ok(exit::OK)
}

fn transcript(arguments: &Arguments) -> Result<PathBuf, Error> {
    let folder = arguments.project.project_dir.join(ITERATIONS);
    let Some(last) = ui::last_iteration(&folder)? else {
        let message = format!("there are no transcripts in {}; name the project with --project-dir", folder.display());
        return Err(Error::new(exit::GENERAL, message));
    };
    let path = ui::transcript_path(&folder, arguments.number.unwrap_or(last));
    if !path.is_file() {
        return Err(Error::new(exit::GENERAL, format!("{} is missing; the last iteration is {last}", path.display())));
    }
    Ok(path)
}

/// A transcript may hold escape codes, from `--no-clean` or from an agent that wrote to it.
fn copy_plain(path: &Path, out: &mut dyn Write) -> io::Result<()> {
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        writeln!(out, "{}", ui::defuse(&plain(&String::from_utf8_lossy(&line?))))?;
    }
    Ok(())
}
