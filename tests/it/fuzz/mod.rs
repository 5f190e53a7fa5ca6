//! Damaged input for the parsers with a public face. The others are fuzzed beside their code.

pub mod mutations;

use std::collections::BTreeSet;
use std::path::Path;

use aidd::backlog::{Backlog, Feature, Status, TodoState, Todos};
use aidd::config::rules::{Globs, with_commands_of};
use aidd::event::Events;
use aidd::gate::tamper;
use aidd::policy::{Action, Mode, Policy, Rule, Rules, Script};
use aidd::tools::skills::Skills;
use aidd::workspace::shared::Shared;
use serde_json::json;

use crate::support::World;
use mutations::fuzz;

const SHELL_LINES: &[&str] = &[
    "A=1 sudo -u me git -C app push 'origin' \"$B\" > log 2>&1 && sh -c 'rm -r ./x' | tee ~/out",
    "for f in $(ls tests/*.sh); do eval \"sh $f\"; done; cat <<END\n`date`\nEND\n",
];

#[test]
fn an_edited_feature_reads_back_the_same() {
    let samples = [
        "{\n  \"id\": \"a\",\n  \"description\": \"Make é\",\n  \"passes\": false,\n  \"notes\": [\"x\"]\n}\n",
        r#"{"id":"a","title":"T","Status":"In Progress","priority":"high","dependencies":["b",2],"verify":"true"}"#,
    ];
    let path = Path::new(".aidd/features/a/feature.json");
    fuzz(&samples, |text| {
        let Ok(mut feature) = Feature::parse(path, text.as_bytes()) else { return };
        feature.set("extra", json!({"said": text}));
        feature.remove("notes");
        feature.set_status(Status::Verified);
        let again = Feature::parse(path, &feature.to_bytes()).unwrap();
        assert_eq!((again.status, again.get("extra")), (Status::Verified, Some(json!({"said": text}))));
        assert_eq!(again.to_bytes(), feature.to_bytes());
    });
}

#[test]
fn a_feature_list_gives_each_feature_its_own_id() {
    let world = World::new();
    let samples = [
        r#"[{"description": "One é", "passes": true, "steps": ["a"]}, {"id": 2, "description": "Two"}, {"id": "a/b"}]"#,
        r#"{"userStories": [{"id": "US-1", "title": "T", "priority": 2}, {"id": "US-2", "dependencies": ["US-1"]}]}"#,
    ];
    fuzz(&samples, |text| {
        world.write(".aidd/feature_list.json", text);
        let backlog = Backlog::load(&world.project);
        let ids = BTreeSet::from_iter(backlog.features().iter().map(|feature| feature.id.to_lowercase()));
        assert_eq!(ids.len(), backlog.features().len());
        assert!(ids.iter().all(|id| Path::new(id).file_name() == Some(id.as_ref())));
        assert!(!ids.is_empty() || !backlog.problems().is_empty());
    });
}

#[test]
fn ticking_a_todo_changes_only_its_box() {
    let world = World::new();
    let sample = "# High\n\n- [ ] One\n  more\n  * [x] Two\n\n```\n- [ ] no\n```\nLow\n---\n1. [!] Three\r\n[] Four\n";
    fuzz(&[sample], |text| {
        world.write(".aidd/todo.md", text);
        let before = Todos::load(&world.project).unwrap();
        let Some(first) = before.open().next() else { return };
        assert!(Todos::mark(&world.project, &first.text, TodoState::Done).unwrap());
        let after = Todos::load(&world.project).unwrap();
        assert_eq!(after.count(TodoState::Done), before.count(TodoState::Done) + 1);
        assert!(after.items.iter().map(|it| &it.text).eq(before.items.iter().map(|it| &it.text)));
    });
}

#[test]
fn a_shared_directory_gets_a_plain_name() {
    let world = World::new();
    let list = world.scratch.join("copydirs.txt");
    fuzz(&["# shared\n~/one\n\"two words\" # why\n./three/\r\n$HOME/four\n"], |text| {
        world.write(&list, text);
        for name in Shared::read(&list, &world.home).unwrap().names() {
            assert_eq!(name.file_name(), Some(name.as_os_str()));
        }
    });
}

