//! The action, night after night, against a local remote that wants a token; and pushes with git-lfs.

mod runner;

use crate::driver::BUILD;
use crate::support::forge::TOKEN;
use crate::support::{Ran, World};
use runner::Job;

/// A clone as actions/checkout leaves it, with the token stored in both its older and its newer way.
fn checkout(origin: &World, url: &str) -> World {
    let night = origin.night();
    night.sh(&format!(
        r#"git remote set-url origin {url}
        git config http.{url}.extraheader 'AUTHORIZATION: basic {TOKEN}'
        git config --file "$HOME/git-credentials-1.config" http.{url}.extraheader 'AUTHORIZATION: basic {TOKEN}'
        git config "includeIf.gitdir:$PWD/.git.path" "$HOME/git-credentials-1.config""#
    ));
    night
}

#[test]
#[ignore = "needs bash and jq"]
fn the_second_night_finishes_what_the_first_began() {
    let origin = World::backlog(&["a", "b"]).published();
    let (url, title) = (origin.serve_origin(), "$(touch ran) `touch ran` \"night\"");
    let first = checkout(&origin, &url);
    let agent = format!(
        r#"--agent-command {{ env; git config -l; }} > "$SCRATCH/seen"; test $AIDD_FEATURE = a && {BUILD} && exit; echo begun > half; sleep 600"#
    );
    let job = Job::run(&origin, &first, &[("max-time", "10s"), ("title", title), ("args", &agent)]);
    assert!(!job.has_failed && job.log.contains("Stopped at --max-time"), "{}", job.log);
    assert!(job.summary.contains("Make a"), "{}", job.summary);
    assert_eq!(origin.read(origin.scratch.join("body")), job.summary);
    assert_eq!(origin.read(origin.scratch.join("title")), title);
    assert_eq!(origin.at_origin("git show aidd/wip/b:half"), "begun");
    assert_eq!(first.sh(&format!(r#"grep -rl {TOKEN} "$SCRATCH" "$HOME" . || true"#)), "");

    let second = checkout(&origin, &url);
    let args = "\r\n  --max-iterations=1\r\n--agent-command\r\nmv half $AIDD_FEATURE.txt\r\n";
    let job = Job::run(&origin, &second, &[("args", args)]);
    assert!(!job.has_failed && job.log.contains("The backlog is finished"), "{}", job.log);
    assert_eq!(origin.at_origin("git show aidd/nightly:a.txt aidd/nightly:b.txt"), "a\nbegun");
    assert_eq!(origin.read(origin.scratch.join("body")), job.summary);
    assert!(job.summary.contains("Make a") && job.summary.contains("Make b"), "{}", job.summary);
    assert_eq!(job.context["steps.pull-request.outputs.url"], "https://forge.test/team/shop/pull/2");

    origin
        .sh("git fetch -q; git merge -q --squash origin/aidd/nightly; git commit -qm Squash; git push -q origin main");
    let job = Job::run(&origin, &checkout(&origin, &url), &[("args", "--agent-command=false")]);
    assert!(!job.has_failed && job.log.contains("nothing to propose"), "{}", job.log);
    assert_eq!(origin.read(origin.scratch.join("gh-calls")), "list\ncreate\nlist\nedit\n");
}

#[test]
#[ignore = "needs bash and jq"]
fn work_that_cannot_be_pushed_is_bundled() {
    let origin = World::backlog(&["a"]).published();
    let (night, agent) = (checkout(&origin, &origin.serve_origin()), format!("--agent-command={BUILD}"));
    let job = Job::run(&origin, &night, &[("token", "expired-0123456789"), ("args", &agent)]);
    assert!(job.has_failed && job.summary.contains("unpushed.bundle"), "{}", job.log);
    let folder = &job.context["steps.report.outputs.folder"];
    assert_eq!(
        origin.sh(&format!("git fetch -q {folder}/unpushed.bundle aidd/nightly; git show FETCH_HEAD:a.txt")),
        "a"
    );
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_travel_with_landed_and_unfinished_work() {
    let origin = World::backlog(&["a", "b"]);
    origin.write(".gitattributes", "*.bin filter=lfs diff=lfs merge=lfs -text\n");
    origin.commit();
    let origin = origin.published();
    let url = origin.serve_origin();
    let run = |script: &str| {
        let night = origin.night();
        assert!(night.provide("git-lfs"), "git-lfs is missing");
        night.sh(&format!("git lfs install --skip-repo; git remote set-url origin {url}"));
        let mut command = night.agent(script, &["--push", "--branch", "night", "--max-iterations", "2"]);
        Ran::of(command.env("AIDD_PUSH_TOKEN", TOKEN)).exits(0).never_says("WARNING");
    };
    run(r#"echo "large $AIDD_FEATURE" > "$AIDD_FEATURE.bin"; touch a.txt"#);
    assert!(origin.at_origin("git show night:a.bin").contains("oid sha256:"));
    assert_eq!(origin.at_origin("cat ../lfs/* | sort"), "large a\nlarge b");
    run("cat a.bin b.bin > b.txt");
    assert_eq!(origin.at_origin("git show night:b.txt"), "large a\nlarge b");
}
