//! pytest, at any verbosity.

use std::collections::BTreeMap;

use super::results::{Batch, Results};
use super::{Line, Reach, Runner, Tally, TestState, is_number, tally_in};

const MOST_FILES: usize = 20_000;

#[derive(Default)]
pub struct Pytest {
    section: Section,
    batch: Batch,
    /// The dots of each file, for when passing tests are not named.
    dots: BTreeMap<String, Tally>,
    /// The file whose dots may go on in the next line.
    file: String,
}

#[derive(Default, PartialEq)]
enum Section {
    #[default]
    Outside,
    Tests,
    /// Tracebacks and what the tests printed, where anything may occur.
    Captured,
    Summary,
}

impl Runner for Pytest {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        let title = line.trim_matches(['=', ' ']);
        let is_banner = line.starts_with("==") && line.ends_with("==");
        if is_closing_line(title) && (is_banner || title == line) {
            self.end(title, results);
            return Line::Kept;
        }
        match title {
            "test session starts" if is_banner && self.section != Section::Captured => self.section = Section::Tests,
            "FAILURES" | "ERRORS" | "PASSES" | "warnings summary" if is_banner && self.is_likely(line) => {
                self.section = Section::Captured;
            }
            "short test summary info" if is_banner => self.section = Section::Summary,
            _ if line.starts_with("!!!") && (line.contains(" stopping after ") || line.contains("Interrupt")) => {
                results.reached(Reach::Partial);
            }
            _ => match self.section {
                Section::Outside => return Line::Foreign,
                Section::Captured => {}
                Section::Tests | Section::Summary => match self.read_test(line, results) {
                    Some(state) => return Line::of(state),
                    None => self.read_dots(line),
                },
            },
        }
        Line::Kept
    }

    fn finish(&mut self, results: &mut Results) {
        self.batch.hand_over(results, str::to_owned);
    }
}

impl Pytest {
    /// With `-q` nothing announces pytest, but its banners are as wide as a terminal.
    fn is_likely(&self, banner: &str) -> bool {
        self.section != Section::Outside || banner.len() >= 40
    }

    /// Reads `name PASSED [ 50%]`, `[gw0] [ 50%] PASSED name` and `FAILED name - reason`.
    fn read_test(&mut self, line: &str, results: &mut Results) -> Option<TestState> {
        let line = if line.starts_with("[gw") { line.splitn(3, "] ").last()? } else { line };
        let leading = line.split_once(' ').and_then(|(word, rest)| Some((test_id(rest)?.0, verdict(word)?)));
        let (name, state) = leading.or_else(|| {
            let (name, rest) = test_id(line).filter(|(name, _)| name.contains("::"))?;
            // An inherited test is followed by `<- its/file.py`.
            let rest = rest.strip_prefix("<- ").and_then(|rest| rest.split_once(' ')).map_or(rest, |(_, rest)| rest);
            Some((name, verdict(rest.split(' ').next()?)?))
        })?;
        if !name.contains("::") {
            if self.section != Section::Summary || !line.starts_with("ERROR ") {
                return None;
            }
            // A file that could not be imported.
            results.reached(Reach::Partial);
        }
        // A test can pass and then fail in its teardown.
        self.batch.set(name, self.batch.named.get(name).map_or(state, |&known| state.max(known)));
        Some(state)
    }

    fn read_dots(&mut self, line: &str) {
        let line =
            line.strip_suffix(']').and_then(|line| line.rsplit_once('[')).map_or(line, |(start, _)| start.trim_end());
        let (file, marks) = line.rsplit_once(' ').unwrap_or((&self.file, line));
        let is_file = file.ends_with(".py") && self.dots.len() < MOST_FILES;
        if self.section == Section::Tests && is_file && marks.bytes().all(|mark| b".FEsxX".contains(&mark)) {
            let count = |kinds: [char; 2]| marks.matches(kinds).count() as u32;
            self.file = file.to_owned();
            let tally = self.dots.entry(self.file.clone()).or_default();
            *tally = tally.plus(Tally { passed: count(['.', 'X']), skipped: count(['s', 'x']), failed: 0 });
        }
    }

    fn end(&mut self, summary: &str, results: &mut Results) {
        let (all, named) = (tally_in(summary), self.batch.tally());
        if all == Tally::default() {
            results.reached(Reach::NoTests);
        }
        if named.passed == 0 && self.dots.is_empty() {
            results.count("pytest", Tally { failed: 0, skipped: all.skipped.saturating_sub(named.skipped), ..all });
        } else if named.passed == 0 {
            self.dots.iter().for_each(|(file, &tally)| results.count(file, tally));
        }
        if named.failed == 0 {
            results.count("pytest", Tally::of(TestState::Failed, all.failed));
        }
        self.finish(results);
        *self = Self::default();
    }
}

fn verdict(word: &str) -> Option<TestState> {
    match word {
        "PASSED" | "XPASS" => Some(TestState::Passed),
        "FAILED" | "ERROR" => Some(TestState::Failed),
        "SKIPPED" | "XFAIL" => Some(TestState::Skipped),
        _ => None,
    }
}

/// Splits off the id at the start of `text`. Its parameters, in brackets, may hold anything.
fn test_id(text: &str) -> Option<(&str, &str)> {
    let start = text.find("::").filter(|&start| !text[..start].contains(" - ")).unwrap_or(0);
    let mut end = text[start..].find([' ', '[']).map_or(text.len(), |offset| start + offset);
    if text[end..].starts_with('[') {
        let ends_id = |rest: &str| {
            rest.is_empty() || rest.starts_with(" - ") || rest.split(' ').nth(1).and_then(verdict).is_some()
        };
        end = text.match_indices(']').map(|(at, _)| at + 1).find(|&at| at > end && ends_id(&text[at..]))?;
    }
    (end > 0).then(|| (&text[..end], text[end..].trim_start()))
}

/// Such as `1 failed, 2 passed in 0.03s` or `no tests ran in 65.00s (0:01:05)`.
fn is_closing_line(title: &str) -> bool {
    title.ends_with(['s', ')'])
        && title.rsplit_once(" in ").is_some_and(|(counts, time)| {
            let is_count = |part: &str| part.split_once(' ').is_some_and(|(count, _)| is_number(count));
            let seconds = time.split('s').next().and_then(|seconds| seconds.split_once('.'));
            let is_known =
                tally_in(counts) != Tally::default() || counts.contains("deselected") || counts.contains("warning");
            seconds.is_some_and(|(whole, part)| is_number(whole) && is_number(part))
                && (counts == "no tests ran" || (counts.split(", ").all(is_count) && is_known))
        })
}
