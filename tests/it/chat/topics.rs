//! `--plan` and `--feature`.

use serde_json::json;

use super::{chat, write};
use crate::support::model::{Model, Reply};
use crate::support::{Ran, World};

#[test]
fn an_interview_ends_in_a_spec_that_the_loop_takes() {
    let (world, spec) = (World::new(), "# clock\n\n1. Print the time.\n");
    let model = Model::replies([Reply::text("Which zone?"), write("spec.md", spec), Reply::text("That is all.")]);
    let ran =
        chat(&world, &model, &["--plan"], "A clock\nUTC\ny\nThanks\n").exits(0).says("What do you want to build?");
    assert_eq!(ran.says("│ +# clock").stdout.matches("build it with: aidd --spec spec.md\n").count(), 1);
    assert!(model.requests()[0].contains("write no file but spec.md") && world.read("spec.md") == spec);
    Ran::of(world.aidd(&["--spec", "spec.md", "--dry-run"]).envs(model.env())).exits(0).says("initializer");

    chat(&world, &model, &["--plan"], "").exits(0).says("What should change in spec.md?");
    chat(&world, &model, &["--plan", "--spec", "../spec.md"], "").exits(2).says("must name a file in");
}

#[test]
fn a_blocked_feature_comes_with_its_failure_and_its_saved_work() {
    let (world, model) = (World::new(), Model::replies([Reply::text("I see.")]));
    world.commit();
    world.sh(
        "git switch -qc aidd/blocked/login; echo half > login.sh; git add -A; git commit -qm Half; git switch -q main",
    );
    let tally =
        json!({"attempts": 3, "failure": "expected 200\ngot 500", "reason": "No key.", "branch": "aidd/blocked/login"});
    world.add_feature(
        json!({"id": "login", "title": "Log in", "status": "blocked", "verify": "sh t.sh", "aidd": tally}),
    );
    let ran = chat(&world, &model, &["--feature", "login"], "Why?\n").exits(0);
    for fact in ["Log in", "sh t.sh", "got 500", "No key.", "aidd/blocked/login", "login.sh | 1 +"] {
        assert!(ran.stdout.contains(fact) && model.requests()[0].contains(fact), "{fact} in {}", ran.stdout);
    }
    assert!(model.requests()[0].contains("aidd --retry login"));

    world.sh("git branch -qD aidd/blocked/login");
    chat(&world, &model, &["--feature", "login"], "").exits(0).says("aidd/blocked/login is gone");
}

#[test]
fn an_unknown_feature_is_refused_before_anything_is_written() {
    let (world, model) = (World::new(), Model::replies([Reply::hang()]));
    chat(&world, &model, &["--feature", "nope"], "").exits(2).says("--feature-list");
    assert!(!world.exists(".aidd"));
}
