//! Reports what a request used, however it ends: one that fails or is broken off is paid for too.

use std::cell::Cell;

use super::protocol::{Bill, Decoder};
use super::{History, Prices, Progress, Watch};
use crate::event::{Basis, Cost, Tokens, Usage};

pub(super) struct Meter<'a> {
    model: &'a str,
    prices: &'a Prices,
    history: &'a History,
    watch: Watch<'a>,
    /// The output so far, for a server that does not get to state it.
    written: Cell<u64>,
}

impl<'a> Meter<'a> {
    pub fn new(model: &'a str, prices: &'a Prices, history: &'a History, watch: Watch<'a>) -> Self {
        Self { model, prices, history, watch, written: Cell::new(0) }
    }

    /// Counts a piece of the answer on its way to the watcher.
    pub fn pass(&self, progress: Progress) {
        let bytes = if let Progress::Text(piece) | Progress::Thinking(piece) = progress { piece.len() } else { 1 };
        self.written.update(|written| written + bytes.div_ceil(4) as u64);
        (self.watch)(progress);
    }

    pub fn around(&'a self, decoder: Box<dyn Decoder>) -> Reading<'a> {
        Reading { meter: self, decoder: Some(decoder) }
    }

    /// Returns the tokens of the model that wrote last.
    fn report(&self, mut bills: Vec<Bill>, is_complete: bool) -> Tokens {
        let written = self.written.get();
        bills.retain(|bill| bill.tokens.total() > 0);
        match bills.last_mut() {
            Some(last) if !is_complete => last.tokens.output = last.tokens.output.max(written),
            None if is_complete || written > 0 => {
                let tokens = Tokens { input: self.history.estimated_tokens(), output: written, ..Tokens::default() };
                bills.push(Bill { tokens, ..Bill::default() });
            }
            _ => {}
        }
        for Bill { model, tokens, dollars } in &bills {
            // A substitute that has no price counts as the model that was asked, so that a limit still holds.
            let model = model.as_deref().filter(|model| self.prices.listing(model).is_some()).unwrap_or(self.model);
            let listed = || self.prices.request_cost(model, tokens);
            let cost = dollars.map_or_else(listed, |dollars| Cost { dollars, basis: Basis::Reported });
            (self.watch)(Progress::Spent(Usage { tokens: *tokens, cost }));
        }
        bills.last().map(|bill| bill.tokens).unwrap_or_default()
    }
}

/// An answer that is being read. Its use is reported when it is complete or dropped.
pub(super) struct Reading<'a> {
    meter: &'a Meter<'a>,
    decoder: Option<Box<dyn Decoder>>,
}

impl Reading<'_> {
    pub fn decoder(&mut self) -> &mut dyn Decoder {
        self.decoder.as_deref_mut().expect("only `complete` takes the decoder")
    }

    pub fn complete(mut self) -> (Box<dyn Decoder>, Tokens) {
        let decoder = self.decoder.take().expect("only `complete` takes the decoder");
        let tokens = self.meter.report(decoder.bills(), true);
        (decoder, tokens)
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        if let Some(decoder) = &self.decoder {
            self.meter.report(decoder.bills(), false);
        }
    }
}
