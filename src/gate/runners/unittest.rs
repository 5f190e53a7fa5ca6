//! Python's unittest.

use super::results::{Batch, Results};
use super::{Line, Reach, Runner, Tally, TestState};

#[derive(Default)]
pub struct Unittest {
    batch: Batch,
    /// A test whose verdict comes on a later line, after its docstring or its output.
    pending: Option<String>,
    /// The count from `Ran 3 tests`, until the closing line.
    ran: Option<u32>,
}

impl Runner for Unittest {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        if let Some((name, _)) = line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")).and_then(test_id) {
            self.batch.set(&name, TestState::Failed);
            return Line::Kept;
        }
        if line.starts_with("ImportError: Start directory is not importable") {
            results.reached(Reach::NoTests);
        }
        if let Some((count, _)) = line.strip_prefix("Ran ").and_then(|rest| rest.split_once(" test")) {
            self.ran = count.parse().ok();
        } else if let Some(ran) =
            self.ran.filter(|_| ["OK", "FAILED", "NO TESTS RAN"].iter().any(|end| line.starts_with(end)))
        {
            self.end(ran, line, results);
            return Line::Kept;
        }
        if let Some((name, rest)) = test_id(line)
            && (rest.is_empty() || rest.starts_with(" ..."))
        {
            self.pending = Some(name);
        }
        if self.pending.is_none() {
            return Line::Foreign;
        }
        let state = match line.rsplit_once(" ... ").map_or(line, |(_, verdict)| verdict) {
            "ok" => TestState::Passed,
            "FAIL" | "ERROR" | "unexpected success" => TestState::Failed,
            other if other == "expected failure" || other.starts_with("skipped ") => TestState::Skipped,
            other => {
                // The verdict is glued to what the test printed.
                if let Some(name) = self.pending.as_ref().filter(|_| other.ends_with("ok")) {
                    self.batch.set(name, TestState::Passed);
                }
                return Line::Foreign;
            }
        };
        self.batch.set(&self.pending.take().unwrap_or_default(), state);
        Line::of(state)
    }

    fn finish(&mut self, results: &mut Results) {
        if self.batch.named.keys().any(|name| name.starts_with("unittest.loader.")) {
            results.reached(Reach::Partial);
        }
        self.batch.hand_over(results, str::to_owned);
    }
}

impl Unittest {
    /// `closing` is such as `FAILED (failures=1, skipped=2)`.
    fn end(&mut self, ran: u32, closing: &str, results: &mut Results) {
        let named = self.batch.tally();
        if ran == 0 {
            results.reached(Reach::NoTests);
        } else if named.passed == 0 {
            let count = |key| {
                closing
                    .split_once(key)
                    .and_then(|(_, rest)| rest.split([',', ')']).next()?.parse().ok())
                    .unwrap_or(0u32)
            };
            let skipped = count("skipped=").saturating_add(count("expected failures="));
            let passed = ran.saturating_sub(named.failed).saturating_sub(skipped);
            results.count("unittest", Tally { passed, skipped: skipped.saturating_sub(named.skipped), failed: 0 });
        }
        self.finish(results);
        *self = Self::default();
    }
}

/// Reads `test_add (module.Class.test_add)`, where Python before 3.11 ends with the class.
fn test_id(text: &str) -> Option<(String, &str)> {
    let (test, rest) = text.split_once(' ')?;
    let (place, rest) = rest.strip_prefix('(')?.split_once(')')?;
    let is_dotted = |name: &str| name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '.');
    let class = place.strip_suffix(test).and_then(|class| class.strip_suffix('.')).unwrap_or(place);
    let is_path = place.contains('.') && place.starts_with(|c: char| !c.is_ascii_digit());
    (is_path && is_dotted(test) && is_dotted(place)).then(|| (format!("{class}::{test}"), rest))
}
