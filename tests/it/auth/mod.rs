//! `aidd auth`, and what becomes of a stored key.

mod oauth;
mod terminal;

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::model::{Model, Reply};
use crate::support::{Ran, World};

const KEY: &str = "sk-test-0123456789-wxyz";

fn file(world: &World, name: &str) -> PathBuf {
    world.home.join(".config/aidd").join(name)
}

fn mode(path: PathBuf) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn piped(command: &mut Command, input: &str) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child.wait_with_output().unwrap().into()
}

fn setup(world: &World, provider: &str, model: &Model, input: &str) -> Ran {
    piped(&mut world.aidd(&["auth", "setup", provider, "--base-url", &model.url]), input)
}

fn status(command: &mut Command) -> Value {
    serde_json::from_str(&Ran::of(command).exits(0).never_says(KEY).stdout).unwrap()
}

#[test]
fn a_key_is_tested_stored_privately_and_used() {
    let (world, model) = (World::new(), Model::replies([Reply::text("OK")]));
    setup(&world, "anthropic", &model, &format!("\u{feff} \"{KEY}\"\r\n")).exits(0).says("****wxyz").never_says(KEY);
    assert_eq!(["credentials.toml", "config.toml"].map(|name| mode(file(&world, name))), [0o600; 2]);
    assert!(!world.read(file(&world, "config.toml")).contains(KEY));
    world.run(&["exec", "Hello"]).exits(0);
    world.run(&["auth", "test"]).exits(0).says("anthropic works: claude-sonnet-5-6").says("110 tokens");
    let requests = model.requests();
    assert!(requests.len() == 3 && requests.iter().all(|request| request.header("x-api-key") == Some(KEY)));
    assert_eq!(requests[2].body["max_tokens"], 64);

    world.run(&["auth", "logout"]).exits(0).says("Removed the key for anthropic");
    assert!(!world.read(file(&world, "credentials.toml")).contains(KEY));
    world.run(&["auth", "logout"]).exits(0).says("No key is stored");
}

#[test]
fn a_bad_answer_or_a_refused_key_saves_nothing() {
    let (world, model) = (World::new(), Model::replies([Reply::error(401, format!("{KEY} is wrong"))]));
    setup(&world, "openai", &model, KEY).exits(72).says("answered 401").says("Nothing was saved").never_says(KEY);
    setup(&world, "anthropic", &model, "sk-ant-oat01-subscription").exits(2).says("--cli claude-code");
    setup(&world, "anthropic", &model, "export KEY=abc").exits(2).says("paste only the key");
    setup(&world, "anthropic", &model, &"k".repeat(10_000)).exits(2).says("longer than");
    setup(&world, &KEY.repeat(2), &model, "").exits(2).never_says(KEY);
    world.run(&["auth", "setup", "anthropic", "--no-test"]).exits(2).says("a key is needed");
    world.run(&["auth", "setup", "olama"]).exits(2).says("ollama");
    world.run(&["auth", "setup", "ollama", "--base-url", "localhost:1"]).exits(2).says("http://localhost");
    world.run(&["auth", "setup"]).exits(2).says("choose a provider");
    world.run(&["auth", "test"]).exits(70).says("aidd auth setup");
    assert!(!file(&world, "").exists() && model.requests().len() == 1);
}

#[test]
fn the_users_files_keep_their_comments_and_their_default() {
    let (world, model) = (World::new(), Model::replies([Reply::text("OK")]));
    let config = format!("\u{feff}# mine\r\nmax_cost = 5\r\n[providers.Work]\r\nbase_url = '{}' # here\r\n", model.url);
    world.write(file(&world, "config.toml"), config);
    world.write(file(&world, "credentials.toml"), "# keys\nWORK = 'old-key-for-work'\n");
    setup(&world, "work", &model, &format!("{KEY}\ncoder\n")).exits(0).says("Enter keeps ****");
    setup(&world, "llama.cpp", &model, "other-key\n\nn\n").exits(0).says("instead of work?");

    let config = world.read(file(&world, "config.toml"));
    assert!(["# mine", "max_cost = 5", "# here"].iter().all(|kept| config.contains(kept)), "{config}");
    assert!(!world.read(file(&world, "credentials.toml")).contains("old-key"));
    assert_eq!(mode(file(&world, "credentials.toml")), 0o600);
    world.run(&["auth", "test"]).exits(0).says("work works: coder").says("****wxyz");
    world.run(&["auth", "logout"]).exits(2).says("llama.cpp, work");
    world.run(&["auth", "logout", "--all"]).exits(0).says("for llama.cpp").says("for work");
}

