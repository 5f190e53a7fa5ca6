//! Something wrong in a backlog.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use super::{MAX_FEATURE_BYTES, MAX_FEATURES};
use crate::files;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// Relative to the project.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    pub line: Option<usize>,
    pub message: String,
    /// Work may be hidden, so the backlog must not be taken as finished.
    pub fatal: bool,
}

impl Problem {
    pub fn warning(path: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        Self { path: path.into(), line: None, message: message.into(), fatal: false }
    }

    pub fn fatal(path: impl Into<PathBuf>, message: impl Into<String>) -> Self {
        Self { fatal: true, ..Self::warning(path, message) }
    }

    /// The file, and the line where that is known.
    pub fn place(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}", self.path.display())
    }

    pub(super) fn json(path: &Path, error: &serde_json::Error) -> Self {
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
        let message = format!("invalid JSON ({cause:.120}, column {}); correct it there", error.column());
        Self { line: Some(error.line().max(1)), ..Self::fatal(path, message) }
    }

    pub(super) fn too_many(path: &Path) -> Self {
        Self::fatal(path, format!("holds more than {MAX_FEATURES} features; move the finished ones out"))
    }

    pub(super) fn too_large(path: &Path) -> Self {
        let limit = MAX_FEATURE_BYTES >> 20;
        Self::fatal(path, format!("a feature is larger than {limit} MiB; move its long texts to other files"))
    }

    /// For a file that cannot be read at all.
    pub fn unreadable(path: &Path, error: &files::Error) -> Self {
        let message = match error {
            files::Error::Io { source, .. } => format!("cannot be read: {source}"),
            files::Error::TooLarge(path) | files::Error::NotText(path) => {
                error.to_string().replacen(&format!("{} ", path.display()), "", 1)
            }
        };
        Self::fatal(path, message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), self.message)
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}
