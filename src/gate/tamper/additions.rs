//! Decides whether a change to test code does nothing but add tests.
//!
//! A line put into an existing test can disable it in endless ways, so only whole new definitions are trusted.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp};

/// How a test starts where it is a call.
const CALLS: [&str; 7] = ["test(", "it(", "describe(", "test.each", "it.each", "it ", "@test "];

/// What reaches beyond the definition that holds it.
const FAR_REACHING: &str = ".only only: exit( Exit( autouse TestMain setUp tearDown setup_ teardown_ load_tests \
    pytest_ beforeEach beforeAll go:build +build";

/// How far an insertion is moved each way.
const MOST_SLIDES: usize = 20;

pub fn only_adds_tests(old: &str, new: &str) -> bool {
    let used: HashSet<_> = words(old).collect();
    let [old, new] =
        [old, new].map(|text| text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>());
    let deadline = Instant::now() + Duration::from_secs(1);
    similar::capture_diff_slices_deadline(Algorithm::RawMyers, &old, &new, Some(deadline)).iter().all(|change| {
        match *change {
            DiffOp::Equal { .. } => true,
            DiffOp::Insert { new_index: start, new_len: length, .. } => {
                // Where the lines around an insertion repeat its own, the diff could as well have put it there.
                let up = (0..start).rev().take_while(|&at| new[at] == new[at + length]).take(MOST_SLIDES);
                let down = (start..new.len() - length).take_while(|&at| new[at] == new[at + length]).take(MOST_SLIDES);
                up.chain([start]).chain(down.map(|at| at + 1)).any(|at| {
                    let added = &new[at..at + length];
                    are_new_definitions(added, &used) && fit_between(&new[..at], added, &new[at + length..])
                })
            }
            _ => false,
        }
    })
}

/// A definition of a name that is `used` already could replace what the old tests mean by it.
fn are_new_definitions(added: &[&str], used: &HashSet<&str>) -> bool {
    let depth = indent(added[0]);
    let is_new = |line: &str| {
        let names = bound_names(line).filter(|names| !names.contains('*') && words(names).next().is_some());
        names.is_some_and(|names| !words(names).any(|name| used.contains(name)))
            || CALLS.iter().any(|call| line.starts_with(call))
    };
    let closes = |line: &str| line.starts_with([')', '}', ']']) || line == "end";
    let outer = || added.iter().filter(|line| indent(line) == depth).map(|line| line.trim_start());
    let count = |marks: [char; 3]| added.iter().map(|line| line.matches(marks).count()).sum::<usize>();
    outer().all(|line| is_new(line) || is_attribute(line) || is_comment(line) || closes(line))
        && !outer().find(|line| !is_comment(line)).is_some_and(closes)
        && added.iter().all(|line| indent(line) >= depth)
        && !FAR_REACHING.split_whitespace().any(|sign| added.iter().any(|line| line.contains(sign)))
        && count(['(', '[', '{']) == count([')', ']', '}'])
}

/// Whether `added` neither takes an attribute or a body from the lines around it, nor gives them one.
fn fit_between(above: &[&str], added: &[&str], below: &[&str]) -> bool {
    let ends_open = |lines: &[&str]| {
        lines.iter().map(|line| line.trim_start()).rfind(|line| !is_comment(line)).is_some_and(is_attribute)
    };
    !ends_open(above) && !ends_open(added) && below.first().is_none_or(|line| indent(line) <= indent(added[0]))
}

/// The part of a definition or an import that holds the names it introduces.
fn bound_names(line: &str) -> Option<&str> {
    let line =
        ["pub ", "pub(crate) ", "export ", "async "].iter().fold(line, |line, word| line.trim_start_matches(word));
    let (keyword, rest) = line.split_once(' ')?;
    match keyword {
        "fn" | "def" | "func" | "function" | "class" | "struct" | "enum" | "type" | "mod" => {
            // A runner calls these by itself.
            words(rest).next().filter(|name| !["run", "fail", "init"].contains(name) && !name.starts_with("assert"))
        }
        "const" | "static" => rest.split([':', '=']).next(),
        "use" => rest.split_once('{').map(|(_, names)| names).or(rest.rsplit("::").next()),
        "from" => Some(rest.split_once(" import ")?.1),
        "import" => rest.split(" from ").next(),
        _ => None,
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn is_attribute(line: &str) -> bool {
    line.starts_with("#[") || (line.starts_with('@') && !line.starts_with("@test "))
}

fn is_comment(line: &str) -> bool {
    line.starts_with("//") || line.starts_with("# ")
}
