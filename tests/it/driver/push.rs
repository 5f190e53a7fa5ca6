//! `--push`, and nights that each start from a fresh clone.

use nix::sys::signal::Signal;

use super::{BUILD, Started};
use crate::support::forge::TOKEN;
use crate::support::{Ran, World, wait_until};

const ALL: [&str; 3] = ["--push", "--branch", "night"];
const ONE: [&str; 5] = ["--push", "--branch", "night", "--max-iterations", "1"];

fn branches(origin: &World) -> String {
    origin.at_origin("git for-each-ref --format='%(refname:short)' | xargs")
}

fn files(origin: &World, branch: &str) -> String {
    origin.at_origin(&format!("git ls-tree --name-only {branch} | grep -v '^[.]' | xargs"))
}

#[test]
fn each_landing_is_pushed_and_unfinished_work_is_resumed_night_after_night() {
    let origin = World::backlog(&["a", "b"]).published();
    let first = origin.night();
    let script = format!(r#"test "$AIDD_FEATURE" = a && {BUILD} && exit; echo 1 >> half; signal begun; await never"#);
    let run = Started::new(first.agent(&script, &ALL));
    first.await_signal("begun");
    wait_until("a is pushed", || files(&origin, "night") == "a.txt");
    run.send(Signal::SIGTERM);
    run.wait().exits(124);

    origin.night().drive("echo 2 >> half", &ONE).exits(0);
    assert_eq!(branches(&origin), "aidd/wip/b main night");
    let third = origin.night();
    third.drive("cp half b.txt", &ALL).exits(0);
    assert_eq!(third.calls(), ["coding b 2"]);
    assert_eq!(origin.at_origin("git show night:b.txt"), "1\n2");
    assert_eq!(branches(&origin), "main night");
}

#[test]
fn machines_can_take_turns() {
    let laptop = World::backlog(&["a"]).published();
    laptop.drive("echo 1 >> half", &ONE).exits(0);
    laptop.night().drive("echo 2 >> half", &ONE).exits(0);
    laptop.drive("mv half a.txt", &ONE).exits(0);
    assert_eq!(laptop.calls(), ["coding a 1", "coding a 3"]);
    assert_eq!(laptop.at_origin("git show night:a.txt"), "1\n2");
}

#[test]
fn work_in_the_users_tree_is_pushed_and_their_own_files_are_not() {
    let origin = World::backlog(&["a"]).published();
    origin.write("private.txt", "mine");
    origin.sh("git config push.followTags true; git tag -am Private private");
    origin.drive("echo 1 > half; echo KEY=1 > .env", &["--push", "--max-iterations", "1"]).exits(0);
    assert_eq!(origin.git_status(), "?? .env\n?? half\n?? private.txt");
    assert_eq!(branches(&origin), "aidd/wip/a main");
    assert_eq!(origin.at_origin("git diff --name-only aidd/wip/a^ aidd/wip/a"), "half");

    origin.night().drive("mv half a.txt", &ALL).exits(0);
    origin.drive("mv half a.txt", &["--push"]).exits(0);
    assert_eq!([files(&origin, "main"), files(&origin, "night")], ["a.txt"; 2]);
}

#[test]
fn blocked_work_is_not_paid_for_again_and_can_be_retried() {
    let origin = World::backlog(&["a"]).published();
    origin.night().drive("echo 1 > half; echo 'BLOCKED: no key'", &ALL).exits(75);
    assert_eq!(files(&origin, "aidd/blocked/a"), "half");
    let second = origin.night();
    second.drive(BUILD, &ALL).exits(75).says("no key");
    assert!(second.calls().is_empty());
    origin.night().drive("mv half a.txt", &[&ALL[..], &["--retry", "a"]].concat()).exits(0);
    assert_eq!(files(&origin, "night"), "a.txt");
}

#[test]
fn an_unfinished_plan_is_resumed() {
    let origin = World::new();
    origin.write("spec.md", "Two files.\n");
    origin.commit();
    let (origin, flags) = (origin.published(), [&ONE[..], &["--spec", "spec.md"]].concat());
    origin.night().drive(r#"feature a "" ', "dependencies": ["b"]'"#, &flags).exits(0);
    let second = origin.night();
    second.drive("feature b", &flags).exits(0);
    assert_eq!(second.calls(), ["initializer 2"]);
    assert!(second.prompt(1).contains("depends on b"));
    assert_eq!(origin.at_origin("git ls-tree --name-only night:.aidd/features | xargs"), "a b");
    assert_eq!(origin.at_origin("git ls-tree night .aidd/unfinished.json"), "");
}

#[test]
fn work_that_only_lacked_its_checks_needs_no_agent() {
    let origin = World::backlog(&[]);
    let verify = r#"test -f a.txt && touch "$SCRATCH/judging" && until test -e "$SCRATCH/go"; do sleep 0.02; done"#;
    origin.simple_feature("a", serde_json::json!({ "verify": verify }));
    origin.commit();
    let origin = origin.published();
    let (first, second) = (origin.night(), origin.night());
    let run = Started::new(first.agent(BUILD, &ALL));
    first.await_signal("judging");
    run.send(Signal::SIGTERM);
    run.wait().exits(124);
    second.signal("go");
    second.drive("false", &ALL).exits(0);
    assert_eq!((second.calls().len(), files(&origin, "night")), (0, "a.txt".into()));
}

#[test]
fn the_next_night_follows_what_became_of_the_pull_request() {
    let edit = "echo edited > a.txt; git commit -qam Edit";
    for (day, expected, changed) in [
        ("true".to_owned(), "a", "a.txt b.txt"),
        (format!("git merge -q --no-ff -m Merge origin/night; {edit}"), "edited", "b.txt"),
        (format!("git merge -q --squash origin/night; git commit -qm Squash; {edit}"), "edited", "b.txt"),
        (format!("git commit -q --allow-empty -m Day; git cherry-pick ..origin/night; {edit}"), "edited", "b.txt"),
        ("git merge -q --squash origin/night; git commit -qm Squash; git push -q origin :night".into(), "a", "b.txt"),
    ] {
        let origin = World::backlog(&["a", "b"]).published();
        origin.night().drive(BUILD, &ONE).exits(0);
        origin
            .sh(&format!("git fetch -q; {day}; touch moved; git add .; git commit -qm Move; git push -q origin main"));
        let second = origin.night();
        second.drive(&format!("test -f moved && {BUILD}"), &ALL).exits(0).never_says("yourself");
        assert_eq!(second.calls(), ["coding b 1"], "{day}");
        assert_eq!(origin.at_origin("git show night:a.txt"), expected, "{day}");
        assert_eq!(origin.at_origin("git diff --name-only main...night -- ':!.aidd' | xargs"), changed, "{day}");
    }
}

#[test]
fn a_conflict_with_the_base_is_told_and_work_goes_on() {
    let origin = World::backlog(&["a", "b"]).published();
    origin.night().drive(BUILD, &ONE).exits(0);
    origin.sh("echo other > a.txt; git add .; git commit -qm Clash; git push -q origin main");
    origin.night().drive(BUILD, &ALL).exits(0).says("conflict in a.txt");
    assert_eq!(files(&origin, "night"), "a.txt b.txt");
}

#[test]
fn a_branch_that_moves_during_the_run_is_not_overwritten() {
    let origin = World::backlog(&["a"]).published();
    let first = origin.night();
    let run = Started::new(first.agent(&format!("signal begun; await go; {BUILD}"), &ALL));
    first.await_signal("begun");
    origin.sh("touch theirs; git add .; git commit -qm Theirs; git push -q origin main:night");
    first.signal("go");
    run.wait().exits(1).says("pushed to aidd/unpushed/night/");
    assert_eq!(files(&origin, "night"), "theirs");

    let second = origin.night();
    second.drive("false", &ALL).exits(0);
    assert_eq!([files(&origin, "night"), branches(&origin)], ["a.txt theirs", "main night"]);
}

#[test]
fn a_remote_that_fails_or_hangs_costs_no_work() {
    let origin = World::backlog(&["a", "b"]).published();
    origin.sh("git config remote.origin.receivepack 'sleep 600; true'; git config remote.origin.uploadpack false");
    let ran = origin.drive(BUILD, &["--push", "--push-timeout", "0.5", "--json"]).exits(1).says("Cannot fetch");
    assert!(ran.events("run_ended")[0]["attention"][0]["reason"].as_str().unwrap().contains("--push-timeout"));
    assert_eq!(origin.landed(), ["a", "b"]);

    origin.sh("git config --unset remote.origin.receivepack; git config --unset remote.origin.uploadpack");
    origin.drive("false", &["--push"]).exits(0);
    assert_eq!(files(&origin, "main"), "a.txt b.txt");
}

#[test]
fn only_git_gets_the_token() {
    let origin = World::backlog(&["a"]);
    origin.write(".aidd/config.toml", "checks = ['env >> \"$SCRATCH/seen\"']\n");
    origin.commit();
    let origin = origin.published();
    let night = origin.night();
    night.sh(&format!(
        "git remote set-url origin {}; git config --global credential.helper store",
        origin.serve_origin()
    ));
    // The agent's parent is its keeper, which is a copy of aidd.
    let script =
        format!(r#"{{ env; git config -l; tr '\0' '\n' < /proc/$PPID/environ; }} >> "$SCRATCH/seen"; {BUILD}"#);
    let mut command = night.agent(&script, &ALL);
    command.envs([("AIDD_PUSH_TOKEN", TOKEN), ("COPY", TOKEN), ("GH_TOKEN", "other-0123456789")]);
    Ran::of(&mut command).exits(0).never_says(TOKEN);
    assert_eq!(files(&origin, "night"), "a.txt");
    assert!(night.read(night.scratch.join("seen")).contains("AIDD_MODE=coding"));
    assert_eq!(night.sh(r#"grep -rl -- -0123456789 "$SCRATCH/seen" "$HOME" . || true"#), "");
}

#[test]
fn the_users_credential_helper_still_gets_a_forges_token() {
    let origin = World::backlog(&["a"]).published();
    let helper = "'!echo username=x-access-token; echo password=$GH_TOKEN; true'";
    origin.sh(&format!("git remote set-url origin {}; git config credential.helper {helper}", origin.serve_origin()));
    let mut command = origin.agent(&format!(r#"test -z "$GH_TOKEN" && {BUILD}"#), &["--push", "--max-iterations", "1"]);
    Ran::of(command.env("GH_TOKEN", TOKEN)).exits(0);
    assert_eq!(files(&origin, "main"), "a.txt");
}

#[test]
fn nothing_is_pushed_unless_the_user_says_so_and_where() {
    let origin = World::backlog(&["a"]).published();
    origin.night().drive(BUILD, &["--push"]).exits(2).says("--branch NAME");
    origin.write(".aidd/config.toml", "push = true\nnotify_command = 'touch told'\n");
    let mut command = origin.agent(BUILD, &[]);
    command.envs(["AIDD_PUSH", "AIDD_BRANCH", "AIDD_MAX_COST", "AIDD_JOBS", "AIDD_HOME"].map(|name| (name, "")));
    Ran::of(&mut command).exits(0).says("`push` in").says("`notify_command` in");
    assert_eq!((files(&origin, "main"), origin.exists("told")), (String::new(), false));
}
