//! What is set for each provider, and where: the facts behind `aidd auth status`.

use reqwest::Url;
use serde::Serialize;

use super::{Error, Providers, is_same_server, preset};
use crate::config::credentials::Key;

const CONFIG: &str = "config.toml";
const DEFAULT: &str = "default";

/// A value that is safe to show, and the variable or file that it comes from.
#[derive(Debug, Serialize)]
pub struct Sourced {
    pub value: String,
    pub source: String,
}

#[derive(Debug, Serialize)]
pub struct Sources {
    pub provider: String,
    /// Whether it is used when none is named.
    pub default: bool,
    pub key: Option<Sourced>,
    /// Whether it cannot work without a key.
    pub needs_key: bool,
    /// A stored key that is not sent, because a variable names another key or address.
    pub unused_key: Option<Sourced>,
    pub address: Sourced,
    pub model: Option<Sourced>,
}

impl Providers {
    /// Whether a key is stored for `provider` at another server than `url`.
    pub fn strands_key(&self, provider: &str, url: &str) -> bool {
        self.stored.contains_key(provider) && self.usual_url(provider).is_some_and(|usual| !is_same_server(usual, url))
    }

    /// The providers for which the user has set anything.
    pub fn set_up(&self) -> Vec<String> {
        // It reads the same variables as `openai`.
        let has_variables = |name| {
            name != "openai-responses"
                && (self.key_in_environment(name).is_some() || self.url_in_environment(name).is_some())
        };
        let mut names = Vec::from_iter(self.usual());
        let others = self.names().into_iter().filter(|name| has_variables(name) || self.configured.contains_key(*name));
        for name in others.chain(self.stored.keys().map(String::as_str)) {
            if names.iter().all(|listed| listed != name) {
                names.push(name.to_owned());
            }
        }
        names
    }

    pub fn sources(&self, provider: &str) -> Result<Sources, Error> {
        let server = self.server(provider.to_owned(), None)?;
        let own = self.configured.get(provider);
        let address_source = match preset(provider).and_then(|preset| preset.url_variable) {
            Some(variable) if self.variables.contains_key(variable) => variable,
            _ if own.is_some_and(|own| own.base_url.is_some()) => CONFIG,
            _ => DEFAULT,
        };
        let model = self.model_id(provider, server.settings.usual_model()).ok();
        let model_source =
            if own.is_some_and(|own| own.model.is_some() || own.models.mid.is_some()) { CONFIG } else { DEFAULT };
        let shown = |key: &Key| Sourced { value: key.masked(), source: key.source.clone() };
        Ok(Sources {
            provider: provider.to_owned(),
            default: self.usual().is_some_and(|name| name == provider),
            key: server.key.as_ref().map(shown),
            needs_key: server.needs_key,
            unused_key: self.stored.get(provider).filter(|&stored| server.key.as_ref() != Some(stored)).map(shown),
            address: Sourced { value: public(&server.base_url), source: address_source.into() },
            model: model.map(|value| Sourced { value, source: model_source.into() }),
        })
    }
}

/// An address without the password or query that it may hold.
pub fn public(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}
