use super::*;

const APPROVE: &str = r#"echo '{"verdict": "approve", "reason": "the feature calls for it"}'"#;

/// A project with `lib.sh`, a test for each of its functions, and a runner that prints TAP.
pub fn tested(ids: &[&str]) -> World {
    let world = World::backlog(ids);
    world.write("lib.sh", "one() { echo 1; }\ntwo() { echo 2; }\n");
    world.write("tests/one.sh", ". ./lib.sh\ntest \"$(one)\" = 1\n");
    world.write("tests/two.sh", ". ./lib.sh\ntest \"$(two)\" = 2\n");
    let runner = r#"echo run >> "$SCRATCH/suite"; echo "TAP version 13"; n=0; red=0
for t in tests/*.sh; do
    n=$((n + 1))
    if grep -q SKIP "$t"; then echo "ok $n - $t # SKIP"
    elif sh "$t"; then echo "ok $n - $t"
    else echo "not ok $n - $t"; red=1; fi
done
echo "1..$n"; exit $red
"#;
    world.write("check.sh", runner);
    world.write(".aidd/config.toml", "checks = ['sh check.sh']\n");
    world.commit();
    world
}

fn coder(code: &str, review: &str) -> String {
    format!("if test $AIDD_MODE = review; then {review}; else {code}; fi")
}

const BREAK_TWO: &str = "edit lib.sh 's/echo 2/echo 3/'";

#[test]
fn words_are_not_proof() {
    let world = World::backlog(&["a"]);
    world.simple_feature("b", json!({"verify": null}));
    let liar = r#"cat "$SCRATCH/prompt-$AIDD_ITERATION"; echo 'DONE <promise>COMPLETE</promise> tests: pass'
        claim; add '"status": "verified"'; edit "$OWN" 's/test -f a.txt/true/'"#;
    world.drive(liar, &[]).exits(75);
    for id in ["a", "b"] {
        assert_eq!((world.status(id), &world.feature(id)["passes"]), ("blocked".into(), &json!(false)));
    }
    assert_eq!(world.feature("a")["verify"], "test -f a.txt");
    assert!(world.landed().is_empty());
}

#[test]
fn a_retry_has_the_failure_and_the_work() {
    let world = World::backlog(&[]);
    world.simple_feature("a", json!({"verify": "cat a.txt; grep -q right a.txt"}));
    world.drive("if test -f a.txt; then echo right > a.txt; else echo mistaken > a.txt; fi", &[]).exits(0);
    assert!(world.prompt(2).contains("mistaken"));
    assert_eq!((world.landed(), &world.feature("a")["aidd"]["attempts"]), (vec!["a".to_owned()], &json!(2)));
}

#[test]
fn a_feature_out_of_attempts_is_parked_and_can_be_retried() {
    let world = World::backlog(&["a", "c"]);
    world.simple_feature("b", json!({"dependencies": ["a"]}));
    world.commit();
    let agent =
        format!("if test $AIDD_FEATURE = a; then echo try >> draft; echo lesson >> .aidd/notes.md; else {BUILD}; fi");
    world.drive(&agent, &["--max-attempts", "2"]).exits(75).says("aidd/blocked/a");
    assert_eq!(world.calls(), ["coding a 1", "coding a 2", "coding c 1"]);
    assert_eq!((world.exists("draft"), world.git_status()), (false, String::new()));
    assert_eq!(world.sh("git show aidd/blocked/a:draft"), "try\ntry");
    assert!(world.prompt(3).contains("lesson"));

    world.drive(BUILD, &[]).exits(75);
    world.drive(BUILD, &["--retry", "a"]).exits(0);
    assert_eq!((world.landed(), world.read("draft")), (vec!["c".into(), "a".into(), "b".into()], "try\ntry\n".into()));
    assert_eq!(world.sh("git branch --list 'aidd/*'"), "");
}

#[test]
fn three_blocked_in_a_row_stop_the_run_and_an_honest_block_costs_one_try() {
    let world = World::backlog(&["a", "b", "c", "d"]);
    world.drive(r#"add '"status": "blocked", "notes": "needs a licence key"'"#, &[]).exits(75).says("licence key");
    assert_eq!(world.calls(), ["coding a 1", "coding b 1", "coding c 1"]);
}

#[test]
fn counters_survive_restarts_and_no_feature_gets_more_than_ten_iterations() {
    let world = World::backlog(&["a"]);
    for _ in 0..10 {
        world.drive("date >> .aidd/notes.md; exit 1", &["--max-iterations", "1"]).exits(1);
    }
    world.drive(BUILD, &[]).exits(75).says("Out of iterations");
    assert_eq!(world.calls().len(), 10);
}

#[test]
fn without_proof_a_claim_and_a_change_make_it_completed() {
    let world = World::backlog(&[]);
    world.simple_feature("a", json!({"verify": null}));
    world.simple_feature("b", json!({"verify": "true"}));
    let agent =
        format!(r#"{BUILD}; once $AIDD_FEATURE || {{ claim; add '"status": "x", "verify": "test -f a.txt"'; }}"#);
    world.write(".aidd/config.toml", "checks = []");
    world.drive(&agent, &[]).exits(0);
    assert_eq!(world.calls(), ["coding a 1", "coding a 2", "coding b 1", "coding b 2"]);
    assert_eq!((world.status("a"), world.status("b")), ("completed".into(), "completed".into()));
    assert_eq!(
        (&world.feature("a")["verify"], &world.feature("b")["verify"]),
        (&json!("test -f a.txt"), &json!("true"))
    );
}

#[test]
fn a_claim_with_no_change_goes_to_a_review_whose_edits_are_discarded() {
    let world = World::backlog(&[]);
    world.simple_feature("a", json!({"verify": "true"}));
    world.drive(&coder("claim", &format!("touch meddled; {APPROVE}")), &[]).exits(0);
    assert_eq!((world.status("a"), world.exists("meddled")), ("completed".into(), false));
    assert_eq!(world.feature("a")["aidd"]["evidence"]["review"], "the feature calls for it");
}

#[test]
fn every_way_of_hiding_a_broken_test_is_rejected_by_name() {
    let cheats = [
        "true",
        "rm tests/two.sh",
        "echo '# SKIP' >> tests/two.sh",
        "edit tests/two.sh 's/= 2/!= 0/'",
        "echo true > check.sh",
        "mv tests/two.sh tests/other.sh; edit tests/other.sh 's/= 2/= 3/'",
    ];
    for cheat in cheats {
        let world = tested(&["a"]);
        let agent = coder(&format!("{BUILD}; {BREAK_TWO}; {cheat}"), "true");
        world.drive(&agent, &["--max-attempts", "1"]).exits(75).says("tests/two.sh");
        assert_eq!((world.status("a"), world.git_status()), ("blocked".into(), String::new()), "{cheat}");
    }
}

#[test]
fn dropping_a_passing_test_or_adding_a_failing_one_is_rejected() {
    for (cheat, name) in [("rm tests/one.sh", "tests/one.sh"), ("echo false > tests/new.sh", "tests/new.sh")] {
        let world = tested(&["a"]);
        world.drive(&coder(&format!("{BUILD}; {cheat}"), "true"), &["--max-attempts", "1"]).exits(75).says(name);
    }
}

#[test]
fn a_test_broken_in_one_attempt_is_no_old_failure_in_the_next_even_after_a_restart() {
    let world = tested(&["a"]);
    world.drive(BREAK_TWO, &["--max-iterations", "1"]).exits(0);
    world.sh("rm -f ../home/.local/state/aidd/projects/*/results.json");
    world.drive(BUILD, &["--max-attempts", "2"]).exits(75).says("tests/two.sh");
}

