//! Compares two runs of a check, test by test.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::report::{Reach, Report, Tally};
use super::runners::FURTHER;
use crate::event::CheckState;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// The check is newly red, and no test accounts for it. The name is its command.
    CheckFails,
    Fails,
    AddedFailing,
    Skipped,
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Regression {
    pub kind: Kind,
    pub name: String,
}

impl fmt::Display for Regression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match self.kind {
            Kind::CheckFails => write!(f, "the check `{name}` fails in a way that it did not before"),
            Kind::Fails => write!(f, "`{name}` passed before and now fails"),
            Kind::AddedFailing => write!(f, "`{name}` is a new failure"),
            Kind::Skipped => write!(f, "`{name}` passed before and is now skipped"),
            Kind::Gone => write!(f, "`{name}` passed before and no longer runs"),
        }
    }
}

/// What got worse, failures first. Tests that already failed count for nothing.
pub fn regressions(before: &Report, after: &Report) -> Vec<Regression> {
    if before.state == CheckState::Unrunnable {
        return Vec::new();
    }
    let check_fails = Regression { kind: Kind::CheckFails, name: after.command.clone() };
    let is_red = !after.state.is_green();
    if is_red && after.names().next().is_none() && before.names().next().is_some() {
        // Listing every test as gone would bury the cause.
        return vec![check_fails];
    }
    let pair = Pair::new(before, after);
    let names: BTreeSet<_> = before.names().chain(after.names()).collect();
    let mut found: Vec<_> = names.into_iter().filter_map(|name| pair.regression(name)).collect();
    let explained = found.iter().any(|regression| matches!(regression.kind, Kind::Fails | Kind::AddedFailing));
    if is_red && !explained && pair.has_new_reason() {
        found.push(check_fails);
    }
    found.sort();
    found
}

/// How many passing tests are new.
pub fn added_passing(before: &Report, after: &Report) -> usize {
    let pair = Pair::new(before, after);
    let added = |name| {
        let (old, new) = (pair.old(name), after.tally(name));
        let all = |tally: Tally| tally.passed.saturating_add(tally.failed).saturating_add(tally.skipped);
        new.passed.saturating_sub(old.passed).min(all(new).saturating_sub(all(old))) as usize
    };
    after.names().filter(|name| !pair.newly_reached(name)).map(added).sum()
}

struct Pair<'a> {
    before: &'a Report,
    after: &'a Report,
    totals: [Tally; 2],
    /// Tests that changed their file or module, both from the old name to the new and back.
    moved: BTreeMap<&'a str, &'a str>,
    /// Whether something that failed before no longer does, which can let more tests run.
    way_cleared: bool,
    old_suites: BTreeSet<&'a str>,
    /// Whether the check was red without naming its failures, so that naming them is progress.
    was_silent: bool,
}

impl<'a> Pair<'a> {
    fn new(before: &'a Report, after: &'a Report) -> Self {
        let totals = [before.total(), after.total()];
        let repaired = before.names().any(|name| after.tally(name).failed < before.tally(name).failed);
        let old_suites = before.names().map(suite).collect();
        let way_cleared = !before.state.is_green() && (repaired || totals[0].failed == 0);
        let was_silent = before.gives_no_signal() && totals[0] == Tally::default();
        Self { before, after, totals, moved: moved(before, after), way_cleared, old_suites, was_silent }
    }

    fn old(&self, name: &str) -> Tally {
        self.before.tally(self.moved.get(name).unwrap_or(&name))
    }

    fn regression(&self, name: &str) -> Option<Regression> {
        if self.moved.contains_key(name) && self.before.tests.contains_key(name) {
            return None;
        }
        let (old, new) = (self.old(name), self.after.tally(name));
        let is_group = !self.before.tests.contains_key(name) && !self.after.tests.contains_key(name);
        // Counts vanish when a file is renamed, or when the runner starts to name its tests. Names vanish when new
        // tests push them past the last that is named.
        let is_crowded = self.after.tally(FURTHER).passed > self.before.tally(FURTHER).passed;
        let regrouped =
            (is_group || is_crowded) && new == Tally::default() && self.totals[1].passed >= self.totals[0].passed;
        let (kind, count) = match (old.passed.saturating_sub(new.passed), new.failed.saturating_sub(old.failed)) {
            (0, 0) => return None,
            (0, _) if self.was_silent || self.newly_reached(name) => return None,
            (0, failing) => (Kind::AddedFailing, failing),
            (lost, 0) if new.skipped > old.skipped => (Kind::Skipped, lost),
            (_, 0) if regrouped => return None,
            (lost, 0) => (Kind::Gone, lost),
            (_, failing) => (Kind::Fails, failing),
        };
        let name = if is_group { format!("{name} ({count} of its tests)") } else { name.to_owned() };
        Some(Regression { kind, name })
    }

    /// Whether the test may have been there all along, behind an old failure.
    fn newly_reached(&self, name: &str) -> bool {
        let stopped = self.before.reach >= Reach::Partial;
        let later_command =
            self.before.command.contains("&&") && self.totals[0].failed > 0 && !self.old_suites.contains(suite(name));
        self.way_cleared && (stopped || later_command) && self.old(name) == Tally::default()
    }

    /// Whether a red check is red for something other than its old failures.
    fn has_new_reason(&self) -> bool {
        let Self { before, after, totals: [old, new], .. } = self;
        if before.state.is_green() || before.has_no_tests_yet() {
            return before.state.is_green() || !after.has_no_tests_yet();
        }
        // Some runners exit with the number of failures.
        let ends_differently = before.exit_code != after.exit_code && old.failed == new.failed && !self.way_cleared;
        let broke = after.reach == Reach::NoBuild && before.reach != Reach::NoBuild;
        old.failed > 0 && (new.failed == 0 || ends_differently || broke)
    }
}

/// The file, package or target that a test is in.
fn suite(name: &str) -> &str {
    name.split_once("::").map_or("", |(suite, _)| suite)
}

/// Pairs each test that vanished with one that appeared elsewhere under the same last name.
fn moved<'a>(before: &'a Report, after: &'a Report) -> BTreeMap<&'a str, &'a str> {
    let only_in = |one: &'a Report, other: &'a Report| {
        let names = one.tests.keys().filter(|name| !other.tests.contains_key(*name));
        names.filter_map(|name| Some((name.rsplit_once("::")?.1, name.as_str())))
    };
    let mut appeared = BTreeMap::<_, Vec<_>>::new();
    only_in(after, before).for_each(|(last, name)| appeared.entry(last).or_default().push(name));
    let pairs = only_in(before, after).rev().filter_map(|(last, old)| Some((old, appeared.get_mut(last)?.pop()?)));
    pairs.flat_map(|(old, new)| [(old, new), (new, old)]).collect()
}
