//! Settings: where they live, how they are layered, and which values are secret.

pub mod assets;
pub mod credentials;
pub mod draft;
pub mod environment;
mod home;
pub mod keys;
mod layers;
pub mod output;
pub mod providers;
pub mod rules;
pub mod secrets;
pub mod tools;

use std::path::PathBuf;

pub use home::Home;
pub use layers::{Layer, Layers};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] crate::files::Error),
    #[error("{} is not valid: {message}", path.display())]
    Invalid { path: PathBuf, message: String },
    #[error("no home directory is known; set HOME or AIDD_HOME")]
    NoHome,
}

/// An environment variable, unless it is blank. Other modules ask only for those of a program that they start.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
