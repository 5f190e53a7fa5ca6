//! The status bar.

use ratatui::text::{Line as Row, Span};

use crate::event::{Basis, Usage};
use crate::ui::chat::Status;
use crate::ui::chat::theme::ACCENT;

const SEPARATOR: &str = " · ";
const SHORTEST: usize = 14;

/// Where room is short, the directory loses its parents, then the longest parts their starts, and then
/// whole parts go, the model last.
pub fn bar(status: &Status, usage: &Usage, width: u16) -> Row<'static> {
    let spent = format!("  {} tokens{SEPARATOR}{} ", count(usage.tokens.total()), cost(usage));
    let room = usize::from(width).saturating_sub(Span::raw(&spent).width() + 1);
    let mut parts = [&status.provider, &status.model, &status.directory, &status.branch].map(String::clone);
    let joined = |parts: &[String]| Vec::from_iter(parts.iter().filter(|p| !p.is_empty()).cloned()).join(SEPARATOR);
    let fits = |parts: &[String]| Span::raw(joined(parts)).width() <= room;
    if !fits(&parts) {
        parts[2] = status.directory.rsplit('/').next().unwrap_or_default().into();
    }
    while !fits(&parts) {
        match parts.iter_mut().filter(|part| part.chars().count() > SHORTEST).max_by_key(|part| part.len()) {
            Some(longest) => *longest = String::from_iter(['…'].into_iter().chain(longest.chars().skip(2))),
            None => {
                [2, 0, 3, 1].into_iter().find(|&at| !parts[at].is_empty()).into_iter().for_each(|at| parts[at].clear())
            }
        }
    }
    let place = Span::raw(format!(" {}", joined(&parts)));
    let gap = " ".repeat((room + 1).saturating_sub(place.width()));
    Row::from_iter([place, gap.into(), spent.into()]).style(ACCENT.reversed())
}

fn count(tokens: u64) -> String {
    match tokens {
        0..1000 => tokens.to_string(),
        1000..1_000_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}

fn cost(Usage { cost, .. }: &Usage) -> String {
    let digits = if cost.dollars > 0.0 && cost.dollars < 0.1 { 4 } else { 2 };
    match cost.basis {
        Basis::Reported => format!("${:.digits$}", cost.dollars),
        Basis::Estimated => format!("~${:.digits$}", cost.dollars),
        Basis::Unknown if cost.dollars > 0.0 => format!(">${:.digits$}", cost.dollars),
        Basis::Unknown => cost.to_string(),
    }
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
