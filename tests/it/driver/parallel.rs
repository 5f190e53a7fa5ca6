use nix::sys::signal::Signal;

use super::gate::tested;
use super::*;

/// Holds both agents until the other has started too.
const MEET: &str = "signal $AIDD_FEATURE; await a; await b";

#[test]
fn jobs_run_at_once_in_their_own_worktrees_and_history_stays_linear() {
    let world = World::backlog(&["a", "b"]);
    world.simple_feature("c", json!({"dependencies": ["a", "b"]}));
    world.write(".aidd/notes.md", "# Notes\n");
    world.commit();
    world.write(".env", "K=1");
    let agent = format!(
        r#"{MEET}; test $AIDD_FEATURE != c || cat a.txt b.txt || exit 1; cat .env || exit 1
        echo "$AIDD_JOB $AIDD_PORT $PWD" > "$SCRATCH/job-$AIDD_FEATURE"; echo "from $AIDD_FEATURE" >> .aidd/notes.md; {BUILD}"#
    );
    world.drive(&agent, &["--jobs", "3"]).exits(0);
    let [a, b] = ["a", "b"].map(|id| world.read(world.scratch.join(format!("job-{id}"))));
    assert!(a.split(' ').zip(b.split(' ')).all(|(a, b)| a != b) && !a.contains(world.project.to_str().unwrap()));
    assert_eq!(world.sh("sort .aidd/notes.md | xargs"), "# Notes from a from b from c");
    assert_eq!((world.landed().len(), world.calls().len()), (3, 3));
    assert_eq!(
        world.sh("git rev-list --merges HEAD; git status --porcelain; git worktree list | wc -l").trim(),
        "?? .env\n1"
    );
}

#[test]
fn a_conflict_goes_back_to_an_agent_on_the_new_base_and_costs_no_attempt() {
    let world = World::backlog(&["a", "b"]);
    world.write("line", "old\n");
    world.commit();
    let agent = format!(r#"{MEET}; edit line "s/$/ $AIDD_FEATURE/"; {BUILD}"#);
    world.drive(&agent, &["--jobs", "2", "--max-attempts", "1"]).exits(0);
    assert!(matches!(&*world.read("line"), "old a b\n" | "old b a\n"));
    assert!(world.prompt(3).contains("merge conflict") && world.prompt(3).contains("<<<<<<<"));
    assert_ne!(world.sh("git for-each-ref refs/aidd/saved"), "");
}

#[test]
fn a_clean_merge_that_breaks_a_check_does_not_land() {
    let world = tested(&["a", "b"]);
    let agent = format!(
        r#"{MEET}; {BUILD}; if once $AIDD_FEATURE; then case $AIDD_FEATURE in
            a) echo 'three() {{ echo 3; }}' > three.sh; echo 'test ! -f b.txt' > tests/three.sh;;
            b) until git log --format=%s main | grep -q 'Make a'; do sleep 0.02; done;;
        esac; else exit 1; fi"#
    );
    world.drive(&agent, &["--jobs", "2", "--max-iterations", "3"]).exits(0).says("Merged with");
    assert_eq!((world.landed(), world.status("b")), (vec!["a".into()], "in_progress".into()));
    assert!(world.prompt(3).contains("tests/three.sh") && !world.exists("b.txt"));
    assert_eq!(world.sh("git show aidd/wip/b:b.txt"), "b");
}

