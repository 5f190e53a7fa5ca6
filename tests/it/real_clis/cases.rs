//! What every real CLI must do.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Mutex;

use aidd::backend::Cli;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::stage::{Stage, other_processes};
use crate::support::model::{Item, Reply, Request};
use crate::support::{Ran, example, wait_until};

/// Long enough that a loaded machine's pauses bring no nudge of their own.
const NUDGE_AFTER: &str = "--idle-nudge-timeout=20";

/// A tool that hangs, with a child in a session of its own.
const HANG: &str = r#"setsid sleep 901 & touch "$SCRATCH/hanging"; sleep 902"#;

/// Whether a nudge has come since the model last spoke.
fn is_nudged(request: &Request) -> bool {
    let mut news =
        request.items().into_iter().rev().take_while(|item| !matches!(item, Item::Assistant(_) | Item::Call { .. }));
    news.any(|item| matches!(item, Item::User(text) if text.contains("are you stuck?")))
}

fn finish_job(request: &Request) -> Reply {
    let has_run = request.results().iter().any(|result| result.contains("made-42"));
    if has_run { Reply::text("Done.") } else { request.shell("touch done; echo made-$((6 * 7))") }
}

pub fn builds_the_example(cli: Cli) {
    let stage = Stage::new(cli, example::build);
    let ran = stage.run(&["--spec", example::SPEC, "--max-iterations=8"]).exits(0);
    example::assert_built(&stage.world);
    // A plan and three features, each of two requests.
    assert_eq!(ran.events("tool_use").len(), 4);
    assert_eq!(ran.events("run_ended")[0]["usage"]["tokens"]["input"], 800);
}

pub fn builds_the_example_on_four_jobs(cli: Cli) {
    let stage = Stage::new(cli, example::build);
    let ran = stage.run(&["--spec", example::SPEC, "--max-iterations=8", "--jobs=4"]).exits(0);
    example::assert_built(&stage.world);
    assert!(ran.events("tool_use").iter().any(|event| event["job"] == 2));
}

/// The script gets past each hang only on a request that holds a new nudge.
pub fn recovers_from_hangs_by_nudges(cli: Cli) {
    #[derive(Clone, Copy)]
    enum Step {
        Start,
        Working,
        RequestHangs,
        ToolHangs,
        Recovered,
    }
    let step = Mutex::new(Step::Start);
    let script = move |request: &Request| {
        let mut step = step.lock().unwrap();
        let reply;
        (*step, reply) = match (*step, is_nudged(request)) {
            // Progress first, in case a slow start has used up the nudge of this silence.
            (Step::Start, _) | (Step::Working, true) => (Step::Working, request.shell("true")),
            (Step::Working, false) => (Step::RequestHangs, Reply::hang()),
            (Step::RequestHangs, true) => (Step::ToolHangs, request.shell(HANG)),
            (Step::ToolHangs, true) | (Step::Recovered, _) => (Step::Recovered, finish_job(request)),
            (same, false) => (same, Reply::hang()),
        };
        reply
    };
    let stage = Stage::new(cli, script).with_one_feature();
    let ran = stage.run(&[NUDGE_AFTER, "--max-iterations=1"]).exits(0);
    assert_eq!(stage.world.feature("job")["status"], "verified", "{}", ran.text());
    assert!(stage.world.scratch.join("hanging").exists());
    let requests = stage.model.requests();
    let nudged: Vec<_> = requests.iter().filter(|request| request.has_shell() && is_nudged(request)).collect();
    assert!(nudged.len() >= 2 && nudged.iter().all(|request| request.contains("Make the file")));
}

pub fn ends_at_once_on_a_bad_key(cli: Cli) {
    let stage = Stage::new(cli, |_| Reply::error(401, "wrong key")).with_one_feature();
    let ran = stage.run(&["--max-iterations=3"]).exits(72).says("401");
    assert_eq!(ran.events("iteration_started").len(), 1);
    assert!(stage.model.requests().iter().filter(|request| request.has_shell()).count() <= 3);
}

pub fn waits_out_a_rate_limit(cli: Cli) {
    let stage = Stage::new(cli, |_| Reply::error(429, "slow down").header("retry-after", 3600)).with_one_feature();
    let mut aidd = stage.aidd(&[NUDGE_AFTER, "--max-iterations=3"]).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(aidd.stdout.take().unwrap()).lines();
    let mut events = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let waiting = events.find(|event| event["type"] == "waiting").expect("aidd never waited");
    assert!(waiting["reason"].as_str().unwrap().contains("limit"), "{waiting}");
    kill(Pid::from_raw(aidd.id().cast_signed()), Signal::SIGTERM).unwrap();
    events.for_each(drop);
    aidd.wait().unwrap();
}

