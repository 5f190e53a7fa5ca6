//! Where a project keeps its backlog, under today's names and older ones.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use crate::layout::{AIDD, FEATURES};

/// Automaker's features.
pub(super) const BOARD: &str = ".automaker/features";
pub(super) const OLD_HOMES: [&str; 3] = [".automaker", ".autoo", ".autok"];
pub(super) const FEATURE_FILE: &str = "feature.json";
pub(super) const SPEC_NAMES: [&str; 3] = ["app_spec.txt", "spec.txt", "spec.md"];
pub(super) const TODO: &str = "todo.md";
const MAX_ID_BYTES: usize = 200;

/// The stored spec, relative to the project.
pub fn spec_path(project: &Path) -> Option<PathBuf> {
    let stored = [AIDD].into_iter().chain(OLD_HOMES).flat_map(|home| SPEC_NAMES.map(|name| Path::new(home).join(name)));
    stored.chain([SPEC_NAMES[0].into()]).find(|path| project.join(path).is_file())
}

/// Whether a path is `.aidd/features/<id>/feature.json`, or that with one more folder above the id.
pub fn is_feature_file(relative_path: &Path) -> bool {
    relative_path.strip_prefix(FEATURES).is_ok_and(|rest| {
        rest.ends_with(FEATURE_FILE)
            && (2..=3).contains(&rest.components().count())
            && rest.components().all(|part| matches!(part, Component::Normal(_)))
    })
}

/// Whether an id is harmless as a folder's name, in a branch's name and as a command's argument.
pub fn is_safe_id(id: &str) -> bool {
    id.len() <= MAX_ID_BYTES
        && id.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && !id.contains("..")
        && !id.ends_with('.')
        && !id.ends_with(".lock")
}

pub(super) fn feature_file(store: &str, id: &str) -> PathBuf {
    [store, id, FEATURE_FILE].iter().collect()
}

/// The name of the folder that holds `path`.
pub(super) fn folder_name(path: &Path) -> Cow<'_, str> {
    path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy()
}

/// The id that a path in a store stands for: `a` for `a/feature.json`, `a.json` and `a`.
pub(super) fn likely_id(path: &Path) -> Cow<'_, str> {
    if path.ends_with(FEATURE_FILE) {
        folder_name(path)
    } else {
        path.file_stem().unwrap_or_default().to_string_lossy()
    }
}
