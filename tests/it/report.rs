//! `aidd report` and `--feature-list --watch`, on histories that real runs have made.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::driver::{BUILD, Started};
use crate::support::{Ran, World, wait_until};

pub const MARKUP: &str = "<img src=x onerror=\"document.title='broken'\"></pre>]]> @team ![a](http://a.example) | `";

/// Proves `login`, blocks `billing`, and finishes `theme` without proof while proposing `search`.
const NIGHT: &str = r#"
case $AIDD_FEATURE in
login) printf 'one\ntwo\n' > login.txt; cat "$SCRATCH/markup"; cat "$SCRATCH/markup" > page.html;;
billing) echo half > half.txt; cp "$SCRATCH/blocked.json" "$OWN";;
theme) echo dark > theme.txt; claim; feature search;;
esac"#;

impl World {
    /// A project after a run with one of each thing that needs a person, and markup wherever text can be.
    pub fn after_a_night(flags: &[&str]) -> Self {
        let (world, coded) = (Self::backlog(&[]), format!("\x1b[31m{MARKUP}\x1b]0;title\x07\n"));
        world.simple_feature("login", json!({"title": coded}));
        world.simple_feature("billing", json!({"dependencies": ["login"]}));
        world.simple_feature("invoices", json!({"dependencies": ["billing"]}));
        world.simple_feature("theme", json!({"verify": null}));
        world.commit();
        let mut blocked = world.feature("billing");
        (blocked["status"], blocked["notes"]) = ("blocked".into(), format!("No key. {coded}").into());
        world.write(world.scratch.join("blocked.json"), blocked.to_string());
        world.write(world.scratch.join("markup"), coded);
        world.drive(NIGHT, flags).exits(75);
        world
    }

    pub fn report(&self, flags: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[&["report", "--format", "json"], flags].concat()).exits(0).stdout).unwrap()
    }
}

/// Each need as `KIND SUBJECT`.
pub fn needs(report: &Value) -> Vec<String> {
    let each = |group: &Value| -> Vec<String> {
        let items = group["items"].as_array().unwrap().iter();
        items.map(|item| format!("{} {}", group["kind"], item["subject"]).replace('"', "")).collect()
    };
    report["needs"].as_array().unwrap().iter().flat_map(each).collect()
}

fn feature<'a>(report: &'a Value, id: &str) -> &'a Value {
    report["features"].as_array().unwrap().iter().find(|feature| feature["id"] == id).unwrap()
}

const NEEDS: [&str; 3] = ["blocked billing", "unproven theme", "proposed search"];

#[test]
fn what_needs_a_person_comes_first_and_then_the_evidence() {
    let world = World::after_a_night(&[]);
    let report = world.report(&[]);
    assert_eq!(needs(&report), NEEDS);
    assert_eq!(report["needs"][0]["items"][0]["branch"], "aidd/blocked/billing");
    assert_eq!((&report["run"]["state"], &report["run"]["exit_code"]), (&json!("failed"), &json!(75)));
    let commit = world.sh("git log --format=%H --grep='Aidd-Feature: login'");
    let login = feature(&report, "login");
    assert_eq!(login["commit"], json!({"id": commit, "size": {"files": 2, "added": 3, "removed": 0}}));
    assert_eq!((&login["attempts"], &login["evidence"]["verify"]["before"]), (&json!(1), &json!("failed")));

    let text = world.run(&["report"]).exits(0).says("`test -f login.txt` failed before, passes now").stdout;
    let places = ["## Needs you", "No key.", "`aidd/blocked/billing`", "## Built", "+3 −0", "waits on billing"];
    assert!(places.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
}

#[test]
fn markup_and_escape_codes_stay_text_in_every_format() {
    let world = World::after_a_night(&[]);
    let [markdown, html, json, junit] = ["markdown", "html", "json", "junit"]
        .map(|format| world.run(&["report", "--format", format]).exits(0).never_says("\x1b").says("onerror").stdout);
    for event in pulldown_cmark::Parser::new(&markdown) {
        use pulldown_cmark::{Event::*, Tag::*};
        assert!(!matches!(event, Html(_) | InlineHtml(_) | Start(Link { .. } | Image { .. })), "{event:?}");
    }
    assert!(!markdown.contains("@team") && !markdown.contains("http://"));
    assert!(!html.contains("<img") && !html.contains("<script") && !html.contains("</pre>]]>"));
    assert_eq!(feature(&serde_json::from_str(&json).unwrap(), "login")["title"], MARKUP);

    let junit = roxmltree::Document::parse(&junit).unwrap();
    let tagged = |tag| junit.descendants().filter(|node| node.has_tag_name(tag)).collect::<Vec<_>>();
    assert!(tagged("testcase").iter().any(|case| case.attribute("name") == Some(MARKUP)));
    for (total, tag) in [("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")] {
        assert_eq!(tagged("testsuite")[0].attribute(total).unwrap(), tagged(tag).len().to_string());
    }
    assert!(tagged("failure")[0].attribute("message").unwrap().contains(MARKUP));
}

#[test]
fn a_side_branch_is_read_until_it_is_merged_and_a_fresh_clone_has_the_evidence() {
    let world = World::after_a_night(&["--branch", "nightly"]);
    let report = world.report(&[]);
    assert_eq!((world.status("login"), &report["branch"]), ("backlog".to_owned(), &json!("nightly")));
    assert_eq!(needs(&report), NEEDS);

    world.sh("git clone -q . ../clone; git clone -q --depth 1 -b nightly \"file://$PWD\" ../shallow");
    let cloned = world.report(&["--project-dir", "../clone", "--branch", "nightly"]);
    assert!(cloned["run"].is_null());
    assert_eq!((needs(&cloned), feature(&cloned, "login")), (needs(&report), feature(&report, "login")));
    let shallow = world.report(&["--project-dir", "../shallow"]);
    assert_eq!(feature(&shallow, "login")["evidence"], feature(&report, "login")["evidence"]);
    assert!(feature(&shallow, "theme")["commit"]["size"].is_null());
    world.run(&["report", "--project-dir", "../shallow", "--format", "html"]).exits(0).says("Burn-up");

    world.sh("git merge -q nightly");
    assert_eq!((&world.report(&[])["branch"], &world.report(&[])["done"]), (&Value::Null, &json!(2)));
    world.simple_feature("search", json!({}));
    assert_eq!(needs(&world.report(&[])), ["blocked billing", "unproven theme"]);
}

#[test]
fn an_earlier_run_can_be_chosen() {
    let world = World::backlog(&["a", "b"]);
    world.drive(BUILD, &["--max-iterations", "1"]).exits(0);
    world.drive(BUILD, &[]).exits(0);
    let groups = |report: &Value| ["a", "b"].map(|id| feature(report, id)["group"].clone());
    let last = world.report(&[]);
    assert_eq!(groups(&last), ["earlier", "new"]);
    let first = last["runs"][1].as_str().unwrap();
    assert_eq!(groups(&world.report(&["--run", first])), ["new", "earlier"]);
    world.run(&["report", "--run", "../other"]).exits(2).says("there is no run").says(first);
    world.run(&["report", "--branch", "other"]).exits(2).says("there is no branch other");
}

#[test]
fn changed_tests_and_todos_are_named_once() {
    let world = World::backlog(&["a"]);
    world.write("tests/a_test.py", "def test_a():\n    assert 1\n");
    world.write(".aidd/todo.md", "- [ ] Tidy up\n");
    world.commit();
    let script = r#"case $AIDD_MODE in coding) touch a.txt; printf 'def test_a():\n    pass\n' > tests/a_test.py;;
        review) echo '{"verdict": "approve", "reason": "fine"}';; *) touch tidy; edit .aidd/todo.md 's/\[ \]/[x]/';; esac"#;
    world.drive(script, &[]).exits(0);
    assert_eq!(needs(&world.report(&[])), ["unproven Tidy up", "changed_tests a"]);
    world.run(&["report"]).says("tests/a\\_test.py").says("- todo: Tidy up");
}

