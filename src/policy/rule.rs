//! One `allow` or `deny` rule: `tool` or `tool(pattern)`.

use std::path::{Component, Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::files::below_home;
use crate::files::real_path;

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
            Ok(Scope::Command(pattern.split_whitespace().collect::<Vec<_>>().join(" ")))
        }
        ("read_file" | "glob" | "grep", Some(pattern)) => Paths::new(pattern, home).map(Scope::Read),
        ("write_file" | "edit_file", Some(pattern)) => Paths::new(pattern, home).map(Scope::Write),
        _ => Err(format!("`{tool}` takes no pattern")),
    }
}

/// A pattern as in `.gitignore`. Letter case is ignored, as some file systems ignore it.
#[derive(Clone, Debug)]
pub(super) struct Paths {
    /// For paths from the workspace.
    local: Gitignore,
    /// For paths from the root of the file system. A leading slash can mean either.
    absolute: Gitignore,
}

impl Paths {
    fn new(pattern: &str, home: &Path) -> Result<Self, String> {
        let in_home = below_home(pattern);
        let local = match pattern.strip_prefix("./") {
            _ if in_home.is_some() => None,
            Some(anchored) => Some(format!("/{anchored}")),
            None if pattern.starts_with(['!', '#']) => Some(format!("\\{pattern}")),
            None => Some(pattern.to_owned()),
        };
        let rooted = in_home.map(|rest| (home, rest)).or_else(|| Some((Path::new("/"), pattern.strip_prefix('/')?)));
        let absolute = rooted.into_iter().flat_map(|(root, rest)| {
            // Paths are checked with their links followed, so the part without wildcards is taken that way too.
            let wild =
                rest.find(['*', '?', '[', '{', '\\']).map(|at| rest[..at].rfind('/').map_or(0, |slash| slash + 1));
            let (literal, wild) = rest.split_at(wild.unwrap_or(rest.len()));
            let named = root.join(literal);
            [rootless(&named), rootless(&real_path(&named))].map(|folder| {
                let line = Path::new("/").join(globset::escape(&folder.to_string_lossy())).join(wild);
                line.to_string_lossy().into_owned()
            })
        });
        Ok(Self { local: matcher(local)?, absolute: matcher(absolute)? })
    }

    /// Whether the pattern matches `path` or a folder above it. `workspace` may be a worktree of `project`.
    pub(super) fn reach(&self, path: &Path, workspace: &Path, project: &Path) -> bool {
        let path = rootless(path);
        let matches = |matcher: &Gitignore, path: &Path| matcher.matched_path_or_any_parents(path, true).is_ignore();
        let inside = path.strip_prefix(rootless(workspace)).ok();
        let local = inside.or_else(|| path.file_name().map(Path::new)).filter(|local| !local.as_os_str().is_empty());
        local.is_some_and(|local| matches(&self.local, local))
            || !self.absolute.is_empty()
                && (matches(&self.absolute, &path)
                    || inside.is_some_and(|inside| matches(&self.absolute, &rootless(&project.join(inside)))))
    }
}

fn matcher(lines: impl IntoIterator<Item = String>) -> Result<Gitignore, String> {
    let build = || {
        let mut builder = GitignoreBuilder::new(".");
        builder.case_insensitive(true)?;
        lines.into_iter().try_for_each(|line| builder.add_line(None, &line).map(drop))?;
        builder.build()
    };
    build().map_err(|error| error.to_string())
}

/// `path` without its leading slash, `.` and `..`.
fn rootless(path: &Path) -> PathBuf {
    let mut rootless = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => rootless.push(name),
            Component::ParentDir => _ = rootless.pop(),
            _ => {}
        }
    }
    rootless
}

/// Whether all of `text` matches `pattern`, in which `*` stands for any text.
pub(super) fn is_match(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}
