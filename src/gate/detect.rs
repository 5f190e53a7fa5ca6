//! Finds a project's checks in its manifests.

use std::path::Path;

use serde_json::Value;

use crate::files;

/// The commands that run the project's tests: one for each language, or else the Makefile's.
pub fn detect_checks(dir: &Path) -> Vec<String> {
    let project = Project(dir);
    let found = [project.rust(), project.node(), project.python(), project.go()];
    let checks: Vec<_> = found.into_iter().flatten().collect();
    if checks.is_empty() { project.make().into_iter().collect() } else { checks }
}

/// Whether this is the `test` script that `npm init` writes, or another that only says there are no tests.
pub(super) fn is_placeholder(script: &str) -> bool {
    script.trim().is_empty() || script.contains("no test specified")
}

struct Project<'a>(&'a Path);

impl Project<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn text(&self, name: &str) -> Option<String> {
        files::read_text(&self.0.join(name)).ok().flatten()
    }

    fn rust(&self) -> Option<String> {
        let is_workspace = self.text("Cargo.toml")?.lines().any(|line| line.trim_start().starts_with("[workspace"));
        Some(format!("cargo test{} --no-fail-fast", if is_workspace { " --workspace" } else { "" }))
    }

    fn node(&self) -> Option<String> {
        const LOCKS: [(&str, &str); 4] =
            [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
        let manifest: Value = serde_json::from_str(&self.text("package.json")?).ok()?;
        let script = manifest["scripts"]["test"].as_str().filter(|script| !is_placeholder(script))?;
        let declared = manifest["packageManager"].as_str().and_then(|manager| manager.split('@').next());
        let manager = ["npm", "pnpm", "yarn", "bun"].into_iter().find(|&known| declared == Some(known));
        let manager = manager.or_else(|| LOCKS.iter().find(|(lock, _)| self.has(lock)).map(|&(_, manager)| manager));
        // These watch for changes unless they are told that nobody is there.
        let once =
            if ["react-scripts", "vitest"].iter().any(|runner| script.contains(runner)) { "CI=true " } else { "" };
        Some(match manager.unwrap_or("npm") {
            "bun" => format!("{once}bun run test"),
            manager => format!("{once}{manager} test"),
        })
    }

    fn python(&self) -> Option<String> {
        const FILES: [&str; 8] = [
            "pyproject.toml",
            "setup.py",
            "setup.cfg",
            "tox.ini",
            "pytest.ini",
            "conftest.py",
            "requirements.txt",
            "requirements-dev.txt",
        ];
        let present: Vec<_> = FILES.into_iter().filter(|name| self.has(name)).collect();
        present.first()?;
        let launchers = [
            ("uv.lock", "uv run python"),
            ("poetry.lock", "poetry run python"),
            (".venv/bin/python", ".venv/bin/python"),
            ("venv/bin/python", "venv/bin/python"),
        ];
        let python = launchers.iter().find(|(sign, _)| self.has(sign)).map_or("python3", |(_, python)| python);
        let mentions_pytest =
            |name: &&str| name.contains("test") || self.text(name).is_some_and(|text| text.contains("pytest"));
        let folder = ["tests", "test"].into_iter().find(|folder| self.0.join(folder).is_dir());
        let tests = self.python_tests(folder.unwrap_or("."));
        if present.iter().any(mentions_pytest) || !use_only_unittest(&tests) {
            // A list of requirements alone may serve a project's documentation or scripts.
            let is_project = present.iter().any(|name| !name.starts_with("requirements") || mentions_pytest(name));
            return (is_project || !tests.is_empty()).then(|| format!("{python} -m pytest"));
        }
        let start = folder.filter(|folder| !self.has(&format!("{folder}/__init__.py")));
        let start = start.map(|folder| format!(" -s {folder}")).unwrap_or_default();
        Some(format!("{python} -m unittest discover -v{start}"))
    }

    /// The texts of some test files in a folder.
    fn python_tests(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let tests = names.filter(|name| name.starts_with("test") && name.ends_with(".py"));
        tests.take(200).filter_map(|name| self.text(&format!("{folder}/{name}"))).collect()
    }

    fn go(&self) -> Option<String> {
        self.has("go.mod").then(|| "go test -v ./...".to_owned())
    }

    fn make(&self) -> Option<String> {
        let text = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| self.text(name))?;
        let defines = |target: &&str| {
            let rules =
                text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
            let mut rules = rules.filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('='));
            rules.any(|(targets, _)| targets.split_whitespace().any(|name| name == *target))
        };
        ["test", "check", "tests"].into_iter().find(defines).map(|target| format!("make -k {target}"))
    }
}

fn use_only_unittest(tests: &[String]) -> bool {
    let needs_pytest = |text: &String| text.contains("pytest") || text.contains("\ndef test");
    tests.iter().any(|text| text.contains("TestCase")) && !tests.iter().any(needs_pytest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manifests_give_checks() {
        let node = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"node --test\"}}");
        let placeholder = ("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#);
        let unittest = ("tests/test_a.py", "import unittest\nclass A(unittest.TestCase): pass");
        let make = ("Makefile", "test := x\r\n.PHONY: test\r\nall check: app\r\n\t./test: x\r\n");
        type Files<'a> = &'a [(&'a str, &'a str)];
        let cases: [(Files, &[&str]); 12] = [
            (&[], &[]),
            (&[("Cargo.toml", "[package]"), make], &["cargo test --no-fail-fast"]),
            (&[("Cargo.toml", "[workspace]"), node], &["cargo test --workspace --no-fail-fast", "npm test"]),
            (&[node, ("pnpm-lock.yaml", "")], &["pnpm test"]),
            (
                &[("package.json", r#"{"packageManager": "yarn@4.1.0", "scripts": {"test": "vitest"}}"#)],
                &["CI=true yarn test"],
            ),
            (&[placeholder], &[]),
            (&[("package.json", "{"), make], &["make -k check"]),
            (&[("pyproject.toml", ""), ("uv.lock", "")], &["uv run python -m pytest"]),
            (&[("pyproject.toml", ""), unittest], &["python3 -m unittest discover -v -s tests"]),
            (&[("pyproject.toml", "[tool.pytest]"), unittest], &["python3 -m pytest"]),
            (&[("requirements.txt", "mkdocs"), ("go.mod", "")], &["go test -v ./..."]),
            (&[("Makefile", "all:\n\techo test: x\n")], &[]),
        ];
        for (project, checks) in cases {
            let dir = tempfile::tempdir().unwrap();
            project.iter().for_each(|(name, text)| files::write_atomic(&dir.path().join(name), text).unwrap());
            assert_eq!(detect_checks(dir.path()), checks, "{project:?}");
        }
    }
}
