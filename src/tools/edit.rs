//! Changes to text. The model writes LF; a file keeps whichever ending each of its lines has.

use std::collections::HashMap;

use crate::files::MAX_FILE_BYTES;
use crate::text::head;

/// How much of a file is compared loosely when nothing matches, and how many lines of it are shown.
const NEAREST_SEARCH_LINES: usize = 50_000;
const NEAREST_SHOWN_LINES: usize = 40;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("old_text is empty. Use write_file for a whole file, or line to insert.")]
    Empty,
    #[error("old_text and new_text are the same.")]
    Unchanged,
    #[error(
        "old_text matches more than once, first at lines {0} and {1}. Include more of the text around it, \
         or set replace_all."
    )]
    Ambiguous(usize, usize),
    #[error("old_text was not found. Nothing in the file resembles it.")]
    Absent,
    #[error("old_text was not found. The nearest text starts at line {line}:\n{text}")]
    Near { line: usize, text: String },
    #[error("The result would be larger than {} MiB.", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("line must be from 1 to {0}.")]
    NoSuchLine(usize),
}

/// `text` with `old` replaced, and the number of places.
pub fn replace(text: &str, old: &str, new: &str, all: bool) -> Result<(String, usize), Refusal> {
    let (plain, old, new) = (to_lf(text), to_lf(old), to_lf(new));
    if old.is_empty() {
        return Err(Refusal::Empty);
    }
    let first = plain.find(&old).ok_or_else(|| nearest(&plain, &old))?;
    let next = plain.ceil_char_boundary(first + 1);
    if let Some(second) = plain[next..].find(&old).filter(|_| !all) {
        let line = |offset: usize| plain[..offset].matches('\n').count() + 1;
        return Err(Refusal::Ambiguous(line(first), line(next + second)));
    }
    if old == new {
        return Err(Refusal::Unchanged);
    }
    let growth = new.len().saturating_sub(old.len()) * plain.matches(&old).count();
    if (text.len() + growth) as u64 > MAX_FILE_BYTES {
        return Err(Refusal::TooLarge);
    }

    let endings = endings(text);
    let (old_breaks, new_breaks) = (old.matches('\n').count(), new.matches('\n').count());
    let same_at_end = old.rsplit('\n').zip(new.rsplit('\n')).take_while(|(old, new)| old == new).count();
    let same_at_end = same_at_end.min(old_breaks).min(new_breaks);

    let (mut edited, mut line, mut done, mut count) = (String::with_capacity(text.len()), 0, 0, 0);
    for (start, _) in plain.match_indices(&old) {
        line += push(&mut edited, &plain[done..start], |index| endings.of(line + index));
        // Breaks are paired with the old ones from the end while the lines agree, and otherwise from the start.
        push(&mut edited, &new, |index| match new_breaks - index {
            from_end if from_end <= same_at_end => endings.of(line + old_breaks - from_end),
            _ => endings.of(line + index.min(old_breaks - same_at_end)),
        });
        (line, done, count) = (line + old_breaks, start + old.len(), count + 1);
    }
    push(&mut edited, &plain[done..], |index| endings.of(line + index));
    Ok((edited, count))
}

/// `text` with `new` as whole lines before line `number`, which may be one past the last.
pub fn insert(text: &str, number: usize, new: &str) -> Result<String, Refusal> {
    let last = text.lines().count() + 1;
    if !(1..=last).contains(&number) {
        return Err(Refusal::NoSuchLine(last));
    }
    let (before, after) = text.split_at(text.split_inclusive('\n').take(number - 1).map(str::len).sum());
    let (new, ending) = (to_lf(new), endings(text).of(number - 1));
    let lead = if before.is_empty() || before.ends_with('\n') { "" } else { ending };
    let lines = new.strip_suffix('\n').unwrap_or(&new).replace('\n', ending);
    Ok([before, lead, &lines, ending, after].concat())
}

/// `new` with CRLF endings if it has none and every line of `old` did.
pub fn with_endings_of(old: &str, new: &str) -> String {
    let Endings(is_crlf) = endings(old);
    let converts = !is_crlf.is_empty() && !is_crlf.contains(&false) && !new.contains('\r');
    if converts { new.replace('\n', "\r\n") } else { new.to_owned() }
}

fn to_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Whether each line of a text ends in CRLF.
struct Endings(Vec<bool>);

fn endings(text: &str) -> Endings {
    Endings(text.match_indices('\n').map(|(at, _)| text[..at].ends_with('\r')).collect())
}

impl Endings {
    /// A last line without an ending goes by the one before it.
    fn of(&self, line: usize) -> &'static str {
        if self.0.get(line).or(self.0.last()) == Some(&true) { "\r\n" } else { "\n" }
    }
}

/// Appends `plain` with the ending chosen for each of its line breaks, and returns their number.
fn push(edited: &mut String, plain: &str, ending: impl Fn(usize) -> &'static str) -> usize {
    let mut lines = plain.split('\n');
    edited.extend(lines.next());
    lines.enumerate().map(|(index, line)| edited.extend([ending(index), line])).count()
}

