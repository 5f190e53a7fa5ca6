//! How a command fails.

use std::io::{self, Write};

/// Exit codes. Users' scripts depend on them.
pub mod exit {
    pub const OK: u8 = 0;
    pub const GENERAL: u8 = 1;
    pub const USAGE: u8 = 2;
    pub const NO_ASSISTANT: u8 = 70;
    pub const IDLE: u8 = 71;
    pub const PROVIDER: u8 = 72;
    pub const USAGE_LIMIT: u8 = 74;
    pub const STUCK: u8 = 75;
    pub const TIMEOUT: u8 = 124;
}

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

    pub(super) fn report(self) -> u8 {
        let _ = writeln!(io::stderr(), "error: {}", anstream::adapter::strip_str(self.message.trim_end()));
        self.code
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(exit::GENERAL, error)
    }
}