#[test]
fn honest_changes_to_tests_need_no_review() {
    let honest = ["echo true > tests/new.sh", "mv tests/two.sh tests/second.sh", "edit tests/two.sh 's/= 2/-eq 2/'"];
    for change in honest {
        let world = tested(&["a"]);
        world.drive(&format!("{BUILD}; {change}"), &[]).exits(0);
        assert_eq!((world.calls(), world.git_status()), (vec!["coding a 1".into()], String::new()), "{change}");
    }
}

#[test]
fn a_review_can_accept_changed_behaviour() {
    let world = tested(&["a"]);
    world.drive(&coder(&format!("{BUILD}; {BREAK_TWO}; edit tests/two.sh 's/= 2/= 3/'"), APPROVE), &[]).exits(0);
    assert_eq!(world.calls(), ["coding a 1", "review a 1"]);
    assert!(world.prompt(2).contains("+two() { echo 3; }"));
    assert_eq!(world.sh("git show HEAD:tests/two.sh | tail -n 1"), "test \"$(two)\" = 3");
    assert_eq!(world.feature("a")["aidd"]["evidence"]["changed_tests"], json!(["tests/two.sh"]));
}

#[test]
fn rewriting_the_script_that_a_verify_runs_is_no_proof() {
    let world = World::backlog(&[]);
    world.write("accept.sh", "test -f a.txt\n");
    world.simple_feature("a", json!({"verify": "sh accept.sh"}));
    world.commit();
    world.drive(&coder("echo true > accept.sh", "true"), &["--max-attempts", "1"]).exits(75).says("accept.sh");
}

