//! Adds up an agent's usage from per-request figures, which repeat and grow, and from totals, which replace them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::event::{Basis, Cost, Tokens, Usage};
use crate::llm::Prices;

pub struct Ledger {
    prices: Arc<Prices>,
    settled: Usage,
    /// The latest figures of each request since then.
    open: BTreeMap<String, Usage>,
}

impl Ledger {
    pub fn new(prices: Arc<Prices>) -> Self {
        Self { prices, settled: Usage::default(), open: BTreeMap::new() }
    }

    /// `tokens` at the `reported` dollars, or else at list price. CLIs report zero for a model that they cannot price.
    pub fn price(&self, model: &str, tokens: Tokens, reported: Option<f64>) -> Usage {
        let cost = match reported.filter(|&dollars| dollars > 0.0) {
            Some(dollars) => Cost { dollars, basis: Basis::Reported },
            None if tokens.total() == 0 => Cost::default(),
            None => self.prices.cost(model, &tokens),
        };
        Usage { tokens, cost }
    }

    pub fn record(&mut self, request: &str, model: &str, tokens: Tokens, reported: Option<f64>) {
        let old = self.open.get(request).map(|usage| usage.tokens).unwrap_or_default();
        let tokens = Tokens {
            input: tokens.input.max(old.input),
            output: tokens.output.max(old.output),
            cache_read: tokens.cache_read.max(old.cache_read),
            cache_write: tokens.cache_write.max(old.cache_write),
        };
        self.open.insert(request.to_owned(), self.price(model, tokens, reported));
    }

    /// Replaces everything so far.
    pub fn settle(&mut self, total: Usage) {
        self.settled = total;
        self.open.clear();
    }

    pub fn settled(&self) -> Usage {
        self.settled
    }

    pub fn total(&self) -> Usage {
        let mut total = self.settled;
        self.open.values().for_each(|usage| total += *usage);
        total
    }
}
