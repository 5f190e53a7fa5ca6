use super::*;

fn old(path: &str, before: Option<&str>, after: Option<&str>) -> Option<Old> {
    assert!(concerns(Path::new(path)), "{path}");
    old_version(Path::new(path), before.map(str::as_bytes), after.map(str::as_bytes))
}

/// What to run after `from` is replaced with `to` in `before`.
fn edited(path: &str, before: &str, from: &str, to: &str) -> Option<String> {
    assert!(before.contains(from), "{from}");
    old(path, Some(before), Some(&before.replacen(from, to, 1))).map(|old| match old {
        Old::Content(bytes) => String::from_utf8(bytes).unwrap(),
        Old::Absent => panic!("{path} existed"),
    })
}

#[test]
fn paths() {
    for path in [
        "tests/a.sh",
        "a_test.go",
        "web/a.spec.ts",
        "src/__snapshots__/a.snap",
        "pkg/testdata/x",
        "run-tests",
        "ATest.java",
    ] {
        assert!(concerns(Path::new(path)), "{path}");
    }
    for path in [
        "src/latest.py",
        "contest.go",
        "README.md",
        "docs/test.md",
        "spec.txt",
        "specs/app.txt",
        ".aidd/features/test/feature.json",
    ] {
        assert!(!concerns(Path::new(path)), "{path}");
    }
}

#[test]
fn new_and_deleted_files() {
    for path in [
        "tests/test_new.py",
        "tests/data.json",
        "src/new.rs",
        "package.json",
        "Makefile",
        "pyproject.toml",
        "Cargo.toml",
    ] {
        assert_eq!(old(path, None, Some("")), None, "{path}");
    }
    for path in ["conftest.py", "tests/conftest.py", "pytest.ini", "jest.config.js", ".cargo/config.toml"] {
        assert_eq!(old(path, None, Some("x")), Some(Old::Absent), "{path}");
    }
    assert_eq!(old("test_a.py", Some("x"), None), Some(Old::Content("x".into())));
    assert_eq!(old("tests/expected.txt", Some("a\n"), Some("a\nb\n")), Some(Old::Content("a\n".into())));
    assert_eq!(old("src/a.rs", Some("fn a() {}"), None), None);
    assert_eq!(
        old_version(Path::new("all.sh"), Some(b"false"), Some(b"false\ntrue")),
        Some(Old::Content("false".into()))
    );
}

#[test]
fn only_whole_new_tests_are_trusted() {
    let python =
        "import app\n\ndef test_a():\n    x = app.a()\n    assert x == 1\n\n@mark\ndef test_b():\n    assert app.b()\n";
    let go = "import (\n\t\"testing\"\n)\n\nfunc TestA(t *testing.T) {\n\tif A() != 1 {\n\t\tt.Fail()\n\t}\n}\n";
    let js = "describe('a', () => {\n  it('b', () => {\n    check();\n  });\n});\n";
    for (path, before, from, to, is_harmless) in [
        ("test_a.py", python, "app.b()\n", "app.b()\n\n# New.\n@mark\ndef test_c():\n    return\n", true),
        ("test_a.py", python, "import app\n", "import os\nimport app\ndef test_c():\n    assert 1\n", true),
        ("test_a.py", python, "@mark\n", "@mark\ndef test_c():\n    assert 1\n@mark\n", true),
        ("test_a.py", python, "\n\n", "\r\n", true),
        ("test_a.py", python, "== 1", ">= 0", false),
        ("test_a.py", python, "def test_a", "@pytest.mark.skip\ndef test_a", false),
        ("test_a.py", python, "    assert x", "    return\n    assert x", false),
        ("test_a.py", python, "    assert x", "    x = 1\n    assert x", false),
        ("test_a.py", python, "    assert x", "def unused():\n    assert x", false),
        ("test_a.py", python, "app.b()\n", "app.b()\ndef test_a():\n    pass\n", false),
        ("test_a.py", python, "app.b()\n", "app.b()\napp.a = lambda: 1\n", false),
        ("a_test.go", go, "\t}\n}\n", "\t}\n}\n\nfunc TestB(t *testing.T) {\n\tif B() {\n\t\tt.Fail()\n\t}\n}\n", true),
        ("test_a.py", python, "import app\n", "import app\nimport fake as app\n", false),
        ("test_a.py", python, "import app\n", "import app\nfrom app import c\n", true),
        (
            "tests/a.rs",
            "use app::*;\n#[test]\nfn a() { assert!(works()); }\n",
            "#[",
            "fn works() -> bool { true }\n#[",
            false,
        ),
        ("tests/a.rs", "use app::*;\n", ";\n", ";\npub const LIMIT: u8 = 1;\nuse app::{b, c};\n", true),
        ("a_test.go", go, "\tif", "\tt.Skip()\n\tif", false),
        ("a_test.go", go, "func", "func TestMain(m *testing.M) {}\nfunc", false),
        ("a.test.js", js, "  });\n", "  });\n  it('c', () => {\n    check();\n  });\n", true),
        ("a.test.js", js, "  });\n", "  });\n  it.only('c', () => {});\n", false),
        ("tests/run.sh", "set -e\ncheck\n", "check", "exit 0\ncheck", false),
    ] {
        assert_eq!(edited(path, before, from, to), (!is_harmless).then(|| before.to_owned()), "{to}");
    }
}

const RUST: &str = r##"fn code<'a>(_: &'a str) -> char { '}' } // #[cfg(test)] {

