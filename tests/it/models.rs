//! `aidd models`

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::site::Site;
use crate::support::{Ran, World};

fn listing(models: Value) -> Site {
    Site::start(Router::new().route("/v1/models", get(Json(json!({"data": models})))))
}

fn row(ran: &Ran, id: &str) -> String {
    let mut rows = ran.stdout.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    rows.find(|row| row.get(1) == Some(&id)).unwrap_or_else(|| panic!("no {id} in {ran:?}"))[2..].join(" ")
}

#[test]
fn the_servers_list_gets_tiers_and_prices() {
    let list = async |uri: Uri, headers: HeaderMap| {
        assert_eq!((uri.query(), headers["x-api-key"].as_bytes()), (Some("limit=1000"), &b"the-key"[..]));
        Json(json!({"data": [{"id": "claude-next", "max_input_tokens": 2_000_000}, {"id": "claude-sonnet-5-6"}]}))
    };
    let site = Site::start(Router::new().route("/v1/models", get(list)));
    let variables = [("ANTHROPIC_BASE_URL", site.url.as_str()), ("ANTHROPIC_API_KEY", "the-key")];
    let ran = Ran::of(World::new().aidd(&["models"]).envs(variables)).exits(0).never_says("claude-opus");
    assert_eq!(row(&ran, "claude-sonnet-5-6"), "mid (default) $2.00 $10.00 1M");
    assert_eq!(row(&ran, "claude-next"), "? ? 2M");
    assert!(ran.stdout.find("claude-sonnet") < ran.stdout.find("claude-next"));
}

#[test]
fn stated_prices_are_used_and_other_entries_left_out() {
    let site = listing(json!([
        {"id": "maker/fixed", "context_length": 131_072, "pricing": {"prompt": "0.000000075", "completion": "0"}},
        {"id": "maker/varies", "pricing": {"prompt": "-1", "completion": "NaN"}},
        {"id": "maker/fixed"}, {"id": "text-embedding-3"}, {"id": "red\u{1b}[31m"}, {"name": "no id"}, 7,
    ]));
    let world = World::new();
    let ran = world.run(&["models", "--base-url", &site.url, "--json"]).exits(0).says("is not in the server's list");
    let expected = json!([
        {"id": "maker/fixed", "tiers": [], "input": 0.075, "output": 0.0, "context": 131_072},
        {"id": "maker/varies", "tiers": [], "input": null, "output": null, "context": null},
    ]);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()[0]["models"], expected);
    let found = world.run(&["models", "FIX", "--base-url", &site.url]).never_says("varies");
    assert_eq!(row(&found, "maker/fixed"), "$0.075 $0.00 131K");
}

#[test]
fn without_a_list_what_is_known_is_shown() {
    let world = World::new();
    let ran = world.run(&["models"]).exits(0).says("aidd auth setup").says("anthropic/claude-opus-5.5");
    assert_eq!(row(&ran, "gpt-5.4"), "$2.50 $15.00 1M");
    world.run(&["models", "--provider", "openai"]).exits(0).says("OPENAI_API_KEY").never_says("claude");

    let refusal = (StatusCode::UNAUTHORIZED, Json(json!({"error": {"message": "wrong-key-1234 is wrong"}})));
    let site = Site::start(Router::new().route("/v1/models", get(refusal)));
    let mut command = world.aidd(&["models", "--base-url", &site.url]);
    Ran::of(command.env("OPENAI_API_KEY", "wrong-key-1234")).exits(0).says("answered 401").never_says("wrong-key");
    Ran::of(command.arg("--offline")).exits(0).says("gpt-6-luna").never_says("answered 401");
}

#[test]
fn with_nothing_to_show_it_fails() {
    let (world, site) = (World::new(), listing(json!([])));
    world.run(&["models", "--provider", "ollama", "--base-url", &site.url]).exits(72).says("lists no models");
    world.run(&["models", "--provider", "olama"]).exits(2).says("ollama");
}
