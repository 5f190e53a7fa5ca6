//! What `--dry-run` prints.

use std::io::Write;

use anstream::adapter::strip_str;

use crate::driver::Preview;

pub fn print(preview: Option<&Preview>, json: bool) {
    let text = match preview {
        _ if json => format!("{}\n", serde_json::json!(preview)),
        None => "Next step: none. A run would check the finished features and end.\n".to_owned(),
        Some(Preview { mode, feature, title, attempt, command, prompt }) => {
            let feature = feature.as_ref().map(|id| format!(" {id}")).unwrap_or_default();
            let (mode, command) = (mode.name(), command.as_deref().unwrap_or("none"));
            let size = prompt.len();
            format!(
                "Next step: {mode}{feature}, attempt {attempt}: {title}\nCommand: {command}\nPrompt ({size} bytes):\n\n{prompt}"
            )
        }
    };
    let _ = write!(std::io::stdout(), "{}", strip_str(&text));
}