#[test]
fn a_skill_is_listed_on_one_line() {
    let world = World::new();
    let samples =
        ["---\nname: ship\ndescription: >\n  Use when: asked\ntags: [a, &b c, *b]\n---\n# Ship\n", "# Ship\nGo."];
    fuzz(&samples, |text| {
        world.write("ship/SKILL.md", text);
        let mut skills = Skills::default();
        skills.add(&[world.project.join("ship")], None, &Events::new(|_| {})).unwrap();
        assert!(
            skills.list().all(|(name, about)| !name.is_empty() && !format!("{name}{about}").contains(['\n', '\x1b']))
        );
    });
}

#[test]
fn old_tests_can_be_rebuilt_around_any_change() {
    for (path, old) in [
        (
            "src/lib.rs",
            "fn a() -> char { '{' }\n/* é */\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn b() { f(r#\"}\"#); }\n}\n",
        ),
        (
            "tests/test_a.py",
            "import a\n\n@mark\ndef test_a():\n    assert a.b(\"é\") == 1\n\ndef test_b():\n    pass\n",
        ),
        ("a.test.js", "import { a } from './a';\ntest('a', () => {\n  expect(a(`é`)).toBe(1);\n});\n"),
        ("Makefile", "CC = cc\nall: a\n\t$(CC) a.c\n\ntest: all \\\n  b\n\t./run é\n"),
        ("package.json", r#"{"name": "a", "scripts": {"test": "jest", "build": "tsc"}, "jest": {"bail": 1}}"#),
        ("pyproject.toml", "[project]\nname = 'a'\n\n[tool.pytest.ini_options]\naddopts = '-q'\n"),
        ("Cargo.toml", "[package]\nname = 'a'\n\n[lib]\ntest = true\n\n[[test]]\nname = 'it'\n"),
    ] {
        let restore =
            |old: &str, new: &str| tamper::old_version(Path::new(path), Some(old.as_bytes()), Some(new.as_bytes()));
        fuzz(&[old], |new| {
            assert_ne!(restore(old, new), Some(tamper::Old::Absent));
            assert_ne!(restore(new, old), Some(tamper::Old::Absent));
        });
    }
}

#[test]
fn a_planner_leaves_the_config_valid() {
    let sample =
        "setup = 'make'\nchecks = ['a', \"b\"]\nprotect = ['./tests/**', '!*.{a,b}']\n\n[providers.x]\nurl = 'u'\n";
    fuzz(&[sample], |text| {
        for merged in [with_commands_of(sample, text), with_commands_of(text, sample)].into_iter().flatten() {
            assert!(toml::from_str::<toml::Table>(&merged).unwrap().contains_key("checks"));
        }
    });
}

fn denying(rule: &str) -> Option<Policy> {
    let rules = Rules { deny: vec![Rule::new(rule, Path::new("/home/me")).ok()?], ..Rules::default() };
    Some(Policy::new(rules, Mode::AllowAll, Path::new("/app"), None))
}

#[test]
fn no_pattern_or_rule_breaks_its_matcher() {
    fuzz(&["./tests/**/[a-z]*.{rs,py}"], |text| {
        _ = Globs::new([text]).map(|it| it.matches(Path::new("tests/a.rs"), false))
    });
    fuzz(&["bash(git push*)", "read(~/.ssh/**)", "edit(./src/*.rs)", "mcp__a__*"], |text| {
        _ = denying(text).map(|policy| policy.check("bash", Action::Run(SHELL_LINES[0])));
    });
}

#[test]
fn a_denied_command_is_found_before_any_text() {
    let policy = denying("bash(shutdown*)").unwrap();
    fuzz(SHELL_LINES, |text| {
        Script::parse(text).possible_paths().for_each(drop);
        tamper::named_by(text, Path::new("tests/a.sh"));
        assert!(policy.check("bash", Action::Run(&format!("shutdown now\n{text}"))).is_err());
    });
}
