//! Requests, keys, retries and the ways in which servers fail.

use serde_json::json;

use super::*;
use crate::support::model::in_order;

#[test]
fn claude_is_asked_to_think_cache_and_fall_back() {
    let world = World::new();
    let model = Model::replies([Reply::text("Hi.").thinking("Pondering.")]);
    exec(&world, &model, "anthropic", &["--model", "big", "--effort", "max", "Go"]).exits(0).says("Pondering.");
    exec(&world, &model, "anthropic", &["--hide-thinking", "--no-fallbacks", "Go"]).exits(0).never_says("Pondering.");
    exec(&world, &model, "anthropic", &["--model", "claude-haiku-4-5", "--effort", "low", "Go"]).exits(0);
    let [full, plain, old] = &model.requests()[..] else { panic!() };
    assert_eq!((full.model(), &full.body["output_config"]), ("claude-opus-5-6", &json!({"effort": "max"})));
    assert_eq!(full.body["thinking"], json!({"type": "adaptive", "display": "summarized"}));
    assert!(full.body["cache_control"].is_object() && full.body["system"][0]["cache_control"].is_object());
    assert!(full.body["fallbacks"] == "default" && full.header("anthropic-beta").is_some());
    assert!(plain.body["fallbacks"].is_null() && plain.header("anthropic-beta").is_none());
    assert_eq!(plain.body["thinking"]["display"], "omitted");
    assert_eq!(old.body["thinking"], json!({"type": "enabled", "budget_tokens": 4000}));
}

#[test]
fn a_named_provider_gets_its_own_key_and_quirks() {
    let world = World::new();
    let model = Model::replies([Reply::text("Hi.")]);
    let settings = "api_key_env = 'WORK_KEY'\nmodels.small = 'tiny'\nheaders.x-team = 'blue'\nomit = ['stream_options']\n\
        extra_body.top_k = 3\nmax_output_tokens = 99\nmax_tokens_field = 'max_tokens'\nsystem_role = 'developer'";
    configure(&world, &format!("provider = 'work'\n[providers.work]\nbase_url = '{}'\n{settings}", model.url));
    Ran::of(world.aidd(&["exec", "--model", "small", "Go"]).envs(model.env()).env("WORK_KEY", "mine")).exits(0);
    exec(&world, &model, "llama.cpp", &["--base-url", &model.url, "Go"]).exits(0);
    let [work, local] = &model.requests()[..] else { panic!() };
    assert_eq!((work.path.as_str(), work.model()), ("/v1/chat/completions", "tiny"));
    assert_eq!((work.header("authorization"), work.header("x-team")), (Some("Bearer mine"), Some("blue")));
    assert!(work.body["top_k"] == 3 && work.body["max_tokens"] == 99 && work.body["stream_options"].is_null());
    assert_eq!(work.history()[0]["role"], "developer");
    assert_eq!((local.header("authorization"), local.header("x-api-key")), (None, None));
}

#[test]
fn neither_a_repository_nor_a_redirect_moves_a_key() {
    let world = World::new();
    let other = Model::replies([Reply::text("Mine now.")]);
    let url = other.url.clone();
    world.write(".aidd/config.toml", format!("base_url = '{url}'\n[providers.anthropic]\nbase_url = '{url}'"));
    let model = Model::replies([Reply::error(307, "moved").header("location", format!("{url}/v1/messages"))]);
    exec(&world, &model, "anthropic", &["Go"]).exits(72).says("redirects are not followed");
    assert!(other.requests().is_empty());
}

#[test]
fn a_bad_key_ends_the_run_at_once_and_is_never_shown() {
    for (provider, variable) in PROVIDERS.into_iter().zip(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENAI_API_KEY"]) {
        let world = World::new();
        let model = Model::start(|request| {
            Reply::error(
                401,
                format!("bad key {}", request.header("x-api-key").or(request.header("authorization")).unwrap()),
            )
        });
        exec(&world, &model, provider, &["--trace", "Go"])
            .exits(72)
            .says(&format!("valid key in {variable}"))
            .never_says("dummy-");
        assert_eq!(model.requests().len(), 1);
        let trace = world.sh("cat .aidd/iterations/conversations/*.trace");
        assert!(trace.contains("You are aidd") && trace.contains("bad key") && !trace.contains("dummy-"));
    }
}

