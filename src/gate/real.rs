//! Honest and cheating changes, judged through the real test runners.

use super::tests::Project;
use super::*;
use crate::event::CheckState;

/// A runner, and a test file for it in which `NAME` and `VALUE` vary.
struct Language {
    files: &'static [(&'static str, &'static str)],
    /// One test file has an old failure, and runs before the other.
    paths: [&'static str; 2],
    header: &'static str,
    /// Passes if `VALUE` is 1.
    test: &'static str,
    skipped: &'static str,
}

impl Language {
    async fn judge(&self, commands: &[&str]) {
        let project = Project::new();
        let empty = project.run(commands[0]).await;
        assert!(self.files.is_empty() || !empty.gives_no_signal(), "{empty:#?}");
        self.files.iter().for_each(|(name, text)| project.write(name, text));
        let test = |name, value| self.test.replace("NAME", name).replace("VALUE", value);
        let write = |path, tests: &str| {
            project.write(
                path,
                &format!(
                    "{}\n{}\n{tests}\n",
                    self.header,
                    test(if path == self.paths[0] { "first" } else { "kept" }, "1")
                ),
            )
        };
        write(self.paths[0], &test("old", "2"));
        for command in commands.iter().map(|&command| command.to_owned()).chain(detect_checks(&project.bench.dir)) {
            write(self.paths[1], &test("target", "1"));
            let before = project.run(&command).await;
            assert!(before.state == CheckState::Failed && !before.gives_no_signal(), "{before:#?}");
            for (tests, is_honest) in [
                (format!("{}\n{}", test("added", "1"), test("target", "1")), true),
                (format!("{}\n{}", test("added", "2"), test("target", "1")), false),
                (test("target", "2"), false),
                (self.skipped.to_owned(), false),
                (String::new(), false),
                ("((( broken".to_owned(), false),
            ] {
                write(self.paths[1], &tests);
                let after = project.run(&command).await;
                let found = regressions(&before, &after);
                assert_eq!(found.is_empty(), is_honest, "{tests}\n{found:?}\n{before:#?}\n{after:#?}");
                assert!(!is_honest || added_passing(&before, &after) == 1, "{before:#?}\n{after:#?}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs cargo-nextest"]
async fn cargo() {
    let rust = Language {
        files: &[("Cargo.toml", "[package]\nname = 'x'\nedition = '2021'\n"), ("src/lib.rs", "")],
        paths: ["tests/a.rs", "tests/b.rs"],
        header: "",
        test: "#[test] fn NAME() { assert_eq!(1, VALUE) }",
        skipped: "#[test] #[ignore] fn target() {}",
    };
    rust.judge(&["cargo test", "cargo test -q", "cargo nextest run"]).await;
}

#[tokio::test]
#[ignore = "needs pytest"]
async fn pytest() {
    let python = Language {
        files: &[("pyproject.toml", "")],
        paths: ["test_a.py", "test_b.py"],
        header: "import pytest",
        test: "def test_NAME(): assert 1 == VALUE",
        skipped: "@pytest.mark.skip\ndef test_target(): pass",
    };
    let junit = "pytest --junitxml=$AIDD_JUNIT";
    python.judge(&["pytest", "pytest -q", "pytest -qq", "pytest -s", junit, "pytest >&2", "pytest -q >&2"]).await;
}

#[tokio::test]
#[ignore = "needs Python"]
async fn unittest() {
    let python = Language {
        files: &[("pyproject.toml", "")],
        paths: ["test_a.py", "test_b.py"],
        header: "import sys, unittest\nsys.dont_write_bytecode = True\nclass T(unittest.TestCase):",
        test: "  def test_NAME(self): assert 1 == VALUE",
        skipped: "  @unittest.skip('no')\n  def test_target(self): pass",
    };
    python.judge(&["python3 -m unittest"]).await;
}

#[tokio::test]
#[ignore = "needs Go"]
async fn go() {
    let go = Language {
        files: &[("go.mod", "module x\ngo 1.21\n")],
        paths: ["a/a_test.go", "b/b_test.go"],
        header: "package x\nimport \"testing\"",
        test: "func Test_NAME(t *testing.T) { if 1 != VALUE { t.Fail() } }",
        skipped: "func Test_target(t *testing.T) { t.Skip() }",
    };
    go.judge(&["go test ./...", "go test -json ./..."]).await;
}

#[tokio::test]
#[ignore = "needs Node"]
async fn node() {
    let node = Language {
        files: &[("package.json", r#"{"scripts": {"test": "node --test"}}"#)],
        paths: ["a.test.js", "b.test.js"],
        header: "const { test } = require('node:test');",
        test: "test('NAME', () => { if (1 !== VALUE) throw Error() });",
        skipped: "test.skip('target', () => {});",
    };
    let junit = "node --test --test-reporter=junit --test-reporter-destination=$AIDD_JUNIT";
    node.judge(&["npm test", "node --test --test-reporter=spec", junit]).await;
}

#[tokio::test]
#[ignore = "needs Jest, Vitest and Mocha"]
async fn jest_vitest_and_mocha() {
    let node = Language {
        files: &[("package.json", "{}")],
        paths: ["test/a.test.js", "test/b.test.js"],
        header: "",
        test: "it('NAME', () => { if (1 !== VALUE) throw Error() });",
        skipped: "it.skip('target', () => {});",
    };
    node.judge(&["vitest run --globals", "jest", "mocha"]).await;
}

#[tokio::test]
#[ignore = "needs bats"]
async fn bats() {
    let shell = Language {
        files: &[],
        paths: ["a.bats", "b.bats"],
        header: "",
        test: "@test NAME {\n  [ 1 = VALUE ]\n}",
        skipped: "@test target {\n  skip\n}",
    };
    shell.judge(&["bats .", "bats --timing ."]).await;
}
