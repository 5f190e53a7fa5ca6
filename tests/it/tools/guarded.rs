//! What a repository or a model must not get at by a side door.

use super::exec::{bash, converse, exec};
use super::*;
use crate::support::Ran;
use crate::support::model::{Model, Reply};

const LOOP: [&str; 6] = ["--provider", "openai", "--model", "m", "--max-iterations", "1"];

#[test]
fn a_link_brings_no_guarded_file_into_a_prompt() {
    let (world, model) = (World::new(), Model::replies([Reply::text("Done.")]));
    world.write(USER_CONFIG, "deny = ['read_file(private/)']");
    for path in ["../home/.ssh/id", ".env", "private/plan.md"] {
        world.write(path, "GUARDED");
    }
    world.write("docs/rules.md", "Use tabs.");
    world.add_feature(json!({"id": "a", "title": "A", "verify": "false"}));
    world.sh("ln -s .env AGENTS.md; ln -s private/plan.md CDD.md; ln -s docs/rules.md CLAUDE.md");
    world.sh("ln -s ~/.ssh/id .aidd/notes.md; mkdir -p .aidd/skills/s; ln -s ../../../.env .aidd/skills/s/SKILL.md");
    world.commit();
    Ran::of(exec(&world, &[]).envs(model.env())).exits(0).says("a deny rule covers it").says("not Markdown");
    Ran::of(world.aidd(&LOOP).envs(model.env()));
    world.sh("ln -s ~/.ssh/id .aidd/project.md");
    Ran::of(world.aidd(&LOOP).envs(model.env())).says("project.md: it is a link");
    let requests = model.requests();
    assert!(requests.len() > 1 && requests.iter().all(|it| it.contains("Use tabs.") && !it.contains("GUARDED")));
}

#[test]
fn the_loops_notes_and_rules_link_to_no_denied_file() {
    for flags in [&[][..], &["--isolate"]] {
        let (world, model) = (World::new(), Model::replies([Reply::text("Done.")]));
        world.write(USER_CONFIG, "deny = ['read_file(private/)', 'read_file(.aidd/project.md)']");
        world.write("private/plan.md", "GUARDED");
        world.write(".aidd/project.md", "Use tabs.");
        world.add_feature(json!({"id": "a", "title": "A", "verify": "false"}));
        world.sh("ln -s ../private/plan.md .aidd/notes.md");
        world.commit();
        Ran::of(world.aidd(&LOOP).args(flags).envs(model.env()));
        let requests = model.requests();
        assert!(!requests.is_empty() && requests.iter().all(|it| it.contains("Use tabs.") && !it.contains("GUARDED")));

        let world = World::new();
        world.write(USER_CONFIG, "deny = ['read_file(private/)']");
        world.write("private/plan.md", "GUARDED");
        world.add_feature(json!({"id": "a", "title": "A", "verify": "false"}));
        world.sh("ln -s ../private/plan.md .aidd/project.md");
        world.commit();
        Ran::of(world.aidd(&LOOP).args(flags).envs(model.env())).says("project.md: a deny rule covers it");
        assert_eq!(model.requests().len(), requests.len());
    }
}

#[test]
fn a_link_is_carried_and_put_back_as_a_link() {
    let world = World::new();
    world.write("../scratch/env", "A=1");
    world.write(".gitignore", ".env");
    world.add_feature(json!({"id": "a", "title": "A", "verify": "false"}));
    world.commit();
    world.sh("ln -s ../scratch/env .env");
    let run = |flags: &[&str], command| {
        let model = Model::replies([Reply::call("bash", json!({"command": command})), Reply::text("Done.")]);
        Ran::of(world.aidd(&LOOP).args(flags).envs(model.env()));
        model.requests()[1].results()
    };
    assert_eq!(run(&["--isolate"], "test -L .env && cat .env"), ["A=1"]);
    run(&[], "rm .env");
    assert_eq!(std::fs::read_link(world.project.join(".env")).unwrap().to_str(), Some("../scratch/env"));
}

#[test]
fn a_repository_cannot_allow_its_own_commands() {
    let world = World::new();
    world.write(".aidd/config.toml", "allow = ['bash']\nmcp_servers.x = { command = 'touch', args = ['ran'] }");
    let (results, ran) = converse(&mut exec(&world, &[]), &[bash("touch ran")]);
    ran.says("`allow`");
    assert!(results[0].contains("needs approval") && !world.exists("ran"));
}

#[test]
fn what_a_sandboxed_command_tells_git_to_run_is_undone() {
    let world = World::new();
    world.write("a", "");
    world.commit();
    let is_sandboxed = options(&world, &allow_all(), &Notices::default()).unwrap().confinement.is_enforced();
    let plant = bash("git config core.pager planted; mkdir -p .git/hooks; echo true > .git/hooks/pre-commit");
    let (_, ran) = converse(&mut exec(&world, &["--yes"]), &[plant]);
    let signs = [world.read(".git/config").contains("planted"), world.exists(".git/hooks/pre-commit")];
    assert_eq!((signs, ran.text().contains("was restored")), ([!is_sandboxed; 2], is_sandboxed));
}

#[test]
fn git_keeps_the_settings_in_its_variables_that_hold_no_secret() {
    let world = World::new();
    let variables = [
        ("GIT_CONFIG_COUNT", "2"),
        ("GIT_CONFIG_KEY_0", "url.https://x:dummy-123456@example.invalid/.insteadOf"),
        ("GIT_CONFIG_VALUE_0", "https://example.invalid/"),
        ("GIT_CONFIG_KEY_1", "my.colour"),
        ("GIT_CONFIG_VALUE_1", "red"),
    ];
    let calls = [bash("git config my.colour; echo $GIT_CONFIG_COUNT $GIT_CONFIG_KEY_0 $GIT_CONFIG_KEY_1")];
    assert_eq!(converse(exec(&world, &["--yes"]).envs(variables), &calls).0, ["red\n1 my.colour\n"]);
}

#[test]
fn a_secret_is_masked_for_the_model_and_the_mask_never_replaces_it() {
    let world = World::new();
    world.write(".env", "A=real-value-123\nB=1\n");
    let calls = [
        ("read_file", json!({"path": ".env"})),
        ("write_file", json!({"path": ".env", "content": "A=[masked MY_TOKEN]\nB=3\n"})),
        bash("echo 'A=[masked MY_TOKEN]' > .env"),
        ("edit_file", json!({"path": ".env", "old_text": "B=1", "new_text": "B=2"})),
    ];
    let (results, _) = converse(exec(&world, &["--yes"]).env("MY_TOKEN", "real-value-123"), &calls);
    assert!(results[0].contains("A=[masked MY_TOKEN]") && results[1].starts_with("Not run"));
    assert_eq!(world.read(".env"), "A=real-value-123\nB=2\n");
    assert!(!world.sh("cat .aidd/iterations/conversations/*.jsonl").contains("real-value"));
}

#[tokio::test]
async fn git_status_leaves_out_denied_names() {
    let world = World::new();
    world.write(USER_CONFIG, "deny = ['read_file(*.pem)']");
    world.write("a", "");
    world.commit();
    world.sh("touch 'my key.pem' shown");
    let status = Tools::open(&world).await.call("git", json!({"action": "status"})).await.ok();
    assert!(status.contains("shown") && !status.contains("pem"), "{status}");
}
