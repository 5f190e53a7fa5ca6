//! Markdown that arrives in fragments. What later text cannot change is settled, and never looked at again.

use std::mem::take;

use super::code::Fence;
use super::prose;
use crate::ui::chat::line::{LONGEST, Line, pieces};

#[derive(Default)]
pub struct Stream {
    /// The line that has not ended yet.
    partial: String,
    /// The whole lines of the block that has not.
    prose: String,
    /// A blank line has come since the last text.
    after_gap: bool,
    fence: Option<Fence>,
}

impl Stream {
    /// Returns the lines that `text` settles.
    pub fn push(&mut self, text: &str, width: u16) -> Vec<Line> {
        let mut settled = Vec::new();
        for piece in text.split_inclusive('\n').flat_map(pieces) {
            self.partial.push_str(piece);
            if piece.ends_with('\n') || self.partial.len() >= LONGEST {
                let line = take(&mut self.partial);
                self.take_line(line.trim_end_matches('\n'), width, &mut settled);
            }
        }
        settled
    }

    /// The rest, as it looks if nothing follows.
    pub fn unsettled(&self, width: u16) -> Vec<Line> {
        match &self.fence {
            Some(fence) if self.partial.is_empty() || fence.is_closed_by(&self.partial) => Vec::new(),
            Some(fence) => vec![fence.plain(&self.partial)],
            None if self.starts_block(&self.partial) => {
                [prose::render(&self.prose, width), vec![Line::default()], prose::render(&self.partial, width)].concat()
            }
            None => prose::render(&format!("{}{}", self.prose, self.partial), width),
        }
    }

    fn starts_block(&self, line: &str) -> bool {
        self.after_gap && line.starts_with(|first: char| !first.is_whitespace())
    }

    fn take_line(&mut self, line: &str, width: u16, settled: &mut Vec<Line>) {
        match &mut self.fence {
            Some(fence) if fence.is_closed_by(line) => return self.fence = None,
            Some(fence) => return settled.push(fence.highlight(line)),
            None => self.fence = Fence::opened_by(line),
        }
        if self.fence.is_some() || self.starts_block(line) || self.prose.len() > 2 * LONGEST {
            settled.extend(prose::render(&take(&mut self.prose), width));
            settled.extend(self.after_gap.then(Line::default));
        }
        self.after_gap = line.trim().is_empty();
        if self.fence.is_none() {
            self.prose.extend([line, "\n"]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::chat::theme::{ACCENT, QUIET};
    use proptest::prelude::*;

    fn streamed<'a>(fragments: impl IntoIterator<Item = &'a str>, width: u16) -> Vec<Line> {
        let mut stream = Stream::default();
        let settled = Vec::from_iter(fragments.into_iter().flat_map(|fragment| stream.push(fragment, width)));
        [settled, stream.unsettled(width)].concat()
    }

    fn shown(markdown: &str, width: u16) -> String {
        Vec::from_iter(streamed([markdown], width).iter().map(Line::to_string)).join("\n")
    }

    #[test]
    fn marks_become_layout() {
        let markdown =
            "# Plan\n\n**Do** `it`, [see](http://a).\n\n1. one\n   - deep\n   ```\n   x\n   ```\n2. two\n\n> Vec<T>";
        assert_eq!(
            shown(markdown, 80),
            "Plan\n\nDo it, see (http://a).\n\n1. one\n   • deep\n     x\n2. two\n\n│ Vec<T>"
        );
        assert_eq!(shown("42.", 80), "42. ");
    }

    #[test]
    fn a_table_is_aligned_or_else_listed() {
        let table = "| Name | Size |\n|-|-|\n| 日本語 | 1 |\n";
        assert_eq!(shown(table, 80), "Name    Size\n────────────\n日本語  1");
        assert_eq!(shown(table, 10), "• Name: 日本語\n  Size: 1");
    }

    #[test]
    fn code_is_highlighted_across_lines() {
        let lines = streamed(["```rust\nfn a() {} /*\nfn\n*/\n```\n"], 80);
        assert_eq!((&*lines[0].spans[0].content, lines[0].spans[0].style), ("fn", ACCENT));
        assert_eq!(lines[1].spans[0].style, QUIET.italic());
    }

    #[test]
    fn entities_do_not_become_escape_codes() {
        assert!(!shown("a&#27;[2J&#x202e;b [x](&#27;c)", 80).contains(['\x1b', '\u{202e}']));
    }

    #[test]
    fn what_is_unsettled_stays_small() {
        for unit in ["- item\n", "word "] {
            let mut stream = Stream::default();
            stream.push(&unit.repeat(50_000), 80);
            assert!(stream.prose.len() + stream.partial.len() < 5 * LONGEST);
        }
    }

    #[test]
    fn any_text_is_drawn_at_any_width() {
        crate::mutations::fuzz(&[include_str!("../../sample.md")], |text| {
            for width in [1, 7, 80] {
                assert_eq!(streamed(text.split_inclusive(' '), width), streamed([text], width));
            }
        });
    }

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn fragments_show_what_the_whole_does(text in "(```|```py\n|\n|\n\n|- |\\||-|> |\\*|語|a|\"|\t| ){0,40}") {
            prop_assert_eq!(streamed(text.split_inclusive(|_| true), 40), streamed([text.as_str()], 40));
        }
    }
}
