//! `--cli builtin`, behind the supervisor and the gate.

use std::process::Stdio;

use super::*;
use crate::support::model::in_order;
use crate::support::{example, wait_until};

fn run(world: &World, model: &Model, arguments: &[&str]) -> Ran {
    Ran::of(world.aidd(arguments).envs(model.env()))
}

fn with_feature(verify: &str) -> World {
    let world = World::new();
    world.add_feature(json!({"id": "one", "description": "Make the file", "verify": verify}));
    world.commit();
    world
}

#[test]
fn the_example_is_built_on_four_jobs() {
    let (world, model) = (World::new(), Model::strict(example::build));
    run(&world, &model, &["--provider", "anthropic", "--spec", example::SPEC, "--jobs", "4"]).exits(0).says("[job 2]");
    example::assert_built(&world);
}

#[test]
fn the_example_is_built_over_each_protocol() {
    for provider in PROVIDERS {
        let (world, model) = (World::new(), Model::strict(example::build));
        run(&world, &model, &["--provider", provider, "--spec", example::SPEC]).exits(0).never_says("strict:");
        example::assert_built(&world);
        let starts =
            Vec::from_iter(model.requests().iter().map(|r| r.raw.split(r#"{"role":"user""#).next().map(String::from)));
        assert!(starts.len() == 8 && starts.iter().all(|start| *start == starts[0]), "{provider}");
    }
}

#[test]
fn a_nudge_breaks_off_a_request_or_a_call_and_the_conversation_goes_on() {
    let world = with_feature("test -f made");
    let model = Model::strict(in_order([
        Reply::hang(),
        bash("touch began; sleep 600"),
        bash("touch made"),
        Reply::text("Done."),
    ]));
    let child = world.aidd(&["--cli", "builtin"]).envs(model.env()).stdout(Stdio::piped()).spawn().unwrap();
    wait_until("the request hangs", || model.requests().len() == 1);
    world.run(&["--nudge", "Wake up."]).exits(0);
    wait_until("the call hangs", || world.exists("began"));
    world.run(&["--nudge", "Not that."]).exits(0);
    Ran::from(child.wait_with_output().unwrap()).exits(0);
    let last = model.requests().pop().unwrap();
    assert!(last.prompt().contains("Make the file") && last.prompt().ends_with("Wake up.\nNot that."));
    assert_eq!((last.results().len(), &world.feature("one")["status"]), (2, &json!("verified")));
}

#[test]
fn a_bad_key_ends_the_run_at_once() {
    let (world, model) = (with_feature("false"), Model::replies([Reply::error(401, "invalid key")]));
    run(&world, &model, &[]).exits(72).says("valid key in ANTHROPIC_API_KEY");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_long_limit_goes_to_the_driver() {
    let (world, model) =
        (with_feature("false"), Model::replies([Reply::error(429, "later").header("retry-after", 7200)]));
    run(&world, &model, &["--max-time", "1h"]).exits(74);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn the_cost_limit_ends_a_conversation() {
    let (world, model) = (with_feature("false"), Model::start(|_| bash("true").usage(100_000, 0)));
    run(&world, &model, &["--model", "big", "--max-cost", "1"]).exits(0).says("$1.20 estimated");
    run(&world, &model, &["--model", "unpriced", "--max-cost", "1"]).exits(2).says("prices.toml");
}

#[test]
fn checks_get_the_agents_environment() {
    let world = with_feature(r#"test -f made && test -z "$ANTHROPIC_API_KEY""#);
    run(&world, &Model::replies([bash("echo $AIDD_FEATURE > made"), Reply::text("Done.")]), &[]).exits(0);
    assert_eq!((world.read("made").as_str(), &world.feature("one")["status"]), ("one\n", &json!("verified")));
}

#[test]
fn tiers_work_for_other_agents() {
    for (cli, program, id) in [
        ("claude-code", "claude", "claude-opus-5-6"),
        ("codex", "codex", "gpt-6.1-sol"),
        ("opencode", "opencode", "anthropic/claude-opus-5-6"),
    ] {
        let (world, model) = (with_feature("false"), Model::replies([Reply::hang()]));
        std::os::unix::fs::symlink(world.bin.join("true"), world.bin.join(program)).unwrap();
        let ran = run(&world, &model, &["--cli", cli, "--code-model", "big", "--max-iterations", "1", "--json"]);
        assert_eq!(ran.events("iteration_started")[0]["model"], id);
    }
    World::new().run(&["--cli", "opencode", "--model", "big", "--prompt", "Go"]).exits(2).says("PROVIDER/ID");
}

#[test]
fn a_cost_limit_needs_the_price_of_the_fallback_model() {
    let (world, model) = (with_feature("false"), Model::replies([Reply::text("Done.")]));
    configure(&world, "[providers.anthropic]\nfallback_model = 'unlisted'");
    let refusal = "error: --max-cost cannot be enforced: the fallback_model unlisted has no price";
    run(&world, &model, &["--max-cost", "1"]).exits(2).says(refusal);
    exec(&world, &model, "anthropic", &["--max-cost", "1", "Go"]).exits(2).says(refusal);
    exec(&world, &model, "anthropic", &["--max-cost", "1", "--no-fallbacks", "Go"]).exits(0);
}
