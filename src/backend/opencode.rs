//! What OpenCode and Kilo leave out of the Agent Client Protocol, read from the server that they run beside it.
//!
//! Only its events tell each request's usage, an error's HTTP status, a silent wait for a limit, and what subagents do.

use std::future::pending;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;

use chrono::{DateTime, Utc};
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::{Method, RequestBuilder, Url};
use serde_json::{Map, Value, json};
use sse_stream::SseStream;

use super::conversation::{Conversation, LONG_PAUSE};
use super::json::{error_body, text};
use super::{Cli, Failure};
use crate::event::{Event, Tokens};
use crate::{config, llm};

const USER: &str = "aidd";

pub fn configure(command: &mut Command, cli: Cli) {
    command.args(["acp", "--hostname", "127.0.0.1"]);
    // These tools wait for a person. The CLI merges this over its configuration, so the user's other rules hold.
    let name = variable(cli, "PERMISSION");
    let theirs = config::variable(&name).and_then(|rules| serde_json::from_str(&rules).ok());
    let mut rules: Map<String, Value> = theirs.unwrap_or_default();
    rules.extend(["question", "suggest"].map(|tool| (tool.to_owned(), "deny".into())));
    command.env(name, Value::from(rules).to_string());
}

fn variable(cli: Cli, name: &str) -> String {
    format!("{}_{name}", if cli == Cli::Kilocode { "KILO" } else { "OPENCODE" })
}

pub struct Feed {
    client: reqwest::Client,
    url: Url,
    password: String,
    events: LocalBoxStream<'static, Value>,
    connected: bool,
    /// The main session's last error.
    error: Option<Failure>,
}

impl Feed {
    /// Tells `command` where to serve. The server can run commands, so it gets a password.
    pub fn arrange(command: &mut Command, cli: Cli, dir: &Path) -> io::Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let password = config::secrets::token()?;
        command.args(["--port", &address.port().to_string()]);
        command.env(variable(cli, "SERVER_USERNAME"), USER).env(variable(cli, "SERVER_PASSWORD"), &password);
        let url = Url::parse_with_params(&format!("http://{address}"), [("directory", dir.to_string_lossy())])
            .map_err(io::Error::other)?;
        let client = llm::http::client(&url).build().map_err(io::Error::other)?;
        Ok(Self { client, url, password, events: stream::empty().boxed_local(), connected: false, error: None })
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").clear().extend(path);
        self.client.request(method, url).basic_auth(USER, Some(&self.password))
    }

    /// If this fails, the run goes on with what the protocol itself tells.
    pub fn connect(&mut self) {
        let bytes = stream::once(self.request(Method::GET, &["event"]).send());
        let events = SseStream::from_bytes_stream(bytes.map_ok(reqwest::Response::bytes_stream).try_flatten());
        let events = events.take_while(|event| std::future::ready(event.is_ok()));
        self.events =
            events.filter_map(async |event| serde_json::from_str(&event.ok()?.data?).ok()).fuse().boxed_local();
    }

    pub fn is_connected(&self) -> bool {
        self.connected
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Value {
        match self.events.next().await {
            Some(event) => event,
            None => pending().await,
        }
    }

    pub fn receive(&mut self, event: &Value, session: &Value, talk: &mut Conversation) {
        self.connected = true;
        let about = &event["properties"];
        let is_main = about["sessionID"] == *session;
        let log = |talk: &Conversation| talk.emit(Event::Raw { line: event.to_string() });
        match text(&event["type"]) {
            "message.updated" if about["info"]["tokens"].is_object() => count(&about["info"], talk),
            "message.part.delta" if !is_main => talk.streaming(),
            "message.part.updated" if !is_main && about["part"]["type"] == "tool" => {
                if about["part"]["state"]["status"] == "pending" { talk.produced() } else { talk.tool_moved() }
            }
            // A subagent's request is not passed on, so it would wait for ever.
            "permission.asked" if !is_main => {
                log(talk);
                let reply = self.request(Method::POST, &["permission", text(&about["id"]), "reply"]);
                tokio::spawn(reply.json(&json!({"reply": "once"})).send());
            }
            "session.status" if about["status"]["type"] == "retry" => {
                log(talk);
                retrying(&about["status"], talk);
            }
            // Kilo waits for the network without trying again.
            "session.status" if about["status"]["type"] == "offline" => {
                log(talk);
                talk.retrying(Failure::Outage(text(&about["status"]["message"]).to_owned()), None);
            }
            "session.error" if is_main => {
                log(talk);
                self.error = failure(&about["error"], talk);
            }
            _ => {}
        }
    }

    /// Replaces the protocol's account of a failed turn, which lacks the status, with the feed's.
    pub fn explain(&mut self, talk: &mut Conversation) {
        if let (Some(Err(told @ Failure::Provider(_))), Some(error)) = (&mut talk.outcome, self.error.take()) {
            *told = error;
        }
    }
}

fn count(message: &Value, talk: &mut Conversation) {
    let count = |path| message["tokens"].pointer(path).and_then(Value::as_u64).unwrap_or_default();
    let tokens = Tokens {
        input: count("/input"),
        output: count("/output").saturating_add(count("/reasoning")),
        cache_read: count("/cache/read"),
        cache_write: count("/cache/write"),
    };
    let model = format!("{}/{}", text(&message["providerID"]), text(&message["modelID"]));
    talk.ledger.record(text(&message["id"]), &model, tokens, message["cost"].as_f64());
}

/// The notice has no status, but only a provider's `Retry-After` makes the pause a long one.
fn retrying(status: &Value, talk: &mut Conversation) {
    let next = status["next"].as_f64().and_then(|millis| DateTime::from_timestamp_millis(millis as i64));
    let pause = next.and_then(|next| (next - Utc::now()).to_std().ok()).unwrap_or_default();
    let message = text(&status["message"]).to_owned();
    let failure =
        if pause > LONG_PAUSE { Failure::Limited { message, resets_at: None } } else { Failure::Outage(message) };
    talk.retrying(failure, Some(pause));
}

fn failure(error: &Value, talk: &Conversation) -> Option<Failure> {
    let data = Some(&error["data"]).filter(|_| error["name"] == "APIError")?;
    let body = [&data["responseBody"], &data["message"]].map(text).into_iter().find(|body| !body.is_empty())?;
    Some(match data["statusCode"].as_u64() {
        None if data["isRetryable"] == true => Failure::Outage(body.to_owned()),
        status => talk.classify(status, &error_body(body)),
    })
}