#[test]
fn a_stored_key_does_not_move_to_another_server() {
    let (world, [old, new]) = (World::new(), [(); 2].map(|()| Model::replies([Reply::text("OK")])));
    setup(&world, "openai", &old, KEY).exits(0);
    setup(&world, "openai", &old, "").exits(0);
    setup(&world, "openai", &new, "").exits(0).says("Removed the key");
    world.run(&["auth", "test"]).exits(0).says("with no key");
    assert!(old.requests().iter().all(|request| request.header("authorization").is_some()));
    assert!(new.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn status_masks_each_value_and_names_its_source() {
    let world = World::new();
    world.run(&["auth", "status"]).exits(0).says("aidd auth setup");
    world.write(file(&world, "credentials.toml"), format!("anthropic = '{KEY}'\ngone = 'x'"));
    world.write(file(&world, "config.toml"), "providers.anthropic.model = 'big'");
    world.sh("chmod 644 ~/.config/aidd/credentials.toml");
    let variables = [("ANTHROPIC_API_KEY", "short-key"), ("ANTHROPIC_BASE_URL", "https://me:pw@proxy.test/v1?key=k")];
    let shown = status(world.aidd(&["auth", "status", "--json"]).envs(variables));
    let expected = json!([{
        "provider": "anthropic", "default": true, "needs_key": false,
        "key": {"value": "****", "source": "ANTHROPIC_API_KEY"},
        "unused_key": {"value": "****wxyz", "source": file(&world, "credentials.toml")},
        "address": {"value": "https://proxy.test/v1", "source": "ANTHROPIC_BASE_URL"},
        "model": {"value": "claude-opus-5-6", "source": "config.toml"},
    }]);
    assert_eq!(shown["providers"], expected);
    world.run(&["auth", "status"]).says("chmod 600").says("no provider `gone`").says("****wxyz").never_says(KEY);
    Ran::of(world.aidd(&["auth", "logout", "Anthropic"]).envs(variables)).says("ANTHROPIC_API_KEY is still set");

    world.write(file(&world, "credentials.toml"), format!("anthropic = {KEY}"));
    world.run(&["auth", "status"]).exits(2).says("PROVIDER = \"KEY\"").never_says(KEY);
}

#[test]
fn a_stored_key_reaches_no_output_transcript_or_commit() {
    let world = World::new();
    world.write(file(&world, "credentials.toml"), format!("anthropic = '{KEY}'"));
    world.write("main.sh", "");
    world.commit();
    let leak = "cat ~/.config/aidd/credentials.toml | tee leak.txt";
    let ran = world.run(&["--prompt", "Leak", "--agent-command", leak, "--max-iterations", "1"]).exits(0);
    ran.says("[masked anthropic-stored-key]").never_says(KEY);
    assert!(world.sh("git show HEAD:leak.txt").contains("[masked"));
    assert_eq!(world.sh(&format!("git log --all -p | grep {KEY} || grep -r {KEY} . ~/.local || true")), "");
}

#[test]
fn the_agents_tools_cannot_read_a_stored_key() {
    let world = World::new();
    let target = world.home.join("dotfiles/keys.toml");
    world.write(&target, format!("anthropic = '{KEY}'"));
    world.sh("mkdir -p ~/.config/aidd; ln -s ~/dotfiles/keys.toml ~/.config/aidd/credentials.toml");
    let model = Model::start(|request| match request.results().len() {
        0 => request.shell("env; cd; cat .config/*/cred* dot*/*"),
        _ => Reply::text(format!("It is {KEY}.")),
    });
    world.write(file(&world, "config.toml"), format!("providers.anthropic.base_url = '{}'", model.url));
    let ran = world.run(&["exec", "--allow-all", "Look"]).exits(0).says("It is [masked").never_says(KEY);
    let seen = &model.requests()[1].results()[0];
    assert!(ran.stderr.contains("no sandbox") || !seen.contains(KEY) && seen.matches("denied").count() == 2, "{seen}");
}
