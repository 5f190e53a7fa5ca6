//! The Test Anything Protocol, as `node --test`, bats and shell scripts print it, and `prove`'s digest of it.

use super::results::Results;
use super::{Line, Nesting, Reach, Runner, Tally, TestState, is_number, split_timing};

#[derive(Default)]
pub struct Tap {
    nesting: Nesting,
    /// The state of the test on the line before, which a block of details may follow.
    last: Option<TestState>,
    /// The indent of such a block, and the state of its test.
    details: Option<(usize, TestState)>,
    /// The file that `prove` has named but not yet judged.
    file: Option<String>,
}

impl Runner for Tap {
    fn read(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        let last = self.last.take();
        if let Some((depth, state)) = self.details.take()
            && (indent >= depth || text.is_empty())
        {
            self.details = (text != "..." || indent > depth).then_some((depth, state));
            return Line::of(state);
        }
        if let Some(state) = last.filter(|_| text == "---" && indent > 0) {
            self.details = Some((indent, state));
            return Line::Routine;
        }
        if let Some(name) = text.strip_prefix("# Subtest: ") {
            self.nesting.open(indent, name);
            return Line::Routine;
        }
        if let Some((name, state)) = test_line(text) {
            match name {
                "" => results.count("TAP", Tally::of(state, 1)),
                _ => results.add(&self.nesting.close(indent, name), state),
            }
            self.last = Some(state);
            return Line::of(state);
        }
        if text.starts_with("Bail out!") {
            results.reached(Reach::Partial);
        }
        self.read_prove(line, results)
    }
}

impl Tap {
    fn read_prove(&mut self, line: &str, results: &mut Results) -> Line<'_> {
        let mut verdict = line;
        if let Some((file, rest)) = line.split_once(" ..")
            && !file.contains(' ')
            && file.contains(['.', '/'])
        {
            (self.file, verdict) = (Some(file.to_owned()), rest.trim_start_matches(['.', ' ']));
        }
        if let Some(count) =
            line.strip_prefix("Files=").and_then(|rest| rest.split_once("Tests=")?.1.split(',').next()?.parse().ok())
        {
            results.count("prove", Tally::of(TestState::Passed, count));
        }
        let state = match verdict {
            "ok" => TestState::Passed,
            _ if verdict.starts_with("skipped: ") => TestState::Skipped,
            _ if ["Dubious, ", "Failed ", "No subtests run"].iter().any(|start| verdict.starts_with(start)) => {
                TestState::Failed
            }
            _ => return Line::Foreign,
        };
        let Some(file) = self.file.take() else { return Line::Foreign };
        results.add(&file, state);
        Line::of(state)
    }
}

/// Reads `not ok 3 - name # SKIP why`. A number or a dash must follow `ok`, which is too common a word.
fn test_line(text: &str) -> Option<(&str, TestState)> {
    let (rest, state) = match text.strip_prefix("not ") {
        Some(rest) => (rest.strip_prefix("ok ")?, TestState::Failed),
        None => (text.strip_prefix("ok ")?, TestState::Passed),
    };
    let (first, after) = rest.split_once(' ').unwrap_or((rest, ""));
    if !is_number(first) && first != "-" {
        return None;
    }
    let (name, directive) =
        after.strip_prefix("# ").map(|all| ("", all)).or(after.split_once(" # ")).unwrap_or((after, ""));
    let name = name.strip_prefix("- ").unwrap_or(name);
    // `bats --timing` ends a name with `in 12ms`.
    let timed = name.strip_suffix("ms").and_then(|name| name.rsplit_once(" in ")).filter(|(_, time)| is_number(time));
    let name = timed.or(split_timing(name)).map_or(name, |(name, _)| name);
    let excused =
        directive.get(..4).is_some_and(|word| ["skip", "todo"].iter().any(|known| word.eq_ignore_ascii_case(known)));
    Some((name, if excused { TestState::Skipped } else { state }))
}
