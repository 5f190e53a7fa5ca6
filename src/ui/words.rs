//! Texts and figures as every format shows them.

use chrono::{DateTime, Local, Utc};

use crate::backlog::Status;
use crate::event::{Basis, Cost, Outcome};
use crate::text::{cut, one_line, plain};

const LONGEST: usize = 2000;

/// A text of bounded length, without what could steer a terminal or is not allowed in XML.
pub fn clean(text: &str) -> String {
    let mut text = cut(&plain(text.trim()), LONGEST);
    text.retain(|c| !matches!(c, '\u{fffe}' | '\u{ffff}'));
    text
}

/// [`clean`], on one line.
pub fn line(text: &str) -> String {
    one_line(&clean(text))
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

/// From a price list: with cents, and with a further digit where the price has one.
pub fn price(dollars: f64) -> String {
    let cents = format!("{dollars:.2}");
    if cents.parse() == Ok(dollars) { format!("${cents}") } else { format!("${dollars:.3}") }
}

/// Such as `950`, `1.2K`, `131K` and `2M`, rounded down.
pub fn abbreviated(count: u64) -> String {
    let (unit, letter) = match count {
        ..1000 => return count.to_string(),
        1000..1_000_000 => (1000, 'K'),
        _ => (1_000_000, 'M'),
    };
    match count / (unit / 10) {
        tenths @ ..100 => format!("{}{letter}", tenths as f64 / 10.0),
        tenths => format!("{}{letter}", tenths / 10),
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

/// As in JSON.
pub fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Verified => "verified",
        Outcome::Completed => "completed",
        Outcome::Planned => "planned",
        Outcome::Approved => "approved",
        Outcome::Rejected => "rejected",
        Outcome::Blocked => "blocked",
        Outcome::Unfinished => "unfinished",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_abbreviated() {
        let counts = [999, 1000, 1250, 131_072, 999_999, 1_048_576, 2_500_000];
        assert_eq!(counts.map(abbreviated), ["999", "1K", "1.2K", "131K", "999K", "1M", "2.5M"]);
    }
}
