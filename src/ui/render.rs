//! The wording of events, shared by every view. Events must have been through [`scrub`](super::scrub::scrub).

use std::borrow::Cow;
use std::fmt::{self, Write};

use chrono::Local;
use indicatif::HumanCount;
use serde_json::{Map, Value};

use crate::event::{Attention, CheckState, Event, Level, Outcome, Record, Stage, Summary, Usage};
use crate::text::{counted, head};

/// The longest line of a shortened text, in bytes.
const WIDTH: usize = 200;

/// The arguments that say most about a tool call, by the names that agents give them.
const MAIN_ARGUMENTS: [&str; 8] = ["command", "cmd", "pattern", "query", "url", "file_path", "filePath", "path"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// For following a run: no prompt, and long texts shortened.
    Short,
    Full,
}

/// How an entry should stand out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Heading,
    Normal,
    Quiet,
    Good,
    Warning,
    Bad,
}

/// A tagged text of one or more lines. It displays as `[TAG] text`, with further lines indented.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub tag: &'static str,
    pub tone: Tone,
    pub text: Cow<'a, str>,
}

impl fmt::Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.tag)?;
        for (index, line) in self.text.trim_matches('\n').split('\n').enumerate() {
            f.write_str(match (index, line) {
                (0, "") => "",
                (0, _) => " ",
                (_, "") => "\n",
                _ => "\n    ",
            })?;
            f.write_str(line)?;
        }
        Ok(())
    }
}

fn entry<'a>(tag: &'static str, tone: Tone, text: impl Into<Cow<'a, str>>) -> Entry<'a> {
    Entry { tag, tone, text: text.into() }
}

/// Whether the event is the agent at work, as opposed to a step of the run.
pub fn is_chatter(event: &Event) -> bool {
    use Event::*;
    matches!(
        event,
        Prompt { .. }
            | Text { .. }
            | TextDelta { .. }
            | Thinking { .. }
            | ToolUse { .. }
            | ToolResult { .. }
            | Usage(_)
            | Output { .. }
            | Raw { .. }
    )
}

/// What a reader should see of an event, which may be nothing.
pub fn render<'a>(record: &'a Record, detail: Detail) -> Vec<Entry<'a>> {
    let cut = |text: &'a str, lines| if detail == Detail::Full { text.into() } else { shorten(text, lines) };
    vec![match &record.event {
        Event::Raw { .. } | Event::TextDelta { .. } | Event::Blocked { .. } => return Vec::new(),
        Event::Prompt { .. } if detail == Detail::Short => return Vec::new(),
        Event::Text { text } | Event::Thinking { text } if text.trim().is_empty() => return Vec::new(),
        Event::RunEnded(summary) => return closing(summary),
        Event::RunStarted { run, project, cli } => entry("RUN", Tone::Heading, format!("{project} with {cli} ({run})")),
        Event::Progress { done, blocked, total } => entry("PROGRESS", Tone::Normal, progress(*done, *blocked, *total)),
        Event::IterationStarted { mode, feature, title, attempt, cli, model } => {
            let number = record.iteration.map(|number| format!("{number:03} ")).unwrap_or_default();
            let work = joined(": ", [&joined(" ", [mode.name(), feature.as_deref().unwrap_or_default()]), title]);
            let attempt = if *attempt > 1 { format!("attempt {attempt}") } else { String::new() };
            let how = joined(", ", [&attempt, cli, model.as_deref().unwrap_or_default()]);
            entry("ITERATION", Tone::Heading, format!("{number}{work} ({how})"))
        }
        Event::Prompt { text } => entry("PROMPT", Tone::Quiet, text),
        Event::Output { text, stderr: true } => entry("STDERR", Tone::Quiet, cut(text, 20)),
        // An agent's own words are shown whole, unless they run to pages.
        Event::Text { text } | Event::Output { text, .. } => {
            entry("ASSISTANT", Tone::Normal, if text.len() > 8000 { cut(text, 40) } else { text.into() })
        }
        Event::Thinking { text } => entry("THINKING", Tone::Quiet, cut(text, 2)),
        Event::ToolUse { name, input, .. } => entry("TOOL USE", Tone::Normal, tool_use(name, input, detail)),
        Event::ToolResult { output, is_error: true, .. } => entry("TOOL ERROR", Tone::Warning, cut(output, 6)),
        Event::ToolResult { output, .. } => entry("TOOL RESULT", Tone::Quiet, cut(output, 4)),
        Event::Usage(used) => entry("TOKENS", Tone::Quiet, usage(used)),
        Event::Nudged { text } => entry("NUDGE", Tone::Warning, cut(text, 2)),
        Event::Check { command, stage, state, seconds, output } => {
            // Red is what a feature's check should be before the work.
            let expected = *stage == Stage::Before && *state == CheckState::Failed;
            let (verdict, tone) = match state {
                CheckState::Passed => ("passed", Tone::Good),
                CheckState::Flaky => ("flaky", Tone::Warning),
                CheckState::Failed => ("failed", if expected { Tone::Quiet } else { Tone::Bad }),
                CheckState::Unrunnable => ("unrunnable", Tone::Bad),
            };
            let mut text = format!("{verdict} {} ({}): {}", when(*stage), duration(*seconds), cut(command, 2));
            if !state.is_green() && (detail == Detail::Full || !expected) {
                text = joined("\n", [&text, &cut(output, 12)]);
            }
            entry("CHECK", tone, text)
        }
        Event::IterationEnded { outcome, reason, commit, seconds, usage: used } => {
            let (tag, tone) = match outcome {
                Outcome::Verified => ("VERIFIED", Tone::Good),
                Outcome::Completed => ("COMPLETED", Tone::Good),
                Outcome::Planned => ("PLANNED", Tone::Good),
                Outcome::Approved => ("APPROVED", Tone::Good),
                Outcome::Rejected => ("REJECTED", Tone::Bad),
                Outcome::Blocked => ("BLOCKED", Tone::Bad),
                Outcome::Unfinished => ("UNFINISHED", Tone::Warning),
            };
            let commit = commit.as_ref().map(|commit| format!("commit {commit:.10}")).unwrap_or_default();
            let facts = joined(", ", [&commit, &duration(*seconds), &spent(used)]);
            let separator = if reason.trim().contains('\n') { "\n" } else { " " };
            entry(tag, tone, joined(separator, [&cut(reason.trim(), 12), &format!("({facts})")]))
        }
        Event::Waiting { until, reason } => {
            let left = duration((*until - record.time).as_seconds_f64().round());
            let clock = until.with_timezone(&Local).format("%H:%M:%S");
            entry("WAITING", Tone::Warning, format!("{left}, until {clock}: {reason}"))
        }
        Event::Notice { level: Level::Info, text } => entry("INFO", Tone::Normal, text),
        Event::Notice { level: Level::Warning, text } => entry("WARNING", Tone::Warning, text),
        Event::Notice { level: Level::Error, text } => entry("ERROR", Tone::Bad, text),
    }]
}

