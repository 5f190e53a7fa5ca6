//! The console, `--json`, transcripts and logs of a run.

use std::process::Command;

use serde_json::json;

use crate::support::{Ran, World};

const SECRET: &str = "sk-4f9a77c2e1d05b";

/// A project with one feature for each id, proven by a file of that name.
fn project(ids: &[&str]) -> World {
    let world = World::new();
    for id in ids {
        let verify = format!("test -f {id} || {{ echo {id} is missing; false; }}");
        world.add_feature(json!({"id": id, "title": format!("Make {id}"), "verify": verify}));
    }
    world.commit();
    world
}

/// A run whose agent does `script`, then builds its feature.
fn aidd(world: &World, script: &str, flags: &[&str]) -> Command {
    let agent = format!("cat >/dev/null; {script}\ntouch \"$AIDD_FEATURE\"");
    let mut command = world.aidd(&["--cli", "command", "--agent-command", &agent]);
    command.args(flags).env("DEPLOY_TOKEN", SECRET);
    command
}

fn run(world: &World, script: &str, flags: &[&str]) -> Ran {
    Ran::of(&mut aidd(world, script, flags)).exits(0)
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is missing or out of order in:\n{text}")).1;
    }
}

#[test]
fn a_run_is_shown_and_kept() {
    let world = project(&["a"]);
    let ran = run(&world, "echo hello", &[]).never_says("[PROMPT]").never_says("\x1b");
    assert_in_order(
        &ran.stdout,
        &[
            "[ITERATION] 001 coding a: Make a",
            "[ASSISTANT] hello",
            "[CHECK] passed",
            "[VERIFIED]",
            "[SUMMARY]",
            "1 of 1",
        ],
    );
    let transcript = world.read(".aidd/iterations/001.log");
    assert_in_order(&transcript, &["[ITERATION]", "[PROMPT]", "[ASSISTANT] hello", "[CHECK] passed", "[VERIFIED]"]);
    assert_eq!(world.run(&["logs"]).exits(0).stdout, transcript);
    assert_eq!(world.sh("git status --porcelain; git ls-files .aidd/iterations"), "");
}

#[test]
fn json_is_all_that_is_printed() {
    let world = project(&["a"]);
    let ran = run(&world, "echo '##[error]x'", &["--json"]).never_says("##[");
    assert_eq!(ran.stderr, "");
    assert_eq!(ran.events("output")[0]["text"], "##[error]x");
    assert_eq!(ran.events("iteration_ended")[0]["iteration"], 1);
    assert_eq!(ran.events("run_ended")[0]["verified"], json!(["a"]));
}

#[test]
fn secrets_are_masked_everywhere() {
    let script = r#"echo "$DEPLOY_TOKEN"; echo "$DEPLOY_TOKEN" >&2; printf 'sk-4f9a\033[0m77c2e1d05b\n'"#;
    for flags in [&[][..], &["--json"], &["--no-clean"]] {
        let world = project(&["a"]);
        world.write(".aidd/config.toml", format!("checks = ['test -n {SECRET}']"));
        let ran = Ran::of(aidd(&world, script, flags).env("AIDD_LOG", "trace")).exits(0);
        let debug = world.run(&["logs", "--debug"]).exits(0).stdout;
        for text in [ran.text(), world.read(".aidd/iterations/001.log"), debug] {
            assert!(text.contains("[masked DEPLOY_TOKEN]") && !text.contains(SECRET), "{text}");
        }
        ran.never_says("77c2e1d05b");
    }
}

#[test]
fn only_an_uncleaned_transcript_keeps_terminal_codes() {
    let script = r"printf '\033]0;title\007\033[31m10%%\r100%%\033[0m\nsame\nsame\n'";
    for (flags, kept) in [(&[][..], "] 100%\n"), (&["--no-clean"], "\x1b[31m10%\r100%")] {
        let world = project(&["a"]);
        run(&world, script, flags).says("[ASSISTANT] 100%\n").never_says("\x1b").never_says("\r");
        assert_in_order(&world.read(".aidd/iterations/001.log"), &[kept, "] same\n", "] same\n"]);
        world.run(&["logs", "1"]).exits(0).says("100%").never_says("\x1b");
    }
}

#[test]
fn a_failing_check_is_explained_and_cannot_command_ci() {
    let world = project(&[]);
    world.add_feature(json!({"id": "a", "title": "A", "verify": "cat message; false"}));
    world.write("message", "::error::the cause\n");
    world.commit();
    let ran = Ran::of(&mut aidd(&world, "", &["--max-attempts", "1"])).exits(75).never_says("::error");
    assert_in_order(&ran.stdout, &["[CHECK] failed after", "error::the cause", "[NEEDS YOU] 1 blocked", "[SUMMARY]"]);
    assert!(world.read(".aidd/iterations/001.log").contains("::error::the cause"));
}

#[test]
fn transcripts_go_on_past_999() {
    let world = project(&["a", "b"]);
    world.write(".aidd/iterations/999.log", "old\n");
    run(&world, "echo building $AIDD_FEATURE", &[]);
    assert_eq!(world.run(&["logs", "999"]).exits(0).stdout, "old\n");
    world.run(&["logs", "1000"]).exits(0).says("building a");
    world.run(&["logs"]).exits(0).says("building b");
    world.run(&["logs", "5"]).exits(1).says("the last iteration is 1001");
}

#[test]
fn a_deleted_transcript_is_written_back() {
    let world = project(&["a"]);
    run(&world, "echo one; rm -r .aidd/iterations; echo two", &[]);
    assert_in_order(&world.read(".aidd/iterations/001.log"), &["[PROMPT]", "] one", "] two", "[VERIFIED]"]);
    assert_eq!(world.sh("git status --porcelain"), "");
}

#[test]
fn a_flood_is_whole_in_the_transcript() {
    let world = project(&["a"]);
    run(&world, "seq 20000", &[]).says("[VERIFIED]");
    assert_eq!(world.read(".aidd/iterations/001.log").matches("[ASSISTANT]").count(), 20_000);
}

#[test]
fn a_closed_stdout_does_not_end_the_run() {
    for flags in [&[][..], &["--json"]] {
        let world = project(&["a", "b"]);
        let (_, closed) = std::io::pipe().unwrap();
        Ran::of(aidd(&world, "echo hello", flags).stdout(closed.try_clone().unwrap())).exits(0).never_says("panic");
        assert_eq!(world.feature("b")["passes"], true);
        assert_eq!(Ran::of(world.aidd(&["logs"]).stdout(closed)).exits(0).stderr, "");
    }
}

#[test]
fn several_jobs_are_named_and_their_chatter_stays_in_transcripts() {
    let world = project(&["a", "b"]);
    run(&world, "echo chatter", &["--jobs", "2"]).says("[job 2] [VERIFIED]").never_says("chatter");
    world.run(&["logs", "2"]).exits(0).says("[ASSISTANT] chatter");
}

#[test]
fn the_debug_log_follows_its_variable() {
    let world = project(&["a"]);
    world.run(&["logs"]).exits(1).says("there are no transcripts");
    world.run(&["logs", "--debug"]).exits(1).says("there is no debug log");
    Ran::of(aidd(&world, "", &[]).env("AIDD_LOG", "off")).exits(0);
    assert_eq!(world.run(&["logs", "--debug"]).exits(0).stdout, "");
    Ran::of(aidd(&world, "", &[]).env("AIDD_LOG", "aidd=loud")).exits(0).says("AIDD_LOG=aidd=loud is ignored");
    world.run(&["logs", "--debug"]).exits(0).says("[SUMMARY]");
}
