//! Writing to the standard streams. A reader that has seen enough and closed the pipe is no error.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::text::plain;

/// Lets `write` fill stdout. False if nobody reads it any more.
pub fn while_read(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<bool> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}

/// A command's result, exactly as given.
pub fn result(text: impl AsRef<[u8]>) -> io::Result<()> {
    while_read(|out| out.write_all(text.as_ref())).map(drop)
}

/// A command's result, as one line of JSON.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    result(serde_json::to_string(value)? + "\n")
}

/// A plain line on stdout, whose loss would be no reason to fail.
pub fn say(text: &str) {
    let _ = writeln!(io::stdout(), "{}", plain(text));
}

/// A plain line on stderr.
pub fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{}", plain(text));
}

pub fn warn(text: &str) {
    tell(&format!("warning: {}", plain(text)));
}
