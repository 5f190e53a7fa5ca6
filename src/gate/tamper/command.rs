//! Finds the script that a check's command runs.

use std::path::{Component, Path, PathBuf};

use tree_sitter::{Node, Parser};

const LAUNCHERS: &str = "sh bash dash zsh . source env exec time timeout python python3 node deno bun tsx npx ruby perl \
    php uv poetry run";
const SCRIPT_WORDS: &str =
    "test tests check checks verify validate spec specs lint smoke e2e ci acceptance runtests selftest";

/// Whether `command` runs the file at `path` as its script, rather than as the program under test or as data.
///
/// Of the files that a command runs, a script is one with a name like `check.py` or `ci/run`, or a shell script whose
/// exit status is all that the command looks at.
pub fn named_by(command: &str, path: &Path) -> bool {
    if !path.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy())) {
        return false;
    }
    let mut parser = Parser::new();
    let Some(tree) =
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok().and_then(|()| parser.parse(command, None))
    else {
        return false;
    };
    let (mut dir, mut nodes) = (PathBuf::new(), vec![(tree.root_node(), false)]);
    while let Some((node, inspected)) = nodes.pop() {
        let words = if node.kind() == "command" { words(node, command) } else { Vec::new() };
        match words.as_slice() {
            [cd, target] if cd == "cd" => dir.push(target),
            [_, option, script] if option == "-c" && named_by(script, path) => return true,
            _ => {}
        }
        let is_launcher = |word: &String| {
            let program = word.rsplit('/').next().unwrap_or_default();
            LAUNCHERS.split_whitespace().any(|known| known == program)
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                || word.contains('=')
        };
        let is_file = |word: &String| normal(&dir.join(word)) == normal(path);
        if let Some(at) =
            words.iter().position(|word| is_file(word) || !is_launcher(word)).filter(|&at| is_file(&words[at]))
        {
            let is_only_read = words[0] == "." || words[0] == "source" || words[..at].iter().any(|word| word == "-n");
            let is_shell = path.extension().is_some_and(|extension| extension == "sh" || extension == "bash");
            if has_script_name(path) || (is_shell && !is_only_read && !inspected && at + 1 == words.len()) {
                return true;
            }
        }
        let inspects =
            ["pipeline", "command_substitution", "process_substitution", "redirected_statement", "negated_command"];
        let inspected = inspected || inspects.contains(&node.kind());
        let children: Vec<_> = node.named_children(&mut node.walk()).collect();
        nodes.extend(children.into_iter().rev().map(|child| (child, inspected)));
    }
    false
}

/// The program and its arguments, unquoted.
fn words(node: Node, command: &str) -> Vec<String> {
    let mut cursor = node.walk();
    let parts =
        node.child_by_field_name("name").into_iter().chain(node.children_by_field_name("argument", &mut cursor));
    parts.map(|part| shlex::split(&command[part.byte_range()]).unwrap_or_default().concat()).collect()
}

fn has_script_name(path: &Path) -> bool {
    let path = path.to_string_lossy().to_lowercase();
    path.split(['/', '.', '_', '-']).any(|word| SCRIPT_WORDS.split_whitespace().any(|known| known == word))
}

fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normal.pop() => {}
            other => normal.push(other),
        }
    }
    normal
}
