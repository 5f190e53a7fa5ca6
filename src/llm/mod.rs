//! Talks to models: one file per protocol, and what their tokens cost.

mod prices;

pub use prices::Prices;
