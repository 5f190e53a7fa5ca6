//! The status bar.

use ratatui::text::{Line as Row, Span};

use crate::event::{Cost, Usage};
use crate::ui::chat::Status;
use crate::ui::chat::theme::ACCENT;
use crate::ui::words::{abbreviated, money};

const SEPARATOR: &str = " · ";
const SHORTEST: usize = 14;

const PROVIDER: usize = 0;
const MODEL: usize = 1;
const DIRECTORY: usize = 2;
const BRANCH: usize = 3;

/// Where room is short, the directory loses its parents, then the longest parts their starts, and then
/// whole parts go, the model last.
pub fn bar(status: &Status, usage: &Usage, width: u16) -> Row<'static> {
    let spent = format!("  {} tokens{SEPARATOR}{} ", abbreviated(usage.tokens.total()), cost(usage.cost));
    let room = usize::from(width).saturating_sub(Span::raw(&spent).width() + 1);
    let mut parts = [&status.provider, &status.model, &status.directory, &status.branch].map(String::clone);
    let joined = |parts: &[String]| Vec::from_iter(parts.iter().filter(|p| !p.is_empty()).cloned()).join(SEPARATOR);
    let fits = |parts: &[String]| Span::raw(joined(parts)).width() <= room;
    if !fits(&parts) {
        parts[DIRECTORY] = status.directory.rsplit('/').next().unwrap_or_default().into();
    }
    while !fits(&parts) {
        let long = parts.iter_mut().filter(|part| part.chars().count() > SHORTEST);
        if let Some(longest) = long.max_by_key(|part| part.len()) {
            *longest = String::from_iter(['…'].into_iter().chain(longest.chars().skip(2)));
        } else if let Some(at) = [DIRECTORY, PROVIDER, BRANCH, MODEL].into_iter().find(|&at| !parts[at].is_empty()) {
            parts[at].clear();
        }
    }
    let place = Span::raw(format!(" {}", joined(&parts)));
    let gap = " ".repeat((room + 1).saturating_sub(place.width()));
    Row::from_iter([place, gap.into(), spent.into()]).style(ACCENT.reversed())
}

/// Without a heading beside it, `unknown` alone would not say what is.
fn cost(cost: Cost) -> String {
    if cost == Cost::UNKNOWN { cost.to_string() } else { money(cost) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_keeps_some_room() {
        let [provider, model, directory, branch] =
            ["openrouter", "anthropic/claude-sonnet-5.5", "~/src/work/店", "feature/a-long-name"].map(String::from);
        let status = Status { provider, model, directory, branch };
        let shown = |width| bar(&status, &Usage::default(), width);
        assert_eq!(
            shown(80).to_string(),
            " openrouter · …c/claude-sonnet-5.5 · 店 · feature/a-long-name  0 tokens · $0.00 "
        );
        assert!(shown(40).to_string().starts_with(" …de-sonnet-5.5  "));
        assert!((20..120).all(|width| shown(width).width() == usize::from(width)));
    }
}
