//! The user's and the project's `config.toml`.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::{Error, Home, keys};
use crate::files;

/// One config file. A missing one is empty.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub path: PathBuf,
    pub text: String,
}

impl Layer {
    pub fn read(path: PathBuf) -> Result<Self, Error> {
        Ok(Self { text: files::read_text(&path)?.unwrap_or_default(), path })
    }

    /// The keys that `T` declares. Each part of aidd reads its own; the others are ignored.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error: toml::de::Error| {
            let message = keys::suggestion(error.message()).unwrap_or_else(|| error.to_string());
            Error::Invalid { path: self.path.clone(), message }
        })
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
        Ok(Self {
            user: Layer::read(home.config.join("config.toml"))?,
            project: Layer::read(project.join(".aidd/config.toml"))?,
        })
    }
}
