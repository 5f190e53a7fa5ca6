//! Finds the script that a check's command runs.

use std::path::{Path, PathBuf};

use crate::files::without_dots;
use crate::policy::syntax;

const LAUNCHERS: &str =
    "sh bash dash zsh . source env exec time timeout python python3 node deno bun tsx npx ruby perl php uv poetry run";
const SCRIPT_WORDS: &str =
    "test tests check checks verify validate spec specs lint smoke e2e ci acceptance runtests selftest";

/// Syntax that looks at more of a command than whether it succeeds.
const INSPECTING: [&str; 5] =
    ["pipeline", "command_substitution", "process_substitution", "redirected_statement", "negated_command"];

/// Whether `command` runs the file at `path` as its script, rather than as the program under test or as data.
///
/// Of the files that a command runs, a script is one with a name like `check.py` or `ci/run`, or a shell script whose
/// exit status is all that the command looks at.
pub fn named_by(command: &str, path: &Path) -> bool {
    if !path.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy())) {
        return false;
    }
    let Some(tree) = syntax::parse(command) else { return false };
    let (mut dir, mut nodes) = (PathBuf::new(), vec![(tree.root_node(), false)]);
    while let Some((node, inspected)) = nodes.pop() {
        let words = if node.kind() == "command" { syntax::command_words(node, command) } else { Vec::new() };
        match words.as_slice() {
            [cd, target] if cd == "cd" => dir.push(target),
            [_, option, script] if option == "-c" && named_by(script, path) => return true,
            _ => {}
        }
        let is_file = |word: &String| without_dots(&dir.join(word)) == without_dots(path);
        let program = words.iter().position(|word| is_file(word) || !comes_before_script(word));
        if let Some(at) = program.filter(|&at| is_file(&words[at])) {
            let is_only_read = words[0] == "." || words[0] == "source" || words[..at].iter().any(|word| word == "-n");
            let is_shell = path.extension().is_some_and(|extension| extension == "sh" || extension == "bash");
            if has_script_name(path) || (is_shell && !is_only_read && !inspected && at + 1 == words.len()) {
                return true;
            }
        }
        let inspected = inspected || INSPECTING.contains(&node.kind());
        let children: Vec<_> = node.named_children(&mut node.walk()).collect();
        nodes.extend(children.into_iter().rev().map(|child| (child, inspected)));
    }
    false
}

/// A launcher, an option, a number or an assignment.
fn comes_before_script(word: &str) -> bool {
    let program = word.rsplit('/').next().unwrap_or_default();
    LAUNCHERS.split_whitespace().any(|known| known == program)
        || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        || word.contains('=')
}

fn has_script_name(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    path.split(['/', '.', '_', '-']).any(|word| SCRIPT_WORDS.split_whitespace().any(|known| known == word))
}
