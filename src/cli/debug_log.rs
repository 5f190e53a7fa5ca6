//! aidd's own log, of which there is a file a day.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tracing::Level;
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Error, exit};
use crate::config::secrets::Secrets;
use crate::config::{self, Home};
use crate::ui::print;

const DAYS_KEPT: usize = 7;

/// Oldest first.
pub fn files(home: &Home) -> Result<Vec<PathBuf>, Error> {
    let folder = folder(home);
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

fn folder(home: &Home) -> PathBuf {
    home.state.join("logs")
}

/// Sends `tracing` to the log. A run goes on without it if it cannot be written.
pub fn start(home: &Home, secrets: Arc<Secrets>) {
    let warn = |text: String| print::tell(&format!("[WARNING] {text}"));
    let chosen = config::output::log_filter().and_then(|filter| {
        let complain = |error: &_| warn(format!("AIDD_LOG={filter} is ignored: {error}"));
        filter.trim().parse::<Targets>().inspect_err(complain).ok()
    });
    let filter = chosen.unwrap_or_else(|| Targets::new().with_default(Level::WARN).with_target("aidd", Level::DEBUG));
    let folder = folder(home);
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
