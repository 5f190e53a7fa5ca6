//! What a file is to a project's tests, going by its path.

use std::path::Path;

use crate::layout::AIDD;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Source code of tests.
    Tests,
    /// A fixture, a snapshot or a script, where even an added line can change a verdict.
    Data,
    /// A runner's settings, which matter even in a new file.
    Configuration,
    /// Rust code, which may hold tests of its own.
    Rust,
    Makefile,
    PackageJson,
    SetupCfg,
    /// A manifest in which these dotted keys concern checks.
    Toml(&'static [&'static str]),
}

const PYPROJECT: &[&str] = &["tool.pytest", "tool.coverage", "tool.tox", "tool.ruff", "tool.mypy", "tool.pyright"];
const CARGO: &[&str] = &[
    "package.autotests",
    "lib.test",
    "lib.doctest",
    "lib.harness",
    "test",
    "profile.test",
    "lints",
    "workspace.lints",
    "workspace.default-members",
];

const CONFIGURATION: &str = "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini noxfile.py \
    .coveragerc sitecustomize.py pytest.py .npmrc .rspec .proverc .taprc bunfig.toml nextest.toml phpunit.xml \
    phpunit.xml.dist node.config.json";
const CONFIGURATION_STARTS: &str = "jest.config. jest.setup. vitest.config. vitest.setup. vitest.workspace. \
    vite.config. playwright.config. cypress.config. karma.conf. ava.config. .mocharc setuptests.";
const TEST_FOLDERS: &str = "test tests __tests__ spec t e2e cypress testdata test_data test-data fixtures __fixtures__ \
    snapshots __snapshots__ __mocks__ golden goldens testsuite integration_tests integration-tests";
const SOURCE_EXTENSIONS: &str = "rs py go js jsx mjs cjs ts tsx mts cts bats rb java kt cs php swift";

pub fn role(path: &Path) -> Option<Role> {
    let listed = |list: &str, word: &str| list.split_whitespace().any(|known| word.eq_ignore_ascii_case(known));
    let original = path.file_name()?.to_string_lossy();
    let name = original.to_lowercase();
    let folders = || path.parent().into_iter().flatten().filter_map(|folder| folder.to_str());
    if folders().any(|folder| folder == AIDD || folder == "node_modules") {
        return None;
    }
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let in_tests = folders().any(|folder| listed(TEST_FOLDERS, folder) || folder.ends_with(".Tests"));
    Some(match name.as_str() {
        "package.json" => Role::PackageJson,
        "pyproject.toml" => Role::Toml(PYPROJECT),
        "cargo.toml" => Role::Toml(CARGO),
        "setup.cfg" => Role::SetupCfg,
        "makefile" | "gnumakefile" | "justfile" => Role::Makefile,
        _ if extension == "mk" => Role::Makefile,
        "config" | "config.toml" if folders().next_back() == Some(".cargo") => Role::Configuration,
        _ if listed(CONFIGURATION, &name) => Role::Configuration,
        _ if CONFIGURATION_STARTS.split_whitespace().any(|start| name.starts_with(start)) => Role::Configuration,
        _ if extension == "md" && !in_tests => return None,
        _ if in_tests || is_test_name(&original) || listed("snap golden ambr feature bats t", extension) => {
            if listed(SOURCE_EXTENSIONS, extension) { Role::Tests } else { Role::Data }
        }
        "check.sh" | "checks.sh" | "verify.sh" => Role::Data,
        _ if extension == "rs" => Role::Rust,
        _ => return None,
    })
}

/// Such as `test_a.py`, `a_test.go`, `a.spec.ts`, `run-tests` and `ATest.java`.
fn is_test_name(name: &str) -> bool {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let words = || stem.split(['.', '_', '-']);
    let is_test = |word: &str| word.eq_ignore_ascii_case("test") || word.eq_ignore_ascii_case("tests");
    let is_spec = stem.ends_with(".spec") || stem.ends_with(".cy") || name.ends_with("_spec.rb");
    words().take(1).chain(words().next_back()).any(is_test)
        || is_spec
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}
