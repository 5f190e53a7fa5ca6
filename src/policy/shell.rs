//! Takes a shell line apart into the commands that it would run.

use tree_sitter::{Node, Tree};

use super::heredoc::{self, Separated};
use super::syntax::{self, command_words, unquote, words};

/// Programs that run their arguments as another command.
const WRAPPERS: &str =
    "sudo doas env command builtin exec nohup setsid nice ionice time timeout stdbuf xargs find watch flock busybox";
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];

/// Syntax that does nothing but run the commands that can be seen in it.
const PLAIN: &str = "program list pipeline subshell negated_command command command_name command_substitution \
    redirected_statement file_redirect file_descriptor word number string string_content raw_string concatenation \
    simple_expansion variable_name special_variable_name comment";

/// How deep scripts within scripts are followed, and how far into a wrapper's arguments a command is looked for.
const MAX_NESTING: usize = 4;
const MAX_WRAPPER_WORDS: usize = 16;
/// A command's words hold those of the commands within it, so deep nesting multiplies the text.
const MAX_TEXT_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Script {
    /// The words of each command, unquoted, wherever in the line it stands.
    pub commands: Vec<Vec<String>>,
    /// The targets of redirections.
    pub writes: Vec<String>,
    reads: Vec<String>,
    text_bytes: usize,
    /// Whether the commands tell the whole story: no assignments, functions, loops or the like.
    pub is_plain: bool,
    pub is_broken: bool,
}

impl Script {
    pub fn parse(line: &str) -> Self {
        // The grammar and the shell disagree about escapes within backquotes, and about what a space is.
        let is_odd = |c: char| c == '`' || (c.is_whitespace() && !matches!(c, ' ' | '\t' | '\n'));
        let mut script = Self { is_plain: !line.contains(is_odd), ..Self::default() };
        script.add(line, 0);
        script.is_plain &= !script.is_broken;
        script
    }

    /// Each command as a deny rule should see it: as written, and without its program's folder or wrappers.
    pub fn forms(&self) -> impl Iterator<Item = String> {
        self.commands.iter().flat_map(|words| unwrapped(words)).flat_map(|words| {
            let whole = words.join(" ");
            let bare = whole[words[0].len() - program(words).len()..].to_owned();
            [whole, bare].into_iter().chain(without_git_options(words))
        })
    }

    /// The words that could name a file that is read.
    pub fn possible_paths(&self) -> impl Iterator<Item = &str> {
        let commands = self.commands.iter().filter(|words| !matches!(program(words), "echo" | "printf"));
        let words = commands.flat_map(|words| &words[1..]).chain(&self.reads).filter(|word| !word.contains('\n'));
        words.map(|word| word.split_once('=').map_or(word.as_str(), |(_, value)| value))
    }

    /// The targets of redirections, and the files that well-known commands would change.
    pub fn changed_paths(&self) -> impl Iterator<Item = &str> {
        let named = self.commands.iter().flat_map(|words| unwrapped(words)).flat_map(changed_by);
        named.chain(self.writes.iter().map(String::as_str))
    }

    fn add(&mut self, line: &str, depth: usize) {
        let first = self.commands.len();
        match heredoc::separate(line) {
            _ if depth > MAX_NESTING => self.is_broken = true,
            Some(Separated { line, tree, expansions }) => {
                self.is_plain = false;
                self.add_tree(&line, Some(tree));
                expansions.iter().for_each(|line| self.add_tree(line, syntax::parse(line)));
            }
            None => {
                let tree = syntax::parse(line);
                let expansions = tree.as_ref().map(|tree| heredoc::possible_expansions(line, tree)).unwrap_or_default();
                self.add_tree(line, tree);
                expansions.iter().for_each(|line| self.add_tree(line, syntax::parse(line)));
            }
        }
        let inner: Vec<_> =
            self.commands[first..].iter().filter_map(|words| unwrapped(words).find_map(inner_script)).collect();
        for script in inner {
            self.add(&script, depth + 1);
        }
    }

