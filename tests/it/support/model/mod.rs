//! A scripted model on loopback. One script drives aidd's engine and the real agent CLIs, over any protocol.
//!
//! ```ignore
//! let model = Model::start(|request| match request.results().len() {
//!     0 => request.shell("echo hello > file"),
//!     _ => Reply::text("Done."),
//! });
//! Ran::of(world.aidd(&["exec", "--model", "m", "Go"]).envs(model.env()));
//! ```

mod chat;
mod gemini;
mod messages;
mod reply;
mod request;
mod responses;
mod strict;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use reply::Content;
pub use reply::{Answer, Reply};
pub use request::{Item, Request};

/// To add a protocol, implement [`Protocol`] and list it here.
const PROTOCOLS: &[&dyn Protocol] = &[&messages::Messages, &responses::Responses, &chat::Chat, &gemini::Gemini];

pub trait Protocol: Sync {
    fn serves(&self, path: &str) -> bool;

    /// The field of a request that holds the conversation.
    fn history_field(&self) -> &'static str;

    /// What one entry of the conversation holds.
    fn items(&self, entry: &Value) -> Vec<Item>;

    /// The declaration of each tool on offer: an object with a `name` and a schema.
    fn tools<'a>(&self, body: &'a Value) -> Vec<&'a Value> {
        list(&body["tools"]).iter().map(|tool| tool.get("function").unwrap_or(tool)).collect()
    }

    fn is_streamed(&self, request: &Request) -> bool {
        request.body["stream"] == true
    }

    /// The answer as server-sent events; see [`frame`].
    fn stream(&self, answer: &Answer, request: &Request) -> Vec<String>;

    /// The answer as one JSON body.
    fn whole(&self, answer: &Answer, request: &Request) -> Value;

    fn error(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            400 => "invalid_request_error",
            401 => "authentication_error",
            404 => "not_found_error",
            429 => "rate_limit_error",
            529 => "overloaded_error",
            _ => "api_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }
}

/// One server-sent event, named after its `type` if it has one.
pub fn frame(data: Value) -> String {
    let name = data["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    format!("{name}data: {data}\n\n")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string, or the text of a list of blocks.
fn text(content: &Value) -> String {
    let blocks = || list(content).iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
    content.as_str().map_or_else(blocks, str::to_owned)
}

/// Streamed text comes in two pieces, so that clients have to join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

struct Shared {
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Arc<Request>>>,
}

/// Serves until it is dropped.
pub struct Model {
    /// Such as `http://127.0.0.1:4321`, without `/v1`.
    pub url: String,
    shared: Arc<Shared>,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Model {
    /// Answers each request with `script`, which may block.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared { script: Box::new(script), requests: Mutex::default() });
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let app = axum::Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        runtime.spawn(axum::serve(listener, app).into_future());
        Self { url, shared, runtime: Some(runtime) }
    }

    /// Gives these replies in order, and the last one from then on.
    pub fn replies(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::start(in_order(replies))
    }

    /// Signs every answer, and refuses with 400 what a real API would: an unpaired call, a changed prefix, a dropped
    /// or foreign signature.
    pub fn strict(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(strict::guard(script))
    }

    /// Every request for a completion so far.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The variables that point Anthropic's and OpenAI's clients here, with dummy keys.
    pub fn env(&self) -> [(&'static str, String); 4] {
        [
            ("ANTHROPIC_BASE_URL", self.url.clone()),
            ("ANTHROPIC_API_KEY", "dummy-anthropic-key".into()),
            ("OPENAI_BASE_URL", format!("{}/v1", self.url)),
            ("OPENAI_API_KEY", "dummy-openai-key".into()),
        ]
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

/// A script that gives these replies in order, and the last one from then on.
pub fn in_order(replies: impl IntoIterator<Item = Reply>) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    let replies = Vec::from_iter(replies);
    move |request| replies[request.number.min(replies.len() - 1)].clone()
}

async fn serve(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, raw: String) -> Response {
    let protocol = PROTOCOLS.iter().find(|protocol| protocol.serves(uri.path()));
    let (Some(&protocol), Ok(body)) = (protocol, serde_json::from_str(&raw)) else {
        return (StatusCode::NOT_FOUND, "{}").into_response();
    };
    let request = {
        let mut requests = shared.requests.lock().unwrap();
        let request = Request { number: requests.len(), path: uri.path().into(), headers, raw, body, protocol };
        requests.push(Arc::new(request));
        requests[requests.len() - 1].clone()
    };
    tokio::task::spawn_blocking(move || respond((shared.script)(&request), &request)).await.unwrap().await
}

fn respond(reply: Reply, request: &Request) -> impl Future<Output = Response> + use<> {
    const EVENTS: &str = "text/event-stream";
    const JSON: &str = "application/json";
    let protocol = request.protocol;
    let (kind, chunks) = match reply.content {
        Content::Answer(answer) if protocol.is_streamed(request) => (EVENTS, protocol.stream(&answer, request)),
        Content::Answer(answer) => (JSON, vec![protocol.whole(&answer, request).to_string()]),
        Content::Error(message) => (JSON, vec![protocol.error(reply.status, &message).to_string()]),
        Content::Raw(chunks) => (if reply.status == 200 { EVENTS } else { JSON }, chunks),
    };
    let silent = reply.hangs && chunks.is_empty();
    let chunks = stream::iter(chunks).take(reply.cut_after).map(|chunk| Ok::<_, Infallible>(Bytes::from(chunk)));
    let body = if reply.hangs { Body::from_stream(chunks.chain(stream::pending())) } else { Body::from_stream(chunks) };
    let mut response = Response::builder().status(reply.status).header("content-type", kind).body(body).unwrap();
    response.headers_mut().extend(reply.headers);
    async move { if silent { std::future::pending().await } else { response } }
}
