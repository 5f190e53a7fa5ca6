//! `cargo nextest run`.

use super::results::{Batch, Results};
use super::{Line, Reach, Runner, Tally, TestState, tally_in};

#[derive(Default)]
pub struct Nextest {
    running: bool,
    batch: Batch,
}

impl Runner for Nextest {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        if !self.running {
            if line.starts_with("error: no tests to run") {
                results.reached(Reach::NoTests);
            }
            self.running = line.starts_with("    Starting ") && line.contains(" across ");
            return if self.running { Line::Kept } else { Line::Foreign };
        }
        let Some((status, name)) = status_line(line) else { return Line::Kept };
        let state = match status.rsplit(' ').next().unwrap_or_default() {
            "Summary" => {
                if name.split(' ').next().is_some_and(|count| count.contains('/')) {
                    results.reached(Reach::Partial);
                }
                // A lower status level leaves out the tests that passed.
                if self.batch.tally().passed == 0 {
                    results.count("cargo nextest", Tally { failed: 0, ..tally_in(name) });
                }
                self.finish(results);
                return Line::Kept;
            }
            "PASS" | "LEAK" if status.starts_with("TRY") => TestState::Flaky,
            "PASS" | "LEAK" => TestState::Passed,
            "SKIP" => TestState::Skipped,
            "FAIL" | "TIMEOUT" | "TMT" | "ABORT" | "ABRT" | "SEGV" | "LEAK-FAIL" | "XFAIL" => TestState::Failed,
            other if other.starts_with("SIG") || other.starts_with("FAIL") => TestState::Failed,
            _ => return Line::Kept,
        };
        let name = name.strip_prefix('(').and_then(|rest| rest.split_once(") ")).map_or(name, |(_ordinal, name)| name);
        self.batch.set(name, state);
        Line::of(state)
    }

    fn finish(&mut self, results: &mut Results) {
        self.running = false;
        self.batch.hand_over(results, |name| name.replacen(' ', "::", 1));
    }
}

/// Splits `        PASS [   0.004s] rest`. The status ends in a fixed column, unlike anything that a test prints.
fn status_line(line: &str) -> Option<(&str, &str)> {
    let (status, rest) = line.split_at_checked(12)?;
    Some((status.trim(), rest.strip_prefix(" [")?.split_once("] ")?.1))
}
