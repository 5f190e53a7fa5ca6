//! Budgets and outages, with a script that speaks Claude Code's protocol and reports $0.25 for each finished turn.

use nix::sys::signal::Signal;

use super::*;

const FAKES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/backends/fakes");

const HELPERS: &str = r#"
echo "$AIDD_FEATURE $AIDD_ATTEMPT" >> "$SCRATCH/calls"
once() { mkdir "$SCRATCH/once-$1" 2> /dev/null; }
build() { touch "$AIDD_FEATURE.txt"; say done; finish; }
spend() { send "{\"type\":\"assistant\",\"message\":{\"id\":\"s\",\"model\":\"claude-sonnet-5-5\",\"content\":[{\"type\":\"text\",\"text\":\"x\"}],\"usage\":{\"input_tokens\":$1,\"output_tokens\":0}}}"; }
limited() { send "{\"type\":\"rate_limit_event\",\"rate_limit_info\":{\"status\":\"rejected\",\"resetsAt\":$(($(date +%s) + $1))}}"; }
"#;

fn claude(world: &World, turn: &str, flags: &[&str]) -> Command {
    let _ = std::os::unix::fs::symlink(format!("{FAKES}/agent"), world.bin.join("claude"));
    let mut command = world.aidd(&[&["--cli", "claude-code"], flags].concat());
    command.env("FAKES", FAKES).env("TURN", format!("{HELPERS}{turn}"));
    command
}

fn run(world: &World, turn: &str, flags: &[&str]) -> Ran {
    Ran::of(&mut claude(world, turn, flags))
}

#[test]
fn max_cost_ends_the_run_and_is_per_run() {
    let world = World::backlog(&["a", "b", "c", "d"]);
    run(&world, "build", &["--max-cost", "0.4"]).exits(0).says("--max-cost").says("$0.50 reported");
    assert_eq!(world.calls().len(), 2);
    run(&world, "build", &["--max-cost", "0.9"]).exits(0).says("backlog is finished");
}

#[test]
fn budgets_stop_every_job_in_mid_iteration_and_keep_the_work() {
    for limit in [["--max-cost", "3"], ["--max-tokens", "1500000"]] {
        let world = World::backlog(&["a", "b", "c"]);
        let turn = r#"touch "half-$AIDD_FEATURE"; spend 1000000"#;
        run(&world, turn, &[&["--jobs", "2"], &limit[..]].concat()).exits(0).says(limit[0]).says("$4.00 estimated");
        assert_eq!(world.sh("git ls-tree --name-only aidd/wip/b | tail -n 1"), "half-b");
        let tally = &world.feature("a")["aidd"];
        assert_eq!((&tally["attempts"], &tally["usage"]["cost"]["dollars"]), (&json!(0), &json!(2.0)));
    }
}

#[test]
fn attempts_and_spend_survive_a_kill_and_a_fresh_clone() {
    let mut world = World::backlog(&["a", "b"]);
    let notes = "test $AIDD_FEATURE = b && build || { date >> .aidd/notes.md; say done; finish; }";
    run(&world, notes, &["--max-iterations", "1"]).exits(0);
    let killed = Started::new(claude(&world, "spend 500000", &[]));
    let journal = "cat ../home/.local/state/aidd/projects/*/journal.jsonl";
    crate::support::wait_until("the spend is journalled", || world.sh(journal).contains("500000"));
    killed.send(Signal::SIGKILL);
    killed.wait();
    run(&world, notes, &[]).exits(75);
    assert_eq!(world.calls(), ["a 1", "a 2", "a 2", "a 3", "b 1"]);

    world.sh("git clone -q . ../scratch/clone");
    world.project = world.scratch.join("clone");
    run(&world, "build", &[]).exits(75);
    assert_eq!((world.calls().len(), &world.feature("a")["aidd"]["usage"]["cost"]["dollars"]), (5, &json!(1.75)));
}

