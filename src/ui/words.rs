//! Texts and figures as every format shows them.

use chrono::{DateTime, Local, Utc};

use crate::backlog::Status;
use crate::event::{Basis, Cost};
use crate::text::cut;
use crate::text::plain;

const LONGEST: usize = 2000;

/// A text of bounded length, without what could steer a terminal or is not allowed in XML.
pub fn clean(text: &str) -> String {
    let text = plain(text.trim());
    let text =
        if text.contains(['\u{fffe}', '\u{ffff}']) { text.replace(['\u{fffe}', '\u{ffff}'], "").into() } else { text };
    cut(&text, LONGEST)
}

/// [`clean`], on one line.
pub fn line(text: &str) -> String {
    clean(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Short enough for a column. `~` marks an estimate and `≥` a lower bound; an unknown cost is never shown as free.
pub fn money(Cost { dollars, basis }: Cost) -> String {
    let digits = if dollars > 0.0 && dollars < 0.01 { 4 } else { 2 };
    match basis {
        Basis::Unknown if dollars == 0.0 => "unknown".to_owned(),
        Basis::Unknown => format!("≥${dollars:.digits$}"),
        Basis::Estimated => format!("~${dollars:.digits$}"),
        Basis::Reported => format!("${dollars:.digits$}"),
    }
}

pub fn moment(time: DateTime<Utc>) -> String {
    time.with_timezone(&Local).format("%-d %b %Y, %H:%M").to_string()
}

pub fn status(status: Status) -> &'static str {
    match status {
        Status::Verified => "verified",
        Status::Completed => "unproven",
        Status::InProgress => "in progress",
        Status::Backlog => "to do",
        Status::WaitingApproval => "to approve",
        Status::Blocked => "blocked",
    }
}
