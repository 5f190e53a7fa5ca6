//! Decides whether a change to test code does nothing but add tests.
//!
//! A line put into an existing test can disable it in endless ways, so only whole new definitions are trusted.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp};

/// How a test, a helper or an import starts.
const DEFINITIONS: [&str; 18] = [
    "fn ",
    "async fn ",
    "pub fn ",
    "use ",
    "mod ",
    "def ",
    "async def ",
    "class ",
    "import ",
    "from ",
    "func ",
    "test(",
    "it(",
    "describe(",
    "test.each",
    "it.each",
    "it ",
    "@test ",
];

/// What reaches beyond the definition that holds it.
const FAR_REACHING: [&str; 20] = [
    ".only",
    "only:",
    "exit(",
    "Exit(",
    "autouse",
    "TestMain",
    "func init(",
    "setUp",
    "tearDown",
    "setup_",
    "teardown_",
    "load_tests",
    "pytest_",
    "beforeEach",
    "beforeAll",
    "def assert",
    "def run(",
    "def fail",
    "go:build",
    "+build",
];

/// Slides tried for each insertion.
const MOST_SLIDES: usize = 20;

pub fn only_adds_tests(old: &str, new: &str) -> bool {
    let [old, new] =
        [old, new].map(|text| text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>());
    let defined: HashSet<_> = old.iter().filter_map(|line| defined_name(line)).collect();
    let deadline = Instant::now() + Duration::from_secs(1);
    similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline)).iter().all(|change| {
        match *change {
            DiffOp::Equal { .. } => true,
            DiffOp::Insert { new_index: start, new_len: length, .. } => {
                // Where the lines around an insertion repeat its own, the diff could have put it at any of these places.
                let up = (0..start).rev().take_while(|&at| new[at] == new[at + length]).take(MOST_SLIDES);
                let down = (start..new.len() - length).take_while(|&at| new[at] == new[at + length]).take(MOST_SLIDES);
                let mut places = up.chain([start]).chain(down.map(|at| at + 1));
                let redefines = new[start..start + length]
                    .iter()
                    .filter_map(|line| defined_name(line))
                    .any(|name| defined.contains(name));
                !redefines && places.any(|at| stands_alone(&new[..at], &new[at..at + length], &new[at + length..]))
            }
            _ => false,
        }
    })
}

/// Whether `added` is whole definitions that take nothing from the lines around them.
fn stands_alone(above: &[&str], added: &[&str], below: &[&str]) -> bool {
    let depth = indent(added[0]);
    let mut outer = added.iter().filter(|line| indent(line) <= depth).map(|line| line.trim_start());
    let starts_well = added.iter().map(|line| line.trim_start()).find(|line| !is_comment(line));
    let count = |marks: [char; 3]| added.iter().map(|line| line.matches(marks).count()).sum::<usize>();
    let last = added.iter().rfind(|line| !is_comment(line.trim_start()));
    starts_well.is_none_or(|line| is_definition(line) || is_attribute(line))
        && outer.all(|line| {
            is_definition(line)
                || is_attribute(line)
                || is_comment(line)
                || line.starts_with([')', '}', ']'])
                || line == "end"
        })
        && added.iter().all(|line| indent(line) >= depth && !FAR_REACHING.iter().any(|sign| line.contains(sign)))
        && count(['(', '[', '{']) == count([')', ']', '}'])
        && !above.last().into_iter().chain(last).any(|line| is_attribute(line.trim_start()))
        && below.first().is_none_or(|line| indent(line) <= depth)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn is_definition(line: &str) -> bool {
    DEFINITIONS.iter().any(|start| line.starts_with(start))
}

fn is_attribute(line: &str) -> bool {
    line.starts_with("#[") || (line.starts_with('@') && !line.starts_with("@test "))
}

fn is_comment(line: &str) -> bool {
    line.starts_with("//") || line.starts_with("# ")
}

/// In Python, a second definition silently replaces the first.
fn defined_name(line: &str) -> Option<&str> {
    let rest = ["def ", "async def ", "class "].iter().find_map(|start| line.trim_start().strip_prefix(start))?;
    rest.split(['(', ':']).next()
}
