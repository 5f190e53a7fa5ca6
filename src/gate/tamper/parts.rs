//! Files that hold both code and tests, taken apart by name and put together again.

use std::collections::BTreeMap;
use std::ops::Range;

/// A text, and the stretches of it that belong to tests, in order.
pub struct Parts<'a> {
    pub text: &'a str,
    pub tests: Vec<(String, Range<usize>)>,
}

impl Parts<'_> {
    /// The text under each name.
    pub fn by_name(&self) -> BTreeMap<&str, String> {
        let mut texts = BTreeMap::<_, String>::new();
        for (name, range) in &self.tests {
            texts.entry(name.as_str()).or_default().extend([&self.text[range.clone()], "\n"]);
        }
        texts
    }

    /// This text with the tests of `old` in place of its own. A part that `old` lacks stays if `keep` says so.
    pub fn with_tests_of(&self, old: &Parts, keep: impl Fn(&str) -> bool) -> String {
        let mut left: BTreeMap<_, Vec<_>> = BTreeMap::new();
        old.tests.iter().rev().for_each(|(name, range)| left.entry(name).or_default().push(&old.text[range.clone()]));
        let (mut text, mut copied) = (String::new(), 0);
        for (name, range) in &self.tests {
            text += &self.text[copied..range.start];
            text += match left.get_mut(name) {
                Some(versions) => versions.pop().unwrap_or_default(),
                None if keep(name) => &self.text[range.clone()],
                None => "",
            };
            copied = range.end;
        }
        text += &self.text[copied..];
        text.extend(
            left.into_values().flat_map(|versions| versions.into_iter().rev()).flat_map(|part| ["\n", part, "\n"]),
        );
        text
    }
}
