//! Turns what a program wrote for a terminal into the text that a reader would have seen.

use std::borrow::Cow;

/// Sequences that, like a carriage return, go back to the start of the line.
const REWINDS: [&str; 3] = ["\x1b[G", "\x1b[0G", "\x1b[1G"];

/// Drops escape codes and control characters, and keeps the last drawing of a line that was redrawn.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    // Line by line, so that an unterminated escape sequence cannot swallow what follows it.
    text.split('\n').map(last_drawing).collect::<Vec<_>>().join("\n").into()
}

/// [`plain`], with one space for each run of white space.
pub fn one_line(text: &str) -> String {
    Vec::from_iter(plain(text).split_whitespace()).join(" ")
}

fn last_drawing(line: &str) -> String {
    let line = REWINDS.iter().fold(line.to_owned(), |line, rewind| line.replace(rewind, "\r"));
    line.rsplit('\r').map(printed).find(|drawing| !drawing.trim().is_empty()).unwrap_or_default()
}

fn printed(drawing: &str) -> String {
    let mut text = String::with_capacity(drawing.len());
    for (index, part) in drawing.split('\x08').enumerate() {
        if index > 0 {
            text.pop();
        }
        text.extend(anstream::adapter::strip_str(part).flat_map(str::chars).filter(|&c| !is_unsafe(c)));
    }
    text
}

/// Control characters, and those that reorder the text around them.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn codes_and_redraws_go_and_content_stays() {
        for (written, seen) in [
            ("\x1b[1;31mred\x1b[0m\tcafé [0m ✔", "red\tcafé [0m ✔"),
            ("10%\r50%\r100%\ndone\r\n\r\nnext\r", "100%\ndone\n\nnext"),
            ("⠋ wait\x1b[1G\x1b[0Kready", "ready"),
            ("working |\x08/\x08-\x08ok", "working ok"),
            ("\x1b]0;title\x07a\x1b]52;c;unterminated\nb", "a\nb"),
            ("a\u{9b}\0\x07\u{202e}b", "ab"),
            ("same\nsame\n\n\n  same", "same\nsame\n\n\n  same"),
        ] {
            assert_eq!(plain(written), seen);
        }
    }

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn nothing_unsafe_is_left_and_no_line_is_lost(text in "[\x1b\\[\\]P;0Gm\r\n\x07\x08\u{9b}\u{9c}é✔œa ]{0,40}") {
            let seen = plain(&text);
            prop_assert!(!seen.contains(is_unsafe));
            prop_assert_eq!(seen.matches('\n').count(), text.matches('\n').count());
        }
    }
}