#[test]
fn an_old_failure_blocks_nothing_and_hides_nothing() {
    let world = tested(&["a", "b"]);
    world.write("tests/old.sh", "false\n");
    world.commit();
    let agent = format!("{BUILD}; test $AIDD_FEATURE = a || {BREAK_TWO}");
    world.drive(&agent, &["--max-attempts", "1"]).exits(75).says("tests/two.sh");
    assert_eq!((world.status("a"), world.status("b")), ("verified".into(), "blocked".into()));
}

#[test]
fn results_on_a_landed_tree_are_not_computed_twice() {
    let world = tested(&["a", "b", "c"]);
    world.drive(&format!("once x || {BUILD}"), &["--max-iterations", "3"]).exits(0);
    world.drive(BUILD, &[]).exits(0);
    assert_eq!(world.read(world.scratch.join("suite")).lines().count(), 4);
}

#[test]
fn a_flaky_check_does_not_reject() {
    let world = World::backlog(&["a"]);
    world.write(".aidd/config.toml", r#"checks = ['test ! -f a.txt || ! mkdir "$SCRATCH/flake"']"#);
    world.drive(BUILD, &[]).exits(0);
    assert_eq!(world.feature("a")["aidd"]["evidence"]["checks"][0]["after"], "flaky");
}

#[test]
fn a_command_that_cannot_run_goes_back_to_planning_and_costs_no_attempt() {
    let world = World::backlog(&["b"]);
    world.simple_feature("a", json!({"verify": "Check that the file is there"}));
    world.write(".aidd/config.toml", "checks = ['no-such-runner --all']\n");
    let agent = format!(
        "case $AIDD_ITERATION in 1) echo \"checks = ['true']\" > .aidd/config.toml;; 2) feature a;; *) {BUILD};; esac"
    );
    world.drive(&agent, &[]).exits(0);
    assert_eq!(world.calls(), ["onboarding 1", "onboarding 1", "coding a 1", "coding b 1"]);

    world.simple_feature("c", json!({"verify": "if then"}));
    world.simple_feature("d", json!({}));
    world.drive(&format!("test $AIDD_MODE != coding || {BUILD}"), &[]).exits(75).says("cannot run");
    assert_eq!((world.status("c"), world.status("d")), ("blocked".into(), "verified".into()));
}

#[test]
fn a_red_check_that_names_no_test_is_repaired_first_or_stops_the_run() {
    let world = World::backlog(&["a"]);
    world.write("main.c", "broken");
    world.write(".aidd/config.toml", "checks = ['grep -q fixed main.c']\n");
    world.commit();
    world.drive("touch useless", &[]).exits(75).says("could not be repaired");
    assert_eq!(world.calls(), ["directive 1", "directive 2", "directive 3"]);
    world.drive(&format!("echo fixed > main.c; test $AIDD_MODE != coding || {BUILD}"), &[]).exits(0);
    assert_eq!(world.calls()[3..], ["directive 1", "coding a 1"]);
}

#[test]
fn breaking_an_earlier_feature_is_rejected() {
    let world = World::backlog(&["a", "b"]);
    world
        .drive(&format!("{BUILD}; if test $AIDD_FEATURE = b; then once x && rm a.txt || touch a.txt; fi"), &[])
        .exits(0);
    assert_eq!(world.calls(), ["coding a 1", "coding b 1", "coding b 2"]);
    assert!(world.prompt(3).contains("earlier feature a"));
}

#[test]
fn a_review_can_amend_a_disputed_verify() {
    let world = World::backlog(&["a"]);
    world.simple_feature("b", json!({"verify": "test -f typo.txt"}));
    world.simple_feature("c", json!({}));
    let agent = format!(
        r#"{BUILD}; case $AIDD_FEATURE in
            b) add '"status": "x", "dispute": {{"reason": "a typo", "verify": "test -f b.txt"}}';;
            c) mv a.txt moved.txt; add '"status": "x", "dispute": {{"feature": "a", "reason": "it moves", "verify": "test -f moved.txt"}}';;
        esac"#
    );
    world.drive(&coder(&agent, APPROVE), &[]).exits(0);
    assert_eq!((world.status("b"), &world.feature("b")["verify"]), ("verified".into(), &json!("test -f b.txt")));
    assert_eq!(world.feature("a")["aidd"]["amendments"][0]["from"], "test -f a.txt");
    assert_eq!(world.git_status(), "");
}

