//! Audits file findings, and change nothing else.

use serde_json::json;

use super::BUILD;
use crate::support::World;

#[test]
fn only_new_features_are_kept_and_a_later_run_builds_them() {
    for flags in [&[][..], &["--isolate"]] {
        let world = World::backlog(&["old"]);
        world.write("main.sh", "echo hello\n");
        world.write(".aidd/config.toml", "checks = ['touch \"$SCRATCH/checked\"']\n");
        world.commit();
        world.write("draft.txt", "mine\n");
        let script = r#"
            echo fixed > main.sh; echo x > Cargo.lock; rm -f draft.txt; echo x > .aidd/notes.md; git commit -qam Fix
            feature old false; feature leak "" ', "status": "verified", "passes": true, "aidd": {"attempts": 9}'"#;
        world.drive(script, &[&["--audit", "Security"], flags].concat()).exits(0).says("1 finding ");

        assert_eq!(world.calls(), ["audit 1"]);
        assert!(world.prompt(1).contains("Say who could do what"));
        assert!(!world.scratch.join("checked").exists());
        assert_eq!(world.sh("git show --name-only --format=%s"), "Audit: security\n\n.aidd/features/leak/feature.json");
        assert_eq!(world.git_status(), "?? draft.txt");
        let leak = world.feature("leak");
        assert_eq!(
            [&leak["status"], &leak["auditSource"], &leak["aidd"]],
            [&json!("backlog"), &json!("security"), &json!(null)]
        );

        world.drive(BUILD, &[]).exits(0);
        assert_eq!(world.landed(), ["leak", "old"]);
    }
}

#[test]
fn a_finding_is_filed_once() {
    let world = World::backlog(&[]);
    world.simple_feature("known", json!({"title": "Escape the name in the page", "status": "verified"}));
    world.commit();
    let script = r#"n=$AIDD_ITERATION
        feature "same-$n" "" ', "title": "escape name in page!"'
        feature "login-$n" "" ', "title": "SQL injection in login"'
        feature "search-$n" "" ', "title": "SQL injection in search"'
        feature "a-$n" "" ", \"title\": \"Wording $n\", \"fingerprint\": \"db.py:query:leak\""
        feature "b-$n" "" ", \"title\": \"Other wording $n\", \"fingerprint\": \"db.py:query:leak\"""#;
    world.drive(script, &["--audit", "security,tests,security"]).exits(0).says("Left out same-1, which repeats known");
    let head = world.sh("git rev-parse HEAD");
    world.drive(script, &["--audit", "tests"]).exits(0).says("nothing new");
    assert_eq!(world.sh("ls .aidd/features | xargs"), "a-1 known login-1 search-1");
    assert_eq!((world.calls().len(), world.sh("git rev-parse HEAD"), world.git_status()), (3, head, String::new()));
}

#[test]
fn all_audits_include_the_users_own() {
    let world = World::backlog(&["a"]);
    world.write(world.home.join(".config/aidd/prompts/audits/a11y.md"), "\u{feff}Look at the labels.\r\n");
    world.drive("", &["--audit", "../coding"]).exits(2).says("a11y, code-quality, performance, security, tests");
    world.drive("", &["--audit-all", "--dry-run"]).exits(0).says("What to look for\nLook at the labels.");
    world.drive("", &["--audit-all", "--max-iterations", "2"]).exits(0).says("--max-iterations");
    world.drive("", &["--audit-all"]).exits(0).says("Every audit is done");
    assert_eq!(world.calls(), ["audit 1"; 7]);
}

#[test]
fn broken_findings_go_back_and_do_not_stop_the_next_audit() {
    let world = World::backlog(&["a"]);
    let script = r#"if test "$AIDD_ITERATION" = 3; then feature good; else feature bad '" oops'; fi"#;
    world.drive(script, &["--audit", "tests,security", "--max-attempts", "2"]).exits(75).says("1 audit could");
    assert!(world.prompt(2).contains("bad/feature.json"));
    assert_eq!(world.sh("ls .aidd/features | xargs"), "a good");
    assert_eq!(world.git_status(), "");
}
