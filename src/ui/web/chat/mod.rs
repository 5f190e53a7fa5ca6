//! The chat page: a conversation with the engine, without tools. Keys, addresses and history stay on the server.

mod markup;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use clap::ValueEnum;
use futures_util::future::LocalBoxFuture;
use futures_util::stream;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Page, apart};
use crate::config::secrets::Secrets;
use crate::engine::{self, Engine};
use crate::event::{Event, Events, Usage};
use crate::llm::Effort;
use crate::llm::catalog::Catalog;
use crate::ui::scrub::Holdback;

const MOST_AT_ONCE: usize = 8;

/// One message from the page.
#[derive(Deserialize)]
pub struct Ask {
    /// `None` starts a conversation.
    pub conversation: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    text: String,
}

/// Where the page gets its models. An error is a message for the user.
pub trait Host: Send + Sync {
    /// Its `default` is the model that the page starts with.
    fn catalog(&self) -> LocalBoxFuture<'_, Result<Catalog, String>>;

    fn engine(&self, ask: &Ask, events: Events) -> Result<Engine, String>;
}

struct Chat {
    host: Box<dyn Host>,
    /// What stops each reply that is being written, by conversation.
    writing: Mutex<HashMap<String, CancellationToken>>,
}

type Refusal = (StatusCode, String);

pub fn page(host: impl Host + 'static) -> Page {
    let routes = Router::new()
        .route("/api/chat", post(reply))
        .route("/api/chat/options", get(options))
        .route("/api/chat/stop", post(stop))
        .with_state(Arc::new(Chat { host: Box::new(host), writing: Mutex::default() }));
    let (body, style, script) = (include_str!("page.html"), include_str!("page.css"), include_str!("page.js"));
    Page { label: "Chat", path: "/chat", body, style, script, routes }
}

fn unable(error: impl ToString) -> Refusal {
    (StatusCode::UNPROCESSABLE_ENTITY, Secrets::from_env().mask(&error.to_string()).into_owned())
}

async fn options(State(chat): State<Arc<Chat>>) -> Result<Json<Value>, Refusal> {
    let catalog = apart(async move || chat.host.catalog().await).await.map_err(unable)?.map_err(unable)?;
    Ok(Json(json!({"catalog": catalog, "efforts": Effort::value_variants()})))
}

#[derive(Deserialize)]
struct Stop {
    conversation: String,
}

async fn stop(State(chat): State<Arc<Chat>>, Json(Stop { conversation }): Json<Stop>) {
    chat.writing.lock().get(&conversation).inspect(|stop| stop.cancel());
}

/// The reply as lines of JSON. It stops when nobody reads them any more.
async fn reply(State(chat): State<Arc<Chat>>, Json(ask): Json<Ask>) -> Result<Response, Refusal> {
    if ask.text.trim().is_empty() {
        return Err(unable("the message is empty"));
    }
    // The limit on a model's response bounds this queue.
    let (sender, lines) = mpsc::unbounded_channel();
    let ((accept, accepted), stop) = (oneshot::channel(), CancellationToken::new());
    let abandoned = stop.clone().drop_guard();
    apart(async move || {
        let view = Arc::new(View { sender, secrets: Secrets::from_env(), holdback: Mutex::default() });
        match chat.begin(&ask, &view, &stop) {
            Ok(engine) => {
                _ = accept.send(Ok(()));
                chat.answer(engine, ask.text, &view, &stop).await;
            }
            Err(refusal) => _ = accept.send(Err(refusal)),
        }
    });
    accepted.await.map_err(unable)??;
    let lines = stream::unfold((lines, abandoned), async |(mut lines, abandoned)| {
        Some((Ok::<_, Infallible>(lines.recv().await?), (lines, abandoned)))
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

impl Chat {
    fn begin(&self, ask: &Ask, view: &Arc<View>, stop: &CancellationToken) -> Result<Engine, Refusal> {
        let (mut writing, view) = (self.writing.lock(), view.clone());
        if writing.len() >= MOST_AT_ONCE || ask.conversation.as_ref().is_some_and(|id| writing.contains_key(id)) {
            return Err((StatusCode::CONFLICT, "another reply is still being written; wait for it, or stop it".into()));
        }
        let engine = self.host.engine(ask, Events::new(move |record| view.take(record.event))).map_err(unable)?;
        writing.insert(engine.conversation().id().to_owned(), stop.clone());
        Ok(engine)
    }

    async fn answer(&self, mut engine: Engine, text: String, view: &View, stop: &CancellationToken) {
        let id = engine.conversation().id().to_owned();
        view.send(json!({"type": "started", "conversation": id, "model": engine.model().id()}));
        let error = engine.prompt(text.into(), stop).await.err();
        let (Usage { tokens, cost }, model) = (engine.usage(), engine.model().id().to_owned());
        // The page may send its next message as soon as it has the last line.
        drop(engine);
        self.writing.lock().remove(&id);
        let stopped = matches!(error, Some(engine::Error::Interrupted));
        let error = error.filter(|_| !stopped).map(|error| view.secrets.mask(&error.to_string()).into_owned());
        view.send(json!({
            "type": "ended", "stopped": stopped, "error": error, "model": model, "tokens": tokens, "cost": cost.to_string(),
        }));
    }
}

struct View {
    sender: mpsc::UnboundedSender<String>,
    secrets: Secrets,
    holdback: Mutex<Holdback>,
}

impl View {
    fn take(&self, event: Event) {
        self.holdback.lock().release(event, &self.secrets).into_iter().for_each(|event| self.show(event));
    }

    fn show(&self, event: Event) {
        match &event {
            Event::Text { text } => self.send(json!({"type": "text", "markup": markup::of(text)})),
            Event::TextDelta { .. } | Event::Thinking { .. } | Event::Notice { .. } => self.send(json!(event)),
            _ => {}
        }
    }

    fn send(&self, line: Value) {
        _ = self.sender.send(format!("{line}\n"));
    }
}
