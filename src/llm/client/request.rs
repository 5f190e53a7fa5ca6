//! The address, headers and body of a request.

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::Client;
use crate::config::providers::{self, Endpoint};
use crate::llm::json::list;
use crate::llm::protocol::{Ask, Protocol};
use crate::llm::{Error, History, Model, chat, messages, responses};

impl Client {
    pub(super) fn protocol(&self) -> &'static dyn Protocol {
        match self.endpoint.protocol {
            providers::Protocol::Messages => &messages::Messages,
            providers::Protocol::Responses => &responses::Responses,
            providers::Protocol::Chat => &chat::Chat,
        }
    }

    /// Who wrote a turn, and so can be given it back as it came.
    pub(super) fn origin(&self) -> String {
        format!("{} {} {}", self.protocol().path(), self.endpoint.provider, self.endpoint.model)
    }

    /// The request without its conversation, and the text of the whole.
    pub(super) fn request(&self, history: &History) -> (Value, String) {
        let (protocol, settings) = (self.protocol(), &self.endpoint.settings);
        let ask = Ask {
            model: self.id(),
            settings,
            effort: self.options.effort,
            show_thinking: !self.options.hide_thinking,
            fallbacks: !self.options.no_fallbacks,
            stream: !self.options.no_stream,
            thinking_budget: self.speaks_messages() && self.takes_thinking_budget(),
        };
        let Value::Object(mut head) = protocol.request(&ask, history) else { unreachable!("a request is an object") };
        let opening = head.shift_remove(protocol.history_field()).unwrap_or_default();
        head.extend(settings.extra_body.clone());
        settings.omit.iter().for_each(|field| remove(&mut head, field));
        if history.tools().is_empty() {
            remove(&mut head, "tools");
        }
        let head = Value::Object(head);
        // The conversation is text already, so it is spliced in before the closing brace.
        let mut body = head.to_string();
        body.pop();
        body.push_str(&format!(",\"{}\":[", protocol.history_field()));
        list(&opening).iter().for_each(|entry| body.push_str(&format!("{entry},")));
        history.write(&self.origin(), |message| protocol.encode(message), &mut body);
        body.push_str("]}");
        (head, body)
    }

    /// Anthropic's base URLs stop before `/v1` and OpenAI's after it. People mix the two up, so both work.
    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.endpoint.base_url.clone();
        let base =
            url.path().trim_end_matches('/').trim_end_matches(self.protocol().path()).trim_end_matches('/').to_owned();
        let version = if base.is_empty() || self.speaks_messages() && !base.ends_with("/v1") { "/v1" } else { "" };
        url.set_path(&format!("{base}{version}/{path}"));
        url
    }

    pub(super) fn headers(&self, head: &Value) -> Result<HeaderMap, Error> {
        let Endpoint { key, settings, .. } = &self.endpoint;
        let mut wanted = vec![("content-type", "application/json".to_owned())];
        if self.speaks_messages() {
            wanted.push(("anthropic-version", messages::VERSION.into()));
            wanted.extend(head.get("fallbacks").map(|_| ("anthropic-beta", messages::FALLBACK_BETA.into())));
        }
        wanted.extend(key.as_ref().map(|key| match self.speaks_messages() && !settings.bearer {
            true => ("x-api-key", key.secret.clone()),
            false => ("authorization", format!("Bearer {}", key.secret)),
        }));
        wanted.extend(settings.headers.iter().map(|(name, value)| (name.as_str(), value.clone())));
        let mut headers = HeaderMap::new();
        for (name, value) in wanted {
            let (Ok(parsed), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
                return Err(Error::Permanent(format!(
                    "the {name} header cannot be sent; look for a stray character in the key or in `headers`"
                )));
            };
            value.set_sensitive(true);
            headers.insert(parsed, value);
        }
        Ok(headers)
    }

    fn speaks_messages(&self) -> bool {
        self.endpoint.protocol == providers::Protocol::Messages
    }

    fn takes_thinking_budget(&self) -> bool {
        self.prices.listing(self.id()).map_or(self.id().contains("claude-3"), |model| model.thinking_budget)
    }
}

/// Removes a field such as `store` or `reasoning.summary`, and an object that this leaves empty.
fn remove(object: &mut Map<String, Value>, path: &str) {
    let (field, rest) = path.split_once('.').unwrap_or((path, ""));
    if let (Some(Value::Object(inner)), false) = (object.get_mut(field), rest.is_empty()) {
        remove(inner, rest);
        if !inner.is_empty() {
            return;
        }
    }
    object.shift_remove(field);
}
