//! The user's and the project's `config.toml`.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::{Error, Home, keys};
use crate::files;
use crate::layout::CONFIG;

/// Parsing takes many times a file's size in memory.
const MAX_BYTES: u64 = 1 << 20;

/// The parser quotes the faulty line, however long it is.
const LONGEST_COMPLAINT: usize = 1000;

/// One config file. A missing one is empty.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub path: PathBuf,
    pub text: String,
}

impl Layer {
    pub fn read(path: PathBuf) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
            return Err(Error::Invalid {
                path,
                message: format!("it is larger than {} MiB; shorten it", MAX_BYTES >> 20),
            });
        }
        Ok(Self { text: files::read_text(&path)?.unwrap_or_default(), path })
    }

    pub fn of_user(home: &Home) -> Result<Self, Error> {
        Self::read(home.config.join("config.toml"))
    }

    /// The keys that `T` declares. Each part of aidd reads its own; the others are ignored.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| self.invalid(self.complaint(&error)))
    }

    pub(super) fn invalid(&self, message: impl ToString) -> Error {
        Error::Invalid { path: self.path.clone(), message: message.to_string() }
    }

    fn complaint(&self, error: &toml::de::Error) -> String {
        let whole = keys::suggestion(error.message()).unwrap_or_else(|| error.to_string());
        match error.span() {
            Some(span) if whole.len() > LONGEST_COMPLAINT => {
                let line = self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
                format!("line {line}: {:.LONGEST_COMPLAINT$}", error.message())
            }
            _ => whole,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layers {
    pub user: Layer,
    /// Comes with the repository, so it is never trusted with endpoints, credentials or outside paths.
    pub project: Layer,
}

impl Layers {
    pub fn read(home: &Home, project: &Path) -> Result<Self, Error> {
        Ok(Self { user: Layer::of_user(home)?, project: Layer::read(project.join(CONFIG))? })
    }
}
