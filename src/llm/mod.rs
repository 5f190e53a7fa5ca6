//! Model providers: one file per protocol, and prices.