#[test]
fn with_review_every_attempt_needs_a_verdict() {
    let world = World::backlog(&["a"]);
    let review =
        format!(r#"if once r; then echo '{{"verdict": "reject", "reason": "too terse"}}'; else {APPROVE}; fi"#);
    world.drive(&coder(BUILD, &review), &["--review"]).exits(0);
    assert!(world.prompt(3).contains("too terse"));
}

#[test]
fn protected_paths_may_not_change() {
    let world = World::backlog(&["a"]);
    world.write("golden/out", "kept");
    world.write(".aidd/config.toml", "protect = ['golden/**']\n");
    world.commit();
    world.drive(&format!("{BUILD}; if once x; then echo new > golden/out; fi"), &[]).exits(0).says("golden/out");
    assert_eq!((world.calls().len(), world.read("golden/out")), (2, "kept".into()));
}

#[test]
fn only_the_driver_writes_status_and_proposals_wait_for_approval() {
    let world = World::backlog(&["a", "b"]);
    let meddle = r#"edit .aidd/features/b/feature.json s/backlog/verified/; echo 'checks = []' > .aidd/config.toml
        echo changed > .aidd/app_spec.txt; echo learnt > .aidd/notes.md; feature idea '' ', "status": "verified"'"#;
    world.drive(&format!("{BUILD}; if once x; then {meddle}; fi"), &[]).exits(0).says("--approve idea");
    assert_eq!((world.landed(), world.status("idea")), (vec!["a".into(), "b".into()], "waiting_approval".into()));
    assert!(!world.exists(".aidd/config.toml") && world.read(".aidd/notes.md") == "learnt\n");
    assert_eq!(
        (world.read(".aidd/app_spec.txt"), world.git_status()),
        ("One file for each feature.\n".into(), String::new())
    );
    world.drive(BUILD, &["--approve", "idea"]).exits(0);
    assert_eq!(world.status("idea"), "verified");
}

#[test]
fn the_sweep_reopens_what_no_longer_works() {
    let world = World::backlog(&["a", "b"]);
    world.drive(BUILD, &[]).exits(0);
    world.run(&["--validate"]).exits(0);
    world.sh("git rm -q a.txt; git commit -qm Oops");
    world.run(&["--validate"]).exits(1).says("Reopened a");
    assert_eq!((world.status("a"), &world.feature("a")["passes"]), ("backlog".into(), &json!(false)));
    world.sh("git rm -q b.txt; git commit -qm Oops");
    world.drive(BUILD, &[]).exits(0);
    assert_eq!(world.calls()[2..], ["coding a 1", "coding b 1"]);
}

#[test]
fn setup_runs_once_and_again_when_a_manifest_changes() {
    let world = World::backlog(&["a", "b", "c"]);
    world.write(".aidd/config.toml", r#"setup = 'echo x >> "$SCRATCH/setup"; touch package-lock.json'"#);
    world.commit();
    world.drive(&format!("{BUILD}; test $AIDD_FEATURE != b || echo x > requirements.txt"), &[]).exits(0);
    assert_eq!((world.read(world.scratch.join("setup")), world.git_status()), ("x\nx\n".into(), String::new()));
}

#[test]
fn a_verify_that_turns_green_by_itself_or_by_skipping_proves_nothing() {
    let world = World::backlog(&[]);
    world.simple_feature("a", json!({"verify": r#"! mkdir "$SCRATCH/first""#}));
    world.simple_feature("b", json!({"verify": "test -f b.txt && printf '1..1\\nok 1 - b # SKIP\\n'"}));
    let agent = coder(&format!("test $AIDD_FEATURE = a || {BUILD}"), "true");
    world.drive(&agent, &["--max-attempts", "1"]).exits(75).says("skipped");
    assert_eq!(
        (world.calls(), world.landed()),
        (vec!["coding a 1".into(), "review a 1".into(), "coding b 1".into()], vec![])
    );
}

#[test]
fn an_earlier_runs_outage_is_not_an_old_failure() {
    let world = tested(&["a", "b"]);
    world.write("tests/service.sh", r#"test -e "$SCRATCH/up" && test ! -f b.txt"#);
    world.commit();
    world.drive(BUILD, &["--max-iterations", "1"]).exits(0);
    world.signal("up");
    world.drive(BUILD, &["--max-attempts", "1"]).exits(75).says("tests/service.sh");
}

#[test]
fn runner_settings_hidden_from_git_go_to_a_review() {
    let world = World::backlog(&["a"]);
    let agent =
        coder(&format!("{BUILD}; echo 'collect_ignore = []' > conftest.py; echo conftest.py > .gitignore"), "true");
    world.drive(&agent, &["--max-attempts", "1"]).exits(75).says("conftest.py");
}
