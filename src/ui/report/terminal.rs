//! The head of `--feature-list --watch`: what the run is doing.

use chrono::Local;

use super::Report;
use crate::text::counted;
use crate::ui::render::duration;
use crate::ui::words::{self, line};

const RECENT: usize = 3;

pub fn head(report: &Report) -> String {
    let Some(run) = &report.run else { return "Waiting for a run.\n\n".to_owned() };
    let state = if report.is_live() { "Running" } else { "Last run" };
    let (iterations, cost) = (counted(run.iterations.len(), "iteration"), run.usage.cost);
    let clock = |time: chrono::DateTime<_>| time.with_timezone(&Local).format("%H:%M:%S");
    let mut lines = vec![format!("{state} with {} from {}: {iterations}, {cost}", run.cli, clock(run.started))];
    lines.extend(Some(line(&run.reason)).filter(|reason| !reason.is_empty()));
    lines.extend(report.branch.iter().map(|branch| format!("The work is on the branch {branch}.")));
    let ended: Vec<_> = run.iterations.iter().filter(|it| it.outcome.is_some()).collect();
    for it in ended[ended.len().saturating_sub(RECENT)..].iter().copied().chain(run.working()) {
        let (state, time) = match it.outcome {
            Some(outcome) => (words::outcome(outcome), duration(it.seconds)),
            None => (it.mode.name(), format!("attempt {}, since {}", it.attempt, clock(it.started))),
        };
        let feature = it.feature.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
        lines.push(format!("  {:03} {state:<11} {feature}{} ({time})", it.number, it.title));
    }
    lines.join("\n") + "\n\n"
}
