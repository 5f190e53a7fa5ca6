//! Kinds of files, told by name.

use std::path::Path;
use std::sync::LazyLock;

use crate::config::rules::Globs;

/// Untracked files with these names are never snapshotted or committed, whatever the ignore files say.
pub(super) const SECRETS: &[&str] = &[
    ".env",
    ".env.*",
    "*.env",
    "!.env*.example",
    "!.env*.sample",
    "!.env*.template",
    "!example.env",
    "!sample.env",
    ".envrc",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "*.jks",
    "*.keystore",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    ".netrc",
    ".pypirc",
    ".git-credentials",
    "credentials.json",
    "*.tfstate",
];

/// Likewise: names that are build output in every project.
pub(super) const OUTPUT: &[&str] = &[
    "node_modules/",
    "__pycache__/",
    "*.pyc",
    ".venv/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".tox/",
    "**/target/debug/",
    "**/target/release/",
    "**/target/CACHEDIR.TAG",
    "**/target/.rustc_info.json",
];

/// Likewise, even among the features.
pub(super) const LITTER: &[&str] = &[".DS_Store", ".aidd-tmp-*"];

/// Ignored too in a repository that aidd creates. Elsewhere, the repository's own rules decide on these.
pub(super) const USUAL_OUTPUT: &[&str] = &["/target/", "/dist/", "/build/", "/venv/", "/coverage/", "*.o"];

const LOCKFILES: &[&str] = &[
    "Cargo.lock",
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "go.sum",
    "uv.lock",
    "poetry.lock",
    "Gemfile.lock",
    "composer.lock",
];

const MANIFESTS: &[&str] =
    &["Cargo.toml", "package.json", "go.mod", "pyproject.toml", "requirements.txt", "Gemfile", "composer.json"];

fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name().is_some_and(|name| names.iter().any(|known| name == *known))
}

pub(super) fn looks_secret(path: &Path) -> bool {
    static NAMES: LazyLock<Globs> =
        LazyLock::new(|| Globs::new(SECRETS.iter().copied()).expect("the patterns are valid"));
    path.file_name().is_some_and(|name| NAMES.matches(name.as_ref(), false))
}

pub fn is_lockfile(path: &Path) -> bool {
    is_named(path, LOCKFILES)
}

/// Whether a change to this file may call for dependencies to be installed again.
pub(super) fn is_manifest(path: &Path) -> bool {
    is_named(path, MANIFESTS) || is_lockfile(path)
}
