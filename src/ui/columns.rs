//! Lines up rows of text.

use unicode_width::UnicodeWidthStr;

use crate::text::plain;

/// One line for each row. The first `left` columns are flush left, and the others flush right.
pub fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, left: usize) -> String {
    let rows = Vec::from_iter(rows.into_iter().map(|row| row.map(|cell| plain(&cell).replace(['\n', '\t'], " "))));
    let widths: [_; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let space = " ".repeat(widths[column] - cell.width());
            if column < left { format!("{cell}{space}") } else { format!("{space}{cell}") }
        });
        format!("{}\n", Vec::from_iter(cells).join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
