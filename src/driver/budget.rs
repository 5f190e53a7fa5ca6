//! What the run has spent, over all its jobs, against its limits.

use std::collections::HashMap;

use super::Limits;
use crate::event::Usage;

#[derive(Default)]
pub struct Spend {
    finished: Usage,
    /// By iteration.
    live: HashMap<u64, Usage>,
}

impl Spend {
    pub fn update(&mut self, iteration: u64, usage: Usage) {
        self.live.insert(iteration, usage);
    }

    pub fn finish(&mut self, iteration: u64, usage: Usage) {
        self.live.remove(&iteration);
        self.finished += usage;
    }

    pub fn total(&self) -> Usage {
        let mut total = self.finished;
        self.live.values().for_each(|usage| total += *usage);
        total
    }

    /// The limit that has been reached, as a sentence.
    pub fn exceeded(&self, limits: &Limits) -> Option<String> {
        let total = self.total();
        let dollars = limits.dollars.filter(|&limit| total.cost.dollars >= limit);
        let tokens = limits.tokens.filter(|&limit| total.tokens.total() >= limit);
        dollars
            .map(|limit| format!("Stopped at --max-cost {limit}."))
            .or(tokens.map(|limit| format!("Stopped at --max-tokens {limit}.")))
    }
}
