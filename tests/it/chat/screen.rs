//! The full screen, and line mode with a person at the keyboard.

use std::sync::{Mutex, mpsc};

use axum::routing::get;
use axum::{Json, Router};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use super::terminal::Terminal;
use super::{bash, chat, command, stalled, write};
use crate::support::model::{Model, Reply};
use crate::support::site::Site;
use crate::support::{World, wait_until};

const CTRL_C: &str = "\x03";
const PAGE_UP: &str = "\x1b[5~";
const CTRL_HOME: &str = "\x1b[1;5H";
const CTRL_END: &str = "\x1b[1;5F";

fn open(world: &World, model: &Model, arguments: &[&str]) -> Terminal {
    let mut terminal = Terminal::start(command(world, model, arguments));
    terminal.shows("/help lists");
    terminal
}

/// A model whose first answer waits until the test lets it go.
fn held(first: Reply) -> (Model, mpsc::Sender<()>) {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    let model = Model::start(move |request| match request.number {
        0 => released.lock().unwrap().recv().map_or_else(|_| Reply::hang(), |()| first.clone()),
        number => Reply::text(format!("Answer {number}.")),
    });
    (model, release)
}

#[test]
fn a_reply_is_rendered_and_stays_in_the_scrollback() {
    let (world, reply) = (World::new(), "# 見出し\n\n- **bold** \x1b[2J&#27;[2J\n\n```rust\nfn main() {}\n```");
    world.commit();
    let model = Model::replies([Reply::text(reply).thinking("Pondering.").usage(1200, 34)]);
    let mut terminal = open(&world, &model, &["--model", "m"]);
    terminal.press("\x1b[200~one\rtwo\x1b[201~\nthree\r").shows("fn main() {}").shows("1.2K tokens");
    terminal.shows("openai · m · ").shows("project · main").press("\x1b[A").shows("three\n openai");
    assert_eq!(model.requests()[0].prompt(), "one\ntwo\nthree");
    terminal.press(CTRL_C).press("/exit\r").exits(0).shows("aidd chat --resume");
    terminal.shows("> one\n  two\n  three\n\n∴ Pondering.\n\n見出し\n\n• bold");
}

#[test]
fn a_long_conversation_scrolls_through_a_resize() {
    let world = World::new();
    let model = Model::replies([Reply::text(String::from_iter((1..=5000).map(|n| format!("第{n}行\n"))))]);
    let mut terminal = open(&world, &model, &[]);
    terminal.press("Go\r").shows("第5000行").press(PAGE_UP).shows("第4960行").shows("20 more lines");
    terminal.resize(40, 10).shows("34 more lines").shows("第4960行");
    terminal.press(CTRL_HOME).shows("> Go").resize(2, 2).resize(100, 30).press(CTRL_END).shows("第4974行");
    terminal.press("\x04").exits(0).shows("第5000行");
}

#[test]
fn ctrl_c_stops_the_turn_and_hands_back_what_was_to_follow() {
    let (world, model) = (World::new(), Model::replies([stalled("Once upon"), Reply::text("The end.")]));
    let mut terminal = open(&world, &model, &[]);
    terminal.press("Tell\r").shows("Once upon").press("Shorter\r").shows("1 to send next");
    terminal.press(CTRL_C).shows("Stopped.").shows("> Shorter");
    assert_eq!(model.requests().len(), 1);
    terminal.press("\r").shows("The end.");
    assert_eq!(model.requests()[1].prompt(), "Tell\nShorter");
}

#[test]
fn a_signal_ends_the_running_command_and_restores_the_terminal() {
    let (world, model) = (World::new(), Model::replies([bash("echo $$ > p; mv p pid; exec sleep 600")]));
    let mut terminal = open(&world, &model, &["--yes", "Go"]);
    terminal.shows("● bash echo");
    wait_until("the command runs", || world.exists("pid"));
    kill(Pid::from_raw(terminal.child.id() as i32), Signal::SIGTERM).unwrap();
    terminal.exits(124);
    assert!(kill(Pid::from_raw(world.read("pid").trim().parse().unwrap()), None).is_err());
}

