//! The websocket through which another program prompts, watches and cancels. `docs/chat.md` lists the messages.

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::routing::get;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;

use super::Link;
use super::commands::Job;
use crate::ui::web::guard::{Error, Listener};

const LARGEST_MESSAGE: usize = 1 << 20;

/// A client that takes nothing for this long is dropped.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Request {
    Prompt { text: String },
    Cancel,
}

/// Serves on a free loopback port for as long as the program runs, and returns the address.
pub async fn listen(link: &Link) -> Result<String, Error> {
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), false).await?;
    let (address, link) = (listener.url("ws"), link.clone());
    drop(link.subscribe());
    let accept = async move |upgrade: WebSocketUpgrade| {
        let upgrade = upgrade.max_message_size(LARGEST_MESSAGE).max_frame_size(LARGEST_MESSAGE);
        upgrade.on_upgrade(|socket| attend(socket, link))
    };
    tokio::spawn(listener.serve(Router::new().route("/", get(accept))));
    Ok(address)
}

async fn attend(mut socket: WebSocket, link: Link) {
    let mut news = link.subscribe();
    let mut next = Some(json!({"type": "hello", "busy": link.is_busy()}).to_string());
    loop {
        if let Some(text) = next
            && !matches!(tokio::time::timeout(PATIENCE, socket.send(text.into())).await, Ok(Ok(())))
        {
            return;
        }
        next = tokio::select! {
            message = socket.recv() => match message {
                Some(Ok(Message::Text(text))) => obey(&text, &link),
                Some(Ok(Message::Binary(_))) => refusal("invalid", "send JSON as a text message"),
                Some(Ok(_)) => None,
                Some(Err(_)) | None => return,
            },
            news = news.recv() => match news {
                Ok(text) => Some(text),
                Err(RecvError::Lagged(count)) => refusal("lagged", &format!("{count} messages were dropped")),
                Err(RecvError::Closed) => return,
            },
            () = link.closed() => {
                let _ = socket.send(Message::Close(None)).await;
                return;
            }
        };
    }
}

/// Returns the error, if there is one. A prompt is never read as a command.
fn obey(text: &str, link: &Link) -> Option<String> {
    match serde_json::from_str(text) {
        Ok(Request::Prompt { text }) if text.trim().is_empty() => refusal("invalid", "the prompt is empty"),
        Ok(Request::Prompt { text }) => match link.start(Job::Prompt(text)) {
            true => None,
            false => refusal("busy", "wait for `idle`, or cancel"),
        },
        Ok(Request::Cancel) if link.cancel() => None,
        Ok(Request::Cancel) => refusal("idle", "there is no turn to cancel"),
        Err(error) => refusal("invalid", &error.to_string()),
    }
}

fn refusal(code: &str, message: &str) -> Option<String> {
    Some(json!({"type": "error", "code": code, "message": message}).to_string())
}
