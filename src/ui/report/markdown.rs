//! The report as the body of a pull request. No text from a feature or an agent can become markup, a link or a mention.

use super::Report;
use super::features::{Entry, Group};
use super::needs::Need;
use super::run::{Iteration, State};
use crate::backlog::Status;
use crate::text::{counted, cut};
use crate::ui::render::duration;
use crate::ui::words::{line, moment, money, status};

/// GitHub takes 65,536 characters. The rest is for whoever adds to the body.
const LIMIT: usize = 60_000;
/// Kept back for the heading and the closing line of each later section.
const RESERVE: usize = 3000;
const LONGEST_TEXT: usize = 500;

/// Has no width, and parts what a forge would otherwise take for a mention, a reference or an address.
const BREAK: char = '\u{200b}';

const BUILT: &str = "| Feature | Proof | Commit | Change | Attempts | Time | Cost |\n|---|---|---|--:|--:|--:|--:|\n";

/// Sections come in the order of their importance, so what is cut for length is what matters least.
pub fn write(report: &Report) -> String {
    let mut page = Page { text: opening(report), is_full: false };
    if !report.needs.is_empty() {
        page.text += "\n## Needs you\n";
    }
    for needs in &report.needs {
        let advice = if needs.advice.is_empty() { String::new() } else { format!("{}\n\n", needs.advice) };
        page.section(&format!("### {}", needs.heading), &advice, needs.items.iter().collect(), need);
    }
    page.section("## Built", BUILT, report.group(Group::New).collect(), built);
    let iterations = report.run.iter().flat_map(|run| &run.iterations);
    let other = iterations.filter(|it| it.feature.is_none() && it.commit.is_some());
    page.section("## Other work", "", other.collect(), other_work);
    page.section("## Still to do", "", report.group(Group::Open).filter(|it| it.status.is_open()).collect(), open);
    page.section("## Built earlier", BUILT, report.group(Group::Earlier).collect(), built);
    page.text
}

/// How many of the report's features, from the first on, can have a row in a table before the page is full.
pub fn most_shown(report: &Report) -> usize {
    let mut length = 0;
    let fits = |entry: &&Entry| {
        length += if entry.group == Group::Open { 0 } else { built(entry).len() };
        length <= LIMIT - RESERVE
    };
    report.features.iter().take_while(fits).count()
}

struct Page {
    text: String,
    is_full: bool,
}

impl Page {
    fn section<T>(&mut self, heading: &str, lead: &str, items: Vec<&T>, row: fn(&T) -> String) {
        if items.is_empty() {
            return;
        }
        self.text += &format!("\n{heading} ({})\n\n", items.len());
        for (index, item) in items.iter().enumerate() {
            let row = format!("{}{}\n", if index == 0 { lead } else { "" }, row(item));
            self.is_full |= self.text.len() + row.len() > LIMIT - RESERVE;
            if self.is_full {
                let left = items.len() - index;
                self.text += &format!("\n{left} left out for length; `aidd report --format html` has them all.\n");
                return;
            }
            self.text += &row;
        }
    }
}

fn opening(report: &Report) -> String {
    let progress =
        if report.total > 0 { format!(": {} of {} features done", report.done, report.total) } else { String::new() };
    let mut text = format!("# {}{progress}\n\n", prose(&report.project));
    match &report.run {
        Some(run) => {
            let state = if run.state == State::Running { "Still running. " } else { "" };
            text += &format!("**{}**\n\n", format!("{state}{}", sentence(&run.reason)).trim_end());
            let (iterations, time) = (counted(run.iterations.len(), "iteration"), duration(run.seconds));
            let (id, started, cli) = (code(&run.id), moment(run.started), prose(&run.cli));
            text += &format!("- Run {id}, started {started} with {cli}: {iterations} in {time}, {}\n", run.usage.cost);
        }
        None => text += "No run is logged here, so this is the evidence stored with the features.\n\n",
    }
    let counts: Vec<_> = report.statuses.iter().map(|it| format!("{} {}", it.count, status(it.status))).collect();
    if !counts.is_empty() {
        text += &format!("- Features: {}\n", counts.join(", "));
    }
    if report.usage.cost.dollars > 0.0 {
        text += &format!("- All features so far: {}\n", report.usage.cost);
    }
    if let Some(branch) = &report.branch {
        text += &format!("- The work is on the branch {}\n", code(branch));
    }
    text
}

fn need(need: &Need) -> String {
    let name = need.title.as_ref().map_or_else(|| prose(&need.subject), |title| named(&need.subject, title));
    let commit = need.commit.as_ref().map(|commit| format!(" ({commit:.10})")).unwrap_or_default();
    let reason = if need.reason.is_empty() { String::new() } else { format!(": {}", sentence(&need.reason)) };
    let branch = need.branch.as_ref().map(|branch| format!(" (work saved on {})", code(branch))).unwrap_or_default();
    format!("- {name}{commit}{reason}{branch}")
}

