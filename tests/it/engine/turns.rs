//! The turn loop, and what `aidd exec` prints.

use std::fs::File;

use serde_json::json;

use super::*;
use crate::support::model::in_order;

#[test]
fn each_protocol_works_streamed_and_whole() {
    for provider in PROVIDERS {
        for flag in ["--no-fallbacks", "--no-stream"] {
            let world = World::new();
            let both = Reply::text("Looking.").and_call("read_file", json!({"path": "a"}));
            let both = both.and_call("glob", json!({"pattern": "*"}));
            let model = Model::strict(in_order([bash("echo héllo > a"), both, bash("true"), Reply::text("All good.")]));
            let ran = exec(&world, &model, provider, &[flag, "--model", "m", "Go"]).exits(0);
            assert_eq!(ran.stdout, "All good.\n");
            ran.says("[TOOL USE] bash echo héllo > a").says("Looking.").says("[TOKENS] 400 in").says("cost unknown");
            let requests = model.requests();
            assert!(requests[0].raw.len() <= 7000, "{provider}: {} bytes", requests[0].raw.len());
            assert_eq!(requests[0].body["stream"], flag != "--no-stream");
            assert!(requests[3].results()[1].contains("héllo"));
            assert!(requests.windows(2).all(|pair| pair[1].raw.starts_with(pair[0].raw.trim_end_matches("]}"))));
        }
    }
}

