//! Lines that scroll. Only those in sight are ever wrapped, so a frame costs the same however many there are.

use std::collections::VecDeque;

use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::widgets::Widget;

use crate::ui::chat::line::Line;

/// A line, and one of its rows.
type Place = (usize, usize);

#[derive(Default)]
pub struct Pane {
    pub lines: VecDeque<Line>,
    /// What is at the top of the screen. `None` follows the end.
    top: Option<Place>,
    /// When it was last drawn.
    size: Size,
    below: usize,
}

impl Pane {
    pub fn at_start(lines: Vec<Line>) -> Self {
        Self { lines: lines.into(), top: Some((0, 0)), ..Self::default() }
    }

    /// How many lines were out of sight below, in whole or in part, when it was last drawn.
    pub fn below(&self) -> usize {
        self.below
    }

    pub fn overflows(&self) -> bool {
        self.last_top() > (0, 0)
    }

    pub fn forget(&mut self, count: usize) {
        self.lines.drain(..count);
        self.top = self.top.map(|(line, row)| (line.saturating_sub(count), row));
    }

    pub fn go_to_start(&mut self) {
        self.top = Some((0, 0));
    }

    pub fn go_to_end(&mut self) {
        self.top = None;
    }

    pub fn turn(&mut self, pages: isize) {
        self.scroll(pages * (self.size.height as isize - 1).max(1));
    }

    pub fn scroll(&mut self, rows: isize) {
        let last = self.last_top();
        let top = self.top.map_or(last, |top| top.min(last));
        let top = if rows < 0 { self.up(top, rows.unsigned_abs()) } else { self.down(top, rows.unsigned_abs()) };
        self.top = (top < last).then_some(top);
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        self.size = area.as_size();
        let last = self.last_top();
        let (first, row) = self.top.map_or(last, |top| top.min(last));
        // After a resize, the line may have fewer rows.
        let top = (first, row.min(self.height(first).saturating_sub(1)));
        let rows = self.lines.range(first..).flat_map(|line| line.rows(area.width)).skip(top.1);
        area.rows().zip(rows).for_each(|(place, row)| row.render(place, buffer));
        self.below = self.lines.len() - self.down(top, area.height.into()).0;
    }

    fn last_top(&self) -> Place {
        self.up((self.lines.len(), 0), self.size.height.into())
    }

    fn height(&self, line: usize) -> usize {
        self.lines.get(line).map_or(0, |line| line.rows(self.size.width).len())
    }

    fn up(&self, (mut line, mut row): Place, rows: usize) -> Place {
        while row < rows && line > 0 {
            line -= 1;
            row += self.height(line);
        }
        (line, row.saturating_sub(rows))
    }

    fn down(&self, (mut line, row): Place, rows: usize) -> Place {
        let mut row = row + rows;
        while let Some(further) = row.checked_sub(self.height(line)).filter(|_| line < self.lines.len()) {
            (line, row) = (line + 1, further);
        }
        (line, row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ui::chat::line::lines;

    fn seen(pane: &mut Pane, width: u16) -> (String, usize) {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, 2));
        pane.draw(buffer.area, &mut buffer);
        (buffer.content.iter().map(|cell| cell.symbol()).collect(), pane.below())
    }

    #[test]
    fn it_follows_the_end_until_it_is_scrolled_and_keeps_its_place_through_a_resize() {
        let text = |text| lines("".into(), text, Default::default());
        let mut pane = Pane { lines: text("a\nbbBB\nc\nd").into(), ..Pane::default() };
        assert_eq!(seen(&mut pane, 2), ("c d ".into(), 0));
        pane.scroll(-1);
        pane.lines.extend(text("e"));
        assert_eq!(seen(&mut pane, 2), ("BBc ".into(), 2));
        assert_eq!(seen(&mut pane, 4), ("bbBBc   ".into(), 2));
        pane.scroll(9);
        pane.lines.extend(text("f"));
        assert_eq!(seen(&mut pane, 2), ("e f ".into(), 0));
    }
}
