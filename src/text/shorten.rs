//! Each way in which a text is cut down to size.

use std::borrow::Cow;
use std::fmt::Display;

use super::plain;

/// At most the first `limit` bytes.
pub fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// At most the last `limit` bytes, from the start of a line where there is one.
pub fn tail(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let tail = &text[text.ceil_char_boundary(text.len() - limit)..];
    tail.split_once('\n').map(|(_, rest)| rest).filter(|rest| !rest.is_empty()).unwrap_or(tail)
}

/// About `limit` bytes. The start of an output says what happened and its end says why, so the middle goes.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}\n[...]\n{}", head(text, limit / 3), tail(text, limit - limit / 3)).into()
}

/// At most `limit` characters, of which the last is `…` if there were more.
pub fn cut(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// The first line that says something, [`plain`] and [`cut`].
pub fn headline(text: &str, limit: usize) -> String {
    let line = text.lines().map(plain).find(|line| !line.trim().is_empty()).unwrap_or_default();
    cut(line.trim(), limit).replace('\t', " ")
}

/// At most `limit` items, and the number of the others.
pub fn first_few(items: impl ExactSizeIterator<Item: Display>, limit: usize, separator: &str) -> String {
    let more = items.len().saturating_sub(limit);
    let shown = Vec::from_iter(items.take(limit).map(|item| item.to_string())).join(separator);
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// The end of some output, in bounded memory.
pub struct Tail {
    text: String,
    limit: usize,
}

impl Tail {
    pub fn new(limit: usize) -> Self {
        Self { text: String::new(), limit }
    }

    pub fn push(&mut self, piece: &str) {
        self.text.push_str(tail(piece, self.limit));
        if self.text.len() > 2 * self.limit {
            self.text = tail(&self.text, self.limit).to_owned();
        }
    }

    pub fn text(&self) -> &str {
        tail(&self.text, self.limit).trim()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_starts_on_a_line_or_a_character() {
        assert_eq!(tail("one\ntwo\nthree\n", 9), "three\n");
        assert_eq!(tail("ééé", 3), "é");
    }

    #[test]
    fn a_clip_keeps_both_ends() {
        assert_eq!(clip("first\nmiddle\nmiddle\nlast", 15), "first\n[...]\nlast");
        assert_eq!(clip("short", 15), "short");
    }

    #[test]
    fn a_headline_is_one_plain_line() {
        assert_eq!(headline("\n \x1b[1mAdd\ta thing\x1b[0m \r\nmore", 72), "Add a thing");
        assert_eq!(headline("ééééé", 4), "ééé…");
    }

    #[test]
    fn a_long_list_is_counted() {
        assert_eq!(first_few(1..5, 2, ", "), "1, 2 and 2 more");
        assert_eq!(first_few(1..3, 2, ", "), "1, 2");
    }
}
