//! Takes the here-documents out of a shell line before it is parsed.
//!
//! The grammar knows few of the things that can follow an opening such as `<<EOF`, and ends a document at any line that
//! starts like its delimiter. So they are found as text, and the tree of what remains has to confirm each one.

use std::sync::LazyLock;

use regex::{Match, Regex};
use tree_sitter::{Node, Tree};

use super::syntax;

/// Stands in for an opening: a redirection that names no file.
const STAND_IN: &str = "<&0";
const MAX_DOCUMENTS: usize = 256;

/// The first alternative passes over a here-string.
static OPENING: LazyLock<Regex> = LazyLock::new(|| compile(r"<<<|<<(-?)[ \t]*([^ \t\n;&|<>()]+)"));
/// The first alternative passes over what is escaped.
static BACKQUOTED: LazyLock<Regex> = LazyLock::new(|| compile(r"(?s)\\.|`((?:\\.|[^`\\])*)`"));
static LONE_DOLLAR: LazyLock<Regex> = LazyLock::new(|| compile(r"\$(\\?\s)"));

pub struct Separated {
    /// The line without its documents.
    pub line: String,
    pub tree: Tree,
    /// Lines that run what the shell would run while it expands the documents.
    pub expansions: Vec<String>,
}

/// `None` if `script` has no here-document, or if there is any doubt about where the shell would see one.
pub fn separate(script: &str) -> Option<Separated> {
    if !script.contains("<<") {
        return None;
    }
    let (mut kept, mut expansions, mut places) = (String::new(), Vec::new(), Vec::new());
    let mut lines = script.split_inclusive('\n');
    while let Some(line) = lines.next() {
        let (mut copied, mut openings) = (0, Vec::new());
        for found in OPENING.captures_iter(line) {
            let Some(word) = found.get(2) else { continue };
            kept.push_str(&line[copied..found.get_match().start()]);
            openings.push(kept.len());
            kept.push_str(STAND_IN);
            copied = word.end();
            expansions.extend(take_document(&mut lines, word.as_str(), &found[1] == "-")?);
        }
        kept.push_str(&line[copied..]);
        if !openings.is_empty() && line.ends_with("\\\n") {
            return None;
        }
        places.extend(openings.into_iter().map(|opening| (opening, kept.len() - 1)));
    }
    let tree = syntax::parse(&kept).filter(|tree| !tree.root_node().has_error())?;
    let is_certain = (1..=MAX_DOCUMENTS).contains(&places.len())
        && places.iter().all(|&(opening, line_end)| is_opening(tree.root_node(), opening, line_end));
    is_certain.then_some(Separated { line: kept, tree, expansions })
}

/// For a script that cannot be [separated](separate): what would run if all that follows an opening were its document.
pub fn possible_expansions(script: &str, tree: &Tree) -> Vec<String> {
    let is_expanded = |word: &Match| {
        let node = tree.root_node().descendant_for_byte_range(word.start(), word.start() + 1);
        node.is_some_and(|node| node.kind() == "heredoc_start") && !word.as_str().contains(['\'', '"', '\\'])
    };
    let first = OPENING.captures_iter(script).filter_map(|found| found.get(2)).find(is_expanded);
    let rest = first.and_then(|word| script[word.end()..].split_once('\n'));
    rest.map(|(_, rest)| expansions(rest)).unwrap_or_default()
}

/// Takes the document that `word` opens from `lines`, and returns its expansions.
fn take_document<'a>(lines: &mut impl Iterator<Item = &'a str>, word: &str, drops_tabs: bool) -> Option<Vec<String>> {
    let is_simple = |text: &String| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
    let delimiter = shlex::split(word)?.pop().filter(is_simple)?;
    let is_expanded = delimiter == word;
    let mut body = String::new();
    while let Some(line) = next_line(lines, is_expanded) {
        let line = if drops_tabs { line.trim_start_matches('\t') } else { &line };
        if line == delimiter {
            break;
        }
        // Within `$(...)`, bash takes `EOF)` for the end too.
        if line.starts_with(&delimiter) && line.contains(')') {
            return None;
        }
        body.extend([line, "\n"]);
    }
    Some(if is_expanded { expansions(&body) } else { Vec::new() })
}

/// In a document that is expanded, a backslash at the end of a line joins it to the next.
fn next_line<'a>(lines: &mut impl Iterator<Item = &'a str>, is_expanded: bool) -> Option<String> {
    let mut line = lines.next()?.trim_end_matches('\n').to_owned();
    while is_expanded && line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
        line.pop();
        line.push_str(lines.next().unwrap_or_default().trim_end_matches('\n'));
    }
    Some(line)
}

/// The grammar finds no backquotes in a document, but it finds `$(...)` in one that stands alone. It would overlook one
/// that follows a lone `$`, indentation or the start of the delimiter, so those go first.
fn expansions(body: &str) -> Vec<String> {
    const END: char = '\u{1}';
    let backquoted = BACKQUOTED.captures_iter(body).filter_map(|found| Some(found.get(1)?.as_str().to_owned()));
    let body = LONE_DOLLAR.replace_all(body, "_$1");
    let lines =
        Vec::from_iter(body.lines().map(|line| line.trim_start_matches(|c: char| c.is_whitespace() || c == END)));
    backquoted.chain(body.contains("$(").then(|| format!(": <<{END}\n{}\n{END}\n", lines.join("\n")))).collect()
}

/// Whether the stand-in at `opening` is a redirection, and the shell would start to read a document at `line_end`.
fn is_opening(root: Node, opening: usize, line_end: usize) -> bool {
    let Some(operator) = root.descendant_for_byte_range(opening, opening + 1) else { return false };
    let enclosing = Vec::from_iter(std::iter::successors(Some(root), |node| node.child_with_descendant(operator)));
    let is_backquoted = |node: &Node| node.child(0).is_some_and(|first| first.kind().ends_with('`'));
    // The line must not end inside a later word, nor after the substitution that holds the opening.
    let around_end = root.named_descendant_for_byte_range(line_end, line_end + 1);
    let first_met = enclosing.iter().rfind(|node| Some(**node) == around_end || node.kind().ends_with("_substitution"));
    operator.kind() == "<&" && !enclosing.iter().any(is_backquoted) && first_met.copied() == around_end
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}
