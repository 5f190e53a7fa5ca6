//! Approvals, commands and conversations, driven by a script on stdin.

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use serde_json::json;

use super::{bash, chat, command, streamed, write};
use crate::support::model::{Model, Reply};
use crate::support::site::Site;
use crate::support::{Ran, World};

fn questions(ran: &Ran) -> usize {
    ran.stdout.matches("Risk:").count()
}

#[test]
fn yes_holds_once_always_holds_for_that_command_and_anything_else_is_no() {
    let (world, count) = (World::new(), || bash("echo x >> count"));
    let model = Model::replies([count(), count(), count(), count(), bash("touch other"), Reply::text("Done.")]);
    let ran = chat(&world, &model, &[], "Go\nn\nY\na\nyesterday\n")
        .exits(0)
        .says("│ echo x >> count\nAllow bash? Risk: high");
    assert_eq!((questions(&ran), world.read("count").len(), world.exists("other")), (4, 6, false));
    assert_eq!(model.requests()[6].prompt(), "Go\nyesterday");
}

#[test]
fn each_mode_asks_what_it_should() {
    for (flags, asked) in [
        (&["--approval", "paranoid"][..], 6),
        (&[], 5),
        (&["--approval", "trusting"], 3),
        (&["--accept-edits"], 3),
        (&["--allow-all"], 0),
        (&["--approval", "paranoid", "--yes"], 0),
    ] {
        let (world, read) = (World::new(), Reply::call("read_file", json!({"path": "a"})));
        let calls = [write("a", "1"), write("b", "2"), read, bash("touch c"), bash("touch d"), bash("rm -rf a")];
        let model = Model::replies(calls.into_iter().chain([Reply::text("Done.")]));
        let ran = chat(&world, &model, flags, &format!("Go\n{}", "y\n".repeat(asked))).exits(0);
        assert_eq!((questions(&ran), ran.stdout.contains("DESTRUCTIVE")), (asked, asked > 0), "{flags:?}");
        assert!(world.exists("d") && !world.exists("a"));
    }
}

#[test]
fn only_the_user_sets_the_mode_and_the_end_of_input_is_no() {
    let world = World::new();
    world.write(world.home.join(".config/aidd/config.toml"), "approval = 'paranoid'");
    world.write(".aidd/config.toml", "approval = 'trusting'");
    let model = Model::replies([Reply::call("glob", json!({"pattern": "*"})), Reply::text("Done.")]);
    chat(&world, &model, &[], "Go\n").exits(0).says("Risk: low").says("Denied by the user.");
}

#[test]
fn a_question_spells_out_what_a_terminal_would_hide() {
    let model = Model::replies([bash("touch a #\r\x1b[2Kls\u{202e}"), Reply::text("Done.")]);
    chat(&World::new(), &model, &[], "Go\nn\n").says(r"│ touch a #\r\u{1b}[2Kls\u{202e}").never_says("\x1b");
}

#[test]
fn a_secret_is_masked_even_when_it_comes_in_pieces() {
    let model = Model::replies([bash("echo dummy-openai-key"), streamed(&["It is dummy-op", "enai", "-key, d"])]);
    chat(&World::new(), &model, &[], "Go\ny\n").says("It is [masked OPENAI_API_KEY], d\n").never_says("dummy-op");
}

#[test]
fn a_background_task_goes_on_between_turns() {
    let world = World::new();
    let task = json!({"command": "until test -e go; do sleep 0.01; done; echo finished late", "background": true});
    let output = Reply::call("task", json!({"action": "output", "id": 1, "wait": 60}));
    let done = || Reply::text("Done.");
    let model = Model::replies([Reply::call("bash", task), done(), bash("touch go"), output, done()]);
    chat(&world, &model, &["--yes"], "Start\nCheck\n").exits(0);
    assert!(model.requests()[4].results()[2].contains("finished late"));
}