/// The stretch of `text` that has most lines in common with `old`, indentation aside, or else its most similar line.
fn nearest(text: &str, old: &str) -> Refusal {
    let wanted: HashMap<&str, usize> =
        old.lines().map(str::trim).zip(0..).filter(|(line, _)| !line.is_empty()).collect();
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (index, line) in text.lines().map(str::trim).enumerate() {
        if let Some(&offset) = wanted.get(line) {
            *votes.entry(index.saturating_sub(offset)).or_default() += line.len();
        }
    }
    let most_similar = || {
        let (longest, offset) = wanted.iter().max_by_key(|&(line, offset)| (line.len(), offset))?;
        let likeness = |line| strsim::sorensen_dice(head(line, 200), head(longest, 200));
        let scores = text.lines().take(NEAREST_SEARCH_LINES).map(likeness);
        let (index, score) = scores.enumerate().max_by(|(_, a), (_, b)| a.total_cmp(b))?;
        (score > 0.3).then(|| index.saturating_sub(*offset))
    };
    // A brace or two in common says nothing.
    let best = votes.into_iter().filter(|&(_, weight)| weight > 3).max_by_key(|&(start, weight)| (weight, !start));
    let Some(start) = best.map(|(start, _)| start).or_else(most_similar) else { return Refusal::Absent };
    let shown: Vec<_> = text.lines().skip(start).take((old.lines().count() + 1).min(NEAREST_SHOWN_LINES)).collect();
    Refusal::Near { line: start + 1, text: shown.join("\n") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_file_is_not_blown_up() {
        assert_eq!(replace(&"a".repeat(40_000), "a", &"b".repeat(1000), true), Err(Refusal::TooLarge));
    }

    #[test]
    fn each_line_keeps_its_own_ending() {
        let edited = |old, new| replace("a\nb\r\nc\n", old, new, false).unwrap().0;
        assert_eq!(edited("a\nb", "A\nB"), "A\nB\r\nc\n");
        assert_eq!(edited("b\nc\n", "B\nC\n"), "a\nB\r\nC\n");
        assert_eq!(edited("b", "b\nb2"), "a\nb\r\nb2\r\nc\n");
        assert_eq!(edited("a\nb\nc\n", "new\na\nb\nc\n"), "new\na\nb\r\nc\n");
        assert_eq!(edited("a\nb\nc", "b\nc"), "b\r\nc\n");
    }

    #[test]
    fn overlapping_matches_are_ambiguous() {
        assert_eq!(replace("}\n}\n}\n", "}\n}", "x", false), Err(Refusal::Ambiguous(1, 2)));
    }

    #[test]
    fn a_miss_shows_the_nearest_text() {
        let text = "fn a() {\n}\n\nfn total() {\n\tlet sum = 1;\n}\n";
        let near = |line, text: &str| Err(Refusal::Near { line, text: text.into() });
        assert_eq!(
            replace(text, "fn total() {\n    let sum = 1;", "", false),
            near(4, "fn total() {\n\tlet sum = 1;\n}")
        );
        assert_eq!(replace(text, "let sum = 2;", "", false), near(5, "\tlet sum = 1;\n}"));
        assert_eq!(replace(text, "QQQQ", "", false), Err(Refusal::Absent));
    }

    #[test]
    fn inserts_whole_lines() {
        assert_eq!(insert("a\r\nb", 2, "x\ny").unwrap(), "a\r\nx\r\ny\r\nb");
        assert_eq!(insert("a\r\nb", 3, "x\n").unwrap(), "a\r\nb\r\nx\r\n");
        assert_eq!(insert("", 2, "x"), Err(Refusal::NoSuchLine(1)));
    }

    const MIXED: &str = "([abé ]|\n|\r\n){0,12}";

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn bytes_outside_the_match_never_change(before in MIXED, inside in MIXED, after in MIXED, new in "[xy\n]{0,8}") {
            let (edited, _) = replace(&format!("{before}<{inside}>{after}"), &to_lf(&format!("<{inside}>")), &new, false).unwrap();
            let middle = edited.strip_prefix(&before).and_then(|rest| rest.strip_suffix(&after));
            prop_assert_eq!(middle.map(to_lf), Some(new));
        }

        #[test]
        fn changing_letters_changes_no_ending(text in MIXED) {
            let (edited, _) = replace(&format!("a{text}"), &to_lf(&format!("a{text}")), &to_lf(&format!("A{text}")).to_uppercase(), false).unwrap();
            prop_assert_eq!(edited, format!("A{}", text.to_uppercase()));
        }

        #[test]
        fn agrees_with_plain_replacement(text in "[ab\n]{0,20}\n", old in "[ab\n]{1,3}", new in "[c\n]{0,3}c") {
            let crlf = |text: &str| text.replace('\n', "\r\n");
            match replace(&crlf(&text), &old, &new, true) {
                Ok(edited) => prop_assert_eq!(edited, (crlf(&text.replace(&old, &new)), text.matches(&old).count())),
                Err(_) => prop_assert!(!text.contains(&old)),
            }
            let places = (0..text.len()).filter(|&at| text[at..].starts_with(&old)).count();
            prop_assert_eq!(replace(&text, &old, &new, false).is_ok(), places == 1);
        }
    }
}
