//! `aidd logs`, and the debug log that it shows.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tracing::Level;
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Error, exit};
use crate::config::secrets::Secrets;
use crate::config::{self, Home};
use crate::layout::ITERATIONS;
use crate::text::plain;
use crate::{files, ui};

const DAYS_KEPT: usize = 7;

#[derive(clap::Args)]
pub struct Arguments {
    /// The iteration to show [default: the last]
    #[arg(value_name = "N")]
    number: Option<u64>,
    /// Show aidd's own debug log, whose level AIDD_LOG sets
    #[arg(long, conflicts_with = "number")]
    debug: bool,
    /// The project
    #[arg(long, value_name = "DIR", default_value = ".")]
    project_dir: PathBuf,
}

pub fn run(arguments: Arguments) -> Result<u8, Error> {
    let paths = if arguments.debug { debug_logs()? } else { vec![transcript(&arguments)?] };
    for path in paths {
        match print(&path) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            other => other.map_err(files::failed("show", &path))?,
        }
    }
    Ok(exit::OK)
}

fn transcript(arguments: &Arguments) -> Result<PathBuf, Error> {
    let folder = arguments.project_dir.join(ITERATIONS);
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

/// Oldest first.
fn debug_logs() -> Result<Vec<PathBuf>, Error> {
    let folder = debug_folder(&Home::from_env()?);
    let mut paths: Vec<_> = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    paths.sort();
    if paths.is_empty() {
        return Err(Error::new(
            exit::GENERAL,
            format!("there is no debug log in {} yet; a run starts one", folder.display()),
        ));
    }
    Ok(paths)
}

/// A transcript may hold escape codes, from `--no-clean` or from an agent that wrote to it.
fn print(path: &Path) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for line in BufReader::new(File::open(path)?).split(b'\n') {
        writeln!(out, "{}", ui::defuse(&plain(&String::from_utf8_lossy(&line?))))?;
    }
    out.flush()
}

fn debug_folder(home: &Home) -> PathBuf {
    home.state.join("logs")
}

/// Sends `tracing` to a file a day. A run goes on without it if it cannot be written.
pub fn start_debug_log(home: &Home, secrets: Arc<Secrets>) {
    let warn = |text: String| _ = writeln!(io::stderr(), "[WARNING] {}", plain(&text));
    let chosen = config::output::log_filter().and_then(|filter| {
        let complain = |error: &_| warn(format!("AIDD_LOG={filter} is ignored: {error}"));
        filter.trim().parse::<Targets>().inspect_err(complain).ok()
    });
    let filter = chosen.unwrap_or_else(|| Targets::new().with_default(Level::WARN).with_target("aidd", Level::DEBUG));
    let folder = debug_folder(home);
    // The appender complains on stderr if it looks for old files in a folder that is not there yet.
    let appender = fs::create_dir_all(&folder).and_then(|()| {
        let builder = RollingFileAppender::builder().rotation(Rotation::DAILY).max_log_files(DAYS_KEPT);
        builder.filename_prefix("debug").filename_suffix("log").build(&folder).map_err(io::Error::other)
    });
    match appender {
        Ok(file) => {
            let writer = Mutex::new(Masked { file, secrets });
            let layer = tracing_subscriber::fmt::layer().log_internal_errors(false).with_writer(writer);
            let _ = tracing_subscriber::registry().with(filter).with(layer).try_init();
        }
        Err(error) => warn(format!("cannot write the debug log in {}: {error}", folder.display())),
    }
}

/// Each write is one whole event, so no secret is split between two.
struct Masked {
    file: RollingFileAppender,
    secrets: Arc<Secrets>,
}

impl Write for Masked {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.file.write_all(&self.secrets.mask_bytes(event)).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
