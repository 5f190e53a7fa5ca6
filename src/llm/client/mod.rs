//! A model behind HTTP: sends requests, retries them, and accounts for each.

mod request;

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::future::LocalBoxFuture;
use reqwest::Url;
use serde_json::Value;
use serde_json::value::to_raw_value;

use super::http::{self, Advice};
use super::meter::Meter;
use super::protocol::Fault;
use super::{Answer, Complaint, Error, History, Model, Options, Prices, Progress, Turn, Watch};
use crate::config::providers::{self, Endpoint};
use crate::event::Tokens;

const RETRIES: u32 = 5;
const IDLE_SECONDS: u64 = 300;
const FETCH_TIMEOUT: Duration = Duration::from_secs(15);

/// A longer wait is left to the caller, who may have something better to do.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Fields that a conversation can do without, each with the word by which a server objects to it.
const DISPENSABLE: [(&str, &str); 5] = [
    ("fallbacks", "fallback"),
    ("cache_control", "cache_control"),
    ("stream_options", "stream_options"),
    ("prompt_cache_key", "prompt_cache_key"),
    ("reasoning.summary", "reasoning"),
];

pub struct Client {
    endpoint: Endpoint,
    options: Options,
    prices: Prices,
    /// Built for the first request.
    http: Option<reqwest::Client>,
}

impl Client {
    pub fn new(endpoint: Endpoint, options: Options, prices: Prices) -> Self {
        Self { endpoint, options, prices, http: None }
    }

    async fn answer_with_retries(&mut self, history: &History, watch: Watch<'_>) -> Result<Answer, Error> {
        let mut retries = 0;
        loop {
            let mut advice = Advice::default();
            let (head, body) = self.request(history);
            let error = match self.attempt(history, &head, body, watch, &mut advice).await {
                Ok(answer) => return Ok(answer),
                Err(Fault::Other(error)) => error,
                Err(Fault::Stated(complaint)) => match dispensable(&complaint, &head) {
                    Some(field) => {
                        self.endpoint.settings.omit.push(field.into());
                        watch(Progress::Notice(&format!("The server refuses `{field}`; going on without it.")));
                        continue;
                    }
                    None => complaint.classify(self.provider(), &self.key_remedy()),
                },
            };
            let error = error.map_text(|text| self.without_key(text));
            let is_transient = matches!(error, Error::Limited { .. } | Error::Outage(_));
            let may_retry =
                advice.retry.unwrap_or(is_transient) && !matches!(error, Error::Permanent(_) | Error::Overflow(_));
            let wait = advice.wait.unwrap_or_else(|| backoff(retries));
            let allowed = self.endpoint.settings.retries.unwrap_or(RETRIES);
            if may_retry && retries < allowed && wait <= LONGEST_WAIT {
                retries += 1;
                let seconds = wait.as_secs_f64();
                watch(Progress::Notice(&format!("{error}; retry {retries} of {allowed} in {seconds:.1} s.")));
                tokio::time::sleep(wait).await;
            } else if is_transient && let Some(fallback) = self.fallback().map(str::to_owned) {
                watch(Progress::Notice(&format!("{error}; going on with {fallback}.")));
                (self.endpoint.model, retries) = (fallback, 0);
            } else {
                return Err(with_reset(error, advice.wait));
            }
        }
    }

    fn fallback(&self) -> Option<&str> {
        let fallback = self.endpoint.settings.fallback_model.as_deref();
        fallback.filter(|&model| !self.options.no_fallbacks && model != self.id())
    }

    pub fn has_price(&self, model: &str) -> bool {
        // OpenRouter states the cost of each answer.
        self.provider() == "openrouter" || self.prices.covers(model)
    }

    pub fn unpriced_fallback(&self) -> Option<&str> {
        self.fallback().filter(|model| !self.has_price(model))
    }

    async fn attempt(
        &mut self,
        history: &History,
        head: &Value,
        body: String,
        watch: Watch<'_>,
        advice: &mut Advice,
    ) -> Result<Answer, Fault> {
        let (url, headers) = (self.url(self.protocol().path()), self.headers(head).map_err(Fault::Other)?);
        let http = self.http(&url).map_err(Fault::Other)?;
        let record = |kind: &str, text: &str| {
            if let Some(trace) = &self.options.trace {
                trace.record(kind, &self.without_key(text));
            }
        };
        record("request", &body);
        let response = self.send(http.post(url).headers(headers).body(body)).await?;
        *advice = Advice::of(response.headers());

        let meter = Meter::new(self.id(), &self.prices, history, watch);
        let mut reading = meter.around(self.protocol().decoder());
        let shown = |progress: Progress| match progress {
            Progress::Text("") | Progress::Thinking("") => {}
            Progress::Thinking(_) if self.options.hide_thinking => meter.pass(Progress::Writing),
            _ => meter.pass(progress),
        };
        http::read(response, reading.decoder(), &shown, &record).await?;
        let (decoder, tokens) = reading.complete();
        let decoded = decoder.finish(history.messages().len()).map_err(Fault::Other)?;
        self.check_context(history, &tokens).map_err(Fault::Other)?;
        if let Some(substitute) = decoded.substitute {
            watch(Progress::Notice(&format!("{} declined, and {substitute} answered in its place.", self.id())));
        }
        let native = decoded.native.iter().filter_map(|entry| to_raw_value(entry).ok()).collect();
        let turn = Turn { text: decoded.text, calls: decoded.calls, origin: self.origin(), native };
        Ok(Answer { turn, stop: decoded.stop, context: tokens.total() })
    }

