//! `go test`, plain or with `-v` or `-json`.

use serde::Deserialize;

use super::results::{Batch, Results};
use super::{Line, Reach, Runner, TestState, is_number, split_timing};

#[derive(Default)]
pub struct Go {
    /// The tests of a package, which is named after them.
    batch: Batch,
    verbose: bool,
    /// Packages that have a failing test, in `-json`, where packages interleave.
    failing: Batch,
    /// The text within the last JSON line.
    output: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct JsonLine {
    action: String,
    #[serde(default)]
    package: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
}

impl Runner for Go {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        if ["{\"Time\":", "{\"Action\":", "{\"ImportPath\":"].iter().any(|start| line.starts_with(start))
            && let Ok(json) = serde_json::from_str(line)
        {
            return self.read_json(json, results);
        }
        if is_progress(line) {
            self.verbose = true;
            return Line::Routine;
        }
        if let Some((name, state)) = test_line(line) {
            self.batch.set(name, state);
            return Line::of(state);
        }
        if let Some((status, rest)) = line.split_once('\t')
            && ["ok  ", "FAIL", "?   "].contains(&status)
        {
            self.end_package(status == "FAIL", rest, results);
        } else if line.starts_with("panic: ") && (self.verbose || !self.batch.named.is_empty()) {
            results.reached(Reach::Partial);
        } else if line == "no packages to test" {
            results.reached(Reach::NoTests);
        } else if !self.verbose {
            return Line::Foreign;
        }
        Line::Kept
    }

    fn finish(&mut self, results: &mut Results) {
        self.batch.hand_over(results, |name| full_name("", name));
    }
}

impl Go {
    fn end_package(&mut self, failed: bool, rest: &str, results: &mut Results) {
        let package = rest.split(['\t', ' ']).next().unwrap_or_default();
        if package.starts_with("./") && rest.ends_with("[setup failed]") {
            // A pattern that leads to no package.
            return results.reached(Reach::NoTests);
        }
        let unexplained = failed && self.batch.tally().failed == 0;
        if unexplained {
            results.reached(Reach::Partial);
        }
        // Where passing tests are not named, the package stands for them.
        if unexplained || !(self.verbose || rest.contains("[no test") || rest.contains("coverage: 0.0%")) {
            results.add(package, if failed { TestState::Failed } else { TestState::Passed });
        }
        self.batch.hand_over(results, |name| full_name(package, name));
        self.verbose = false;
    }

    fn read_json(&mut self, json: JsonLine, results: &mut Results) -> Line<'_> {
        match (verdict(&json.action), json.test) {
            (Some(state), Some(test)) => {
                results.add(&full_name(&json.package, &test), state);
                if state == TestState::Failed {
                    self.failing.set(&json.package, state);
                }
            }
            (Some(TestState::Failed), None) if self.failing.named.remove(&json.package).is_none() => {
                results.add(&json.package, TestState::Failed);
                results.reached(Reach::Partial);
            }
            _ => {}
        }
        self.output = crate::text::plain(json.output.trim_end()).into_owned();
        if self.output.starts_with("panic: ") {
            results.reached(Reach::Partial);
        }
        let passed = test_line(&self.output).is_some_and(|(_, state)| state != TestState::Failed);
        if passed || self.output.is_empty() || is_progress(&self.output) {
            Line::Routine
        } else {
            Line::Wraps(&self.output)
        }
    }
}

fn is_progress(line: &str) -> bool {
    ["=== RUN   ", "=== PAUSE ", "=== CONT  ", "=== NAME  "].iter().any(|start| line.starts_with(start))
}

/// Reads `--- PASS: TestName (0.00s)`, which may follow what the test printed without a newline.
fn test_line(line: &str) -> Option<(&str, TestState)> {
    let (word, name) = split_timing(line)?.0.rsplit_once("--- ")?.1.split_once(": ")?;
    Some((name, verdict(word)?))
}

fn verdict(word: &str) -> Option<TestState> {
    match word {
        "PASS" | "pass" => Some(TestState::Passed),
        "FAIL" | "fail" => Some(TestState::Failed),
        "SKIP" | "skip" => Some(TestState::Skipped),
        _ => None,
    }
}

/// Drops the `#01` with which Go numbers subtests of the same name.
fn full_name(package: &str, test: &str) -> String {
    let parts =
        test.split('/').map(|part| part.rsplit_once('#').filter(|(_, n)| is_number(n)).map_or(part, |(name, _)| name));
    format!("{package}::{}", parts.collect::<Vec<_>>().join("/"))
}