#[test]
fn a_run_is_told_apart_as_running_killed_or_failed() {
    let world = World::backlog(&["a"]);
    let run = Started::new(world.agent("signal started; await never", &[]));
    world.await_signal("started");
    assert_eq!(world.report(&[])["run"]["state"], "running");
    assert_eq!(world.report(&[])["run"]["usage"]["cost"]["basis"], "unknown");
    run.send(Signal::SIGKILL);
    run.wait();
    wait_until("the run counts as killed", || world.report(&[])["run"]["state"] == "killed");
    world.run(&["report"]).says("The run was killed").says("cost unknown").never_says("$0.00");

    world.simple_feature("b", json!({"dependencies": ["b"]}));
    world.drive(BUILD, &[]).exits(1);
    world.run(&["report"]).says("**these features form a dependency cycle").never_says("killed");
}

#[test]
fn the_runs_of_an_earlier_repository_at_the_same_path_are_not_shown() {
    let world = World::backlog(&["a"]);
    world.drive(BUILD, &[]).exits(0);
    world.sh("rm -rf .git");
    assert!(world.report(&[])["run"].is_null());
    world.sh("rm -rf .aidd");
    world.run(&["report"]).exits(1).says("no features and no runs");
}

#[test]
fn a_long_report_is_cut_from_its_least_important_end() {
    let world = World::new();
    for number in 0..900 {
        let status = if number == 899 { "blocked" } else { "backlog" };
        world.simple_feature(&format!("f{number}"), json!({"title": "é".repeat(90), "status": status}));
    }
    let Ran { stdout, .. } = world.run(&["report"]).exits(0).says("`f899`").says("left out for length");
    assert!((50_000..=60_000).contains(&stdout.len()), "{}", stdout.len());
}

#[test]
fn every_row_of_a_cut_report_has_its_size() {
    let world = World::backlog(&[]);
    for number in 0..30 {
        let verify = format!("test -f f{number}.txt # |{}", "#".repeat(480));
        world.simple_feature(&format!("f{number}"), json!({"verify": verify}));
    }
    world.drive(BUILD, &[]).exits(0);
    let Ran { stdout, .. } = world.run(&["report"]).says("left out for length").says("| `f0`");
    assert!(stdout.lines().filter(|line| line.starts_with("| `f")).all(|row| row.contains("+1 −0")), "{stdout}");
}

#[test]
fn watch_follows_a_run_to_its_end() {
    let world = World::backlog(&["a"]);
    let mut watch = world.aidd(&["--feature-list", "--watch"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut read_to = |text: &str| assert!(lines.any(|line| line.contains(text)), "{text}");
    read_to("Waiting for a run.");
    let run = Started::new(world.agent(&format!("await seen; {BUILD}"), &[]));
    read_to("001 coding      a: Make a");
    world.signal("seen");
    read_to("The backlog is finished.");
    read_to("1 of 1 features done");
    run.wait().exits(0);
    assert!(watch.wait().unwrap().success());
    world.run(&["--watch"]).exits(2).says("--feature-list");
}
