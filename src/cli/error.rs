//! How a command fails.

use super::exit;
use crate::config::providers;
use crate::driver;
use crate::text::plain;
use crate::ui::print;

/// A message for the user and an exit code. Any other error converts to a general one.
#[derive(Debug)]
pub struct Error {
    pub code: u8,
    pub message: String,
}

impl Error {
    pub fn new(code: u8, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self::new(exit::USAGE, message)
    }

    pub(super) fn from_driver(error: driver::Error) -> Self {
        match error {
            driver::Error::Usage(_) | driver::Error::Config(_) => Self::usage(error),
            _ => error.into(),
        }
    }

    pub(super) fn from_providers(error: providers::Error) -> Self {
        match error {
            providers::Error::NoProvider => Self::new(exit::NO_ASSISTANT, error),
            providers::Error::NoKey { .. } => Self::new(exit::PROVIDER, error),
            _ => Self::usage(error),
        }
    }

    pub(super) fn no_feature(id: &str) -> Self {
        Self::usage(format!("there is no feature {id:?}; `aidd --feature-list` shows them"))
    }

    pub(super) fn report(self) -> u8 {
        print::tell(&format!("error: {}", plain(self.message.trim_end())));
        self.code
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(exit::GENERAL, error)
    }
}