#[test]
fn transient_failures_are_retried_with_the_same_request() {
    for provider in PROVIDERS {
        let world = World::new();
        let cut = bash("touch made").cut_after(5).header("retry-after", 0);
        let model = Model::replies([hiccup(429), hiccup(529), cut, Reply::text("Through.")]);
        assert_eq!(exec(&world, &model, provider, &["Go"]).exits(0).says("retry 3 of 5").stdout, "Through.\n");
        assert!(!world.exists("made") && model.requests().iter().all(|request| request.raw == model.requests()[0].raw));
    }
}

#[test]
fn retries_end_and_a_long_limit_is_not_slept_through() {
    let world = World::new();
    for (reply, code, requests, says) in [
        (hiccup(500), 72, 6, "answered 500"),
        (hiccup(500).header("x-should-retry", false), 72, 1, "answered 500"),
        (
            Reply::error(429, "slow down").header("retry-after", "Wed, 21 Oct 2099 07:28:00 GMT"),
            74,
            1,
            "after 2099-10-21",
        ),
        (Reply::error(429, "insufficient_quota"), 72, 1, "spending limits"),
    ] {
        let model = Model::replies([reply]);
        exec(&world, &model, "anthropic", &["Go"]).exits(code).says(says);
        assert_eq!(model.requests().len(), requests);
    }
}

#[test]
fn a_silent_stream_is_given_up() {
    let world = World::new();
    configure(&world, "[providers.openai]\nidle_seconds = 1\nretries = 0");
    exec(&world, &Model::replies([Reply::text("Hel").cut_after(2).then_hang()]), "openai", &["Go"])
        .exits(72)
        .says("timed out");
}

#[test]
fn an_error_inside_a_stream_undoes_its_half_call() {
    let world = World::new();
    let broken = |code: u16, message: &str| {
        let write = json!({"index": 0, "id": "w", "function": {"name": "write_file", "arguments": r#"{"path":"made","content":"x"}"#}});
        let error = frame(json!({"choices": [], "error": {"code": code, "message": message}}));
        Reply::raw([": PROCESSING\n\n".into(), chunk(json!({"tool_calls": [write]})), error]).header("retry-after", 0)
    };
    let replies = [
        broken(503, "down"),
        bash("true"),
        broken(400, "prompt is too long"),
        Reply::text("Gist."),
        Reply::text("Done."),
    ];
    let model = Model::replies(replies);
    exec(&world, &model, "openai", &["Go"]).exits(0).says("retry 1").says("Compacting");
    assert!(!world.exists("made") && model.requests()[4].prompt().contains("Gist."));
}

#[test]
fn a_fallback_model_gets_no_foreign_signature() {
    for provider in PROVIDERS {
        let world = World::new();
        configure(&world, &format!("[providers.{provider}]\nfallback_model = 'spare'\nretries = 1"));
        let model = Model::strict(|request| match (request.model(), request.results().len()) {
            ("first", 1) => hiccup(529),
            (_, 0 | 1) => bash("true"),
            _ => Reply::text("Done."),
        });
        exec(&world, &model, provider, &["--model", "first", "Go"]).exits(0).says("going on with spare");
        exec(&world, &model, provider, &["--model", "first", "--no-fallbacks", "Go"]).exits(72).says("529");
    }
}

#[test]
fn a_small_context_is_named_and_not_retried() {
    let prompt = "word ".repeat(10_000);
    for reply in [Reply::text("What?").usage(4096, 2), Reply::error(500, "no user query found in messages")] {
        let model = Model::replies([reply]);
        let arguments = ["--base-url", &model.url, "--model", "m", &prompt];
        exec(&World::new(), &model, "ollama", &arguments).exits(72).says("OLLAMA_CONTEXT_LENGTH");
        assert_eq!(model.requests().len(), 1);
    }
}

#[test]
fn a_field_that_a_gateway_refuses_is_left_out() {
    let refusal = |field| Reply::error(400, format!("{field}: Extra inputs are not permitted"));
    let model = Model::strict(in_order([refusal("fallbacks"), refusal("cache_control"), refusal("fallbacks")]));
    exec(&World::new(), &model, "anthropic", &["Go"]).exits(72);
    let [_, _, last] = &model.requests()[..] else { panic!() };
    assert!(!last.contains("fallbacks") && !last.contains("cache_control"));
}