/// The close of a run, with what needs a person first.
fn closing(summary: &Summary) -> Vec<Entry<'_>> {
    let notes = |notes: &[Attention]| -> Vec<String> {
        notes
            .iter()
            .map(|note| format!("- {}: {}", note.subject, shorten(&note.reason, 4).replace('\n', "\n  ")))
            .collect()
    };
    let mut entries = Vec::new();
    let mut list = |tag, tone, what: &str, items: &[String], separator| {
        if !items.is_empty() {
            entries.push(entry(tag, tone, format!("{} {what}\n{}", items.len(), items.join(separator))));
        }
    };
    list("NEEDS YOU", Tone::Bad, "blocked", &notes(&summary.blocked), "\n");
    list("NEEDS YOU", Tone::Warning, "to look at", &notes(&summary.attention), "\n");
    list("NEEDS YOU", Tone::Warning, "committed without proof", &summary.unproven, ", ");
    let done = if summary.total > 0 { progress(summary.done, 0, summary.total) } else { String::new() };
    let verified = match summary.verified.len() {
        0 => String::new(),
        count => format!("{count} verified in this run: {}", shorten(&summary.verified.join(", "), 1)),
    };
    let effort = format!("{} in {}", counted(summary.iterations as usize, "iteration"), duration(summary.seconds));
    let effort = joined(", ", [&effort, &spent(&summary.usage)]);
    let tone = if summary.exit_code == 0 { Tone::Good } else { Tone::Bad };
    entries.push(entry("SUMMARY", tone, joined("\n", [&summary.reason, &done, &verified, &effort])));
    entries
}

pub(super) fn progress(done: usize, blocked: usize, total: usize) -> String {
    let blocked = if blocked > 0 { format!(", {blocked} blocked") } else { String::new() };
    format!("{done} of {total} features done{blocked}")
}

fn when(stage: Stage) -> &'static str {
    match stage {
        Stage::Setup => "in setup",
        Stage::Before => "before the work",
        Stage::After => "after the work",
        Stage::OldTests => "with the old tests",
        Stage::Sweep => "in the sweep",
    }
}

fn tool_use(name: &str, input: &Value, detail: Detail) -> String {
    let main = MAIN_ARGUMENTS.iter().find_map(|key| input.get(key)?.as_str()).or(input.as_str());
    let argument = || match main {
        Some(main) => main.to_owned(),
        None if input.is_null() => String::new(),
        None => input.to_string(),
    };
    match input.as_object() {
        _ if detail == Detail::Short => joined(" ", [name, &shorten(&argument(), 3)]),
        Some(fields) if main.is_none() || fields.len() > 1 => with_every_field(name, fields),
        _ => joined(" ", [name, &argument()]),
    }
}

