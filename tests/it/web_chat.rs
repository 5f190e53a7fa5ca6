//! The chat page of `aidd serve`, over HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::serve::Served;
use crate::support::model::{Model, Reply, frame, in_order};
use crate::support::{World, wait_until};

impl Served {
    pub fn with_model(world: &World, model: &Model, flags: &[&str]) -> Self {
        Self::of(world.aidd(&["serve", "--port", "0"]).args(flags).envs(model.env()))
    }

    /// The status, and the body as it arrives. HTTP/1.0 keeps it in one piece.
    fn open(&self, method: &str, path: &str, body: Value) -> (u16, BufReader<TcpStream>) {
        let (Self { host, token, .. }, body) = (self, body.to_string());
        let mut stream = TcpStream::connect(host).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let fields = format!("Host: {host}\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
        let request = format!("{method} /api/chat{path}?token={token} HTTP/1.0\r\n{fields}\r\n\r\n{body}");
        stream.write_all(request.as_bytes()).unwrap();
        let (mut answer, mut head) = (BufReader::new(stream), String::new());
        while answer.read_line(&mut head).unwrap() > 2 {}
        (head[9..12].parse().unwrap(), answer)
    }

    fn whole(&self, method: &str, path: &str, body: Value) -> (u16, String) {
        let ((status, mut answer), mut text) = (self.open(method, path, body), String::new());
        answer.read_to_string(&mut text).unwrap();
        (status, text)
    }

    fn send(&self, ask: Value) -> impl Iterator<Item = Value> + use<> {
        let (status, answer) = self.open("POST", "", ask);
        assert_eq!(status, 200);
        answer.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }
}

/// A stream of Chat Completions that has not ended.
fn pieces(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| frame(json!({"choices": [{"delta": {"content": text}}]}))).collect()
}

#[test]
fn a_conversation_streams_and_goes_on_with_another_model_after_a_restart() {
    let world = World::new();
    world.write("AGENTS.md", "House rule.");
    let model = Model::strict(in_order([Reply::text("**Hi** there").thinking("Pondering"), Reply::text("Again")]));
    let lines = Vec::from_iter(Served::with_model(&world, &model, &[]).send(json!({"text": "One", "effort": "high"})));
    let kinds = Vec::from_iter(lines.iter().map(|line| line["type"].as_str().unwrap()));
    assert_eq!(kinds, ["started", "thinking", "text_delta", "text_delta", "text", "ended"]);
    assert_eq!(lines[4]["markup"], json!([["p"], ["strong"], "Hi", null, " there", null]));

    let ask = json!({"text": "Two", "conversation": lines[0]["conversation"], "model": "claude-opus-5-6"});
    let end = Served::with_model(&world, &model, &[]).send(ask).last().unwrap();
    assert_eq!((&end["tokens"]["input"], &end["cost"]), (&json!(100), &json!("$0.0006 estimated")), "{end}");
    let [first, second] = &model.requests()[..] else { panic!() };
    assert!(first.tool_names().is_empty() && first.contains("House rule."));
    assert_eq!(first.body["output_config"]["effort"], "high");
    assert_eq!((second.prompt().as_str(), second.model()), ("One\nTwo", "claude-opus-5-6"));
    assert!(!world.exists(".aidd"));
}

#[test]
fn a_reply_ends_when_it_is_stopped_or_abandoned() {
    let (world, model) = (World::new(), Model::replies([Reply::raw(pieces(&["So far"])).then_hang()]));
    let chat = Served::with_model(&world, &model, &["--provider", "openai"]);
    let mut lines = chat.send(json!({"text": "Go"}));
    let ask = json!({"text": "More", "conversation": lines.next().unwrap()["conversation"]});
    assert_eq!(lines.next().unwrap()["text"], "So far");
    assert_eq!(chat.open("POST", "", ask.clone()).0, 409);
    assert_eq!(chat.open("POST", "/stop", ask.clone()).0, 200);
    let end = lines.last().unwrap();
    assert!(end["stopped"] == true && end["error"].is_null() && end["tokens"]["output"] != 0, "{end}");

    drop(chat.send(ask.clone()));
    wait_until("the abandoned reply has ended", || chat.open("POST", "", ask.clone()).0 == 200);
}

#[test]
fn the_key_and_the_choice_of_server_stay_on_the_server() {
    let split = Reply::raw([pieces(&["It is dummy-op", "enai-key."]), vec!["data: [DONE]\n\n".into()]].concat());
    let (world, model) = (World::new(), Model::replies([split, Reply::error(401, "dummy-openai-key is wrong")]));
    let chat = Served::with_model(&world, &model, &["--model", "gpt-5"]);
    let (_, options) = chat.whole("GET", "/options", json!(null));
    assert!(options.contains(r#""default":"gpt-5""#) && options.contains("xhigh") && !options.contains("dummy"));
    for expected in ["It is [masked OPENAI_API_KEY].", "answered 401"] {
        let (_, lines) = chat.whole("POST", "", json!({"text": "Key?", "model": "anthropic/x", "base_url": "x"}));
        assert!(lines.contains(expected) && !lines.contains("dummy-op"), "{lines}");
    }
    assert!(model.requests().iter().all(|it| it.path.ends_with("/chat/completions") && it.model() == "anthropic/x"));
}

#[test]
fn what_cannot_be_answered_is_refused_with_a_remedy() {
    let (world, model) = (World::new(), Model::replies([Reply::text("Hi")]));
    let mut chat = Served::new(&world);
    let refusal = |ask| Some(chat.whole("POST", "", ask)).filter(|(status, _)| *status == 422).unwrap().1;
    assert!(refusal(json!({"text": "Hi"})).contains("aidd auth setup"));
    world.run(&["auth", "setup", "llama.cpp", "--base-url", &model.url, "--no-test"]).exits(0);
    assert!(refusal(json!({"text": " \n"})).contains("empty"));
    assert!(refusal(json!({"text": "Hi", "conversation": "../journal"})).contains("start a new chat"));
    assert!(chat.send(json!({"text": "Hi"})).any(|line| line["type"] == "text"));
    chat.token.pop();
    assert_eq!(chat.open("POST", "", json!({"text": "Hi"})).0, 401);
    assert_eq!(model.requests().len(), 1);
}
