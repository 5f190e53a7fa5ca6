//! What the gate holds a project to: the keys `setup`, `checks`, `protect` and `carry`.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Deserializer};

use super::{Error, Layer};
use crate::layout::CONFIG;

#[derive(Clone, Debug)]
pub struct Rules {
    pub setup: Option<String>,
    /// `None` leaves it to the project's manifests.
    pub checks: Option<Vec<String>>,
    pub protect: Globs,
    pub carry: Globs,
}

#[derive(Deserialize)]
struct Keys {
    setup: Option<List>,
    checks: Option<List>,
    protect: Option<List>,
    carry: Option<List>,
}

impl Rules {
    pub fn read(user: &Layer, project: &Path) -> Result<Self, Error> {
        Self::of(user, &Layer::read(project.join(CONFIG))?)
    }

    /// The rules for a project that sets none.
    pub fn defaults(user: &Layer) -> Result<Self, Error> {
        Self::of(user, &Layer::default())
    }

    fn of(user: &Layer, project: &Layer) -> Result<Self, Error> {
        let (theirs, ours): (Keys, Keys) = (user.parse()?, project.parse()?);
        let protect = theirs.protect.into_iter().chain(ours.protect).flat_map(|list| list.0);
        let carry = ours.carry.or(theirs.carry).map_or_else(|| vec![".env*".to_owned()], |list| list.0);
        let invalid = |error: ignore::Error| project.invalid(error);
        Ok(Self {
            setup: ours.setup.or(theirs.setup).map(|steps| steps.0.join(" && ")).filter(|setup| !setup.is_empty()),
            checks: ours.checks.or(theirs.checks).map(|list| list.0),
            protect: Globs::new(protect).map_err(invalid)?,
            carry: Globs::new(carry).map_err(invalid)?,
        })
    }
}

/// `old` with the `setup` and `checks` of `new`, and nothing else of it. `None` if either is not TOML.
pub fn with_commands_of(old: &str, new: &str) -> Option<String> {
    let (mut old, new) = (old.parse::<toml_edit::DocumentMut>().ok()?, new.parse::<toml_edit::DocumentMut>().ok()?);
    for key in ["setup", "checks"] {
        if let Some(value) = new.get(key) {
            old[key] = value.clone();
        }
    }
    Some(old.to_string())
}

/// Patterns as in `.gitignore`, for paths relative to the project.
#[derive(Clone, Debug)]
pub struct Globs {
    pub patterns: Vec<String>,
    matcher: Gitignore,
}

impl Globs {
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, ignore::Error> {
        let anchored = |pattern: String| pattern.strip_prefix("./").map_or(pattern.clone(), |rest| format!("/{rest}"));
        let patterns: Vec<String> = patterns.into_iter().map(|pattern| anchored(pattern.into())).collect();
        let mut builder = GitignoreBuilder::new("");
        for pattern in &patterns {
            builder.add_line(None, pattern)?;
        }
        Ok(Self { matcher: builder.build()?, patterns })
    }

    /// Whether the path, or a folder above it, matches.
    pub fn matches(&self, path: &Path, is_dir: bool) -> bool {
        self.matcher.matched_path_or_any_parents(path, is_dir).is_ignore()
    }
}

/// A list of strings, which may be written as one string. Blank ones are dropped.
#[derive(Clone, Debug, Default)]
pub struct List(pub Vec<String>);

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string or a list of strings")]
        enum Form {
            One(String),
            Many(Vec<String>),
        }
        let items = match Form::deserialize(from)? {
            Form::One(item) => vec![item],
            Form::Many(items) => items,
        };
        Ok(Self(items.iter().map(|item| item.trim().replace("\r\n", "\n")).filter(|item| !item.is_empty()).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_planner_changes_only_the_commands() {
        let old = "# mine\nprotect = ['a']\n\n[table]\nx = 1\n";
        let merged = with_commands_of(old, "checks = ['make test']\nmax_attempts = 99\nprotect = []\n").unwrap();
        assert_eq!(merged, "# mine\nprotect = ['a']\nchecks = ['make test']\n\n[table]\nx = 1\n");
    }
}
