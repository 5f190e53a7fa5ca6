//! A list of models to choose from, which typing narrows.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line as Row;
use ratatui::widgets::{List, ListState};

use crate::ui::chat::Offer;
use crate::ui::chat::line::span;
use crate::ui::chat::theme::{ACCENT, PLAIN, QUIET};

pub struct Picker {
    offers: Vec<Offer>,
    filter: String,
    state: ListState,
}

impl Picker {
    pub(super) fn new(offers: Vec<Offer>, current: &str) -> Self {
        let selected = offers.iter().position(|offer| offer.id == current).unwrap_or(0);
        Self { offers, filter: String::new(), state: ListState::default().with_selected(Some(selected)) }
    }

    fn matching(&self) -> impl Iterator<Item = &Offer> {
        self.offers.iter().filter(|offer| offer.id.to_lowercase().contains(&self.filter))
    }

    /// Returns the model's id, if the key chooses one.
    pub fn press(&mut self, key: KeyEvent) -> Option<String> {
        let (now, last) = (self.state.selected().unwrap_or(0), self.matching().count().saturating_sub(1));
        let next = match key.code {
            KeyCode::Enter => return self.matching().nth(now).map(|offer| offer.id.clone()),
            KeyCode::Up => now.saturating_sub(1),
            KeyCode::Down => now + 1,
            KeyCode::PageUp => now.saturating_sub(10),
            KeyCode::PageDown => now + 10,
            KeyCode::Backspace => self.filter.pop().map_or(now, |_| 0),
            KeyCode::Char(letter) => {
                self.filter.extend(letter.to_lowercase());
                0
            }
            _ => now,
        };
        self.state.select(Some(next.min(last)));
        None
    }

    pub fn height(&self, most: u16) -> u16 {
        (self.offers.len() + 1).min(most.into()) as u16
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let [head, body] = Layout::vertical([1.into(), Constraint::Fill(1)]).areas(area);
        let title = span(&format!("Model: {}", self.filter), PLAIN.bold());
        frame.render_widget(Row::from_iter([title, span("  type to narrow · ↑↓ · Enter · Esc", QUIET)]), head);
        let width = self.matching().map(|offer| offer.id.len()).max().unwrap_or(0).min(44);
        let row =
            |offer: &Offer| Row::from_iter([span(&format!("{:width$}  ", offer.id), PLAIN), span(&offer.about, QUIET)]);
        let list = List::new(self.matching().map(row)).highlight_symbol("> ").highlight_style(ACCENT.bold());
        frame.render_stateful_widget(list, body, &mut self.state);
    }
}
