//! Adds up an agent's usage from per-request figures, which repeat and grow, and from totals, which replace them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::event::{Basis, Cost, Tokens, Usage};
use crate::llm::Prices;

#[derive(Default)]
pub struct Ledger {
    prices: Arc<Prices>,
    settled: Usage,
    /// The latest figures of each request since then.
    open: HashMap<String, Usage>,
    /// Their sum, kept up to date because it is read after every message.
    open_tokens: Tokens,
    open_dollars: f64,
    /// The requests by the basis of their cost, since the least certain one decides.
    by_basis: BTreeSet<(Basis, String)>,
}

impl Ledger {
    pub fn new(prices: Arc<Prices>) -> Self {
        Self { prices, ..Self::default() }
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
        let old = self.open.get(request).copied().unwrap_or_default();
        let growth = Tokens {
            input: tokens.input.saturating_sub(old.tokens.input),
            output: tokens.output.saturating_sub(old.tokens.output),
            cache_read: tokens.cache_read.saturating_sub(old.tokens.cache_read),
            cache_write: tokens.cache_write.saturating_sub(old.tokens.cache_write),
        };
        let mut tokens = old.tokens;
        tokens += growth;
        let new = self.price(model, tokens, reported);
        self.open_tokens += growth;
        self.open_dollars = (self.open_dollars + (new.cost.dollars - old.cost.dollars)).max(0.0);
        self.by_basis.remove(&(old.cost.basis, request.to_owned()));
        self.by_basis.insert((new.cost.basis, request.to_owned()));
        self.open.insert(request.to_owned(), new);
    }

    /// Replaces everything so far.
    pub fn settle(&mut self, total: Usage) {
        *self = Self { settled: total, ..Self::new(self.prices.clone()) };
    }

    pub fn settled(&self) -> Usage {
        self.settled
    }

    pub fn total(&self) -> Usage {
        let basis = self.by_basis.last().map_or(Basis::Reported, |(basis, _)| *basis);
        let mut total = self.settled;
        total += Usage { tokens: self.open_tokens, cost: Cost { dollars: self.open_dollars, basis } };
        total
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_figure_replaces_an_earlier_one_of_the_same_request() {
        let mut ledger = Ledger::default();
        let output = |output| Tokens { output, ..Tokens::default() };
        ledger.record("a", "unlisted", output(5), None);
        ledger.record("b", "unlisted", output(7), Some(0.25));
        assert_eq!(ledger.total(), Usage { tokens: output(12), cost: Cost { dollars: 0.25, basis: Basis::Unknown } });
        ledger.record("a", "unlisted", output(9), Some(0.5));
        ledger.record("b", "unlisted", output(0), Some(0.25));
        assert_eq!(ledger.total(), Usage { tokens: output(16), cost: Cost { dollars: 0.75, basis: Basis::Reported } });
        ledger.settle(Usage::default());
        assert_eq!(ledger.total(), Usage::default());
    }
}
