//! The spec reporter of `node --test`, and the totals of Jest, Vitest and Mocha.
//!
//! Those three list passing tests only in some runs, such as when there is one file, so their names are of no use.

use super::results::Results;
use super::{Line, Nesting, Reach, Runner, TestState, is_number, split_timing, tally_in};

#[derive(Default)]
pub struct JavaScript {
    nesting: Nesting,
    /// Whether node is listing its failures again.
    repeating: bool,
}

impl Runner for JavaScript {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        let goes_on = indent > 0 || line.is_empty() || line.starts_with(['✖', '⚠']) || line.starts_with("test at ");
        self.repeating = line == "✖ failing tests:" || (self.repeating && goes_on);
        if self.repeating {
            return Line::Kept;
        }
        let Some((first, rest)) = text.split_once(' ') else { return Line::Foreign };
        let state = match first {
            "✔" => TestState::Passed,
            "✖" => TestState::Failed,
            "﹣" | "⚠" => TestState::Skipped,
            "▶" => {
                self.nesting.open(indent, rest);
                return Line::Routine;
            }
            _ => {
                read_totals(first, rest, results);
                return Line::Foreign;
            }
        };

        let (rest, state) = rest.rfind("ms) # ").map_or((rest, state), |at| (&rest[..at + 3], TestState::Skipped));
        // Mocha has the same marks, with whole milliseconds on slow tests only.
        match split_timing(rest).filter(|(_, time)| time.contains('.')) {
            Some((name, _)) => {
                results.add(&self.nesting.close(indent, name), state);
                Line::of(state)
            }
            None => Line::Foreign,
        }
    }
}

fn read_totals(first: &str, rest: &str, results: &mut Results) {
    match first {
        "Tests:" if rest.ends_with(" total") => results.count("Jest", tally_in(rest)),
        "Tests" if rest.ends_with(')') => results.count("Vitest", tally_in(rest)),
        // A file that cannot be loaded is in no count of tests.
        "Test" if rest.starts_with("Suites: ") || rest.starts_with("Files ") => {
            results.count("test files", super::Tally::of(TestState::Failed, tally_in(rest).failed));
        }
        "No" if rest.starts_with("tests found") || rest.starts_with("test files found") => {
            results.reached(Reach::NoTests)
        }
        _ if is_number(first) && (rest.starts_with("passing (") || rest == "failing" || rest == "pending") => {
            results.count("Mocha", tally_in(&format!("{first} {rest}")));
        }
        _ => {}
    }
}