#[test]
fn the_strict_server_refuses_what_it_should() {
    let world = World::new();
    let model = Model::strict(in_order([bash("true"), Reply::text("Done.")]));
    exec(&world, &model, "anthropic", &["Go"]).exits(0);
    let file = world.sh("ls .aidd/iterations/conversations/*.jsonl");
    let good = world.read(&file);
    for (from, to, fault) in [
        ("signature-0-end", "other", "was dropped"),
        (r#""text":"Go""#, r#""text":"Went""#, "changed"),
        (r#""results":[{"id":"call_0_0""#, r#""results":[{"id":"x""#, "follows no call"),
    ] {
        world.write(&file, good.replace(from, to));
        exec(&world, &model, "anthropic", &["--continue"]).exits(72).says(fault);
    }
}

#[test]
fn json_has_every_event_and_the_prompt_can_come_from_stdin() {
    let world = World::new();
    world.write("prompt", "\u{feff}From stdin");
    let model = Model::replies([bash("echo out").thinking("Hm."), Reply::text("Done.").usage(1_000_000, 0)]);
    let mut command = command(&world, &model, "anthropic", &["--json", "--model", "claude-opus-5-5", "-"]);
    let ran = Ran::of(command.stdin(File::open(world.project.join("prompt")).unwrap())).exits(0);
    assert_eq!(model.requests()[0].prompt(), "From stdin");
    assert_eq!(ran.events("thinking")[0]["text"], "Hm.");
    assert_eq!(ran.events("tool_use")[0]["input"]["command"], "echo out");
    assert_eq!(ran.events("text_delta").len(), 2);
    let dollars = ran.events("usage").iter().map(|usage| usage["cost"]["dollars"].as_f64().unwrap()).sum::<f64>();
    assert!((dollars - 4.0012).abs() < 1e-9, "{dollars}");
    assert_eq!(ran.events("run_ended")[0]["exit_code"], 0);
}

#[test]
fn reads_run_together_and_changes_wait_their_turn() {
    let world = World::new();
    world.write("a", "old");
    let read = |reply: Reply| reply.and_call("read_file", json!({"path": "a"}));
    let calls = read(read(read(Reply::text(""))).and_call("bash", json!({"command": "echo new > a"})));
    let model = Model::strict(in_order([calls, Reply::text("Done.")]));
    let ran = exec(&world, &model, "openai", &["--json", "Go"]).exits(0);
    let kinds =
        ran.stdout.lines().filter_map(|line| ["tool_use", "tool_result"].iter().position(|kind| line.contains(kind)));
    assert_eq!(Vec::from_iter(kinds), [0, 0, 1, 1, 0, 1, 0, 1]);
    let results = model.requests()[1].results();
    assert!(results[1].contains("old") && results[3].contains("new"));
}

#[test]
fn what_would_ask_is_denied() {
    let world = World::new();
    let model = Model::replies([bash("touch made"), Reply::text("I may not.")]);
    Ran::of(world.aidd(&["exec", "Go"]).envs(model.env())).exits(0).says("[TOOL ERROR]");
    assert!(!world.exists("made"));
}

#[test]
fn bad_arguments_write_nothing() {
    let world = World::new();
    let model = Model::replies([Reply::text("Unused.")]);
    world.run(&["exec", "Go"]).exits(70).says("ANTHROPIC_API_KEY");
    world.run(&["exec", "--provider", "anthropic", "Go"]).exits(72).says("set ANTHROPIC_API_KEY");
    exec(&world, &model, "openai", &[" "]).exits(2).says("prompt is empty");
    exec(&world, &model, "openai", &["--continue"]).exits(2).says("no conversation");
    exec(&world, &model, "openai", &["--trace", "--model", "m", "--max-cost", "1", "Go"]).exits(2).says("prices.toml");
    exec(&world, &model, "nowhere", &["Go"]).exits(2).says("no provider `nowhere`");
    assert!(!world.exists(".aidd") && model.requests().is_empty());
}

#[test]
fn context_notes_and_images_reach_the_model() {
    for provider in PROVIDERS {
        let world = World::new();
        world.write("AGENTS.md", "Use tabs.");
        world.write(".aidd/notes.md", "The port is 4711.");
        world.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0;");
        let model =
            Model::strict(in_order([Reply::call("read_file", json!({"path": "dot.gif"})), Reply::text("A dot.")]));
        exec(&world, &model, provider, &["--instructions", "Be brief.", "Look"]).exits(0);
        assert!(
            ["Use tabs.", "port is 4711", "Be brief.", "R0lGODlh"]
                .iter()
                .all(|text| model.requests()[1].contains(text))
        );
        exec(&world, &model, provider, &["--no-context", "--no-tools", "Look"]).exits(0);
        let bare = &model.requests()[2];
        assert!(!bare.contains("Use tabs.") && !bare.contains("4711") && bare.body.get("tools").is_none());
    }
}

#[test]
fn calls_that_share_an_index_both_run_and_broken_arguments_do_not() {
    let world = World::new();
    let call = |arguments: &str| json!({"index": 0, "function": {"name": "bash", "arguments": arguments}});
    let calls = [call(r#"{"command":"touch a"}"#), call(r#"{"command":"touch b"}"#), call(r#"{"command":"touch c"#)];
    let model = Model::strict(in_order([fragments(&calls), Reply::text("Done.")]));
    exec(&world, &model, "openai", &["Go"]).exits(0);
    assert!(world.exists("a") && world.exists("b") && !world.exists("c"));
    assert!(model.requests()[1].results()[2].contains("not a valid JSON object"));
}

#[test]
fn missing_arguments_are_an_empty_object() {
    let world = World::new();
    let functions =
        [json!({"name": "bash"}), json!({"name": "bash", "arguments": null}), json!({"name": "bash", "arguments": ""})];
    let calls =
        Vec::from_iter((0..).zip(functions).map(|(index, function)| json!({"index": index, "function": function})));
    let model = Model::strict(in_order([fragments(&calls), Reply::text("Done.")]));
    let ran = exec(&world, &model, "openai", &["--json", "Go"]).exits(0);
    assert!(ran.events("tool_use").iter().all(|event| event["input"] == json!({})));
    let results = model.requests()[1].results();
    assert!(results.len() == 3 && results.iter().all(|result| result.contains("command")), "{results:?}");
}

#[test]
fn a_truncated_call_is_answered_but_not_run() {
    for provider in PROVIDERS {
        let world = World::new();
        let replies = [bash("touch made").truncated(), Reply::text("One, ").truncated(), Reply::text("two.")];
        let model = Model::strict(in_order(replies));
        assert_eq!(exec(&world, &model, provider, &["Go"]).exits(0).stdout, "One, two.\n");
        assert!(!world.exists("made") && model.requests()[1].results()[0].contains("output limit"));
    }
}

#[test]
fn endless_truncation_and_silence_end() {
    let world = World::new();
    exec(&world, &Model::replies([Reply::text("x").truncated()]), "openai", &["Go"])
        .exits(72)
        .says("max_output_tokens");
    let silent = Model::strict(|_| Reply::text(""));
    exec(&world, &silent, "anthropic", &["Go"]).exits(70).says("without a reply");
    assert_eq!(silent.requests().len(), 2);
}

#[test]
fn a_repeated_failing_call_is_named_and_then_stopped() {
    let world = World::new();
    let model = Model::strict(|_| bash("false"));
    exec(&world, &model, "openai", &["Go"]).exits(1).says("kept repeating");
    let told = model.requests().last().unwrap().results().iter().map(|r| r.contains("repeated")).collect::<Vec<_>>();
    assert_eq!(told, [false, false, true, true]);
}

#[test]
fn a_failing_test_may_be_run_again_after_each_change() {
    let world = World::new();
    let model = Model::start(|request| match request.number {
        14 => Reply::text("Green."),
        number if number % 2 == 0 => bash("echo x >> work"),
        _ => bash("test $(wc -l < work) = 7"),
    });
    exec(&world, &model, "openai", &["Go"]).exits(0);
    assert!(!model.requests()[14].contains("repeated"));
}

#[test]
fn a_limit_stops_a_model_that_never_ends() {
    let world = World::new();
    let model = Model::start(|_| bash("true"));
    exec(&world, &model, "openai", &["--max-tokens", "300", "Go"]).exits(0).says("Stopped at the limit");
    assert_eq!(model.requests().len(), 3);
    exec(&world, &Model::replies([Reply::hang()]), "openai", &["--max-time", "0.1", "Go"]).exits(0).says("Stopped at");
}

#[test]
fn the_config_files_apply_and_are_checked() {
    let world = World::new();
    let model = Model::replies([Reply::text("Hi.")]);
    world.write(".aidd/config.toml", "model = 'big'");
    exec(&world, &model, "anthropic", &["Go"]).exits(0);
    assert_eq!(model.requests()[0].model(), "claude-opus-5-6");
    configure(&world, "deni = ['bash']");
    exec(&world, &model, "anthropic", &["Go"]).exits(2).says("did you mean `deny`");
}

#[test]
fn a_secret_split_between_pieces_is_masked() {
    let model = Model::replies([Reply::text("A dummy-openai-key, d")]);
    let ran = exec(&World::new(), &model, "openai", &["--json", "Go"]).exits(0).never_says("dummy-");
    let pieces = ran.events("text_delta");
    assert_eq!(
        String::from_iter(pieces.iter().filter_map(|piece| piece["text"].as_str())),
        "A [masked OPENAI_API_KEY], d"
    );
}

#[test]
fn polling_a_background_task_is_no_repeat() {
    let model = Model::start(|request| match request.number {
        0 => Reply::call("bash", json!({"command": "sleep 600", "background": true})),
        1..=8 => bash("test -f ready"),
        _ => Reply::text("Done."),
    });
    exec(&World::new(), &model, "openai", &["Go"]).exits(0).never_says("repeated");
}
