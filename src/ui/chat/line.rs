//! A styled line of any length, and the rows that it takes on a screen.

use std::fmt;

use ratatui::buffer::CellWidth;
use ratatui::style::Style;
use ratatui::text::{Line as Row, Span, StyledGrapheme};

/// Longer lines are broken, in bytes, so that no frame has much to wrap.
pub const LONGEST: usize = 8192;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    /// What stands before the first row, and before each further one.
    pub lead: Span<'static>,
    pub hang: Span<'static>,
    pub spans: Vec<Span<'static>>,
}

pub fn span(text: &str, style: Style) -> Span<'static> {
    Span::styled(text.replace('\t', "    "), style)
}

/// The lines of `text`, the first after `lead` and the others in line with it.
pub fn lines(lead: Span<'static>, text: &str, style: Style) -> Vec<Line> {
    let hang = Span::raw(" ".repeat(lead.width()));
    let mut lead = Some(lead);
    let line = |text| Line {
        lead: lead.take().unwrap_or_else(|| hang.clone()),
        hang: hang.clone(),
        spans: vec![span(text, style)],
    };
    text.split('\n').flat_map(pieces).map(line).collect()
}

/// `text` in pieces of at most [`LONGEST`] bytes.
pub fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let (piece, more) = rest?.split_at(rest?.floor_char_boundary(LONGEST));
        rest = Some(more).filter(|more| !more.is_empty());
        Some(piece)
    })
}

impl Line {
    /// Breaks after spaces where it can, and drops none of them.
    pub fn rows(&self, width: u16) -> Vec<Row<'static>> {
        let glyphs = Vec::from_iter(self.spans.iter().flat_map(|span| span.styled_graphemes(Style::new())));
        let (mut rows, mut rest) = (Vec::new(), &glyphs[..]);
        while rows.is_empty() || !rest.is_empty() {
            let margin = if rows.is_empty() { &self.lead } else { &self.hang };
            let margin = if margin.width() * 2 < width.into() { margin.clone() } else { Span::raw("") };
            let (row, more) = rest.split_at(fitting(rest, usize::from(width) - margin.width()));
            let join =
                |run: &[StyledGrapheme]| Span::styled(String::from_iter(run.iter().map(|g| g.symbol)), run[0].style);
            rows.push(Row::from_iter([margin].into_iter().chain(row.chunk_by(|a, b| a.style == b.style).map(join))));
            rest = more;
        }
        rows
    }
}

/// How many glyphs go into a row.
fn fitting(glyphs: &[StyledGrapheme], room: usize) -> usize {
    let mut used = 0;
    let overflows = |glyph: &StyledGrapheme| {
        used += usize::from(glyph.symbol.cell_width());
        used > room
    };
    let Some(end) = glyphs.iter().position(overflows) else { return glyphs.len() };
    let may_end_row = |glyph: &StyledGrapheme| glyph.symbol == " " || glyph.symbol.cell_width() > 1;
    glyphs[..end]
        .iter()
        .rposition(may_end_row)
        .map(|last| last + 1)
        .filter(|&soft| soft * 2 > end)
        .unwrap_or(end.max(1))
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        [&self.lead].into_iter().chain(&self.spans).try_for_each(|span| f.write_str(&span.content))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn rows(lead: &'static str, text: &str, width: u16) -> Vec<String> {
        lines(lead.into(), text, Style::new())[0].rows(width).iter().map(Row::to_string).collect()
    }

    #[test]
    fn rows_break_between_words_and_wide_characters() {
        assert_eq!(rows("> ", "one two three", 11), ["> one two ", "  three"]);
        assert_eq!(rows("", "日本語のテキスト", 7), ["日本語", "のテキ", "スト"]);
        assert_eq!(rows("", "", 7), [""]);
    }

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn wrapping_loses_nothing_and_overflows_nowhere(text in "[ab 語🦀é]{0,80}", width in 2..30u16) {
            let rows = rows("", &text, width);
            prop_assert!(rows.iter().all(|row| row.as_str().cell_width() <= width));
            prop_assert_eq!(rows.concat(), text);
        }
    }
}
