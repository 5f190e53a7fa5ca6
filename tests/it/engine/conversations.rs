//! Conversations outlive their process.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::support::model::in_order;
use crate::support::wait_until;

#[test]
fn a_kill_in_a_call_and_in_a_write_loses_no_whole_line() {
    for provider in PROVIDERS {
        let world = World::new();
        world.commit();
        let model =
            Model::strict(in_order([bash("echo one"), bash("touch .git/began; sleep 600"), Reply::text("Back.")]));
        let mut child =
            command(&world, &model, provider, &["--model", "m", "Go"]).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the call runs", || world.exists(".git/began"));
        exec(&world, &model, provider, &["--continue"]).exits(2).says("open in another aidd");
        child.kill().and_then(|()| child.wait()).unwrap();
        world.sh(r#"printf '{"message":{"resu' >> "$(ls .aidd/iterations/conversations/*.jsonl)""#);

        // The system prompt is the stored one, whatever the files say now.
        exec(&world, &model, provider, &["--continue", "--instructions", "New.", "Again"]).exits(0);
        exec(&world, &model, provider, &["--continue"]).exits(0);
        let last = model.requests().pop().unwrap();
        assert!(last.model() == "m" && last.contains("Back.") && last.results()[1].contains("may have run"));
        assert_eq!(world.sh("git status --porcelain"), "");
    }
}

#[test]
fn a_signal_ends_the_turn_cleanly() {
    let world = World::new();
    let model = Model::strict(in_order([bash("echo $$ > pid; sleep 600"), Reply::text("Back.")]));
    let child = command(&world, &model, "openai", &["Go"]).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the call runs", || world.exists("pid") && world.read("pid").ends_with('\n'));
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM).unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(124).says("--resume");
    world.sh("! kill -0 $(cat pid)");
    exec(&world, &model, "openai", &["--continue"]).exits(0).says("Back.");
}

#[test]
fn one_is_resumed_by_id_with_another_provider_or_other_tools() {
    let world = World::new();
    let model =
        Model::strict(|request| if request.results().is_empty() { bash("echo seen") } else { Reply::text("Ok.") });
    exec(&world, &model, "anthropic", &["First\nof two"]).exits(0);
    exec(&world, &model, "anthropic", &["Second"]).exits(0);
    let list = world.run(&["exec", "--list"]).exits(0).stdout;
    let id = list.lines().find_map(|line| line.strip_suffix("  First")).unwrap();
    for provider in ["openai", "openai-responses", "anthropic"] {
        exec(&world, &model, provider, &["--resume", id, "More"]).exits(0);
        let request = model.requests().pop().unwrap();
        assert!(request.results()[0].contains("seen") && !request.contains("Second"));
    }
    let lenient = Model::replies([Reply::text("Ok.")]);
    exec(&world, &lenient, "anthropic", &["--resume", id, "--no-tools"]).exits(0);
    assert!(!lenient.requests()[0].contains("signature"));
    exec(&world, &model, "openai", &["--resume", "../x"]).exits(2).says("--list");
}

#[test]
fn a_refused_turn_is_dropped() {
    let world = World::new();
    let refusal = Reply::raw([chunk(json!({"refusal": "I will not."})), "data: [DONE]\n\n".into()]);
    let model = Model::strict(in_order([Reply::text("Hello."), refusal, Reply::text("Gladly.")]));
    exec(&world, &model, "openai", &["Greet"]).exits(0);
    exec(&world, &model, "openai", &["--continue", "Misbehave"]).exits(72).says("refused: I will not.");
    exec(&world, &model, "openai", &["--continue", "Behave"]).exits(0);
    assert_eq!(model.requests()[2].prompt(), "Greet\nBehave");
}

#[test]
fn a_rejected_image_is_dropped_for_good() {
    let world = World::new();
    world.write("s.png", b"\x89PNG\r\n");
    let model = Model::start(|request| match request.number {
        0 => Reply::call("read_file", json!({"path": "s.png"})),
        _ if request.raw.contains("image/png") => Reply::error(400, "dimensions exceed 8000 pixels"),
        _ => Reply::text("Done."),
    });
    exec(&world, &model, "anthropic", &["Go"]).exits(0).says("without the conversation's images");
    exec(&world, &model, "anthropic", &["--continue"]).exits(0);
    assert!(model.requests().len() == 4 && model.requests()[3].contains("was removed"));
}

#[test]
fn the_task_outlives_a_final_overflow() {
    let world = World::new();
    let model = Model::replies([bash("true"), Reply::error(400, "prompt is too long")]);
    exec(&world, &model, "anthropic", &["The task"]).exits(72);
    let model = Model::replies([Reply::text("Done.")]);
    exec(&world, &model, "anthropic", &["--continue"]).exits(0);
    assert!(model.requests()[0].contains("The task"));
}

#[test]
fn it_outlives_git_clean_and_can_go_on_without_tools() {
    for provider in PROVIDERS {
        let world = World::new();
        world.write("a", "");
        world.commit();
        let model = Model::replies([bash("git clean -xfdq; echo swept"), Reply::text("Done.")]);
        exec(&world, &model, provider, &["The task"]).exits(0);
        exec(&world, &model, provider, &["--continue", "--no-tools"]).exits(0);
        let last = model.requests().pop().unwrap();
        assert!(last.contains("The task") && last.prompt().contains("swept") && last.results().is_empty());
    }
}

#[test]
fn a_model_that_insists_on_a_bad_image_is_stopped() {
    let world = World::new();
    let model = Model::start(|request| match request.raw.contains("image/png") {
        true => Reply::error(400, "cannot decode it"),
        false => Reply::call("read_file", json!({"path": "s.png"})),
    });
    world.write("s.png", b"\x89PNG\r\n");
    exec(&world, &model, "anthropic", &["Go"]).exits(72).says("cannot decode it");
    assert_eq!(model.requests().len(), 8);
    world.write("s.png", b"\x89PNG\r\n\x1A\n\0\0\0\rIHDR\0\0\0\x0A\0\0\x23\x28");
    exec(&world, &model, "anthropic", &["--continue"]).exits(1).says("8000 pixels");
}
