//! The syntax of a shell line: its tree, and its words without their quotes.

use tree_sitter::{Node, Parser, Tree};

pub fn parse(line: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    parser.parse(line, None)
}

/// The program and the arguments of a `command` node.
pub fn command_words(command: Node, line: &str) -> Vec<String> {
    let program = command.child_by_field_name("name").map(|name| unquote(name, line));
    [program.unwrap_or_default()].into_iter().chain(words(command, "argument", line)).collect()
}

pub(super) fn words(node: Node, field: &str, line: &str) -> Vec<String> {
    node.children_by_field_name(field, &mut node.walk()).map(|word| unquote(word, line)).collect()
}

/// A word that the shell would have to work out stays as it is written.
pub(super) fn unquote(word: Node, line: &str) -> String {
    let text = line.get(word.byte_range()).unwrap_or_default();
    shlex::split(text).filter(|words| words.len() == 1).and_then(|mut words| words.pop()).unwrap_or_else(|| text.into())
}
