//! Refuses a limit on cost or tokens that aidd could not enforce.

use super::Error;
use super::settings::Settings;
use crate::backend::Backend;
use crate::config::Home;
use crate::llm::{Client, Model};

/// For the built-in agent, which may also spend on its `fallback_model`.
pub fn check_client(client: &Client, settings: &Settings, home: &Home) -> Result<(), Error> {
    match client.unpriced_fallback() {
        _ if settings.max_cost.is_none() => Ok(()),
        _ if !client.has_price(client.id()) => Err(unpriced(client.id(), home, "use --max-tokens")),
        Some(model) => Err(unpriced(&format!("the fallback_model {model}"), home, "pass --no-fallbacks")),
        None => Ok(()),
    }
}

pub fn check_backend(
    backend: &dyn Backend,
    model: Option<&str>,
    settings: &Settings,
    home: &Home,
) -> Result<(), Error> {
    let (metering, name) = (backend.metering(model), backend.name());
    let no_usage = format!("{name} reports no usage; use --max-time or --max-iterations");
    if settings.max_tokens.is_some() && !metering.tokens {
        return Err(refusal("--max-tokens", &no_usage));
    }
    if settings.max_cost.is_none() || metering.cost {
        return Ok(());
    }
    Err(match model {
        _ if !metering.tokens => refusal("--max-cost", &no_usage),
        Some(model) => unpriced(model, home, "use --max-tokens"),
        None => {
            refusal("--max-cost", &format!("{name} reports no cost; name a --model with a price, or use --max-tokens"))
        }
    })
}

fn unpriced(model: &str, home: &Home, otherwise: &str) -> Error {
    let prices = home.config.join("prices.toml");
    refusal("--max-cost", &format!("{model} has no price; add it to {}, or {otherwise}", prices.display()))
}

fn refusal(flag: &str, why: &str) -> Error {
    Error::usage(format!("{flag} cannot be enforced: {why}"))
}
