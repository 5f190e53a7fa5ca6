//! MCP's older HTTP transport, which rmcp no longer has: answers come in one event stream, whose first event says
//! where to post requests.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use reqwest::{Client, Url};
use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use sse_stream::{Sse, SseByteStream};

use super::connect::{Failure, MAX_MESSAGE_BYTES};
use crate::llm::http;

pub struct LegacySse {
    client: Client,
    endpoint: Url,
    events: BoxStream<'static, Sse>,
}

impl LegacySse {
    pub async fn connect(client: Client, url: Url) -> Result<Self, Failure> {
        let response = client.get(url.clone()).header("accept", "text/event-stream").send().await;
        // A URL can hold a key.
        let response = response
            .and_then(reqwest::Response::error_for_status)
            .map_err(|error| http::cause(&error.without_url()))?;
        // The decoder sets no limit on the size of an event.
        let pending = Arc::new(AtomicUsize::new(0));
        let counted = pending.clone();
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(io::Error::other)?;
            let fits = counted.fetch_add(chunk.len(), Ordering::Relaxed) <= MAX_MESSAGE_BYTES;
            if fits { Ok(chunk) } else { Err(io::Error::from(io::ErrorKind::FileTooLarge)) }
        });
        let events = SseByteStream::new(bytes).inspect(move |_| pending.store(0, Ordering::Relaxed));
        let mut events =
            events.filter_map(|event| future::ready(event.ok().filter(|event| event.data.is_some()))).boxed();

        let first = events.next().await.filter(|event| event.event.as_deref() == Some("endpoint"));
        let endpoint =
            url.join(first.and_then(|event| event.data).ok_or("it does not speak MCP at that URL")?.trim())?;
        if endpoint.origin() != url.origin() {
            return Err("it asks for requests to be sent to another host".into());
        }
        Ok(Self { client, endpoint, events })
    }
}

impl Transport<RoleClient> for LegacySse {
    type Error = reqwest::Error;

    fn send(&mut self, message: TxJsonRpcMessage<RoleClient>) -> impl Future<Output = reqwest::Result<()>> + 'static {
        let request = self.client.post(self.endpoint.clone()).json(&message).send();
        async {
            request.await.and_then(reqwest::Response::error_for_status).map(drop).map_err(reqwest::Error::without_url)
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        loop {
            if let Ok(message) = serde_json::from_str(&self.events.next().await?.data?) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> reqwest::Result<()> {
        Ok(())
    }
}