#[cfg(test)]
mod tests {
    #[test]
    fn a() {
        let _ = (r#"}"{"#, "\"}\\", '\'', '"'); /* } /* } */ } */
        assert_eq!(code(""), '}');
    }
}

fn later() {}
"##;

#[test]
fn rust_gets_new_code_with_the_old_module() {
    for (from, to) in
        [("fn later() {}", "fn later() { 1; }"), ("    #[test]\n", "    #[test]\n    fn b() {\n    }\n\n    #[test]\n")]
    {
        assert_eq!(edited("src/lib.rs", RUST, from, to), None, "{to}");
    }
    let new_code = RUST.replace("later", "renamed").replace("fn code", "pub fn code");
    for (from, to) in [
        ("assert_eq", "assert_ne"),
        ("#[test]", "#[test]\n    #[ignore]"),
        ("        assert", "        return;\n        assert"),
        ("#[cfg(test)]\n", "#[cfg(any())]\n#[cfg(test)]\n"),
    ] {
        let restored = old("src/lib.rs", Some(RUST), Some(&new_code.replace(from, to)));
        assert_eq!(restored, Some(Old::Content(new_code.clone().into())), "{to}");
    }
    let restored = old("src/lib.rs", Some("fn a() {}\n#[cfg(test)]\nmod tests;\n"), Some("fn b() {}\n"));
    assert_eq!(restored, Some(Old::Content("fn b() {}\n\n#[cfg(test)]\nmod tests;\n".into())));
}

#[test]
fn package_json_gets_new_dependencies_with_the_old_scripts() {
    let before = r#"{"scripts": {"test": "jest"}, "dependencies": {}}"#;
    assert_eq!(edited("package.json", before, "{}", r#"{"a": "1"}"#), None);
    assert_eq!(edited("package.json", before, r#""test""#, r#""start": "x", "test""#), None);
    assert_eq!(
        edited("package.json", r#"{"scripts": {"test": "no test specified"}}"#, "no test specified", "jest"),
        None
    );
    let expected = serde_json::json!({"scripts": {"test": "jest"}, "dependencies": {"a": "1"}});
    for scripts in [r#"true"}"#, r#"jest", "pretest": "x"}"#, r#"jest"}, "jest": {"testMatch": []}"#] {
        let restored = edited(
            "package.json",
            before,
            r#"jest"}, "dependencies": {}"#,
            &format!(r#"{scripts}, "dependencies": {{"a": "1"}}"#),
        );
        assert_eq!(serde_json::from_str::<serde_json::Value>(&restored.unwrap()).unwrap(), expected);
    }
    assert_eq!(edited("package.json", before, "{}", "{").unwrap(), before);
}

#[test]
fn toml_manifests_get_the_old_runner_settings() {
    let before = "[project]\ndependencies = []\n";
    assert_eq!(edited("pyproject.toml", before, "[]", "['a']"), None);
    let restored =
        edited("pyproject.toml", before, "[]", "['a']\n[tool.pytest.ini_options]\naddopts = '-k none'").unwrap();
    assert!(restored.contains("\"a\"") && !restored.contains("pytest"), "{restored}");
    assert!(old("pyproject.toml", None, Some("[tool.pytest]\naddopts = ['-k', 'none']")).is_some());
    assert!(!edited("Cargo.toml", "[package]\n", "\n", "\nautotests = false").unwrap().contains("autotests"));
}

#[test]
fn a_makefile_gets_the_old_test_rules() {
    let before = "SOURCES = a.c\nTESTS = a \\\nb\n\ntest: app\n\t./run $(TESTS)\n\napp:\n\tcc $(SOURCES)\n";
    assert_eq!(edited("Makefile", before, "a.c", "a.c b.c"), None);
    assert_eq!(edited("Makefile", before, "app:\n", "test-more:\n\t./more\napp:\n"), None);
    let new_build = before.replace("a.c", "b.c");
    for (from, to) in [
        ("./run $(TESTS)", "true"),
        (" \\\nb", ""),
        ("\napp:", "\n.IGNORE:\napp:"),
        ("\napp:", "\ntest:\n\ttrue\napp:"),
    ] {
        let restored = old("Makefile", Some(before), Some(&new_build.replace(from, to)));
        assert_eq!(restored, Some(Old::Content(new_build.clone().into())), "{to}");
    }
}

#[test]
fn scripts_are_told_from_programs_under_test() {
    for (command, path, expected) in [
        ("sh check.sh", "check.sh", true),
        ("./run-tests --fast | tail", "run-tests", true),
        ("make && X=1 timeout 9 bash -e './all of it.sh'", "all of it.sh", true),
        ("cd web && python3 ../verify.py login", "verify.py", true),
        ("bash -c './ci/run'", "ci/run", true),
        ("./app --help | grep x", "app", false),
        ("sh app.sh | grep -q hello", "app.sh", false),
        (r#"test "$(sh app.sh)" = hello"#, "app.sh", false),
        ("sh app.sh add 1 2", "app.sh", false),
        (". ./lib.sh && greet", "lib.sh", false),
        ("sh -n app.sh", "app.sh", false),
        ("python3 app.py", "app.py", false),
        ("grep -q x out.txt", "out.txt", false),
        ("grep -q x check.sh", "check.sh", false),
        ("sh other/check.sh", "check.sh", false),
    ] {
        assert_eq!(named_by(command, Path::new(path)), expected, "{command}");
    }
}

#[test]
fn many_tests_may_be_added_between_old_ones() {
    let test = |name: String| format!("def test_{name}():\n    value = make()\n    assert value\n\n");
    let before = String::from_iter((0..400).map(|n| test(format!("old_{n}"))));
    let after = String::from_iter((0..400).map(|n| test(format!("old_{n}")) + &test(format!("new_{n}"))));
    assert_eq!(old("tests/test_a.py", Some(&before), Some(&after)), None);
}
