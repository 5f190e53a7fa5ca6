//! Charts as SVG. Widths are percentages and heights are pixels, so that text keeps its size on any screen.

use chrono::{DateTime, Local, TimeDelta, Utc};
use minijinja::HtmlEscape;
use serde::Serialize;

use super::Report;
use super::features::{Entry, Group};
use super::run::{Run, State};
use crate::event::Mode;
use crate::text::{counted, cut};
use crate::ui::render::duration;
use crate::ui::words::{self, money};

const BARS: usize = 7;
/// The steps across a burn-up chart. Changes closer together are drawn as one.
const STEPS: f64 = 1000.0;

#[derive(Serialize)]
pub struct Chart {
    pub title: &'static str,
    pub caption: String,
    /// Whether it takes the page's whole width.
    pub wide: bool,
    pub svg: String,
}

impl Chart {
    /// `size` is the attributes that give it one.
    pub fn new(title: &'static str, caption: String, wide: bool, size: &str, shapes: &str) -> Self {
        Self { title, caption, wide, svg: format!(r#"<svg role="img" aria-label="{title}" {size}>{shapes}</svg>"#) }
    }
}

fn fluid(height: usize) -> String {
    format!(r#"width="100%" height="{height}""#)
}

/// A stretch of time, from left to right.
struct Axis {
    start: DateTime<Utc>,
    seconds: f64,
}

impl Axis {
    fn of(run: &Run) -> Self {
        Self { start: run.started, seconds: run.seconds }
    }

    fn share(&self, time: DateTime<Utc>) -> f64 {
        ((time - self.start).as_seconds_f64() / self.seconds.max(0.001)).clamp(0.0, 1.0)
    }

    fn labels(&self, y: usize) -> String {
        let format = match self.seconds as u64 {
            0..600 => "%H:%M:%S",
            600..86_400 => "%H:%M",
            _ => "%-d %b %H:%M",
        };
        let label = |(share, anchor): (f64, &str)| {
            let time = self.start + TimeDelta::milliseconds((self.seconds * share * 1000.0) as i64);
            let (x, time) = (share * 100.0, time.with_timezone(&Local).format(format));
            format!(r#"<text class="axis" x="{x}%" y="{y}" text-anchor="{anchor}">{time}</text>"#)
        };
        [(0.0, "start"), (0.5, "middle"), (1.0, "end")].map(label).concat()
    }
}

/// Features done and all features, over the run. Without one, over the stored evidence.
pub fn burn_up(report: &Report) -> Option<Chart> {
    let (axis, points) = match &report.run {
        Some(run) => (Axis::of(run), run.progress.clone()),
        None => {
            let mut times: Vec<_> = report.features.iter().filter_map(Entry::evidence).map(|it| it.time).collect();
            times.sort();
            let (start, before) = (*times.first()?, report.done - times.len());
            let axis = Axis { start, seconds: (*times.last()? - start).as_seconds_f64() };
            (axis, [start].iter().chain(&times).zip(before..).map(|(&time, done)| (time, done, report.total)).collect())
        }
    };
    let top = points.iter().map(|&(_, _, total)| total).max().filter(|&top| top > 0)?;
    let mut steps: Vec<_> = points.iter().rev().map(|it| ((axis.share(it.0) * STEPS) as u32, [it.1, it.2])).collect();
    steps.dedup_by_key(|(x, _)| *x);
    steps.reverse();
    let [done, all] = [0, 1].map(|series| {
        let rises: String =
            steps.iter().map(|(x, counts)| format!("H{x}V{}", top.saturating_sub(counts[series]))).collect();
        format!("M0 {}{rises}H{STEPS}", top.saturating_sub(steps[0].1[series]))
    });
    let (first, last) = (points[0], points[points.len() - 1]);
    let shapes = format!(
        r#"<text class="axis" y="12">{}</text><svg y="20" width="100%" height="170" viewBox="0 0 {STEPS} {top}"
preserveAspectRatio="none" overflow="visible"><path class="rule" d="M0 {top}H{STEPS}"/><path class="area" d="{done}V{top}H0Z"/>
<path class="scope" d="{all}"/><path class="curve" d="{done}"/></svg>{}"#,
        counted(top, "feature"),
        axis.labels(208)
    );
    Some(Chart::new("Burn-up", format!("From {} to {} done", first.1, last.1), false, &fluid(212), &shapes))
}

/// The dearest features. Where no cost is known, the slowest.
pub fn costs(report: &Report) -> Option<Chart> {
    let mut worked: Vec<_> =
        report.features.iter().filter(|it| it.group != Group::Earlier && it.tally.seconds > 0.0).collect();
    let is_priced = worked.iter().any(|entry| entry.tally.usage.cost.dollars > 0.0);
    let amount = |entry: &Entry| if is_priced { entry.tally.usage.cost.dollars } else { entry.tally.seconds };
    worked.sort_by(|a, b| amount(b).total_cmp(&amount(a)));
    let (most, sum) = (amount(worked.first()?), worked.iter().map(|entry| amount(entry)).sum::<f64>());
    let shown = &worked[..worked.len().min(BARS)];
    let bar = |(row, entry): (usize, &&Entry)| {
        let figure = if is_priced { money(entry.tally.usage.cost) } else { duration(entry.tally.seconds) };
        let (y, width, name) = (row * 30 + 12, amount(entry).max(0.0) / most * 100.0, cut(&entry.id, 32));
        format!(
            r#"<g><title>{}</title><text y="{y}">{}</text><text class="axis" x="100%" y="{y}" text-anchor="end">{figure}</text>
<rect class="{}" y="{}" width="{width:.2}%" height="7" rx="2"/></g>"#,
            HtmlEscape(&entry.title),
            HtmlEscape(&name),
            entry.status.name(),
            y + 5
        )
    };
    let share = shown.iter().map(|entry| amount(entry)).sum::<f64>() / sum * 100.0;
    let caption = match worked.len() > BARS {
        true => format!("The top {BARS} of {} took {share:.0}%", worked.len()),
        false => String::new(),
    };
    let title = if is_priced { "Cost by feature" } else { "Time by feature" };
    Some(Chart::new(
        title,
        caption,
        false,
        &fluid(shown.len() * 30),
        &shown.iter().enumerate().map(bar).collect::<String>(),
    ))
}

/// A lane for each job, and in it a bar for each iteration. A review is a thin bar below its attempt.
pub fn timeline(report: &Report) -> Option<Chart> {
    const LANE: usize = 30;
    let run = report.run.as_ref().filter(|run| !run.iterations.is_empty())?;
    let mut jobs: Vec<_> = run.iterations.iter().map(|iteration| iteration.job).collect();
    jobs.sort_unstable();
    jobs.dedup();
    let (axis, height) = (Axis::of(run), jobs.len() * LANE);
    // Among hundreds of bars, gaps would hide the colours.
    let spacing = if run.iterations.len() / jobs.len() > 80 { "dense" } else { "spaced" };
    let mut shapes = format!(r#"<g class="{spacing}">"#);
    for it in &run.iterations {
        let lane = jobs.binary_search(&it.job).unwrap_or_default() * LANE;
        let (y, height) = if it.mode == Mode::Review { (lane + 21, 5) } else { (lane, 20) };
        let unended = if run.state == State::Running { "running" } else { "unfinished" };
        let outcome = it.outcome.map_or(unended, words::outcome);
        let (x, width) = (axis.share(it.started) * 100.0, (it.seconds / axis.seconds * 100.0).clamp(0.03, 100.0));
        let job = it.job.map(|job| format!(", job {job}")).unwrap_or_default();
        shapes += &format!(
            r#"<rect class="{outcome}" x="{x:.2}%" y="{y}" width="{width:.2}%" height="{height}"><title>{:03} {}: {outcome}, {}{job}</title></rect>"#,
            it.number,
            HtmlEscape(it.feature.as_ref().unwrap_or(&it.title)),
            duration(it.seconds)
        );
    }
    shapes += &format!("</g>{}", axis.labels(height + 10));
    let caption = format!("{} on {}", counted(run.iterations.len(), "iteration"), counted(jobs.len(), "job"));
    Some(Chart::new("Timeline", caption, true, &fluid(height + 14), &shapes))
}
