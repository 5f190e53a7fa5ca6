//! Compaction starts in time, recovers from an overflow, and cannot loop.

use super::*;
use crate::support::model::{Request, in_order};

fn is_for_summary(request: &Request) -> bool {
    !request.has_shell()
}

#[test]
fn it_starts_before_the_window_fills_or_on_request() {
    for provider in PROVIDERS {
        for trigger in [bash("echo clue").usage(9000, 10), Reply::text("clue").and_call("compact", json!({}))] {
            let world = World::new();
            configure(&world, &format!("[providers.{provider}]\ncontext_window = 10000"));
            let model =
                Model::strict(in_order([trigger, Reply::text("The gist."), bash("true"), Reply::text("Done.")]));
            assert_eq!(exec(&world, &model, provider, &["The task"]).exits(0).stdout, "Done.\n");
            exec(&world, &model, provider, &["--continue"]).exits(0);
            let [_, summary, next, _, resumed] = &model.requests()[..] else { panic!() };
            assert!(is_for_summary(summary) && summary.contains("clue"));
            for request in [next, resumed] {
                assert!(request.contains("The task") && request.contains("The gist.") && !request.contains("clue"));
            }
        }
    }
}

#[test]
fn huge_output_is_capped_and_an_overflow_starts_afresh() {
    let world = World::new();
    let model = Model::strict(|request| match request.number {
        0 => bash("yes | head -c 50000000"),
        _ if request.raw.len() > 20_000 || is_for_summary(request) => Reply::error(400, "prompt is too long"),
        _ => Reply::text("Done."),
    });
    exec(&world, &model, "anthropic", &["The task"]).exits(0).says("starts afresh");
    let requests = model.requests();
    assert!(requests.len() == 6 && requests.iter().all(|request| request.raw.len() < 100_000));
    assert!(requests[5].prompt().starts_with("The task") && requests[5].contains("notes.md"));
}

#[test]
fn it_ends_when_it_makes_no_room() {
    let world = World::new();
    let model = Model::strict(|request| match request.results().len() {
        _ if is_for_summary(request) => Reply::text("The gist."),
        0 => bash("true"),
        _ => Reply::error(400, "prompt is too long"),
    });
    exec(&world, &model, "openai", &["Go"]).exits(72).says("context window");
    assert_eq!(model.requests().iter().filter(|request| is_for_summary(request)).count(), 3);

    let model = Model::replies([Reply::error(400, "prompt is too long")]);
    exec(&world, &model, "openai", &["Go"]).exits(72);
    assert_eq!(model.requests().len(), 1);
}
