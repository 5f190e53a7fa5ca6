//! Reads test results from a check's output as it streams, whichever runners it starts.

mod cargo;
mod go;
mod javascript;
mod junit;
mod nextest;
mod pytest;
mod results;
mod tap;
#[cfg(test)]
mod tests;
mod unittest;

use std::path::Path;

use super::excerpt::Excerpt;
use super::report::{Reach, Report, Tally, TestState};
use crate::event::CheckState;
use crate::text::plain;
pub(super) use results::FURTHER;
use results::Results;

/// The rest of a longer line is dropped.
const LONGEST_LINE: usize = 16 << 10;

/// What a runner's parser made of a line.
enum Line<'a> {
    /// Not this runner's, so others may try.
    Foreign,
    /// A test that passed, or other routine that explains no failure.
    Routine,
    /// This runner's, or printed by one of its tests.
    Kept,
    /// Stands for this text.
    Wraps(&'a str),
}

impl Line<'_> {
    fn of(state: TestState) -> Self {
        if state == TestState::Failed { Self::Kept } else { Self::Routine }
    }
}

trait Runner: Send {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_>;

    /// Called when the output ends.
    fn finish(&mut self, _results: &mut Results) {}
}

pub struct Reader {
    line: Vec<u8>,
    runners: [Box<dyn Runner>; 7],
    results: Results,
    excerpt: Excerpt,
}

impl Reader {
    /// `dir` is where the check runs. It is taken out of names, which must be the same in every worktree.
    pub fn new(dir: &Path) -> Self {
        let runners: [Box<dyn Runner>; 7] = [
            Box::new(nextest::Nextest::default()),
            Box::new(cargo::Cargo::default()),
            Box::new(pytest::Pytest::default()),
            Box::new(go::Go::default()),
            Box::new(javascript::JavaScript::default()),
            Box::new(tap::Tap::default()),
            Box::new(unittest::Unittest::default()),
        ];
        Self { line: Vec::new(), runners, results: Results::new(dir), excerpt: Excerpt::default() }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        for part in chunk.split_inclusive(|&byte| byte == b'\n') {
            let room = LONGEST_LINE - self.line.len();
            self.line.extend_from_slice(&part[..part.len().min(room)]);
            if part.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let text = String::from_utf8_lossy(&self.line);
        let line = plain(text.trim_end());
        let line = line.trim_end();
        let mut readings = self.runners.iter_mut().map(|runner| runner.read(line, &mut self.results));
        match readings.find(|reading| !matches!(reading, Line::Foreign)) {
            Some(Line::Routine) => {}
            Some(Line::Wraps(text)) => self.excerpt.push(text),
            _ => self.excerpt.push(line),
        }
        self.line.clear();
    }

    /// The report of a failed check, for the caller to amend. JUnit XML at `junit` replaces the tests in the output.
    pub fn finish(mut self, command: &str, junit: &Path) -> Report {
        if !self.line.is_empty() {
            self.end_line();
        }
        self.runners.iter_mut().for_each(|runner| runner.finish(&mut self.results));
        if let Err(error) = junit::read(junit, &mut self.results) {
            self.excerpt.push(&format!("aidd: $AIDD_JUNIT is ignored: {error}"));
        }
        Report {
            command: command.to_owned(),
            state: CheckState::Failed,
            tests: self.results.tests,
            counts: self.results.counts,
            output: self.excerpt.finish(),
            seconds: 0.0,
            timed_out: false,
            exit_code: None,
            reach: self.results.reach,
        }
    }
}

/// Adds up a summary such as `3 passed; 1 failed; 2 ignored`.
fn tally_in(summary: &str) -> Tally {
    let words = || summary.split([' ', ',', ';', '|']).filter(|word| !word.is_empty());
    let counts = words().zip(words().skip(1)).filter_map(|(count, word)| {
        let state = match word {
            "passed" | "passing" | "xpassed" => TestState::Passed,
            "failed" | "failing" | "error" | "errors" => TestState::Failed,
            "skipped" | "ignored" | "pending" | "todo" | "xfailed" => TestState::Skipped,
            _ => return None,
        };
        Some(Tally::of(state, count.parse().ok()?))
    });
    counts.sum()
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Splits `name (12 ms)` into the name and the time.
fn split_timing(text: &str) -> Option<(&str, &str)> {
    let (name, time) = text.strip_suffix("s)")?.rsplit_once(" (")?;
    let time = time.trim_end_matches(['m', ' ']);
    time.split('.').all(is_number).then_some((name, time))
}

/// The groups that enclose a test, for runners that show them by indenting.
#[derive(Default)]
struct Nesting(Vec<(usize, String)>);

impl Nesting {
    fn open(&mut self, indent: usize, name: &str) {
        self.0.retain(|(outer, _)| *outer < indent);
        if self.0.len() < 16 {
            self.0.push((indent, name.to_owned()));
        }
    }

    /// The full name of a result.
    fn close(&mut self, indent: usize, name: &str) -> String {
        self.0.retain(|(outer, _)| *outer < indent);
        self.0.iter().map(|(_, group)| group.as_str()).chain([name]).collect::<Vec<_>>().join("::")
    }
}
