//! What models cost, and how much they can read.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;

use crate::config::{self, Home, Layer};
use crate::event::{Basis, Cost, Tokens};

type Table = HashMap<String, Listing>;

static EMBEDDED: LazyLock<Table> = LazyLock::new(|| normalised(embedded()));

/// The embedded list, under the ids that providers use.
pub(super) fn embedded() -> Table {
    toml::from_str(include_str!("prices.toml")).expect("the embedded prices are valid")
}

/// One model's line in the price list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// Dollars per million tokens. A cache rate that is not given is the input rate.
    pub input: Option<Rate>,
    pub output: Option<Rate>,
    cache_read: Option<Rate>,
    cache_write: Option<Rate>,
    /// The context window, in tokens.
    pub context: Option<u64>,
    long: Option<Long>,
    /// An older Claude model, which takes a thinking budget instead of an effort.
    #[serde(default)]
    pub thinking_budget: bool,
}

/// The factors on a request that reads more than `above` tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Long {
    above: u64,
    input: Rate,
    output: Rate,
}

/// A number that cannot make spending shrink or vanish.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Rate(pub f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        if value.is_finite() && value >= 0.0 { Ok(Self(value)) } else { Err("a price is a number, zero or more") }
    }
}

impl Listing {
    fn cost(&self, tokens: &Tokens, long: Option<Long>) -> Option<Cost> {
        let (input, output) = (self.input?, self.output?);
        let price = |count: u64, rate: Option<Rate>| count as f64 * rate.unwrap_or(input).0 / 1e6;
        let read = price(tokens.input, None)
            + price(tokens.cache_read, self.cache_read)
            + price(tokens.cache_write, self.cache_write);
        let (on_read, on_written) = long.map_or((1.0, 1.0), |long| (long.input.0, long.output.0));
        let dollars = read * on_read + price(tokens.output, Some(output)) * on_written;
        Some(Cost { dollars, basis: Basis::Estimated })
    }
}

/// The user's price list over the embedded one, which is parsed on first use.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    overrides: Arc<Table>,
}

impl Prices {
    pub fn load(home: &Home) -> Result<Self, config::Error> {
        Self::over(&Layer::read(home.config.join("prices.toml"))?)
    }

    fn over(file: &Layer) -> Result<Self, config::Error> {
        Ok(Self { overrides: Arc::new(normalised(file.parse()?)) })
    }

    /// The cost of tokens summed over any number of requests, so without the surcharge on long ones.
    pub fn cost(&self, model: &str, tokens: &Tokens) -> Cost {
        self.listing(model).and_then(|listing| listing.cost(tokens, None)).unwrap_or(Cost::UNKNOWN)
    }

    pub fn covers(&self, model: &str) -> bool {
        self.cost(model, &Tokens::default()).basis != Basis::Unknown
    }

    /// The cost of one request.
    pub fn request_cost(&self, model: &str, tokens: &Tokens) -> Cost {
        let read = tokens.total() - tokens.output;
        let cost = |listing: &Listing| listing.cost(tokens, listing.long.filter(|long| read > long.above));
        self.listing(model).and_then(cost).unwrap_or(Cost::UNKNOWN)
    }

    /// Finds `model` as it is, or without its `provider/` prefixes and its date. A similar name is no match.
    pub fn listing(&self, model: &str) -> Option<&Listing> {
        let model = normalise(model);
        let tails = std::iter::successors(Some(model.as_str()), |name| Some(name.split_once('/')?.1));
        // `claude-sonnet-4-20250514` is listed as `claude-sonnet-4-0`.
        let forms = |name: &str| [name.to_owned(), undated(name).to_owned(), format!("{}-0", undated(name))];
        let names = Vec::from_iter(tails.flat_map(forms));
        let of_user = names.iter().find_map(|name| self.overrides.get(name));
        of_user.or_else(|| names.iter().find_map(|name| EMBEDDED.get(name)))
    }
}

/// Routers write `claude-sonnet-4.5` for `claude-sonnet-4-5`, and Claude Code adds `[1m]`.
fn normalise(model: &str) -> String {
    model.trim().to_ascii_lowercase().trim_end_matches("[1m]").replace(['.', '@'], "-")
}

fn normalised(table: Table) -> Table {
    table.into_iter().map(|(model, listing)| (normalise(&model), listing)).collect()
}

fn undated(model: &str) -> &str {
    let without = |shape: &str| {
        let (name, end) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let fits = |(want, got): (u8, u8)| want == got || want == b'#' && got.is_ascii_digit();
        shape.bytes().zip(end.bytes()).all(fits).then_some(name)
    };
    ["-########", "-####-##-##", "-latest"].into_iter().find_map(without).unwrap_or(model)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLION_EACH: Tokens =
        Tokens { input: 1_000_000, output: 1_000_000, cache_read: 1_000_000, cache_write: 1_000_000 };

    fn over(text: &str) -> Result<Prices, config::Error> {
        Prices::over(&Layer { path: "prices.toml".into(), text: text.into() })
    }

    #[test]
    fn prefixes_dates_and_case_do_not_matter() {
        for model in ["claude-haiku-4-5", "openrouter/anthropic/Claude-Haiku-4.5", "claude-haiku-4-5-20251001[1m]"] {
            assert_eq!(Prices::default().cost(model, &MILLION_EACH).to_string(), "$7.35 estimated", "{model}");
        }
        assert!(Prices::default().listing("claude-sonnet-4-20250514").unwrap().thinking_budget);
        assert_eq!(Prices::default().cost("gpt-5-2025-08-07", &MILLION_EACH).basis, Basis::Estimated);
    }

    #[test]
    fn a_similar_name_is_unknown() {
        for model in ["", "é", "claude-opus-5-9", "gpt-5-ultra"] {
            assert_eq!(Prices::default().cost(model, &MILLION_EACH), Cost::UNKNOWN, "{model}");
        }
    }

    #[test]
    fn only_a_single_long_request_pays_the_surcharge() {
        let prices = over("m = { input = 1, output = 2, long = { above = 100, input = 2, output = 1.5 } }").unwrap();
        assert_eq!(prices.cost("m", &MILLION_EACH).dollars, 5.0);
        assert_eq!(prices.request_cost("m", &MILLION_EACH).dollars, 9.0);
    }

    #[test]
    fn the_users_list_wins_and_is_checked() {
        let prices = over("gpt-5 = { input = 0, output = 1 }\nlocal = { context = 4096 }").unwrap();
        assert_eq!(prices.cost("openai/gpt-5", &MILLION_EACH).dollars, 1.0);
        assert_eq!(prices.cost("local", &MILLION_EACH), Cost::UNKNOWN);
        assert!(over("m = { input = -1, output = 1 }").is_err());
        assert!(over("m = { inptu = 1 }").is_err());
    }
}
