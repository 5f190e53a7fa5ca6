//! The user's and the project's standing instructions, for the system prompt.

use super::project_files::ProjectFiles;
use crate::config::Home;
use crate::event::Events;
use crate::files;
use crate::text::head;

const NAMES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CDD.md"];
/// Where other agents keep their global files, in the home directory.
const OTHERS: [&str; 2] = [".claude/CLAUDE.md", ".cdd/CDD.md"];
const MAX_FILE_BYTES: usize = 32 << 10;
const MAX_TOTAL_BYTES: usize = 96 << 10;

/// The context files from the most general to the most specific: the user's, then those from the top of the repository
/// down to `project`. The text names no absolute path, so it is the same in every worktree.
pub fn from_files(home: &Home, own: &ProjectFiles, events: &Events) -> String {
    let ProjectFiles { project, top, .. } = own;
    let global = NAMES.iter().map(|name| home.config.join(name)).chain(OTHERS.iter().map(|name| home.user.join(name)));
    let mut sources: Vec<_> = global
        .filter(|path| path.is_file())
        .map(|path| (String::from("the user"), files::read_text(&path), path))
        .collect();

    let mut folders: Vec<_> = project.ancestors().take_while(|folder| folder.starts_with(top)).collect();
    folders.reverse();
    for path in folders.iter().flat_map(|folder| NAMES.map(|name| folder.join(name))).filter(|path| path.is_file()) {
        sources.push((path.strip_prefix(top).unwrap_or(&path).display().to_string(), own.text(&path), path));
    }

    // The most specific file has the first claim on the space.
    let (mut sections, mut seen, mut room) = (Vec::new(), Vec::new(), MAX_TOTAL_BYTES);
    for (label, text, path) in sources.into_iter().rev() {
        let text = text.unwrap_or_else(|error| {
            events.warn(format!("a context file is left out: {error}"));
            None
        });
        let text = text.unwrap_or_default().replace("\r\n", "\n").trim().to_owned();
        if text.is_empty() || seen.contains(&text) {
            continue;
        }
        let kept = head(&text, room.min(MAX_FILE_BYTES));
        let mut section = format!("# Instructions from {label}\n\n{kept}");
        if kept.len() < text.len() {
            let (bytes, path) = (kept.len(), path.display());
            events.warn(format!("only the first {bytes} bytes of {path} are given to the model; shorten it"));
            section.push_str("\n[The rest of the file is left out.]");
        }
        room -= kept.len();
        sections.insert(0, section);
        seen.push(text);
    }
    sections.join("\n\n")
}

/// `files` followed by the instructions given for this run. Empty if there are neither.
pub fn with_instructions(files: String, instructions: &[String]) -> String {
    let given = instructions.iter().map(|text| format!("# Instructions for this run\n\n{}", text.trim()));
    let sections: Vec<_> = [files].into_iter().filter(|files| !files.is_empty()).chain(given).collect();
    sections.join("\n\n")
}
