//! Turns a piece of Markdown into styled lines.

use std::mem::take;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use crate::text::plain;
use crate::ui::chat::line::{Line, span};
use crate::ui::chat::theme::{ACCENT, CODE, NAME, PLAIN, QUIET};

type Cell = Vec<Span<'static>>;

#[derive(Default)]
struct Writer {
    lines: Vec<Line>,
    spans: Vec<Span<'static>>,
    /// One for each open tag.
    styles: Vec<Style>,
    /// For each open quote or item, what stands before the next line and before those after it.
    margins: Vec<(String, String)>,
    /// The next number of each open list.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Vec<Cell>>,
    width: usize,
}

/// `width` decides only whether a table keeps its columns.
pub fn render(markdown: &str, width: u16) -> Vec<Line> {
    let mut writer = Writer { width: width.into(), ..Writer::default() };
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(tag) => writer.open(tag),
            Event::End(tag) => writer.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => writer.text(&text, PLAIN),
            Event::Code(text) => writer.text(&text, CODE),
            Event::SoftBreak | Event::HardBreak => writer.end_line(),
            Event::Rule => writer.text("────────\n", QUIET),
            Event::TaskListMarker(done) => writer.text(if done { "[x] " } else { "[ ] " }, PLAIN),
            _ => {}
        }
    }
    writer.lines
}

impl Writer {
    fn open(&mut self, tag: Tag) {
        if matches!(tag, Tag::Paragraph | Tag::List(_) | Tag::BlockQuote(_) | Tag::CodeBlock(_) | Tag::Table(_)) {
            self.end_text();
        }
        let mut style = PLAIN;
        match tag {
            Tag::Heading { .. } => style = ACCENT.bold(),
            Tag::Emphasis => style = PLAIN.italic(),
            Tag::Strong => style = PLAIN.bold(),
            Tag::Strikethrough => style = PLAIN.crossed_out(),
            Tag::CodeBlock(_) => style = CODE,
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push(dest_url.into_string());
                style = NAME.underlined();
            }
            Tag::BlockQuote(_) => self.margins.push(("│ ".into(), "│ ".into())),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                let bullet = number.map_or("• ".into(), |number| format!("{number}. "));
                let indent = " ".repeat(bullet.chars().count());
                self.margins.push((bullet, indent));
            }
            Tag::TableHead => (self.table, style) = (vec![Vec::new()], PLAIN.bold()),
            Tag::TableRow => self.table.push(Vec::new()),
            _ => {}
        }
        self.styles.push(self.style().patch(style));
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::CodeBlock | TagEnd::HtmlBlock => self.end_text(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                if !self.spans.is_empty() || self.margins.last().is_some_and(|(next, later)| next != later) {
                    self.end_line();
                }
                self.margins.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            TagEnd::Link | TagEnd::Image => {
                let url = self.links.pop().unwrap_or_default();
                if self.spans.last().is_none_or(|text| text.content != url) {
                    self.text(&format!(" ({url})"), QUIET);
                }
            }
            TagEnd::TableCell => self.table.last_mut().into_iter().for_each(|row| row.push(take(&mut self.spans))),
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    /// Made plain once more, since an entity such as `&#27;` has become a character by now.
    fn text(&mut self, text: &str, style: Style) {
        for (index, part) in plain(text).split('\n').enumerate() {
            if index > 0 {
                self.end_line();
            }
            self.spans.extend((!part.is_empty()).then(|| span(part, self.style().patch(style))));
        }
    }

    fn end_text(&mut self) {
        if !self.spans.is_empty() {
            self.end_line();
        }
    }

    fn end_line(&mut self) {
        let lead: String =
            self.margins.iter_mut().map(|(next, later)| std::mem::replace(next, later.clone())).collect();
        let hang: String = self.margins.iter().map(|(_, later)| later.as_str()).collect();
        self.lines.push(Line { lead: span(&lead, ACCENT), hang: span(&hang, ACCENT), spans: take(&mut self.spans) });
    }

    /// A table that is too wide becomes one record for each row.
    fn end_table(&mut self) {
        let table = take(&mut self.table);
        let Some((head, body)) = table.split_first() else { return };
        let width = |cell: &Cell| cell.iter().map(Span::width).sum::<usize>();
        let widest = |column| table.iter().filter_map(|row| row.get(column)).map(width).max().unwrap_or(0) + 2;
        let columns = Vec::from_iter((0..head.len()).map(widest));
        let total = columns.iter().sum::<usize>().saturating_sub(2);
        if total > self.width && !body.is_empty() {
            for (index, (name, cell)) in body.iter().flat_map(|row| head.iter().zip(row).enumerate()) {
                self.margins.push((if index == 0 { "• " } else { "  " }.into(), "  ".into()));
                self.spans = [name, &[": ".into()][..], cell].concat();
                self.end_line();
                self.margins.pop();
            }
            return;
        }
        for (index, row) in table.iter().enumerate() {
            for (cell, column) in row.iter().zip(&columns) {
                self.spans.extend(cell.iter().cloned().chain([" ".repeat(column - width(cell)).into()]));
            }
            self.spans.pop();
            self.end_line();
            if index == 0 {
                self.text(&format!("{}\n", "─".repeat(total)), QUIET);
            }
        }
    }
}
