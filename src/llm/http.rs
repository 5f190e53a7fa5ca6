//! One exchange with a server: sends a request, and feeds the response to a decoder.

use std::error::Error as _;
use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Response, Url};
use serde_json::Value;
use sse_stream::SseByteStream;

use super::error::Complaint;
use super::protocol::{Decoder, Fault};
use super::{Error, Watch};

/// Twice what the longest answers take as a stream.
const LARGEST_RESPONSE: usize = 64 << 20;

/// Is shown each piece of the response, for the trace.
pub(super) type Record<'a> = &'a dyn Fn(&str, &str);

/// A client for `url`. It follows no redirect, which could carry a key to another server.
pub fn client(url: &Url) -> reqwest::ClientBuilder {
    // Fails only if a provider is installed already.
    #[allow(deprecated, reason = "the other provider needs a C toolchain and CMake on some targets")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("aidd/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(30));
    if url.scheme() == "http" {
        // Reading the system's certificates takes longer than the rest of start-up.
        builder = builder.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    builder
}

/// The innermost cause, which is the one that says what happened.
pub fn cause(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |&error| error.source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}

/// What a response's headers say about trying again.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Advice {
    pub retry: Option<bool>,
    pub wait: Option<Duration>,
}

impl Advice {
    pub fn of(headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
        let number =
            |name, per_second: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok();
        let date = || {
            let then = DateTime::parse_from_rfc2822(header("retry-after")?).ok()?;
            Some((then.to_utc() - Utc::now()).to_std().unwrap_or_default())
        };
        Self {
            retry: header("x-should-retry").and_then(|value| value.parse().ok()),
            wait: number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date),
        }
    }
}

/// Reads `response` to the end of its answer, whether or not the server chose to stream it.
pub(super) async fn read(
    response: Response,
    decoder: &mut dyn Decoder,
    watch: Watch<'_>,
    record: Record<'_>,
) -> Result<(), Fault> {
    let status = response.status();
    record("status", status.as_str());
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let is_whole = !status.is_success() || kind.contains("json") || kind.contains("html");
    if !is_whole {
        return read_events(chunks(response), decoder, watch, record).await;
    }
    decoder.whole(read_json(response, record).await?, watch)
}

pub(super) async fn read_json(response: Response, record: Record<'_>) -> Result<Value, Fault> {
    let status = response.status();
    let body = chunks(response).try_collect::<Vec<Bytes>>().await.map_err(|error| broken(&error))?.concat();
    let body = String::from_utf8_lossy(&body);
    record("body", &body);
    match serde_json::from_str::<Value>(&body) {
        json if !status.is_success() => {
            Err(Fault::Stated(Complaint::new(Some(status.as_u16()), &json.unwrap_or_else(|_| body.into()))))
        }
        Ok(json) => unless_error(json),
        Err(_) => Err(Fault::outage("the response is not JSON; check the base URL")),
    }
}

pub(super) async fn read_events(
    chunks: impl Stream<Item = io::Result<Bytes>>,
    decoder: &mut dyn Decoder,
    watch: Watch<'_>,
    record: Record<'_>,
) -> Result<(), Fault> {
    // Some servers leave out the blank line after their last event.
    let mut events = pin!(SseByteStream::new(chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]))));
    let mut said_done = false;
    while let Some(event) = events.next().await {
        let data = event.map_err(|error| broken(error.source().unwrap_or(&error)))?.data.unwrap_or_default();
        let data = data.trim();
        if data.is_empty() {
            continue;
        }
        record("event", data);
        if data == "[DONE]" {
            said_done = true;
            break;
        }
        let event = serde_json::from_str(data).map_err(|_| Fault::outage("the answer broke off inside an event"))?;
        if decoder.event(unless_error(event)?, watch)? {
            return Ok(());
        }
    }
    if decoder.may_end(said_done) { Ok(()) } else { Err(Fault::outage("the answer broke off before its end")) }
}

/// Errors also come with status 200.
fn unless_error(json: Value) -> Result<Value, Fault> {
    let is_error = !json["error"].is_null() || !json[0]["error"].is_null() || json["type"] == "error";
    if is_error { Err(Fault::in_stream(&json)) } else { Ok(json) }
}

fn chunks(response: Response) -> impl Stream<Item = io::Result<Bytes>> {
    let mut total = 0;
    response.bytes_stream().map_err(|error| io::Error::other(cause(&error))).map(move |chunk| {
        total += chunk.as_ref().map_or(0, Bytes::len);
        if total > LARGEST_RESPONSE { Err(io::ErrorKind::FileTooLarge.into()) } else { chunk }
    })
}

fn broken(error: &(dyn std::error::Error + 'static)) -> Fault {
    match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::FileTooLarge) => {
            Fault::Other(Error::Rejected(format!("the response is larger than {} MiB", LARGEST_RESPONSE >> 20)))
        }
        _ => Fault::outage(format!("the answer broke off: {error}")),
    }
}
