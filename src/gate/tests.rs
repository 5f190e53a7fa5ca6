use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::report::TestState;
use super::*;
use crate::event::{CheckState, Event, Events, Stage};

/// A scratch project, with the checks that were announced in it.
pub(super) struct Project {
    pub bench: Bench,
    announced: Arc<Mutex<Vec<CheckState>>>,
    _dir: TempDir,
}

impl Project {
    pub fn new() -> Self {
        let (dir, announced) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let list = announced.clone();
        let events = Events::new(move |record| {
            if let Event::Check { state, .. } = record.event {
                list.lock().push(state);
            }
        });
        let env = vec![("LC_ALL".to_owned(), "C".to_owned())];
        let bench =
            Bench { dir: dir.path().canonicalize().unwrap(), env, prepare: None, events, cancel: Default::default() };
        Self { bench, announced, _dir: dir }
    }

    pub fn write(&self, name: &str, text: &str) {
        crate::files::write_atomic(&self.bench.dir.join(name), text).unwrap();
    }

    pub async fn run(&self, command: &str) -> Report {
        self.bench.run(command, Stage::After, timeout(None)).await.unwrap()
    }

    async fn run_against(&self, command: &str, before: Option<&Report>) -> Report {
        self.bench.run_against(command, Stage::After, timeout(None), before).await.unwrap()
    }

    /// The report of a runner that prints these lines and exits with `code`.
    async fn printing(&self, lines: &str, code: u8) -> Report {
        self.write("output", &lines.replace("; ", "\n"));
        self.write("code", &code.to_string());
        self.run("cd . && cat output; read code <code; exit $code").await
    }

    fn is_alive(&self, pid_file: &str) -> bool {
        let pid = std::fs::read_to_string(self.bench.dir.join(pid_file)).unwrap().trim().parse().unwrap();
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), None).is_ok()
    }
}

#[tokio::test]
async fn unrunnable_checks_are_told_from_unbuilt_work() {
    let project = Project::new();
    project.write(
        "pyproject.toml",
        "[project.scripts]\nown-program = \"app:main\"\n[deps]\nno-such-tool-here = \"^1.2\"\n",
    );
    project.write("lib.sh", "");
    project.write("calls.sh", "greet_someone");
    for command in [
        "if true; then",
        "echo 'open",
        "The page shows the user's name",
        "Verify that users can log in",
        "test that the list is sorted.",
        "no-such-tool-here --check | grep ok",
        "echo 'ok 1 - a' && no-such-tool-here",
        "/usr/bin/no-such-tool-here",
        "echo \0",
    ] {
        assert_eq!(project.run(command).await.state, CheckState::Unrunnable, "{command}");
    }
    for command in ["./app", "target/debug/x --help", "sh tests/new.sh", "cd web && ./test"] {
        let report = project.run(command).await;
        assert!(report.state == CheckState::Failed && !report.gives_no_signal(), "{report:?}");
    }
    for command in
        ["own-program", ". ./lib.sh; greet", "PATH=bin:$PATH app", "sh calls.sh", "grep -q x missing", "exit 127"]
    {
        assert_eq!(project.run(command).await.state, CheckState::Failed, "{command}");
    }
    assert!(project.run("false").await.gives_no_signal());
    assert_eq!(project.run("test -f missing || true # it's green").await.state, CheckState::Passed);
}

#[tokio::test]
async fn a_daemon_holding_the_pipe_is_ended() {
    let project = Project::new();
    let report = project.run("sleep 600 & echo $! >pid; echo 'ok 1 - a'").await;
    assert!(report.state == CheckState::Passed && report.tests.len() == 1 && !project.is_alive("pid"));
}

#[tokio::test]
async fn a_timeout_ends_a_flood_and_is_not_retried() {
    let project = Project::new();
    let limit = Duration::from_millis(300);
    let report = project.bench.run_against("echo >>runs; yes", Stage::After, limit, None).await.unwrap();
    assert!(report.timed_out && report.state == CheckState::Failed && report.output.len() < 16_000);
    assert!(report.output.ends_with("timed out after 300ms\n"));
    assert!(std::fs::read(project.bench.dir.join("runs")).unwrap_or_default().len() <= 1);
}

#[tokio::test]
async fn cancelling_ends_the_check() {
    let project = Project::new();
    let cancel = async {
        while !project.bench.dir.join("started").exists() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        project.bench.cancel.soft.cancel();
    };
    let (ended, ()) = tokio::join!(
        project.bench.run("echo $$ >pid; : >started; exec sleep 600", Stage::After, timeout(None)),
        cancel
    );
    assert!(matches!(ended, Err(Error::Cancelled)) && !project.is_alive("pid"));
    assert!(project.announced.lock().is_empty());
}

#[tokio::test]
async fn junit_is_fresh_for_each_run_and_removed() {
    let project = Project::new();
    let check = r#"test ! -e "$AIDD_JUNIT" && echo '<testcase name="a"/>' >"$AIDD_JUNIT" && echo "$AIDD_JUNIT""#;
    for report in [project.run(check).await, project.run(check).await] {
        assert_eq!(report.tests["a"], TestState::Passed);
        assert!(!std::path::Path::new(report.output.trim()).exists());
    }
}

