//! Collects tests under names that stay the same from run to run.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Reach, Tally, TestState};
use crate::text::head;

/// Tests beyond this many are counted, not named.
const MOST_NAMES: usize = 200_000;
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
            None if is_full => self.count("further tests", Tally::of(state, 1)),
            None => _ = self.tests.insert(name, state),
        }
    }

    /// Records tests that the runner does not name.
    pub fn count(&mut self, group: &str, tally: Tally) {
        if tally != Tally::default() {
            let group = if self.is_full() { "further tests".to_owned() } else { self.stable(group) };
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
pub struct Batch(pub BTreeMap<String, TestState>);

impl Batch {
    /// The last word on a test holds.
    pub fn set(&mut self, name: &str, state: TestState) {
        if self.0.len() < MOST_NAMES {
            self.0.insert(head(name, LONGEST_NAME).to_owned(), state);
        }
    }

    pub fn tally(&self) -> Tally {
        self.0.values().map(|&state| Tally::of(state, 1)).sum()
    }

    /// Moves the tests to `results`, under names that `rename` makes.
    pub fn hand_over(&mut self, results: &mut Results, rename: impl Fn(&str) -> String) {
        std::mem::take(&mut self.0).into_iter().for_each(|(name, state)| results.add(&rename(&name), state));
    }
}
