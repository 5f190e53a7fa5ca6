//! The paths that a rule covers.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::files::{below_home, real_path, without_dots};

/// A pattern as in `.gitignore`. Letter case is ignored, as some file systems ignore it.
#[derive(Clone, Debug)]
pub(super) struct Paths {
    /// For paths from the workspace.
    local: Gitignore,
    /// For paths from the root of the file system. A leading slash can mean either.
    absolute: Gitignore,
}

impl Paths {
    pub(super) fn new(pattern: &str, home: &Path) -> Result<Self, String> {
        let in_home = below_home(pattern);
        let local = match pattern.strip_prefix("./") {
            _ if in_home.is_some() => None,
            Some(anchored) => Some(format!("/{anchored}")),
            None if pattern.starts_with(['!', '#']) => Some(format!("\\{pattern}")),
            None => Some(pattern.to_owned()),
        };
        let absolute = match (in_home, pattern.strip_prefix('/')) {
            (Some(rest), _) => absolute_lines(home, rest).to_vec(),
            (None, Some(rest)) => absolute_lines(Path::new("/"), rest).to_vec(),
            (None, None) => Vec::new(),
        };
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

/// Paths are checked with their links followed too, so the part without wildcards is taken both ways.
fn absolute_lines(root: &Path, pattern: &str) -> [String; 2] {
    let start_of_name = |at: usize| pattern[..at].rfind('/').map_or(0, |slash| slash + 1);
    let (literal, wild) =
        pattern.split_at(pattern.find(['*', '?', '[', '{', '\\']).map_or(pattern.len(), start_of_name));
    let named = root.join(literal);
    [rootless(&named), rootless(&real_path(&named))].map(|folder| {
        let line = Path::new("/").join(globset::escape(&folder.to_string_lossy())).join(wild);
        line.to_string_lossy().into_owned()
    })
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
    without_dots(&Path::new("/").join(path)).iter().skip(1).collect()
}