fn built(entry: &Entry) -> String {
    let Entry { tally, commit, .. } = entry;
    let proof = match (entry.status, entry.evidence().map(|evidence| &evidence.verify)) {
        (Status::Verified, Some(Some(verify))) => format!("{} failed before, passes now", code(&verify.command)),
        (_, Some(_)) => "**unproven**".to_owned(),
        (_, None) => return format!("| {} | no evidence is stored | | | | | |", named(&entry.id, &entry.title)),
    };
    let checks = entry.evidence().map_or(&[][..], |evidence| &evidence.checks);
    let green = checks.iter().filter(|check| check.after.is_green()).count();
    let checks = if checks.is_empty() { String::new() } else { format!("; checks {green}/{}", checks.len()) };
    let size = commit.as_ref().and_then(|commit| commit.size);
    let cells = [
        named(&entry.id, &entry.title),
        proof + &checks,
        commit.as_ref().map(|commit| format!("{:.10}", commit.id)).unwrap_or_default(),
        size.map(|size| format!("+{} −{}", size.added, size.removed)).unwrap_or_default(),
        tally.attempts.to_string(),
        duration(tally.seconds),
        money(tally.usage.cost).replace('~', "≈").replace('$', "\\$"),
    ];
    format!("| {} |", cells.join(" | "))
}

fn other_work(iteration: &Iteration) -> String {
    let commit = iteration.commit.as_deref().unwrap_or_default();
    format!("- {}: {} ({commit:.10}, {})", iteration.mode.name(), prose(&iteration.title), duration(iteration.seconds))
}

fn open(entry: &Entry) -> String {
    let remark = match entry.status {
        Status::InProgress => format!(" (in progress, {} so far)", counted(entry.tally.attempts as usize, "attempt")),
        _ if entry.waits_on.is_empty() => String::new(),
        _ => format!(" (waits on {})", prose(&entry.waits_on.join(", "))),
    };
    format!("- {}{remark}", named(&entry.id, &entry.title))
}

fn named(id: &str, title: &str) -> String {
    if id == title { code(id) } else { format!("{} {}", code(id), prose(title)) }
}

/// Prose, with what it has between backticks as code.
fn sentence(text: &str) -> String {
    let text = cut(&line(text), LONGEST_TEXT);
    let parts: Vec<_> = text.split('`').collect();
    if parts.len() % 2 == 0 || parts.iter().skip(1).step_by(2).any(|it| it.trim().is_empty() || it.contains('|')) {
        return prose(&text);
    }
    let each = parts.iter().enumerate().map(|(at, part)| if at % 2 == 0 { escape(part) } else { code(part) });
    each.collect::<Vec<_>>().join(&BREAK.to_string())
}

/// A code span, where nothing is live. What could end the span or a table's cell is written as prose instead.
fn code(text: &str) -> String {
    let text = cut(&line(text), LONGEST_TEXT);
    if text.is_empty() || text.contains(['`', '|']) { prose(&text) } else { format!("`{text}`") }
}

fn prose(text: &str) -> String {
    escape(&cut(&line(text), LONGEST_TEXT))
}

fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len() + 8);
    // At the start of a list's item, these would open another block.
    if text.starts_with(|c: char| c.is_ascii_digit() || "-+=/".contains(c)) {
        safe.push(BREAK);
    }
    for (at, c) in text.char_indices() {
        let (before, after) = (&text.as_bytes()[..at], &text[at + c.len_utf8()..]);
        let follows = |word: &str| before[at.saturating_sub(word.len())..].eq_ignore_ascii_case(word.as_bytes());
        if "\\`*_[]<>|~&#!$".contains(c) {
            safe.push('\\');
        }
        safe.push(c);
        let is_sigil = "@#!~%&$:".contains(c) || c == '.' && follows("www") || c == '-' && follows("gh");
        if is_sigil && !after.is_empty() && !after.starts_with(' ') {
            safe.push(BREAK);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    #[test]
    fn mentions_references_and_addresses_are_parted() {
        let safe = prose("@team fixes #1, GH-2, !3 :tada: https://a.example www.a.example a@b.example");
        for live in ["@t", "#1", "GH-2", "!3", ":t", "://", "www.a", "@b"] {
            assert!(!safe.contains(live), "{live} in {safe}");
        }
    }

    proptest! {
        #![proptest_config(crate::mutations::seeded())]

        #[test]
        fn any_text_is_read_back_as_that_text(text in "[-+=/\\\\`*_\\[\\]()<>|~&#!$@:;.^{}1a \n]{0,24}") {
            for safe in [prose(&text), code(&text), sentence(&text)] {
                for page in [format!("- {safe}"), format!("| |\n|-|\n| {safe} |")] {
                    let mut read = String::new();
                    for event in Parser::new_ext(&page, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH) {
                        match event {
                            Event::Text(text) | Event::Code(text) => read += &text,
                            Event::Start(Tag::List(None) | Tag::Item | Tag::Table(_) | Tag::TableHead | Tag::TableRow | Tag::TableCell)
                            | Event::End(_) => {}
                            other => prop_assert!(false, "{other:?} in {page}"),
                        }
                    }
                    let [read, written] = [read, text.clone()].map(|it| it.replace([BREAK, '`', ' ', '\n'], ""));
                    prop_assert_eq!(read, written);
                }
            }
        }
    }
}
