//! The rules and variables of a Makefile that run tests.

use super::parts::Parts;

const TEST_WORDS: [&str; 8] = ["test", "check", "lint", "verify", "unit", "e2e", "spec", "integration"];

/// Settings that can make every rule succeed.
const GLOBAL: [&str; 5] = [".IGNORE", "SHELL", ".SHELLFLAGS", "MAKEFLAGS", ".ONESHELL"];

/// The new Makefile with the old test rules, unless those are intact.
pub fn with_old_tests(old: &str, new: &str) -> Option<String> {
    let (old, new) = (parts(old), parts(new));
    let (was, is) = (old.by_name(), new.by_name());
    let mut names = was.keys().copied().chain(GLOBAL);
    let differs = |name| was.get(name).map(|text| text.trim_end()) != is.get(name).map(|text| text.trim_end());
    (!was.is_empty() && names.any(differs)).then(|| new.with_tests_of(&old, |name| !GLOBAL.contains(&name)))
}

fn parts(text: &str) -> Parts<'_> {
    let mut tests: Vec<(String, std::ops::Range<usize>)> = Vec::new();
    let (mut end, mut in_test, mut continued) = (0, false, false);
    for line in text.split_inclusive('\n') {
        let start = end;
        end += line.len();
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        let is_conditional =
            ["ifeq", "ifneq", "ifdef", "ifndef", "else", "endif"].iter().any(|word| line.starts_with(word));
        if continued || line.starts_with(['\t', ' ']) || (in_test && is_conditional) {
            if let Some((_, range)) = tests.last_mut().filter(|_| in_test) {
                range.end = end;
            }
        } else {
            let name = line.split_once([':', '=']).map_or("", |(name, _)| name.trim_end_matches(['?', '+', ' ']));
            let name = name.trim_start_matches("export ").trim_start_matches("override ");
            let lower = name.to_lowercase();
            in_test = GLOBAL.contains(&name) || TEST_WORDS.iter().any(|word| lower.contains(word));
            tests.extend(in_test.then(|| (name.to_owned(), start..end)));
        }
        continued = line.trim_end().ends_with('\\');
    }
    Parts { text, tests }
}
