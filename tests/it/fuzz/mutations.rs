//! A seeded mutation fuzzer, shared with the unit tests. `AIDD_TEST_FUZZ` sets the number of inputs for each parser.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

/// What means something to one parser or another.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "", "", "", "", "\n", "\r", "\r\n", "\t", " ", "\0", "\u{feff}", "\u{a0}", "é", "語", "😀", "İ", "\x1b[", "\"",
    "'", "\\", "`", "```", "{", "}", "[", "]", "(", ")", "<", ">", "#", "*", "-", "---", "|", ":", "::", ",", "=",
    "/", "..", "~", "$(", "&", "/*", "<!--", "null", "-1", "4294967295", "18446744073709551615", "1e999",
];

pub fn rounds() -> usize {
    std::env::var("AIDD_TEST_FUZZ").map_or(200, |rounds| rounds.parse().expect("AIDD_TEST_FUZZ is a number"))
}

/// Makes a property test try the same cases in every run.
pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// The same endless values in every run.
pub fn draws<S: Strategy>(strategy: S) -> impl Iterator<Item = S::Value> {
    let mut runner = TestRunner::new(seeded());
    std::iter::repeat_with(move || strategy.new_tree(&mut runner).unwrap().current())
}

/// Gives `test` samples in which a few spans are dropped, or replaced by a token or by another span.
pub fn fuzz(samples: &[&str], mut test: impl FnMut(&str)) {
    let edit = (any::<[Index; 2]>(), select(&[0, 0, 1, 1, 2, 5, 20][..]), prop::option::weighted(0.8, select(TOKENS)));
    for (sample, edits) in samples.iter().cycle().zip(draws(prop::collection::vec(edit, 1..5))).take(rounds()) {
        let mut text = (*sample).to_owned();
        for ([at, from], length, token) in edits {
            let span = |start: Index, length: usize| {
                let start = text.floor_char_boundary(start.index(text.len() + 1));
                start..text.ceil_char_boundary(start + length)
            };
            let (replaced, new) = (span(at, length), token.unwrap_or(&text[span(from, 30)]).to_owned());
            text.replace_range(replaced, &new);
        }
        assert!(catch_unwind(AssertUnwindSafe(|| test(&text))).is_ok(), "the input was {text:?}");
    }
}
