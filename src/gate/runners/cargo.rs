//! `cargo test`.

use super::results::{Batch, Results};
use super::{Line, Reach, Runner, Tally, TestState, is_number, tally_in};

#[derive(Default)]
pub struct Cargo {
    /// The test target, which `--quiet` does not name.
    target: Option<String>,
    /// Whether that target has yet to give a summary.
    awaited: bool,
    section: Section,
    batch: Batch,
    /// A test whose verdict was pushed to a later line by its own output.
    pending: Option<String>,
    /// Whether cargo has stopped at a failing target, as far as is known yet.
    stopped: bool,
}

#[derive(Default, PartialEq)]
enum Section {
    #[default]
    Outside,
    Tests,
    /// What the tests printed, where anything may occur.
    Captured,
}

impl Runner for Cargo {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        if self.section == Section::Outside {
            return self.read_outside(line, results);
        }
        if let Some(summary) = line.strip_prefix("test result: ") {
            self.end_target(Some(tally_in(summary)), results);
        } else if is_rerun_advice(line) {
            self.end_target(None, results);
            self.stopped = true;
        } else if line == "failures:" || line == "successes:" {
            self.section = Section::Captured;
        } else if self.section == Section::Tests {
            // With no target named, "running 3 tests" may have come from some other runner.
            let other = if self.awaited { Line::Kept } else { Line::Foreign };
            return self.read_test(line).map_or(other, Line::of);
        }
        Line::Kept
    }

    fn finish(&mut self, results: &mut Results) {
        if self.section != Section::Outside {
            self.batch.hand_over(results, |name| full_name(self.target.as_deref(), name));
        }
        if self.stopped {
            results.reached(Reach::Partial);
        }
    }
}

impl Cargo {
    fn read_outside(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        let count =
            line.strip_prefix("running ").and_then(|rest| rest.strip_suffix(" tests").or(rest.strip_suffix(" test")));
        if count.is_some_and(is_number) {
            self.section = Section::Tests;
            return Line::Routine;
        }
        if let Some(target) = line.strip_prefix("     Running ").and_then(target_name) {
            (self.target, self.awaited) = (Some(target), true);
        } else if let Some(name) = line.strip_prefix("   Doc-tests ") {
            (self.target, self.awaited) = (Some(format!("{name} (doc)")), true);
        } else if ["   Compiling ", "    Checking ", "  Downloaded ", " Downloading "]
            .iter()
            .any(|step| line.starts_with(step))
        {
            return Line::Routine;
        } else if line.starts_with("error: could not compile ") {
            results.reached(Reach::NoBuild);
        } else if is_rerun_advice(line) {
            if self.awaited {
                self.end_target(None, results);
            }
            self.stopped = true;
        } else if line.starts_with("error: ")
            && (line.ends_with(" target failed:") || line.ends_with(" targets failed:"))
        {
            self.stopped = false;
        } else {
            return Line::Foreign;
        }
        Line::Kept
    }

    fn read_test(&mut self, line: &str) -> Option<TestState> {
        if let Some(name) = line.strip_suffix(" --- FAILED") {
            self.batch.set(name, TestState::Failed);
            return Some(TestState::Failed);
        }
        // Output that is not captured can stand before the name, or between it and the verdict.
        let mut verdict = line;
        if let Some((start, rest)) = line.split_once(" ...")
            && let Some((_, name)) = start.split_once("test ")
        {
            (self.pending, verdict) = (Some(name.to_owned()), rest.trim_start());
        }
        let state = match verdict {
            "ok" => TestState::Passed,
            "FAILED" => TestState::Failed,
            _ if verdict == "ignored" || verdict.starts_with("ignored, ") => TestState::Skipped,
            _ => {
                // Glued to other output. A later line of its own overrules this guess.
                let glued = |word: &str| verdict.starts_with(word) || verdict.ends_with(word);
                let guess = [("FAILED", TestState::Failed), ("ok", TestState::Passed)]
                    .into_iter()
                    .find(|(word, _)| glued(word));
                self.batch.set(self.pending.as_ref()?, guess?.1);
                return None;
            }
        };
        self.batch.set(&self.pending.take()?, state);
        Some(state)
    }

    /// Without a summary, the test program crashed, or has a harness of its own that failed.
    fn end_target(&mut self, summary: Option<Tally>, results: &mut Results) {
        let target = self.target.as_deref();
        let group = target.unwrap_or("cargo test");
        let named = self.batch.tally();
        match summary {
            Some(all) if named.passed == 0 => {
                let skipped = all.skipped.saturating_sub(named.skipped);
                results.count(
                    group,
                    Tally { passed: all.passed, skipped, failed: all.failed.saturating_sub(named.failed) },
                );
            }
            Some(_) => {}
            None => {
                results.add(group, TestState::Failed);
                results.reached(Reach::Partial);
            }
        }
        self.batch.hand_over(results, |name| full_name(target, name));
        (self.section, self.pending, self.awaited) = (Section::Outside, None, false);
    }
}

fn is_rerun_advice(line: &str) -> bool {
    line.starts_with("error: test failed, to rerun") || line.starts_with("error: doctest failed, to rerun")
}

/// From `unittests src/lib.rs (target/debug/deps/app-1a2b)` or `tests/api.rs (target/debug/deps/api-1a2b)`.
fn target_name(running: &str) -> Option<String> {
    let (source, program) = running.strip_suffix(')')?.rsplit_once(" (")?;
    let Some(source) = source.strip_prefix("unittests ") else { return Some(source.to_owned()) };
    Some(format!("{} ({source})", program.rsplit('/').next()?.rsplit_once('-')?.0))
}

/// Drops the line number of a doctest, and remarks such as ` - should panic`.
fn full_name(target: Option<&str>, name: &str) -> String {
    let name = name.split_once("(line ").map_or(name, |(item, _)| item.trim_end_matches([' ', '-']));
    let name = name.strip_suffix(" - should panic").unwrap_or(name);
    target.map_or_else(|| name.to_owned(), |target| format!("{target}::{name}"))
}