#[tokio::test]
async fn only_what_got_worse_is_retried_and_may_be_flaky() {
    let project = Project::new();
    let flaky = project.run_against("test -e seen || { : >seen; false; }", None).await;
    assert_eq!(flaky.state, CheckState::Flaky);
    assert_eq!(*project.announced.lock(), [CheckState::Flaky]);

    let check = "echo 'not ok 1 - old'; rm trip 2>&- && printf 'not '; echo 'ok 2 - shaky'; echo >>runs; false";
    let before = project.run(check).await;
    project.run_against(check, Some(&before)).await;
    assert_eq!(std::fs::read(project.bench.dir.join("runs")).unwrap().len(), 2);
    project.write("trip", "");
    let after = project.run_against(check, Some(&before)).await;
    assert_eq!((after.state, after.tests["shaky"]), (CheckState::Failed, TestState::Flaky));
    assert_eq!(regressions(&before, &after), []);
}

#[tokio::test]
async fn regressions_are_judged_by_test() {
    use Kind::*;
    const NO_TESTS: &str = "no tests ran in 0.01s";
    const NO_BUILD: &str = "error: could not compile `x`";
    let project = Project::new();
    // Output and exit code before and after, then the regressions and the number of passing tests added.
    type Case<'a> = (&'a str, u8, &'a str, u8, &'a [Kind], usize);
    let cases: [Case; 24] = [
        ("ok 1 a", 0, "ok 1 new; ok 2 a", 0, &[], 1),
        ("ok 1 a", 0, "not ok 1 a", 1, &[Fails], 0),
        ("ok 1 a", 0, "not ok 1 a", 0, &[Fails], 0),
        ("ok 1 a", 0, "ok 1 a # skip", 0, &[Skipped], 0),
        ("ok 1 a; ok 2 b", 0, "ok 1 a; ok 2 c", 0, &[Gone], 1),
        ("ok 1 a; ok 2 b", 0, "", 0, &[Gone, Gone], 0),
        ("ok 1 a; ok 2 a", 0, "ok 1 a", 0, &[Gone], 0),
        ("ok 1 a; not ok 2 a", 1, "not ok 1 a; ok 2 a; ok 3 a", 1, &[], 1),
        ("ok 1 one::a", 0, "ok 1 two::a", 0, &[], 0),
        ("ok 1 one::a", 0, "not ok 1 two::a", 1, &[Fails], 0),
        ("ok 1 a", 0, "ok 1 a; not ok 2 b", 1, &[AddedFailing], 0),
        ("ok 1 a; ok 2 b", 0, NO_BUILD, 101, &[CheckFails], 0),
        ("", 0, "", 1, &[CheckFails], 0),
        // Old failures block nothing and hide nothing.
        ("not ok 1 a; ok 2 b", 1, "not ok 1 a; ok 2 b", 1, &[], 0),
        ("not ok 1 a; ok 2 b", 1, "not ok 1 a; not ok 2 b", 1, &[Fails], 0),
        ("not ok 1 a; ok 2 b", 1, "ok 1 a; ok 2 b; lint error", 1, &[CheckFails], 0),
        ("not ok 1 a", 101, "not ok 1 a; error: could not compile `x`", 101, &[CheckFails], 0),
        ("not ok 1 a", 1, "not ok 1 a", 139, &[CheckFails], 0),
        // Tests behind an old failure are not new.
        ("ok 1 z; not ok 2 a; Bail out!", 1, "ok 1 z; ok 2 a; ok 3 b; not ok 4 c", 1, &[], 0),
        ("not ok 1 x::a", 1, "ok 1 x::a; not ok 2 y::b; not ok 3 x::c", 1, &[AddedFailing], 0),
        ("boom", 1, "ok 1 a; not ok 2 b", 1, &[], 1),
        (NO_TESTS, 5, NO_TESTS, 5, &[], 0),
        (NO_TESTS, 5, "boom", 2, &[CheckFails], 0),
        ("3 passed in 0.01s", 0, "2 passed, 1 skipped in 0.01s", 0, &[Skipped], 0),
    ];
    for case @ (old, old_code, new, new_code, expected, added) in cases {
        let (before, after) = (project.printing(old, old_code).await, project.printing(new, new_code).await);
        let kinds: Vec<_> = regressions(&before, &after).iter().map(|regression| regression.kind).collect();
        assert_eq!((kinds.as_slice(), added_passing(&before, &after)), (expected, added), "{case:?}");
    }
}

#[tokio::test]
async fn a_test_that_is_pushed_past_the_last_name_is_not_gone() {
    let project = Project::new();
    let suite = |from| {
        format!(
            r#"awk 'BEGIN {{ print "TAP version 13"; for (n = {from}; n <= 200000; n++) print "ok " ++i " - t" n; print "1.." i }}'"#
        )
    };
    let (before, after) = (project.run(&suite(1)).await, project.run(&suite(0)).await);
    assert_eq!((after.total().passed, regressions(&before, &after)), (200_001, vec![]));
}

#[test]
fn timeouts_scale_above_a_floor() {
    assert_eq!(timeout(Some(Duration::from_millis(2))), Duration::from_mins(10));
    assert_eq!(timeout(Some(Duration::from_mins(20))), Duration::from_mins(100));
}
