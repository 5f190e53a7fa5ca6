//! Collects tests under names that stay the same from run to run.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Reach, Tally, TestState};
use crate::text::head;

/// Tests beyond this many are counted, not named.
const MOST_NAMES: usize = 200_000;
pub const FURTHER: &str = "further tests";
const LONGEST_NAME: usize = 400;

pub struct Results {
    pub tests: BTreeMap<String, TestState>,
    pub counts: BTreeMap<String, Tally>,
    pub reach: Reach,
    dir: String,
}

impl Results {
    pub fn new(dir: &Path) -> Self {
        let dir = format!("{}/", dir.display());
        Self { tests: BTreeMap::new(), counts: BTreeMap::new(), reach: Reach::Whole, dir }
    }

    /// Records a test. Another of the same name is another test.
    pub fn add(&mut self, name: &str, state: TestState) {
        let name = self.stable(name);
        let is_full = self.is_full();
        match self.tests.get_mut(&name) {
            Some(known) => {
                let tally = self.counts.entry(name).or_insert(Tally::of(*known, 1));
                *tally = tally.plus(Tally::of(state, 1));
                *known = state.max(*known);
            }
            None if is_full => self.count(FURTHER, Tally::of(state, 1)),
            None => _ = self.tests.insert(name, state),
        }
    }

    /// Records tests that the runner does not name.
    pub fn count(&mut self, group: &str, tally: Tally) {
        if tally != Tally::default() {
            let group = if self.is_full() { FURTHER.to_owned() } else { self.stable(group) };
            let known = self.counts.entry(group).or_default();
            *known = known.plus(tally);
        }
    }

    pub fn reached(&mut self, reach: Reach) {
        self.reach = self.reach.max(reach);
    }

    fn is_full(&self) -> bool {
        self.tests.len() + self.counts.len() >= MOST_NAMES
    }

    /// Takes out the directory, and addresses such as `0x7f3a5c001e20`.
    fn stable(&self, name: &str) -> String {
        let name = if self.dir.len() > 2 { name.trim().replace(&self.dir, "") } else { name.trim().to_owned() };
        let mut parts = name.split("0x");
        let mut stable = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let rest = part.trim_start_matches(|c: char| c.is_ascii_hexdigit());
            stable.extend(["0x", if part.len() - rest.len() >= 9 { rest } else { part }]);
        }
        head(&stable, LONGEST_NAME).to_owned()
    }
}

/// The tests of one run of a runner that may mention each several times, or name their package only afterwards.
#[derive(Default)]
pub struct Batch {
    pub named: BTreeMap<String, TestState>,
    further: Tally,
}

impl Batch {
    /// The last word on a test holds.
    pub fn set(&mut self, name: &str, state: TestState) {
        let name = head(name, LONGEST_NAME);
        if self.named.len() < MOST_NAMES || self.named.contains_key(name) {
            self.named.insert(name.to_owned(), state);
        } else {
            self.further = [self.further, Tally::of(state, 1)].into_iter().sum();
        }
    }

    pub fn tally(&self) -> Tally {
        self.named.values().map(|&state| Tally::of(state, 1)).chain([self.further]).sum()
    }

    /// Moves the tests to `results`, under names that `rename` makes.
    pub fn hand_over(&mut self, results: &mut Results, rename: impl Fn(&str) -> String) {
        let Self { named, further } = std::mem::take(self);
        named.into_iter().for_each(|(name, state)| results.add(&rename(&name), state));
        results.count(FURTHER, further);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_past_the_last_name_is_counted() {
        let (mut batch, mut results) = (Batch::default(), Results::new(Path::new("")));
        (0..MOST_NAMES).for_each(|number| batch.set(&number.to_string(), TestState::Passed));
        ["0", "one more"].into_iter().for_each(|name| batch.set(name, TestState::Failed));
        batch.hand_over(&mut results, str::to_owned);
        assert_eq!((results.tests["0"], results.counts[FURTHER].failed), (TestState::Failed, 1));
    }
}