/// The model never ends its turn, so only usage that is streamed can stop it.
pub fn stops_at_a_token_limit(cli: Cli) {
    let script = |request: &Request| request.shell(&format!("echo {}", request.number)).usage(1000, 10);
    let stage = Stage::new(cli, script).with_one_feature();
    let ran = stage.run(&["--max-tokens=2500"]).exits(0);
    assert_eq!(ran.events("iteration_started").len(), 1);
    let input = ran.events("run_ended")[0]["usage"]["tokens"]["input"].as_u64().unwrap();
    assert!(input >= 2500, "{input}");
}

pub fn dies_with_aidd(cli: Cli) {
    let script = |request: &Request| if request.results().is_empty() { request.shell(HANG) } else { Reply::hang() };
    let stage = Stage::new(cli, script).with_one_feature();
    let mut aidd = stage.aidd(&["--max-iterations=1"]).stdout(Stdio::null()).spawn().unwrap();
    while !stage.world.scratch.join("hanging").exists() {
        assert!(aidd.try_wait().unwrap().is_none(), "aidd ended before the tool ran");
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    aidd.kill().unwrap();
    aidd.wait().unwrap();
    wait_until("every process is gone", || other_processes().is_empty());
}

pub fn keeps_the_users_deny_rules(cli: Cli) {
    let script = |request: &Request| match request.results().len() {
        0 => request.shell("mkdir forbidden"),
        _ => finish_job(request),
    };
    let stage = Stage::new(cli, script).with_one_feature();
    stage.write_at_home(".claude/settings.json", json!({"permissions": {"deny": ["Bash(mkdir:*)"]}}));
    for path in [".config/opencode/opencode.json", ".config/kilo/kilo.json"] {
        stage.write_at_home(path, json!({"permission": {"bash": {"*": "ask", "mkdir *": "deny"}}}));
    }
    stage.run(&["--max-iterations=1"]).exits(0);
    assert!(stage.world.exists("done") && !stage.world.exists("forbidden"));
}

/// Reading outside the project needs a permission, which a subagent does not ask for over ACP.
pub fn answers_a_subagent(cli: Cli) {
    let script = |request: &Request| match (request.prompt().contains("Make the file"), request.results().len()) {
        (true, 0) => Reply::call("task", json!({"description": "Help", "prompt": "Help", "subagent_type": "general"})),
        (false, 0) => request.shell("cat /proc/version && touch done"),
        _ => Reply::text("Done."),
    };
    let stage = Stage::new(cli, script).with_one_feature();
    let ran = stage.run(&["--max-iterations=1"]).exits(0);
    assert_eq!(stage.world.feature("job")["status"], "verified");
    assert!(stage.world.sh("cat .aidd/iterations/*").contains("permission.asked"));
    assert_eq!(ran.events("run_ended")[0]["usage"]["tokens"]["input"], 400);
}

pub fn takes_a_key_from_the_environment_unless_logged_in(cli: Cli) {
    const KEY: &str = "dummy-from-the-environment";
    const LOGIN: &str = r#"{"OPENAI_API_KEY": "dummy-stored"}"#;
    let built_in = "openai_base_url = 'URL'";
    let own = "model_provider = 'own'\nmodel_providers.own = { name = 'own', base_url = 'URL' }";
    for (config, login, sent) in
        [(built_in, None, Some(KEY)), (built_in, Some(LOGIN), Some("dummy-stored")), (own, None, None)]
    {
        let stage = Stage::new(cli, finish_job).with_one_feature();
        let config = config.replace("URL", &format!("{}/v1", stage.model.url));
        stage.write_at_home(".codex/config.toml", config + "\nfeatures = { plugins = false, apps = false }");
        login.inspect(|login| stage.write_at_home(".codex/auth.json", login));
        Ran::of(stage.aidd(&["--max-iterations=1"]).env("CODEX_API_KEY", KEY)).exits(0).never_says(KEY);
        assert_eq!(stage.world.feature("job")["status"], "verified");
        for request in stage.model.requests() {
            assert_eq!(request.header("authorization").and_then(|value| value.strip_prefix("Bearer ")), sent);
        }
        assert_eq!(stage.world.sh(&format!("grep -rl {KEY} ~ . || true")), "");
        assert_eq!(std::fs::read_to_string(stage.world.home.join(".codex/auth.json")).ok().as_deref(), login);
    }
}
