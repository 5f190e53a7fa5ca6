//! `--listen`, with a real client.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::stream::MaybeTlsStream;
use tungstenite::{Error, WebSocket};

use super::terminal::Terminal;
use super::{bash, command, stalled, streamed};
use crate::support::World;
use crate::support::model::{Model, Reply};

/// A chat with no terminal and no input.
struct Listening {
    child: Child,
    url: String,
}

impl Listening {
    fn start(world: &World, model: &Model) -> Self {
        let mut child = command(world, model, &["--listen"]).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        Self { url: lines.find(|line| line.starts_with("ws://127.0.0.1:")).unwrap(), child }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

struct Client(WebSocket<MaybeTlsStream<TcpStream>>);

impl Client {
    /// Returns once the chat is idle.
    fn connect(url: &str) -> Self {
        let mut client = Self(tungstenite::connect(url).unwrap().0);
        if let MaybeTlsStream::Plain(stream) = client.0.get_ref() {
            stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        }
        if client.next("hello")["busy"] == true {
            client.next("idle");
        }
        client
    }

    fn send(&mut self, message: Value) -> &mut Self {
        self.0.send(message.to_string().into()).unwrap();
        self
    }

    fn prompt(&mut self, text: &str) -> &mut Self {
        self.send(json!({"type": "prompt", "text": text}))
    }

    /// The next message of this type.
    fn next(&mut self, kind: &str) -> Value {
        let read = || serde_json::from_str::<Value>(self.0.read().unwrap().to_text().unwrap()).unwrap();
        std::iter::repeat_with(read).find(|message| message["type"] == kind).unwrap()
    }
}

#[test]
fn a_client_prompts_watches_and_cancels() {
    let model = Model::replies([stalled("Once"), streamed(&["dummy-openai", "-key!"])]);
    let world = World::new();
    let chat = Listening::start(&world, &model);
    let (mut client, mut watcher) = (Client::connect(&chat.url), Client::connect(&chat.url));
    assert_eq!(client.prompt("Tell").next("text_delta")["text"], "Once");
    assert_eq!(watcher.prompt("Me too").next("error")["code"], "busy");
    assert_eq!(client.send(json!({"type": "cancel"})).next("turn_ended")["outcome"], "cancelled");
    client.next("idle");
    assert_eq!(client.prompt("/exit").next("turn_ended")["outcome"], "finished");
    assert_eq!(watcher.next("text")["text"], "[masked OPENAI_API_KEY]!");
    assert_eq!(model.requests()[1].prompt(), "Tell\n/exit");
}

#[test]
fn bad_messages_get_an_error_and_nobody_approves() {
    let (world, model) = (World::new(), Model::replies([bash("touch ran"), Reply::text("Refused.")]));
    let chat = Listening::start(&world, &model);
    let mut client = Client::connect(&chat.url);
    for message in [json!("text"), json!({"type": "approve"}), json!({"type": "prompt", "text": " "})] {
        assert_eq!(client.send(message).next("error")["code"], "invalid");
    }
    assert_eq!(client.send(json!({"type": "cancel"})).next("error")["code"], "idle");
    assert_eq!(client.prompt("Go").next("tool_result")["is_error"], true);
    assert!(!world.exists("ran"));
}

#[test]
fn the_token_and_the_origin_are_checked() {
    let (world, model) = (World::new(), Model::replies([Reply::hang()]));
    let chat = Listening::start(&world, &model);
    let mut foreign = chat.url.as_str().into_client_request().unwrap();
    foreign.headers_mut().insert("origin", "null".parse().unwrap());
    for (request, status) in [(format!("{}x", chat.url).into_client_request().unwrap(), 401), (foreign, 403)] {
        assert!(matches!(tungstenite::connect(request), Err(Error::Http(response)) if response.status() == status));
    }
}

#[test]
fn the_screen_shows_a_clients_turn_and_answers_its_questions() {
    let (world, model) = (World::new(), Model::replies([bash("touch ran"), Reply::text("Done.")]));
    let mut terminal = Terminal::start(command(&world, &model, &["--listen"]));
    let screen = terminal.shows("token=").shows("tokens").text();
    let mut client = Client::connect(screen.lines().find(|line| line.starts_with("ws:")).unwrap().trim());
    assert_eq!(client.prompt("From afar").next("question")["detail"], "touch ran");
    terminal.shows("> From afar").shows("y yes").press("y");
    assert_eq!(client.next("text")["text"], "Done.");
    assert!(world.exists("ran"));
}
