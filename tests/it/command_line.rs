//! How flags, variables, config files and stdin combine, and what the commands make of untidy text.

use std::io::Write;

use serde_json::json;

use crate::driver::BUILD;
use crate::support::model::{Model, Reply};
use crate::support::{Ran, World};
use crate::tools::USER_CONFIG;

fn answering() -> Model {
    Model::start(|_| Reply::text("Done."))
}

#[test]
fn an_audit_model_can_be_a_tier() {
    let world = World::backlog(&["a"]);
    world.sh("echo '#!/bin/sh' > ../bin/claude; chmod +x ../bin/claude");
    let flags = ["--cli", "claude-code", "--audit", "tests", "--audit-model", "big", "--dry-run"];
    world.run(&flags).exits(0).says("--model=claude-opus");
}

#[test]
fn a_variable_turns_a_switch_off_and_a_flag_turns_it_on_again() {
    let world = World::backlog(&["a", "b"]);
    world.sh("git init -q --bare ../origin.git; git remote add origin ../origin.git");
    world.write(USER_CONFIG, "push = true");
    Ran::of(world.agent(BUILD, &["--feature", "a"]).env("AIDD_PUSH", "false")).exits(0);
    assert_eq!(world.sh("git ls-remote origin"), "");
    Ran::of(world.agent(BUILD, &["--push"]).env("AIDD_PUSH", "false")).exits(0);
    assert_ne!(world.sh("git ls-remote origin"), "");
}

#[test]
fn exec_reads_stdin_beside_a_prompt_only_when_asked_and_else_says_so() {
    let (world, model) = (World::new(), answering());
    let (reader, mut writer) = std::io::pipe().unwrap();
    let exec = |arguments: &[&str]| {
        Ran::of(world.aidd(arguments).envs(model.env()).stdin(reader.try_clone().unwrap())).exits(0)
    };
    writer.write_all(b"kept").unwrap();
    assert_eq!(exec(&["exec", "Explain"]).says("put `-` after the prompt").stdout, "Done.\n");
    assert_eq!(model.requests()[0].prompt(), "Explain");
    writer.write_all(b" and more").unwrap();
    drop(writer);
    exec(&["exec", "Explain", "-"]).never_says("stdin");
    assert_eq!(model.requests()[1].prompt(), "Explain\n\nkept and more");

    Ran::of(world.aidd(&["exec", "Explain"]).envs(model.env())).exits(0).never_says("stdin");
    world.run(&["exec", "Explain", "this"]).exits(2);
}

#[test]
fn a_projects_agent_is_nothing_to_exec_and_chat() {
    let (world, model) = (World::new(), answering());
    world.write(".aidd/config.toml", "cli = 'claude-code'\nmodel = 'sonnet'\n");
    for command in ["exec", "chat"] {
        Ran::of(world.aidd(&[command, "Go"]).envs(model.env())).exits(0).says("Done.").never_says("ignored");
    }
    assert!(model.requests().iter().all(|request| request.model() != "sonnet"));
}

#[test]
fn every_key_that_a_project_cannot_set_is_reported() {
    let (world, model) = (World::backlog(&["a"]), answering());
    world.write(".aidd/config.toml", "provider = 'work'\napproval = 'trusting'\ntheme = 'mono'\n[providers.work]\n");
    for arguments in [&["exec", "Go"][..], &["chat"], &["--dry-run"], &["doctor", "--offline"]] {
        let ran = Ran::of(world.aidd(arguments).envs(model.env())).exits(0);
        for key in ["provider", "providers", "approval", "theme"] {
            assert!(ran.text().contains(&format!("`{key}` in ")), "{key} in {ran:?}");
        }
    }
}

#[test]
fn nothing_that_is_printed_redraws_or_reorders_a_line() {
    let (world, model, text) = (World::backlog(&[]), answering(), "old\rnew\u{202e}er");
    world.simple_feature("a", json!({"title": text, "description": text}));
    Ran::of(world.aidd(&["exec", text]).envs(model.env())).exits(0);
    for arguments in [&["--feature-list"][..], &["--dry-run"], &["exec", "--list"], &["report", "--project-dir", text]]
    {
        world.run(arguments).says("newer").never_says("\r").never_says("\u{202e}");
    }
}
