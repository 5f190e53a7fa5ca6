//! What the doctor has found, and how that is printed.

use std::cell::RefCell;
use std::io;

use serde::Serialize;
use serde_json::json;

use crate::config::secrets::Secrets;
use crate::text::plain;
use crate::ui::{defuse, print};

/// In the order in which they are printed.
const AREAS: [&str; 7] = ["git", "config", "agents", "billing", "sandbox", "backlog", "checks"];

/// Further faults or warnings in one area are only counted, except in JSON.
const MOST_SHOWN: usize = 20;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Warning,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    area: &'static str,
    level: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Default)]
pub struct Findings(RefCell<Vec<Finding>>);

/// Adds findings to one of [`AREAS`].
pub struct Area<'a> {
    findings: &'a Findings,
    name: &'static str,
}

impl Area<'_> {
    pub fn ok(&self, message: impl ToString) {
        self.push(Level::Ok, message.to_string(), None);
    }

    pub fn add(&self, level: Level, message: impl ToString, fix: impl ToString) {
        self.push(level, message.to_string(), Some(fix.to_string()).filter(|_| level != Level::Ok));
    }

    /// An error of aidd's own, most of which end in a remedy after a semicolon.
    pub fn error(&self, level: Level, error: impl ToString, usual_fix: &str) {
        // The lines that a parser quotes from a file may hold a key.
        let is_quote = |line: &str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
        let error = error.to_string();
        let error = Vec::from_iter(error.lines().filter(|line| !line.is_empty() && !is_quote(line))).join(": ");
        let (message, fix) = error.rsplit_once("; ").unwrap_or((&error, usual_fix));
        self.add(level, message, fix);
    }

    fn push(&self, level: Level, message: String, fix: Option<String>) {
        self.findings.0.borrow_mut().push(Finding { area: self.name, level, message, fix });
    }
}

impl Findings {
    pub fn on(&self, name: &'static str) -> Area<'_> {
        Area { findings: self, name }
    }

    /// Returns the number of faults.
    pub fn print(self, json: bool) -> io::Result<usize> {
        let (mut all, secrets) = (self.0.into_inner(), Secrets::from_env());
        for Finding { message, fix, .. } in &mut all {
            for text in [message].into_iter().chain(fix) {
                *text = secrets.mask(&plain(&secrets.mask(text))).replace(['\n', '\t'], " ");
            }
        }
        all.sort_by_key(|finding| (AREAS.iter().position(|area| *area == finding.area), finding.level != Level::Fault));
        let count = |level| all.iter().filter(|finding| finding.level == level).count();
        let (faults, warnings) = (count(Level::Fault), count(Level::Warning));
        let text = match json {
            true => {
                format!("{:#}\n", json!({"ok": faults == 0, "faults": faults, "warnings": warnings, "findings": all}))
            }
            false => defuse(&format!("{}\nFaults: {faults}, warnings: {warnings}\n", lines(&all))),
        };
        print::result(text).map(|()| faults)
    }
}

fn lines(all: &[Finding]) -> String {
    let mut text = String::new();
    for area in all.chunk_by(|one, next| one.area == next.area) {
        text += &format!("{}\n", area[0].area);
        for Finding { level, message, fix, .. } in area.iter().take(MOST_SHOWN) {
            let label = match level {
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Fault => "FAULT",
            };
            text += &format!("  {label:<8} {message}\n");
            text.extend(fix.iter().map(|fix| format!("           fix: {fix}\n")));
        }
        if area.len() > MOST_SHOWN {
            text += &format!("  and {} more, which --json lists\n", area.len() - MOST_SHOWN);
        }
    }
    text
}