    fn add_tree(&mut self, line: &str, tree: Option<Tree>) {
        self.is_broken |= tree.as_ref().is_none_or(|tree| tree.root_node().has_error());
        let mut pending = Vec::from_iter(tree.as_ref().map(Tree::root_node));
        let mut last_command = None;
        while let Some(node) = pending.pop() {
            self.is_plain &= PLAIN.split_whitespace().any(|kind| kind == node.kind());
            if matches!(node.kind(), "command" | "declaration_command" | "unset_command" | "file_redirect") {
                self.text_bytes += node.byte_range().len();
            }
            match node.kind() {
                _ if self.text_bytes > MAX_TEXT_BYTES => {
                    self.is_broken = true;
                    return;
                }
                "command" => {
                    last_command = Some(self.commands.len());
                    self.commands.push(command_words(node, line));
                }
                "declaration_command" | "unset_command" => {
                    self.commands.push(node.children(&mut node.walk()).map(|word| unquote(word, line)).collect());
                }
                "file_redirect" => self.add_redirection(node, line, last_command),
                _ => {}
            }
            let start = pending.len();
            pending.extend(node.named_children(&mut node.walk()));
            pending[start..].reverse();
        }
    }

    fn add_redirection(&mut self, node: Node<'_>, line: &str, command: Option<usize>) {
        let operator = node.children(&mut node.walk()).find(|child| !child.is_named()).map_or("", |child| child.kind());
        let mut targets = words(node, "destination", line).into_iter();
        let Some(target) = targets.next() else { return };
        // The grammar takes the arguments after a redirection, as in `git >log push`, for more targets.
        if let Some(command) = command {
            self.commands[command].extend(targets);
        }
        let is_descriptor = operator.ends_with('&') && target.bytes().all(|byte| byte.is_ascii_digit());
        if operator == "<" {
            self.reads.push(target);
        } else if !is_descriptor && target != "/dev/null" {
            self.writes.push(target);
        }
    }
}

fn program(words: &[String]) -> &str {
    words[0].rsplit('/').next().unwrap_or_default()
}

/// The command and, if it is a wrapper, every tail of it: its options cannot be told from the command that follows.
fn unwrapped(words: &[String]) -> impl Iterator<Item = &[String]> {
    let is_wrapper = WRAPPERS.split(' ').any(|wrapper| wrapper == program(words));
    (0..words.len().min(if is_wrapper { MAX_WRAPPER_WORDS } else { 1 })).map(|start| &words[start..])
}

fn changed_by(words: &[String]) -> Vec<&str> {
    let mut operands = words[1..].iter().map(String::as_str).filter(|word| !word.starts_with('-'));
    let is_in_place = |word: &String| {
        let is_short = word.starts_with('-') && word.trim_start_matches(['-', 'E', 'n', 'p', 'r']).starts_with('i');
        is_short || word.starts_with("--in-place")
    };
    match program(words) {
        "tee" | "rm" | "rmdir" | "unlink" | "shred" | "mv" | "touch" | "mkdir" | "truncate" | "chmod" => {
            operands.collect()
        }
        "sed" | "perl" if words.iter().any(is_in_place) => operands.collect(),
        "git" if words.get(1).is_some_and(|verb| verb == "rm" || verb == "mv") => operands.skip(1).collect(),
        "cp" | "ln" | "install" => operands.next_back().into_iter().collect(),
        "dd" => operands.filter_map(|word| word.strip_prefix("of=")).collect(),
        _ => Vec::new(),
    }
}

/// `git -C folder push` as `git push`.
fn without_git_options(words: &[String]) -> Option<String> {
    let mut rest = (program(words) == "git").then_some(&words[1..])?;
    while let Some(option) = rest.first().filter(|word| word.starts_with('-')) {
        rest = rest.get(if matches!(option.as_str(), "-C" | "-c") { 2 } else { 1 }..)?;
    }
    Some(format!("git {}", rest.join(" ")))
}

/// The script in `sh -c SCRIPT` or `eval SCRIPT`.
fn inner_script(words: &[String]) -> Option<String> {
    if program(words) == "eval" {
        return Some(words[1..].join(" "));
    }
    let is_flag = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
    let flag = words.iter().position(is_flag).filter(|_| SHELLS.contains(&program(words)))?;
    words[flag + 1..].iter().find(|word| !word.starts_with('-')).cloned()
}