#[test]
fn a_usage_limit_is_waited_out_whatever_the_exit_code_and_costs_no_attempt() {
    for code in [0, 1] {
        let world = World::backlog(&["a"]);
        let turn = format!(
            "if once x; then touch half; limited 2; fail 429 limit; exit {code}; else mv half a.txt; build; fi"
        );
        let ran = run(&world, &turn, &["--json", "--max-attempts", "1", "--quit-on-abort", "1"]).exits(0);
        assert_eq!((ran.events("waiting").len(), world.calls()), (1, vec!["a 1".to_owned(); 2]));
    }
}

#[test]
fn a_limit_that_outlasts_the_run_exits_74() {
    let world = World::backlog(&["a"]);
    run(&world, "limited 7200; fail 429 limit", &["--max-time", "1h"]).exits(74).says("Run aidd again after");
    run(&world, "limited 400000; fail 429 limit", &[]).exits(74);
    assert_eq!((world.status("a"), &world.feature("a")["aidd"]["attempts"]), ("in_progress".into(), &json!(0)));
}

#[test]
fn a_limit_during_a_review_is_no_verdict_and_the_work_is_not_redone() {
    let world = World::backlog(&["a"]);
    let turn = r#"if test $AIDD_MODE = coding; then build; elif once x; then limited 1; fail 429 limit
        else say '{\"verdict\": \"approve\"}'; finish; fi"#;
    let ran = run(&world, turn, &["--review", "--review-model", "judge", "--json", "--max-attempts", "1"]).exits(0);
    let models: Vec<_> = ran.events("iteration_started").iter().map(|event| event["model"].clone()).collect();
    assert_eq!((models, world.calls().len()), (vec![json!(null), json!("judge"), json!(null), json!("judge")], 3));
}

#[test]
fn a_fallback_takes_over_until_the_reset() {
    let world = World::backlog(&["a", "b"]);
    let fallback = r#"touch "$AIDD_FEATURE.txt"; sleep 4"#;
    let turn = "if once x; then limited 3; fail 429 limit; else build; fi";
    run(&world, turn, &["--fallback", "command", "--agent-command", fallback]).exits(0);
    let clis = ["a", "b"].map(|id| world.feature(id)["aidd"]["evidence"]["cli"].clone());
    assert_eq!(clis, ["command", "claude-code"]);
}

#[test]
fn an_agent_that_only_talks_of_a_limit_has_not_met_one() {
    let world = World::backlog(&["a"]);
    let ran = run(&world, "say 'Error 429: usage limit reached, resets at 5pm'; build", &["--json"]).exits(0);
    assert!(ran.events("waiting").is_empty());
}

#[test]
fn outages_and_silent_hangs_cost_nothing() {
    let world = World::backlog(&["a"]);
    let turn = "if once x; then fail 529 overloaded; elif ! once y; then build; fi";
    run(&world, turn, &["--max-attempts", "1", "--idle-timeout", "3"]).exits(0);
    assert_eq!((world.calls().len(), &world.feature("a")["aidd"]["iterations"]), (3, &json!(1)));
}

#[test]
fn permanent_errors_end_the_run_at_once() {
    let world = World::backlog(&["a", "b"]);
    run(&world, "fail 401 'bad key'", &[]).exits(72);
    run(&world, "fail 500 down", &["--quit-on-abort", "1"]).exits(72);
    run(&world, "finish", &["--max-iterations", "1"]).exits(70);
    assert_eq!((world.calls().len(), &world.feature("a")["aidd"]["attempts"]), (3, &json!(0)));
}

#[test]
fn a_nudge_from_the_user_reaches_the_agent() {
    let world = World::backlog(&["a"]);
    let waiting = Started::new(claude(
        &world,
        r#"if test $turn = 1; then say hm; touch "$SCRATCH/started"; else build; fi"#,
        &[],
    ));
    world.await_signal("started");
    world.run(&["--nudge", "try the other door"]).exits(0);
    waiting.wait().exits(0);
    assert!(world.read(world.scratch.join("input")).contains("try the other door"));
}

#[test]
fn a_line_past_the_limit_is_reported_even_in_a_flood() {
    let agent = format!("seq 5000; dd if=/dev/zero bs=1048576 count=9 2> /dev/null; {BUILD}");
    World::backlog(&["a"]).drive(&agent, &[]).exits(0).says("a line of 9437184 bytes, which is left out");
}
