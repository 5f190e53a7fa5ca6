//! One `allow` or `deny` rule: `tool` or `tool(pattern)`.

use std::path::Path;

use super::paths::Paths;
use crate::text::one_line;

/// A misspelt deny rule would protect nothing, so only these names, and those of MCP tools, are accepted.
const TOOLS: [&str; 12] = [
    "bash",
    "read_file",
    "write_file",
    "edit_file",
    "glob",
    "grep",
    "git",
    "task",
    "todo",
    "skill",
    "redirect",
    "compact",
];

#[derive(Debug, thiserror::Error)]
#[error("the rule `{rule}` is not valid: {reason}")]
pub struct RuleError {
    rule: String,
    reason: String,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub(super) text: String,
    pub(super) scope: Scope,
}

#[derive(Clone, Debug)]
pub(super) enum Scope {
    /// Every call of the tools whose names match.
    Tool(String),
    Command(String),
    Read(Paths),
    Write(Paths),
}

impl Rule {
    pub(super) fn names(&self, tool: &str) -> bool {
        matches!(&self.scope, Scope::Tool(pattern) if is_match(pattern, &tool.to_ascii_lowercase()))
    }

    pub(super) fn matches_command(&self, command: &str) -> bool {
        matches!(&self.scope, Scope::Command(pattern) if is_match(pattern, command))
    }

    /// `home` is what `~` stands for in a path.
    pub fn new(text: &str, home: &Path) -> Result<Self, RuleError> {
        let text = text.trim();
        let scope = parse_scope(text, home).map_err(|reason| RuleError { rule: text.to_owned(), reason })?;
        Ok(Self { text: text.to_owned(), scope })
    }
}

fn parse_scope(text: &str, home: &Path) -> Result<Scope, String> {
    let (tool, pattern) = match text.split_once('(') {
        Some((tool, rest)) => (tool, Some(rest.strip_suffix(')').ok_or("it lacks its closing parenthesis")?.trim())),
        None => (text, None),
    };
    let tool = tool.trim().to_ascii_lowercase();
    if !TOOLS.contains(&tool.as_str()) && !tool.starts_with("mcp__") {
        return Err(format!("the tools are {} and mcp__SERVER__TOOL", TOOLS.join(", ")));
    }
    match (tool.as_str(), pattern) {
        (_, None) | ("bash", Some("*")) => Ok(Scope::Tool(tool)),
        (_, Some("")) => Err("its pattern is empty; leave out the parentheses to match every call".into()),
        ("bash", Some(pattern)) => {
            // Other agents write a prefix as `npm test:*`.
            let pattern = pattern.strip_suffix(":*").map_or(pattern.to_owned(), |prefix| format!("{prefix}*"));
            Ok(Scope::Command(one_line(&pattern)))
        }
        ("read_file" | "glob" | "grep", Some(pattern)) => Paths::new(pattern, home).map(Scope::Read),
        ("write_file" | "edit_file", Some(pattern)) => Paths::new(pattern, home).map(Scope::Write),
        _ => Err(format!("`{tool}` takes no pattern")),
    }
}

/// Whether all of `text` matches `pattern`, in which `*` stands for any text.
pub(super) fn is_match(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}
