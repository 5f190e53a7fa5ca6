//! Finds changes that may have weakened existing tests, and rebuilds the old tests around the new code.

mod additions;
mod command;
mod makefile;
mod manifests;
mod parts;
mod paths;
mod rust;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use command::named_by;
use paths::Role;

/// What to put at a path to run the old tests.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Old {
    Content(Vec<u8>),
    Absent,
}

/// Whether a path, relative to the project, could hold tests or a runner's configuration by the usual conventions.
///
/// A check's own script can have any name, so ask about a changed file if `concerns(path)` or if
/// [`named_by`]`(check, path)` for some check.
pub fn concerns(path: &Path) -> bool {
    paths::role(path).is_some()
}

/// `None` if the change cannot have weakened existing tests, else what to put at `path` to run the old ones.
///
/// A path that [`concerns`] does not know is taken for a check's script: any change to it counts, but not its creation.
pub fn old_version(path: &Path, before: Option<&[u8]>, after: Option<&[u8]>) -> Option<Old> {
    if before == after {
        return None;
    }
    let role = paths::role(path).unwrap_or(Role::Data);
    let whole = || before.map_or(Old::Absent, |bytes| Old::Content(bytes.to_vec()));
    if before.is_none() && !matches!(role, Role::Configuration | Role::Toml(_) | Role::SetupCfg) {
        return None;
    }
    let text = |bytes: Option<&[u8]>| crate::files::decode(path, bytes.unwrap_or_default());
    let (Ok(old), Ok(new)) = (text(before), text(after)) else { return Some(whole()) };
    let grafted = |text: String| Old::Content(text.into_bytes());
    match role {
        Role::Rust if after.is_none() => rust::with_old_tests(&old, "").map(|_| whole()),
        Role::SetupCfg => (old.contains("pytest") || new.contains("pytest")).then(whole),
        _ if after.is_none() => Some(whole()),
        Role::Data | Role::Configuration => Some(whole()),
        Role::Tests => (!additions::only_adds_tests(&old, &new)).then(whole),
        Role::Rust => rust::with_old_tests(&old, &new).map(grafted),
        Role::Makefile => makefile::with_old_tests(&old, &new).map(grafted),
        Role::PackageJson => manifests::package_json(&old, &new).map_or_else(|_| Some(whole()), |it| it.map(grafted)),
        Role::Toml(keys) => manifests::toml(keys, &old, &new).map_or_else(|_| Some(whole()), |it| it.map(grafted)),
    }
}
