//! `aidd doctor`

use std::process::Command;

use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::model::{Model, Reply};
use crate::support::site::Site;
use crate::support::{Ran, World};

const KEY: &str = "sk-test-0123456789-wxyz";

/// Each finding as `LEVEL AREA: MESSAGE => FIX`.
struct Report(Vec<String>);

impl Report {
    /// Also checks what holds for every report.
    fn of(command: &mut Command) -> Self {
        let ran = Ran::of(command.arg("--json")).never_says(KEY);
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        let all = report["findings"].as_array().unwrap();
        assert!(all.iter().all(|it| it["fix"].as_str().is_none_or(str::is_empty) == (it["level"] == "ok")), "{ran:?}");
        ran.exits(all.iter().any(|it| it["level"] == "fault").into());
        let line = |it: &Value| {
            let [level, area, message, fix] = ["level", "area", "message", "fix"].map(|f| it[f].as_str().unwrap_or(""));
            format!("{level} {area}: {message} => {fix}")
        };
        Self(all.iter().map(line).collect())
    }

    #[track_caller]
    fn has(self, start: &str, text: &str) -> Self {
        assert!(self.0.iter().any(|line| line.starts_with(start) && line.contains(text)), "{text}: {:#?}", self.0);
        self
    }

    #[track_caller]
    fn faults(self, count: usize) -> Self {
        assert_eq!(self.0.iter().filter(|line| line.starts_with("fault")).count(), count, "{:#?}", self.0);
        self
    }
}

fn with_agent(world: &World) -> Report {
    Report::of(&mut world.aidd(&["doctor", "--agent-command", "true"]))
}

/// A CLI that leaves a file where it is started, and prints `answer` unless it is asked for its version.
fn install(world: &World, program: &str, answer: &str) {
    let script =
        format!("touch litter\n[ \"$1\" = --version ] && echo 'cli 1.2.3' && exit\ncat <<END\n{answer}\nEND\n");
    world.write(world.scratch.join(program), format!("#!/bin/sh\n{script}"));
    // Written by another process, so that no thread of the tests holds it open.
    world.sh(&format!("cd $SCRATCH; cp {program} ../bin; chmod +x ../bin/{program}"));
}

#[test]
fn a_sound_project_passes_untouched_and_for_free() {
    let (world, model) = (World::new(), Model::replies([Reply::text("unused")]));
    world.write(".aidd/config.toml", "setup = 'touch set-up'\nchecks = ['cd . && touch checked', './built-later']");
    world.add_feature(json!({"id": "a", "description": "A", "verify": "touch verified"}));
    install(&world, "opencode", "");
    for prepare in ["true", "git init -q; git add -A; git commit -qm Start; touch .aidd/config.toml"] {
        world.sh(prepare);
        let snapshot = || {
            world.sh("find . | sort; find . -type f | sort | xargs cat | wc -c; ls -lR --full-time .git 2>&1 || true")
        };
        let before = snapshot();
        let mut command = world.aidd(&["doctor", "--cli", "builtin"]);
        Ran::of(command.envs(model.env())).exits(0).says("a run would use builtin").says("Faults: 0");
        Report::of(&mut command).has("ok agents", "opencode 1.2.3").has("warning billing", "aidd auth test");
        assert_eq!(snapshot(), before);
    }
    assert!(model.requests().is_empty());
}

#[test]
fn a_bare_machine_and_a_stuck_repository_are_faults() {
    let world = World::new();
    world.commit();
    world.sh("git rev-parse HEAD > .git/MERGE_HEAD");
    with_agent(&world).faults(1).has("fault git", "=> finish or abort it");
    world.sh("rm ../bin/git");
    Report::of(&mut world.aidd(&["doctor"]))
        .faults(2)
        .has("fault git", "install git")
        .has("fault agents", "auth setup");
    world.run(&["doctor", "--cli", "codex"]).exits(1).says("fix: install it with `npm install -g @openai/codex`");
    world.run(&["doctor", "--project-dir", "nowhere"]).exits(2);
}

#[test]
fn every_misspelt_key_is_named_and_no_value_is() {
    let (world, user) = (World::new(), ".config/aidd/config.toml");
    world.write(".aidd/config.toml", "\u{feff}max-cost = 5\r\nchekcs = []\r\nflavour = 1\r\npass_env = ['A']\r\n");
    world.write(world.home.join(".config/aidd/credentials.toml"), "openai = 'k'");
    world.sh("chmod 644 ~/.config/aidd/credentials.toml");
    let report = with_agent(&world).faults(3).has("fault config", "=> did you mean `max_cost`?");
    let report = report.has("fault config", "`checks`?").has("fault config", "chmod 600");
    report.has("warning config", "`flavour`").has("warning config", "`pass_env`").has("ok agents", "would use command");

    world.write(world.home.join(user), "[providers.work]\nbase_ulr = 'x'");
    with_agent(&world).has("fault config", "did you mean `base_url`?").has("warning config", "were not examined");
    world.write(world.home.join(user), format!("\napi_key = {KEY}"));
    with_agent(&world).has("fault config", "line 2");
}