#[test]
fn a_failing_batch_is_split_until_only_the_culprit_is_left_out() {
    let world = World::backlog(&["a", "b", "c", "d", "e", "f"]);
    world.write(".aidd/config.toml", "checks = ['sleep 0.2; ! test -f c.txt || ! test -f e.txt']\n");
    world.commit();
    let agent = format!(r#"if once $AIDD_FEATURE; then {BUILD}; else add '"status": "blocked", "notes": "clash"'; fi"#);
    world.drive(&agent, &["--jobs", "6"]).exits(75);
    assert_eq!(world.landed().len(), 5);
    assert!(world.exists("c.txt") != world.exists("e.txt"));
    assert_eq!(world.git_status(), "");
}

#[test]
fn when_the_user_is_in_the_way_work_goes_on_on_a_branch() {
    for users in ["echo mine > a.txt", "echo 1 > mine; git add mine; git commit -qm Mine"] {
        let world = World::backlog(&["a", "b", "c"]);
        let agent = format!("signal started; await go; {BUILD}");
        let run = Started::new(world.agent(&agent, &["--isolate", "--max-iterations", "2"]));
        world.await_signal("started");
        world.sh(users);
        world.signal("go");
        run.wait().exits(0).says("git merge aidd/run-");
        assert!(world.landed().is_empty() && !world.git_status().contains(".aidd"), "{}", world.git_status());

        world.run(&["--status", "--json"]).exits(0).says("aidd/run-").says("verified");
        world.drive(BUILD, &[]).exits(0).says("Going on with the branch");
        assert_eq!(world.calls().len(), 3);
        world
            .sh("test ! -f a.txt || { grep -q mine a.txt; rm a.txt; }; git merge -q $(git branch --list 'aidd/run-*')");
        world.drive(BUILD, &[]).exits(0).never_says("aidd/run-");
        assert_eq!(world.landed(), ["a", "b", "c"]);
    }
}

#[test]
fn branch_lands_there_from_the_start_and_resumes() {
    let world = World::backlog(&["a"]);
    world.simple_feature("b", json!({}));
    world.drive(BUILD, &["--branch", "night", "--max-iterations", "1"]).exits(0);
    world.drive("touch half; exit 1", &["--branch", "night", "--max-iterations", "1"]).exits(1);
    world.drive("mv half b.txt", &["--branch", "night"]).exits(0);
    assert_eq!((world.landed(), world.git_status()), (vec![], "?? .aidd/features/b/feature.json".into()));
    assert_eq!(world.sh("git log --format=%s night"), "Make b\nMake a\nStart");
}

#[test]
fn an_interrupt_covers_all_jobs_and_keeps_their_work() {
    let world = World::backlog(&["a", "b"]);
    let run =
        Started::new(world.agent(r#"touch "half-$AIDD_FEATURE"; signal $AIDD_FEATURE; sleep 600"#, &["--jobs", "2"]));
    ["a", "b"].iter().for_each(|id| world.await_signal(id));
    run.send(Signal::SIGINT);
    run.wait().exits(124);
    world.drive(r#"mv "half-$AIDD_FEATURE" "$AIDD_FEATURE.txt""#, &["--max-iterations", "2"]).exits(0);
    assert_eq!((world.landed().len(), world.git_status()), (2, String::new()));
}

#[test]
fn max_iterations_counts_all_jobs() {
    let world = World::backlog(&["a", "b", "c", "d", "e"]);
    world.drive(BUILD, &["--jobs", "4", "--max-iterations", "3"]).exits(0);
    assert_eq!((world.calls().len(), world.landed().len()), (3, 3));
}

#[test]
fn a_worktree_gets_setup_and_submodules_and_keeps_its_caches() {
    let world = World::backlog(&["a", "b"]);
    world.sh("git init -q ../scratch/lib; cd ../scratch/lib; echo lib > file; git add file; git commit -qm Lib");
    world.sh("git -c protocol.file.allow=always submodule -q add ../scratch/lib vendor; echo cache > .gitignore");
    world.write(".aidd/config.toml", "setup = 'echo x >> cache'\n");
    world.commit();
    world.drive(r#"cat vendor/file cache > "$AIDD_FEATURE.txt""#, &["--isolate"]).exits(0);
    assert_eq!((world.read("b.txt"), world.git_status()), ("lib\nx\n".into(), String::new()));
}

#[test]
fn features_that_all_touch_one_line_still_all_land() {
    let ids: Vec<_> = (0..12).map(|n| format!("f{n}")).collect();
    let world = World::backlog(&Vec::from_iter(ids.iter().map(String::as_str)));
    world.drive(&format!("echo $AIDD_FEATURE >> list; sleep 0.1; {BUILD}"), &["--jobs", "4"]).exits(0);
    assert!(world.read("list").lines().count() == 12 && world.calls().len() <= 36);
}

#[test]
fn a_file_that_cannot_be_committed_proves_nothing() {
    let world = World::backlog(&[]);
    world.simple_feature("a", json!({"verify": "test -f dev.pem"}));
    world
        .drive(&format!("touch dev.pem; {BUILD}"), &["--isolate", "--max-iterations", "1"])
        .exits(0)
        .says("looks like a secret");
    assert!(world.landed().is_empty());
}

#[test]
fn a_verify_that_the_user_changes_meanwhile_is_run_before_the_end() {
    let world = World::backlog(&["a"]);
    let run = Started::new(
        world.agent(&format!("signal started; await go; {BUILD}"), &["--isolate", "--max-iterations", "1"]),
    );
    world.await_signal("started");
    world.simple_feature("a", json!({"verify": "test -f other.txt"}));
    world.signal("go");
    run.wait().says("Reopened a");
}
