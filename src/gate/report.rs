//! What a run of a check showed.

use std::collections::BTreeMap;
use std::iter::Sum;

use serde::{Deserialize, Serialize};

use crate::event::CheckState;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestState {
    Passed,
    /// Passed in only one of two runs.
    Flaky,
    Skipped,
    Failed,
}

/// How many tests under one name ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: u32,
    pub skipped: u32,
    pub failed: u32,
}

impl Tally {
    pub(super) fn of(state: TestState, count: u32) -> Self {
        match state {
            TestState::Passed | TestState::Flaky => Self { passed: count, ..Self::default() },
            TestState::Skipped => Self { skipped: count, ..Self::default() },
            TestState::Failed => Self { failed: count, ..Self::default() },
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            skipped: self.skipped.saturating_add(other.skipped),
            failed: self.failed.saturating_add(other.failed),
        }
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), Self::plus)
    }
}

/// How far the runner got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    #[default]
    Whole,
    /// It found no tests, or the check names a file that the project does not have yet.
    NoTests,
    /// A failure kept some tests from running.
    Partial,
    /// The code did not compile.
    NoBuild,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub command: String,
    pub state: CheckState,
    /// Tests that share a name have the worst of their states.
    pub tests: BTreeMap<String, TestState>,
    /// Names that several tests share, and files or runners whose tests were counted but not named.
    pub counts: BTreeMap<String, Tally>,
    /// A bounded part of the output, chosen to explain a failure.
    pub output: String,
    pub seconds: f64,
    pub timed_out: bool,
    pub exit_code: Option<i32>,
    pub reach: Reach,
}

impl Report {
    /// Whether the check is red in a way that would hide any further damage.
    ///
    /// One that has nothing to run yet hides nothing, since any other way of being red is a regression.
    pub fn gives_no_signal(&self) -> bool {
        let total = self.total();
        let nothing_ran = total.passed == 0 && self.reach >= Reach::Partial;
        !self.state.is_green() && !self.has_no_tests_yet() && (total.failed == 0 || nothing_ran)
    }

    pub fn is_unrunnable(&self) -> bool {
        self.state == CheckState::Unrunnable
    }

    /// Whether nothing can be judged against it.
    pub fn is_unusable(&self) -> bool {
        self.is_unrunnable() || self.gives_no_signal()
    }

    pub fn has_no_tests_yet(&self) -> bool {
        self.reach == Reach::NoTests && self.total() == Tally::default()
    }

    /// All tests, named or not.
    pub fn total(&self) -> Tally {
        self.names().map(|name| self.tally(name)).sum()
    }

    /// The names of tests, then those of groups that were only counted.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let groups = self.counts.keys().filter(|name| !self.tests.contains_key(*name));
        self.tests.keys().chain(groups).map(String::as_str)
    }

    pub(super) fn tally(&self, name: &str) -> Tally {
        let single = || self.tests.get(name).map(|&state| Tally::of(state, 1));
        self.counts.get(name).copied().or_else(single).unwrap_or_default()
    }

    /// The verdict of two runs, in which whatever passed once counts as passing.
    pub(super) fn with_retry(self, mut retry: Self) -> Self {
        if retry.timed_out || retry.state == CheckState::Unrunnable {
            return self;
        }
        let first_failed = self.total().failed > 0;
        if retry.state == CheckState::Passed && self.state != CheckState::Passed {
            retry.state = CheckState::Flaky;
            retry.output = self.output;
        }
        let tests_failed_twice = first_failed && retry.total().failed > 0;
        for (name, first) in self.tests {
            match (first, retry.tests.get(&name)) {
                (TestState::Passed, Some(TestState::Failed) | None) | (TestState::Failed, Some(TestState::Passed)) => {
                    retry.tests.insert(name, TestState::Flaky);
                }
                _ => {}
            }
        }
        for (name, first) in self.counts {
            let second = retry.counts.entry(name).or_default();
            (second.passed, second.failed) = (second.passed.max(first.passed), second.failed.min(first.failed));
        }
        // Different tests failed in each run, and none in both.
        if tests_failed_twice && retry.total().failed == 0 && retry.reach == Reach::Whole {
            retry.state = CheckState::Flaky;
        }
        retry
    }
}