#[test]
fn the_backlog_and_commands_that_cannot_run_are_found() {
    let world = World::new();
    world.write("Cargo.toml", "[package]\nname = \"tally\"");
    for (id, verify) in [
        ("own", "tally --help"),
        ("guarded", "command -v jq && jq ."),
        ("tool", "true && absent-tool | sort"),
        ("syntax", "if true; then"),
        ("prose", "make sure that it works"),
    ] {
        world.add_feature(json!({"id": id, "description": id, "verify": verify}));
    }
    world.add_feature(json!({"id": "stuck", "description": "S", "status": "blocked"}));
    world.write(".aidd/features/broken/feature.json", "{");
    let report = with_agent(&world).faults(5).has("fault backlog", "broken/feature.json:1");
    let report = report.has("fault checks", "`cargo` is not installed").has("fault checks", "=> install absent-tool");
    let report = report.has("fault checks", "syntax cannot run").has("fault checks", "a sentence");
    report.has("ok checks", "can start: 2").has("warning backlog", "--retry stuck");
    world.write(".aidd/config.toml", "setup = 'true'");
    with_agent(&world).faults(3).has("warning checks", "unless `setup` does");
}

#[test]
fn the_provider_is_asked_whether_it_takes_the_key() {
    let list = async |headers: HeaderMap| match headers["x-api-key"] == KEY {
        true => (StatusCode::OK, Json(json!({"data": []}))),
        false if headers["x-api-key"] == "narrow" => (StatusCode::FORBIDDEN, Json(json!({"error": "not for lists"}))),
        false => (StatusCode::UNAUTHORIZED, Json(json!({"error": {"message": "invalid key"}}))),
    };
    let (world, site) = (World::new(), Site::start(Router::new().route("/v1/models", get(list))));
    let doctor = |key: &str, flags: &[&str]| {
        let variables = [("ANTHROPIC_BASE_URL", site.url.as_str()), ("ANTHROPIC_API_KEY", key)];
        Report::of(world.aidd(&["doctor"]).args(flags).envs(variables))
    };
    doctor(KEY, &[]).faults(0).has("ok billing", "****wxyz in ANTHROPIC_API_KEY").has("ok billing", "does not refuse");
    doctor("revoked", &[]).faults(1).has("fault billing", "=> put a valid key in ANTHROPIC_API_KEY");
    doctor("revoked", &["--offline", "--no-sandbox"]).faults(0).has("warning sandbox", "turned off");
    doctor(KEY, &["--model", "unpriced", "--max-cost", "5"]).faults(1).has("fault agents", "prices.toml");
    doctor("narrow", &[]).faults(0).has("warning billing", "cannot confirm the key");

    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = format!("http://{}", unheard.local_addr().unwrap());
    doctor(KEY, &["--base-url", &address]).faults(1).has("fault billing", "=> start the server");
}

#[test]
fn each_cli_has_its_own_idea_of_whom_to_bill() {
    let world = World::new();
    let doctor = |cli: &str, variables: &[&str]| {
        Report::of(world.aidd(&["doctor", "--cli", cli]).envs(variables.iter().map(|name| (name, KEY))))
    };
    let source = r#"${ANTHROPIC_API_KEY:+$(echo ', "authMethod": "api_key"')}"#;
    install(
        &world,
        "claude",
        &format!(r#"{{"loggedIn": true, "authMethod": "claude.ai", "subscriptionType": "max"{source}}}"#),
    );
    doctor("claude-code", &[]).has("ok billing", "claude-code bills the Claude subscription (max)");
    doctor("claude-code", &["ANTHROPIC_API_KEY"]).faults(0).has("warning billing", "_KEY, not the Claude subscription");
    install(&world, "claude", r#"{"loggedIn": true, "authMethod": "api_key"}"#);
    doctor("claude-code", &["ANTHROPIC_API_KEY"]).has("ok billing", "claude-code bills the key ****wxyz");
    install(&world, "claude", r#"{"loggedIn": false}"#);
    doctor("claude-code", &[]).faults(1).has("fault billing", "claude auth login");

    install(&world, "codex", "Not logged in");
    doctor("codex", &["OPENAI_API_KEY"]).faults(0).has("ok billing", "codex bills the key ****wxyz in OPENAI_API_KEY");
    doctor("codex", &["OPENAI_API_KEY", "OPENAI_BASE_URL"]).has("fault billing", "CODEX_API_KEY");
    let report = doctor("codex", &[]).faults(1).has("fault billing", "codex login");
    report.has("warning billing", "claude-code cannot reach");
    install(&world, "codex", "Logged in using ChatGPT");
    doctor("codex", &["OPENAI_API_KEY"]).faults(0).has("ok billing", "ChatGPT plan, not the key in OPENAI_API_KEY");
    world.write(world.home.join(".codex/config.toml"), "model_provider = 'w'\nmodel_providers.w.env_key = 'W_KEY'");
    doctor("codex", &[]).has("fault billing", "=> set W_KEY");

    install(&world, "gemini", "");
    doctor("gemini", &[]).has("fault billing", "GEMINI_API_KEY");
    doctor("gemini", &["GEMINI_API_KEY"]).has("ok billing", "gemini bills the key ****wxyz");
    let settings =
        "{\"security\": {\"auth\": {\n// \"selectedType\": \"vertex-ai\",\n\"selectedType\": \"oauth-personal\"}}}";
    world.write(world.home.join(".gemini/settings.json"), settings);
    doctor("gemini", &["GEMINI_API_KEY"]).has("ok billing", "your Google account, not the key");

    install(&world, "opencode", "● Open AI \x1b[90moauth\n● Open AI OPENAI_API_KEY\n● Other OTHER_KEY");
    doctor("opencode", &[]).has("ok billing", ": Open AI by its login, Other by OTHER_KEY =>");
    world.sh("printf '#!/no/node\\n' > ../bin/opencode");
    doctor("opencode", &[]).has("fault agents", "opencode does not work");
}