#[test]
fn models_and_providers_switch_in_mid_conversation() {
    let model = Model::strict(|_| Reply::text("Yes.").thinking("Hm."));
    let input = "One\n/model other\nTwo\n/provider nobody\n/provider anthropic big\nThree\n/model\n/usage\n";
    let ran = chat(&World::new(), &model, &["--model", "first"], input).exits(0);
    ran.says("there is no provider `nobody`").says(", from anthropic.").says("300 in");
    let requests = model.requests();
    assert_eq!([requests[0].model(), requests[1].model(), &requests[2].path], ["first", "other", "/v1/messages"]);
    assert!(requests[2].model().contains("opus") && requests[2].prompt() == "One\nTwo\nThree");
}

#[test]
fn commands_never_reach_the_model_but_paths_do() {
    let (world, model) = (World::new(), Model::replies([Reply::text("Yes.")]));
    let input =
        "\u{feff}/HELP\r\n/skills\n/session\n/compact\n/nope\n/image\n\n/etc/hosts is \\\r\nodd\n/exit\nUnsent\n";
    let ran = chat(&world, &model, &[], input).exits(0).says("/provider [NAME").says("large-output: ").says(".jsonl");
    ran.says("nothing to compact").says("there is no command /nope").says("write it as /image PATH-OR-URL");
    assert_eq!(Vec::from_iter(model.requests().iter().map(|it| it.prompt())), ["/etc/hosts is \nodd"]);
}

#[test]
fn compact_replaces_the_history() {
    let model = Model::replies(["At length.", "In short.", "Yes."].map(Reply::text));
    chat(&World::new(), &model, &[], "One\n/compact\nTwo\n").exits(0).says("Compacted").never_says("In short.");
    assert!(model.requests()[2].contains("In short.") && !model.requests()[2].contains("At length."));
}

#[test]
fn conversations_go_on_across_chat_and_exec_and_an_empty_chat_leaves_none() {
    let (world, model) = (World::new(), Model::strict(|request| Reply::text(format!("Answer {}.", request.number))));
    let exec =
        |arguments: &[&str]| Ran::of(world.aidd(&["exec", "--provider", "openai"]).args(arguments).envs(model.env()));
    exec(&["One"]).exits(0);
    chat(&world, &model, &[], "/help\n").exits(0).never_says("--resume");
    let ran = chat(&world, &model, &["--continue"], "Two\n").exits(0).says("> One\nAnswer 0.\n> Two\n");
    exec(&["--resume", ran.stderr.split_whitespace().last().unwrap(), "Three"]).exits(0);
    assert_eq!(model.requests()[2].prompt(), "One\nTwo\nThree");
}

#[test]
fn a_failed_turn_leaves_the_chat_usable_and_the_last_one_decides_the_exit_code() {
    let (world, model) =
        (World::new(), Model::replies([Reply::error(401, "no"), Reply::text("Yes."), Reply::error(401, "no")]));
    chat(&world, &model, &[], "One\nTwo\n").exits(0).says("error: ").says("Yes.");
    Ran::of(&mut command(&world, &model, &["Three"])).exits(72);
}

#[test]
fn images_come_from_files_and_urls_and_go_with_one_message() {
    const GIF: &str = "GIF89a-pixels";
    let site = Site::start(Router::new().route("/a.gif", get(GIF)).route("/b", get(async || Redirect::to("/a.gif"))));
    let (world, model) = (World::new(), Model::replies([Reply::text("Seen.")]));
    world.write("my shot.gif", GIF);
    world.write("notes.txt", "words");
    let url = &site.url;
    let input =
        format!("/image 'my shot.gif'\n/image {url}/b\n/image {url}/c\n/image notes.txt\n/image .\nLook\nAgain\n");
    chat(&world, &model, &[], &input).exits(0).says("404").says("notes.txt is not a PNG").says("there is no file");
    assert_eq!(model.requests()[1].raw.matches("data:image/gif;base64,").count(), 2);
}
