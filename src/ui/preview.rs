//! What `--dry-run` prints.

use std::io;

use super::print;
use crate::driver::Preview;
use crate::text::{one_line, plain};

pub fn print(preview: Option<&Preview>, json: bool) -> io::Result<()> {
    match preview {
        _ if json => print::json(&preview),
        None => print::result("Next step: none. A run would check the finished features and end.\n"),
        Some(preview) => print::result(describe(preview)),
    }
}

fn describe(Preview { mode, feature, title, attempt, command, prompt }: &Preview) -> String {
    let feature = feature.as_ref().map(|id| format!(" {}", one_line(id))).unwrap_or_default();
    let step = format!("Next step: {}{feature}, attempt {attempt}: {}", mode.name(), one_line(title));
    let command = plain(command.as_deref().unwrap_or("none"));
    format!("{step}\nCommand: {command}\nPrompt ({} bytes):\n\n{}", prompt.len(), plain(prompt))
}