    /// Asks the server for something other than an answer, once. It posts `body`, if there is one.
    pub async fn fetch(&mut self, path: &str, query: &[(&str, &str)], body: Option<Value>) -> Result<Value, Error> {
        let mut url = self.url(path);
        query.iter().for_each(|(name, value)| _ = url.query_pairs_mut().append_pair(name, value));
        let http = self.http(&url)?;
        let request = body.map_or_else(|| http.get(url.clone()), |body| http.post(url.clone()).json(&body));
        let request = request.headers(self.headers(&Value::Null)?).timeout(FETCH_TIMEOUT);
        let error = match async { http::read_json(self.send(request).await?, &|_, _| {}).await }.await {
            Ok(json) => return Ok(json),
            Err(Fault::Stated(complaint)) if complaint.is_unknown_path() => {
                Error::Rejected(format!("{} does not serve {}", self.provider(), url.path()))
            }
            Err(Fault::Stated(complaint)) => complaint.classify(self.provider(), &self.key_remedy()),
            Err(Fault::Other(error)) => error,
        };
        Err(error.map_text(|text| self.without_key(text)))
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<reqwest::Response, Fault> {
        request.send().await.map_err(|error| {
            let server = self.endpoint.base_url.origin().ascii_serialization();
            Fault::outage(format!("cannot reach {server}: {}", http::cause(&error.without_url())))
        })
    }

    fn http(&mut self, url: &Url) -> Result<reqwest::Client, Error> {
        if let Some(http) = &self.http {
            return Ok(http.clone());
        }
        // An answer that is not streamed is silent until it is complete.
        let idle = IDLE_SECONDS * if self.options.no_stream { 3 } else { 1 };
        let idle = Duration::from_secs(self.endpoint.settings.idle_seconds.map_or(idle, u64::from));
        let unusable = |error| {
            Error::Permanent(format!(
                "cannot set up HTTPS: {}; install the system's CA certificates",
                http::cause(&error)
            ))
        };
        Ok(self.http.insert(http::client(url).read_timeout(idle).build().map_err(unusable)?).clone())
    }

    /// Ollama cuts a prompt down to its context size, a power of two, and says nothing.
    fn check_context(&self, history: &History, tokens: &Tokens) -> Result<(), Error> {
        let (read, sent) = (tokens.total() - tokens.output, history.estimated_tokens());
        let fills = |size: u64| read.abs_diff(size) <= size / 128;
        let is_chat = self.endpoint.protocol == providers::Protocol::Chat;
        if is_chat && sent / 2 > read && [2048, 4096, 8192, 16384, 32768].into_iter().any(fills) {
            return Err(Error::context_too_small(&format!("{} read {read} of about {sent} tokens", self.provider())));
        }
        Ok(())
    }

    fn key_remedy(&self) -> String {
        match (&self.endpoint.key, &self.endpoint.key_variable) {
            (Some(key), _) => format!("put a valid key in {}", key.source),
            (None, Some(variable)) => format!("no key was sent, so set {variable}"),
            (None, None) => {
                format!("no key was sent, so set api_key_env in [providers.{}] of your config.toml", self.provider())
            }
        }
    }

    /// Some servers repeat the key in their complaint about it. A short one is a placeholder, and may be a common word.
    fn without_key(&self, text: &str) -> String {
        let key = self.endpoint.key.as_ref().filter(|key| key.secret.len() >= 8);
        key.map_or_else(|| text.to_owned(), |key| text.replace(&key.secret, "[masked key]"))
    }
}

impl Model for Client {
    fn provider(&self) -> &str {
        &self.endpoint.provider
    }

    fn id(&self) -> &str {
        &self.endpoint.model
    }

    fn context_window(&self) -> Option<u64> {
        self.endpoint.settings.context_window.map(u64::from).or_else(|| self.prices.listing(self.id())?.context)
    }

    fn answer<'a>(&'a mut self, history: &'a History, watch: Watch<'a>) -> LocalBoxFuture<'a, Result<Answer, Error>> {
        Box::pin(self.answer_with_retries(history, watch))
    }
}

/// The field of a request to which the server objects, if it can be left out.
fn dispensable(complaint: &Complaint, request: &Value) -> Option<&'static str> {
    let was_sent = |field: &str| request.pointer(&format!("/{}", field.replace('.', "/"))).is_some();
    DISPENSABLE.into_iter().find(|(field, word)| complaint.is_about(word) && was_sent(field)).map(|(field, _)| field)
}

/// From half a second to eight, less up to a quarter so that parallel jobs drift apart.
fn backoff(retries: u32) -> Duration {
    Duration::from_millis(500 << retries.min(4)).mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// An outage with a stated, distant end is waited out like a limit.
fn with_reset(error: Error, wait: Option<Duration>) -> Error {
    let resets_at = wait.and_then(|wait| Utc::now().checked_add_signed(TimeDelta::from_std(wait).ok()?));
    match error {
        Error::Limited { message, .. } => Error::Limited { message, resets_at },
        Error::Outage(message) if wait > Some(LONGEST_WAIT) => Error::Limited { message, resets_at },
        other => other,
    }
}
