//! The models that a provider has on offer. Asking costs no tokens.

use serde::Serialize;
use serde_json::Value;

use super::json::{list, text};
use super::{Client, Error, Options, Prices, prices};
use crate::config::providers::{Endpoint, Protocol, Providers, TIERS};

/// Servers list these beside the models that can hold a conversation.
const OTHER_KINDS: [&str; 10] =
    ["embed", "rerank", "moderation", "whisper", "transcribe", "tts", "realtime", "dall-e", "gpt-image", "sora-"];

const LONGEST_ID: usize = 200;

#[derive(Clone, Debug, Serialize)]
pub struct Catalog {
    pub provider: String,
    /// The id of the model that is used when none is named.
    pub default: Option<String>,
    /// Those with a tier first, from small to big, then the others by id.
    pub models: Vec<Offer>,
    /// Why the server gave no list. `models` then holds what aidd knows by itself.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Offer {
    /// Holds no control character.
    pub id: String,
    pub tiers: Vec<&'static str>,
    /// Dollars per million tokens.
    pub input: Option<f64>,
    pub output: Option<f64>,
    /// The context window, in tokens.
    pub context: Option<u64>,
}

impl Catalog {
    /// The server's own list, or else what is [`known`](Self::known).
    pub async fn ask(server: Endpoint, providers: &Providers, prices: &Prices) -> Self {
        let problem = match server.check_key() {
            Err(error) => error.to_string(),
            Ok(()) => match listed(server.clone()).await {
                Ok(offers) => return Self::of(&server, offers, providers, prices),
                Err(error) => error.to_string(),
            },
        };
        Self { problem: Some(problem), ..Self::known(&server, providers, prices) }
    }

    /// The provider's tiers and its maker's models in the price list, without a word to the server.
    pub fn known(server: &Endpoint, providers: &Providers, prices: &Prices) -> Self {
        let family = match server.provider.as_str() {
            "anthropic" => Some("claude-"),
            "openai" | "openai-responses" => Some("gpt-"),
            _ => None,
        };
        let priced = prices::embedded().into_keys().filter(|id| family.is_some_and(|start| id.starts_with(start)));
        let named = TIERS.into_iter().chain(server.settings.model.as_deref());
        let ids = named.filter_map(|name| providers.model_id(&server.provider, name).ok()).chain(priced);
        Self::of(server, ids.map(|id| Offer::stated(id, &Value::Null)).collect(), providers, prices)
    }

    fn of(server: &Endpoint, mut models: Vec<Offer>, providers: &Providers, prices: &Prices) -> Self {
        let id_of = |name| providers.model_id(&server.provider, name).ok();
        let tiers = TIERS.map(|tier| (tier, id_of(tier)));
        models.retain(|offer| is_printable(&offer.id));
        for offer in &mut models {
            offer.tiers.extend(tiers.iter().filter(|(_, id)| id.as_ref() == Some(&offer.id)).map(|(tier, _)| tier));
            if let Some(listing) = prices.listing(&offer.id) {
                offer.input = offer.input.or(listing.input.map(|rate| rate.0));
                offer.output = offer.output.or(listing.output.map(|rate| rate.0));
                offer.context = offer.context.or(listing.context);
            }
        }
        let rank = |offer: &Offer| TIERS.iter().position(|tier| offer.tiers.contains(tier)).unwrap_or(TIERS.len());
        models.sort_by(|one, other| (rank(one), &one.id).cmp(&(rank(other), &other.id)));
        models.dedup_by(|one, other| one.id == other.id);
        let default = id_of(server.settings.usual_model());
        Self { provider: server.provider.clone(), default, models, problem: None }
    }
}

impl Offer {
    /// What an entry of a server's list says. OpenRouter's prices are strings, per token, and negative if they vary.
    fn stated(id: String, entry: &Value) -> Self {
        let price = |field: &str| {
            let per_token = text(&entry["pricing"][field]).parse::<f64>().ok()?;
            Some((per_token * 1e12).round() / 1e6).filter(|dollars| dollars.is_finite() && *dollars >= 0.0)
        };
        let windows = ["/max_input_tokens", "/context_length", "/context_window", "/max_model_len", "/meta/n_ctx"];
        let context = windows.iter().find_map(|field| entry.pointer(field)?.as_u64().filter(|&tokens| tokens > 0));
        Self { id, tiers: Vec::new(), input: price("prompt"), output: price("completion"), context }
    }
}

/// Whether the server is there and takes the key. [`Error::Rejected`] means that it has no way to tell.
pub async fn probe(server: Endpoint) -> Result<(), Error> {
    // OpenRouter shows its list to anyone.
    let path = if server.provider == "openrouter" { "key" } else { "models" };
    client(server).fetch(path, &[], None).await.map(drop)
}

async fn listed(server: Endpoint) -> Result<Vec<Offer>, Error> {
    // Anthropic's pages hold twenty models, unless more are asked for.
    let query: &[_] = if server.protocol == Protocol::Messages { &[("limit", "1000")] } else { &[] };
    let provider = server.provider.clone();
    let body = client(server).fetch("models", query, None).await?;
    let offers = list(body.get("data").unwrap_or(&body)).iter().filter_map(|entry| {
        let id = entry["id"].as_str().filter(|id| !OTHER_KINDS.iter().any(|kind| id.contains(kind)))?;
        Some(Offer::stated(id.to_owned(), entry))
    });
    Some(Vec::from_iter(offers))
        .filter(|offers| !offers.is_empty())
        .ok_or_else(|| Error::Rejected(format!("{provider} lists no models")))
}

fn client(server: Endpoint) -> Client {
    Client::new(server, Options::default(), Prices::default())
}

fn is_printable(id: &str) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && !id.contains(['\n', '\t']) && crate::text::plain(id) == id
}