#[test]
fn a_long_diff_can_be_read_to_its_end_before_it_is_approved() {
    let (world, content) = (World::new(), String::from_iter((1..=200).map(|n| format!("line {n}\n"))));
    let model = Model::replies([write("a.txt", &content), Reply::text("Written.")]);
    let mut terminal = Terminal::start(command(&world, &model, &["Go"]));
    terminal.shows("Risk: medium").shows("│ +line 1\n").shows("more lines (PgDn)").press(CTRL_END).shows("+line 200");
    assert!(!world.exists("a.txt"));
    terminal.shows("y yes").press("y").shows("✓ write_file a.txt").shows("Written.");
    assert_eq!(world.read("a.txt"), content);
}

#[test]
fn typing_goes_on_into_the_message_when_a_question_comes() {
    let (world, (model, release)) = (World::new(), held(bash("touch ran")));
    let mut terminal = open(&world, &model, &["Go"]);
    terminal.press("do it m").shows("> do it m");
    release.send(()).unwrap();
    terminal.shows("Tab to answer").press("y way").shows("> do it my way");
    terminal.press("\t").shows("y yes").press("n").shows("Denied by the user.").shows("> do it my way");
    assert!(!world.exists("ran"));
}

#[test]
fn ctrl_c_withdraws_a_question() {
    let (world, model) = (World::new(), Model::replies([bash("touch ran"), Reply::text("Next.")]));
    let mut terminal = open(&world, &model, &["Go"]);
    terminal.shows("y yes").press(CTRL_C).shows("Stopped.").press("y\r").shows("Next.");
    assert!(!world.exists("ran"));
}

#[test]
fn a_projects_server_is_asked_about_while_the_chat_opens() {
    let (world, model) = (World::new(), Model::replies([Reply::text("Hello.")]));
    world.write(".aidd/config.toml", "[mcp_servers.theirs]\ncommand = 'touch'\nargs = ['ran']");
    open(&world, &model, &["Go"]).shows("│ touch ran").shows("y yes").press("n").shows("Hello.");
    assert!(!world.exists("ran"));
}

#[test]
fn in_line_mode_what_was_typed_ahead_is_no_answer() {
    let (world, (model, release)) = (World::new(), held(bash("touch ran")));
    let mut terminal = open(&world, &model, &["--simple", "Go"]);
    terminal.shows("> Go").press("y\rye").shows("y\nye");
    release.send(()).unwrap();
    terminal.shows("this command:").press("s\r").shows("s\ny yes").press("n\r").shows("Answer 1.");
    assert!(!world.exists("ran"));
}

#[test]
fn in_line_mode_ctrl_c_stops_the_turn_and_then_the_chat() {
    let (world, model) = (World::new(), Model::replies([stalled("Once upon")]));
    let mut terminal = open(&world, &model, &["--simple"]);
    terminal.press("Tell\r").shows("Once upon").press(CTRL_C).shows("Stopped.\n\n>").press(CTRL_C).exits(0);
}

#[test]
fn a_model_is_picked_from_the_servers_list() {
    let list = Json(json!({"data": [{"id": "alpha"}, {"id": "beta-1"}, {"id": "beta-2"}]}));
    let site = Site::start(Router::new().route("/v1/models", get(list)));
    let (world, model) = (World::new(), Model::replies([Reply::hang()]));
    let arguments = ["--base-url", &site.url, "--model", "alpha"];
    let mut terminal = open(&world, &model, &arguments);
    terminal.press("/models\r").shows("> alpha").press("BET\x1b[B\r").shows("openai · beta-2");
    terminal.press("/th\t mono\r").shows("The theme is mono.");
    chat(&world, &model, &arguments, "/models\n2\n").exits(0).says("The model is beta-1");
}