fn with_every_field(name: &str, fields: &Map<String, Value>) -> String {
    let mut text = name.to_owned();
    for (key, value) in fields {
        let _ = match value.as_str() {
            Some(value) => write!(text, "\n{key}: {}", value.trim_end().replace('\n', "\n  ")),
            None => write!(text, "\n{key}: {value}"),
        };
    }
    text
}

/// Token counts with cache hits, and the cost.
pub fn usage(Usage { tokens, cost }: &Usage) -> String {
    let input = tokens.total().saturating_sub(tokens.output);
    let share = (u128::from(tokens.cache_read) * 100).checked_div(input.into()).unwrap_or(0);
    let [input, cached, output] = [input, tokens.cache_read, tokens.output].map(HumanCount);
    format!("{input} in ({cached} from cache, {share}%), {output} out, {cost}")
}

fn spent(used: &Usage) -> String {
    match used.tokens.total() {
        0 if used.cost.dollars == 0.0 => String::new(),
        0 => used.cost.to_string(),
        total => format!("{} tokens, {}", HumanCount(total), used.cost),
    }
}

/// Such as `0.4s`, `12s`, `3m 05s` and `2h 07m`.
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..10 if seconds >= 0.05 && seconds.fract() != 0.0 => format!("{seconds:.1}s"),
        whole @ 0..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

fn joined<const N: usize>(separator: &str, parts: [&str; N]) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// About `limit` lines from the start and the end of a text, each of bounded length.
fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    let text = text.trim_end().trim_start_matches('\n');
    let count = text.lines().count();
    if count <= limit + 1 && text.lines().all(|line| line.len() <= WIDTH) {
        return text.into();
    }
    let narrow = |line: &str| match line.len() {
        0..=WIDTH => line.to_owned(),
        _ => format!("{}...", head(line, WIDTH)),
    };
    let hidden = if count > limit + 1 { count - limit } else { 0 };
    let top = limit.div_ceil(2);
    let gap = (hidden > 0).then(|| format!("... {hidden} more lines"));
    let lines = text.lines().take(top).map(narrow).chain(gap).chain(text.lines().skip(top + hidden).map(narrow));
    lines.collect::<Vec<_>>().join("\n").into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Basis, Cost, Tokens};
    use serde_json::json;

    fn shown(event: Event, detail: Detail) -> String {
        let record = Record { time: Default::default(), iteration: Some(7), job: None, event };
        render(&record, detail).iter().map(Entry::to_string).collect::<Vec<_>>().join("\n")
    }

    #[test]
    fn no_time_is_written_one_way() {
        assert_eq!([0.0, 0.04, 0.06].map(duration), ["0s", "0s", "0.1s"]);
    }

    #[test]
    fn tokens_show_cache_hits() {
        let tokens = Tokens { input: 500, output: 120, cache_read: 9000, cache_write: 500 };
        let usage = Usage { tokens, cost: Cost { dollars: 0.25, basis: Basis::Estimated } };
        assert_eq!(
            shown(Event::Usage(usage), Detail::Short),
            "[TOKENS] 10,000 in (9,000 from cache, 90%), 120 out, $0.25 estimated"
        );
    }

    #[test]
    fn tools_are_short_on_the_console_and_whole_in_a_transcript() {
        let write =
            Event::ToolUse { id: "1".into(), name: "write".into(), input: json!({"path": "a", "text": "x\ny"}) };
        assert_eq!(shown(write.clone(), Detail::Short), "[TOOL USE] write a");
        assert_eq!(shown(write, Detail::Full), "[TOOL USE] write\n    path: a\n    text: x\n      y");

        let output = (1..=50).map(|n| format!("{n}\n")).collect::<String>() + &"é".repeat(500);
        let result = Event::ToolResult { id: "1".into(), output, is_error: false };
        let short = format!("[TOOL RESULT] 1\n    2\n    ... 47 more lines\n    50\n    {}...", "é".repeat(100));
        assert_eq!(shown(result.clone(), Detail::Short), short);
        assert_eq!(shown(result, Detail::Full).lines().count(), 51);
    }

    #[test]
    fn the_summary_starts_with_what_needs_a_person() {
        let summary = Summary {
            reason: "Nothing else can proceed.".into(),
            iterations: 5,
            seconds: 185.0,
            done: 2,
            total: 3,
            verified: vec!["a".into()],
            unproven: vec!["b".into()],
            blocked: vec![Attention { subject: "c".into(), reason: "needs a key".into() }],
            ..Default::default()
        };
        let expected = "[NEEDS YOU] 1 blocked\n    - c: needs a key\n[NEEDS YOU] 1 committed without proof\n    b\n\
            [SUMMARY] Nothing else can proceed.\n    2 of 3 features done\n    1 verified in this run: a\n    \
            5 iterations in 3m 05s";
        assert_eq!(shown(Event::RunEnded(summary), Detail::Short), expected);
    }
}
