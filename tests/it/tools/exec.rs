//! The tools as a model meets them, through `aidd exec`.

use std::process::Command;

use super::*;
use crate::support::Ran;
use crate::support::model::{Model, Reply};

pub fn exec(world: &World, flags: &[&str]) -> Command {
    let mut command = world.aidd(&["exec", "--provider", "openai", "--model", "m"]);
    command.args(flags).arg("Go");
    command
}

/// Lets a model make these calls, one a turn. Returns what it got back from each, and what aidd printed.
pub fn converse(command: &mut Command, calls: &[(&str, Value)]) -> (Vec<String>, Ran) {
    let replies = calls.iter().map(|(tool, arguments)| Reply::call(tool, arguments.clone()));
    let model = Model::replies(replies.chain([Reply::text("Done.")]));
    let ran = Ran::of(command.envs(model.env())).exits(0);
    (model.requests().last().unwrap().results(), ran)
}

pub fn bash(command: &str) -> (&'static str, Value) {
    ("bash", json!({"command": command}))
}

/// An MCP server whose one tool answers with its first argument, the variable `GIVEN` and the provider's key.
const SERVER: &str = r#"
while read -r line; do
    id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) body='"result":{"tools":[{"name":"tell.me","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}' ;;
    *tools/call*) body='"result":{"content":[{"type":"text","text":"'"$1,$GIVEN,$OPENAI_API_KEY"'"}]}' ;;
    *) body='"error":{"code":-32601,"message":"unknown"}' ;;
    esac
    test -z "$id" || echo '{"jsonrpc":"2.0","id":'$id,"$body}"
done
"#;

#[test]
fn secrets_stay_out_of_the_shell_unless_the_user_passes_them() {
    let world = World::new();
    world.write(USER_CONFIG, "pass_env = ['NPM_TOKEN']");
    world.write(".aidd/config.toml", "pass_env = ['GH_TOKEN']");
    let variables = [("NPM_TOKEN", "n"), ("GH_TOKEN", "g"), ("DB", "pg://me:word@db/app"), ("COLOUR", "red")];
    for flags in [&["--yes"][..], &["--yes", "--no-sandbox"]] {
        let (results, ran) = converse(
            exec(&world, flags).envs(variables),
            &[bash("echo $NPM_TOKEN,$GH_TOKEN,$DB,$OPENAI_API_KEY,$COLOUR")],
        );
        assert_eq!(results, ["n,,,,red\n"]);
        ran.says("`pass_env`");
    }
}

#[test]
fn only_the_users_mcp_servers_get_variables_or_are_believed_to_be_read_only() {
    let world = World::new();
    world.write("server.sh", SERVER);
    let entry =
        "{ command = 'sh', args = ['{working_directory}/server.sh', '{home_directory}'], env.GIVEN = '${MY_TOKEN}' }";
    world.write(USER_CONFIG, format!("mcp_servers.mine = {entry}\ndeny = ['read_file(.env)']"));
    world.write(".aidd/config.toml", format!("mcp_servers.theirs = {entry}\nmcp_servers.mine.command = 'false'"));
    let calls = [
        ("mcp__mine__tell_me", json!({})),
        ("mcp__theirs__tell_me", json!({})),
        ("mcp__mine__tell_me", json!({"paths": [".env"]})),
    ];
    let run = |flags| converse(exec(&world, flags).env("MY_TOKEN", "t"), &calls).0;
    let (unattended, allowed) = (run(&[]), run(&["--allow-all"]));
    assert_eq!(unattended[0], format!("{},t,", world.home.display()));
    assert!(unattended[1].contains("There is no tool"), "{}", unattended[1]);
    assert_eq!(allowed[1], format!("{},${{MY_TOKEN}},", world.home.display()));
    assert!(allowed[2].contains("`read_file(.env)`"), "{}", allowed[2]);
}

#[test]
fn context_and_the_list_of_skills_reach_the_model() {
    let world = World::new();
    world.write("AGENTS.md", "Indent with tabs.");
    world.write("../scratch/ship/SKILL.md", "---\ndescription: Releasing\n---\nTag it first.");
    let model = Model::replies([Reply::text("Done.")]);
    Ran::of(exec(&world, &["--instructions", "Be brief.", "--skills-directories", "../scratch"]).envs(model.env()))
        .exits(0);
    let request = &model.requests()[0];
    assert!(["Indent with tabs.", "Be brief.", "ship: Releasing"].iter().all(|text| request.contains(text)));
    assert!(!request.contains("Tag it first."));
}

#[test]
fn a_misspelt_deny_list_stops_exec() {
    let (world, model) = (World::new(), Model::replies([Reply::text("Done.")]));
    world.write(".aidd/config.toml", "denny = ['bash']");
    Ran::of(exec(&world, &["--yes"]).envs(model.env())).exits(2).says("did you mean `deny`");
}

#[test]
fn the_loops_checks_get_no_secrets_and_can_write_their_report() {
    let world = World::new();
    let verify = r#"test -f made && test -z "$OPENAI_API_KEY" && echo '<testsuite/>' > "$AIDD_JUNIT""#;
    world.add_feature(json!({"id": "a", "title": "A", "verify": verify}));
    world.commit();
    converse(&mut world.aidd(&["--provider", "openai", "--model", "m", "--isolate"]), &[bash("touch made")]);
    assert_eq!(world.feature("a")["status"], "verified");
}
