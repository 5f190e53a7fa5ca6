//! Text is styled in the terminal's own colours, which a theme replaces as it is drawn.

use ratatui::style::{Color, Style};
use serde::Deserialize;

pub(super) const PLAIN: Style = Style::new();
pub(super) const QUIET: Style = Style::new().dim();
pub(super) const ACCENT: Style = Style::new().magenta();
pub(super) const CODE: Style = Style::new().cyan();
pub(super) const NAME: Style = Style::new().blue();
pub(super) const GOOD: Style = Style::new().green();
pub(super) const WARNING: Style = Style::new().yellow();
pub(super) const BAD: Style = Style::new().red();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Theme {
    #[default]
    Neon,
    Ocean,
    Mono,
}

impl Theme {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Neon => "neon",
            Self::Ocean => "ocean",
            Self::Mono => "mono",
        }
    }

    pub(super) fn paint(self, colour: Color) -> Color {
        match (self, colour) {
            (Self::Mono, _) => Color::Reset,
            (Self::Ocean, Color::Magenta) => Color::Indexed(33),
            (Self::Ocean, Color::Cyan) => Color::Indexed(37),
            (Self::Ocean, Color::Blue) => Color::Indexed(69),
            (Self::Ocean, Color::Green) => Color::Indexed(36),
            (Self::Ocean, Color::Yellow) => Color::Indexed(173),
            (Self::Ocean, Color::Red) => Color::Indexed(167),
            _ => colour,
        }
    }
}
