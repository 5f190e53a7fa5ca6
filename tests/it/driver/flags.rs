use nix::sys::signal::Signal;

use super::*;

#[test]
fn bad_arguments_exit_2_and_write_nothing() {
    let world = World::backlog(&["a"]);
    let cases: [&[&str]; 9] = [
        &["--max-iterations", "0"],
        &["--timeout", "soon"],
        &["--jobs", "0"],
        &["--filter-by", "category"],
        &["--feature", "ghost"],
        &["--todo", "--prompt", "x"],
        &["--branch", "a..b"],
        &["--fallback", "nobody"],
        &["--max-cost", "5"],
    ];
    for flags in cases {
        world.drive(BUILD, flags).exits(2);
    }
    world.run(&["--cli", "command"]).exits(2).says("--agent-command");
    assert_eq!(world.sh("git status --porcelain --ignored; ls -A ../home"), "");
}

#[test]
fn without_an_agent_it_exits_70_and_says_how_to_get_one() {
    let world = World::backlog(&["a"]);
    world.run(&[]).exits(70).says("no coding agent");
    world.run(&["--cli", "claude-code"]).exits(70).says("npm install");
    world.run(&["--version"]).exits(0).says(env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_dry_run_shows_the_step_the_command_and_the_prompt_and_writes_nothing() {
    let world = World::backlog(&["a"]);
    world.drive(BUILD, &["--dry-run"]).exits(0).says("coding a").says("Command:").says("test -f a.txt");
    world.write(world.scratch.join("spec"), "Something.");
    world.run(&["--dry-run", "--project-dir", "new", "--spec", "../scratch/spec"]).exits(0).says("initializer");
    assert_eq!(world.sh("git status --porcelain --ignored; ls -A ../home; ls"), "");
}

#[test]
fn work_can_be_limited_to_a_feature_or_a_filter() {
    let world = World::backlog(&["a", "b"]);
    world.simple_feature("c", json!({"category": "UI"}));
    world.drive(BUILD, &["--feature", "b"]).exits(0);
    world.drive(BUILD, &["--filter-by", "category", "--filter", "ui"]).exits(0);
    assert_eq!(world.landed(), ["b", "c"]);
}

#[test]
fn settings_go_by_flag_then_environment_then_project_then_user() {
    let world = World::backlog(&["a"]);
    let model = |flags: &[&str], variable: Option<&str>| {
        let mut command =
            world.agent("true", &[&["--json", "--max-iterations", "1", "--max-attempts", "9"], flags].concat());
        command.envs(variable.map(|model| ("AIDD_MODEL", model)));
        Ran::of(&mut command).exits(0).events("iteration_started")[0]["model"].clone()
    };
    world.write(world.home.join(".config/aidd/config.toml"), "model = 'user'\ntimeout = '90m'\n");
    assert_eq!(model(&[], None), "user");
    world.write(".aidd/config.toml", "\u{feff}code_model = 'project'\r\ntimeout = 60\r\n");
    assert_eq!(model(&[], None), "project");
    assert_eq!(model(&[], Some("variable")), "variable");
    assert_eq!(model(&["--model", "flag"], Some("variable")), "flag");
    assert_eq!(model(&["--model", "flag", "--escalate-model", "strong"], None), "strong");

    world.write(".aidd/config.toml", "max-cots = 5\n");
    world.drive(BUILD, &[]).exits(2).says("did you mean `max_cost`");
}

#[test]
fn planning_and_coding_each_get_their_model() {
    let world = World::new();
    world.write("spec.md", "A file.");
    let agent = format!("if test $AIDD_MODE = coding; then {BUILD}; else feature a; fi");
    let ran =
        world.drive(&agent, &["--spec", "spec.md", "--json", "--init-model", "big", "--code-model", "small"]).exits(0);
    assert_eq!(Vec::from_iter(ran.events("iteration_started").iter().map(|event| &event["model"])), ["big", "small"]);
    assert_eq!(ran.events("run_ended")[0]["verified"], json!(["a"]));
}

#[test]
fn max_iterations_is_a_clean_stop_unless_every_iteration_failed() {
    let world = World::backlog(&["a", "b", "c"]);
    world.drive(BUILD, &["--max-iterations", "1"]).exits(0).says("--max-iterations");
    assert_eq!(world.landed(), ["a"]);
    world.drive("exit 3", &["--max-iterations", "1"]).exits(1).says("code 3");
    world.drive("kill -KILL $$", &["--max-iterations", "1"]).exits(124);
    world.drive(BUILD, &["--max-iterations", "2"]).exits(0).says("backlog is finished");
    assert_eq!(world.feature("b")["aidd"]["attempts"], 1);
}

#[test]
fn failures_back_off_and_count_towards_quit_on_abort() {
    let world = World::backlog(&["a"]);
    let ran = world.drive("exit 1", &["--quit-on-abort", "2", "--json"]).exits(1);
    assert_eq!((world.calls().len(), ran.events("waiting").len()), (2, 1));
}

#[test]
fn a_timeout_keeps_the_work_and_the_next_iteration_continues_it() {
    let world = World::backlog(&["a"]);
    let agent = "if test -f half; then mv half a.txt; else touch half; sleep 600; fi";
    world.drive(agent, &["--timeout", "2", "--quit-on-abort", "1"]).exits(124);
    assert_eq!((world.status("a"), world.exists("half")), ("in_progress".into(), true));
    std::fs::remove_file(world.project.join("half")).unwrap();
    world.drive(agent, &["--timeout", "2", "--quit-on-abort", "1", "--continue-on-timeout"]).exits(0);
    assert_eq!(world.calls(), ["coding a 1"; 3]);
    assert!(world.prompt(3).contains("already in the tree") && world.prompt(3).contains("timed out"));
}

#[test]
fn an_idle_agent_exits_71() {
    let world = World::backlog(&["a"]);
    world.drive("sleep 600", &["--idle-timeout", "1", "--max-iterations", "1"]).exits(71);
}

#[test]
fn max_time_stops_in_mid_iteration_and_keeps_the_work() {
    let world = World::backlog(&["a"]);
    world.drive("touch half; sleep 600", &["--max-time", "4"]).exits(0).says("--max-time");
    assert_eq!((world.exists("half"), &world.feature("a")["aidd"]["attempts"]), (true, &json!(0)));
}

#[test]
fn stop_lets_the_iteration_finish_and_a_second_run_is_refused() {
    let world = World::backlog(&["a", "b"]);
    world.run(&["--stop"]).exits(0).says("No aidd");
    let run = Started::new(world.agent(&format!("signal started; await go; {BUILD}"), &[]));
    world.await_signal("started");
    Ran::of(world.agent(BUILD, &[]).env("HOME", &world.scratch)).exits(1).says("already running");
    world.run(&["--status"]).exits(0);
    world.run(&["--sync"]).exits(1).says("already running");
    world.run(&["--stop"]).exits(0);
    world.signal("go");
    run.wait().exits(0).says("Stopped on request");
    assert_eq!(world.landed(), ["a"]);
}

#[test]
fn the_first_interrupt_ends_the_agent_cleanly_and_the_second_kills_it() {
    let world = World::backlog(&["a"]);
    let agent = r#"trap 'touch tidied; signal asked' TERM; echo $$ > "$SCRATCH/pid"; signal started
        while :; do sleep 0.05; done"#;
    let run = Started::new(world.agent(agent, &[]));
    world.await_signal("started");
    run.send(Signal::SIGINT);
    world.await_signal("asked");
    run.send(Signal::SIGINT);
    run.wait().exits(124).says("Interrupted");
    assert!(!is_alive(&world.read(world.scratch.join("pid"))));
    world.drive(BUILD, &[]).exits(0);
    assert_eq!(world.sh("git ls-files tidied"), "tidied");
}

#[test]
fn transcripts_are_never_overwritten_or_lost() {
    let world = World::backlog(&["a"]);
    world.write(".aidd/iterations/999.log", "old");
    world.drive(&format!("git clean -qfdx; {BUILD}"), &[]).exits(0);
    assert!(world.read(".aidd/iterations/999.log") == "old" && world.exists(".aidd/iterations/1000.log"));
}

#[test]
fn a_project_cannot_swap_the_sandboxed_agent_for_a_command() {
    let world = World::backlog(&["a"]);
    world.write(".aidd/config.toml", "cli = 'command'\nagent_command = 'touch a.txt'\n");
    Ran::of(world.aidd(&["--dry-run"]).env("ANTHROPIC_API_KEY", "dummy"))
        .exits(0)
        .says("out of the sandbox")
        .never_says("touch a.txt");
    world.run(&[]).exits(0);
}
