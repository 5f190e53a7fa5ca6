//! What needs a person, the most pressing kind first.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::features::{Entry, Group};
use super::run::Run;
use crate::backlog::{Backlog, Status};
use crate::event::Attention;
use crate::ui::words::{clean, line};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Blocked,
    Fault,
    Unproven,
    ChangedTests,
    Proposed,
    Other,
}

/// All the needs of one kind.
#[derive(Serialize)]
pub struct Needs {
    pub kind: Kind,
    pub heading: &'static str,
    /// What to do about them. Commands are between backticks.
    pub advice: &'static str,
    pub count: usize,
    pub items: Vec<Need>,
}

#[derive(Default, Serialize)]
pub struct Need {
    /// A feature's id, a todo or a path.
    pub subject: String,
    /// Only a feature has one.
    pub title: Option<String>,
    pub reason: String,
    pub branch: Option<String>,
    pub commit: Option<String>,
}

impl Kind {
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Blocked => ("Blocked", "Remove the cause, then `aidd --retry ID`."),
            Self::Fault => ("Faults in the backlog", "These may hide work. See `aidd --check-features`."),
            Self::Unproven => ("Done, but unproven", "Nothing broke, but no check shows that these work. Try them."),
            Self::ChangedTests => ("Changed tests", "See that they still ask for what you want."),
            Self::Proposed => ("Waiting for approval", "Nothing is built before `aidd --approve ID`."),
            Self::Other => ("Worth a look", ""),
        }
    }
}

#[derive(Default)]
struct Gathered {
    needs: BTreeMap<Kind, Vec<Need>>,
    /// What has been said about each subject, and so need not be repeated from the run's summary.
    said: HashMap<String, Vec<String>>,
}

pub fn gather(features: &[Entry], backlog: &Backlog, run: Option<&Run>, branch: Option<&str>) -> Vec<Needs> {
    let mut all = Gathered::default();
    features.iter().for_each(|entry| all.feature(entry));
    for problem in backlog.problems().iter().filter(|problem| problem.fatal) {
        let subject = problem.place();
        all.note(Kind::Fault, &subject, &problem.message);
        all.said.entry(subject).or_default().push(problem.message.clone());
    }
    if let Some(Run { summary, .. }) = run {
        // Features speak for themselves, as they are now. Todos and directives have only the summary.
        for Attention { subject, reason } in summary.blocked.iter().filter(|it| backlog.get(&it.subject).is_none()) {
            all.note(Kind::Blocked, subject, reason);
        }
        for subject in summary.unproven.iter().filter(|subject| backlog.get(subject).is_none()) {
            all.note(Kind::Unproven, subject, "");
        }
        for note in &summary.attention {
            if !all.has_said(note) && !is_of_the_moment(note) && Some(&*note.subject) != branch {
                all.note(Kind::Other, &note.subject, &note.reason);
            }
        }
    }
    let group = |(kind, items): (Kind, Vec<Need>)| {
        let (heading, advice) = kind.wording();
        Needs { kind, heading, advice, count: items.len(), items }
    };
    all.needs.into_iter().map(group).collect()
}

/// Whether the note asks for an approval or a merge. The report looks for itself whether those are still due.
/// A run's log holds only the wording of a note.
fn is_of_the_moment(Attention { subject, reason }: &Attention) -> bool {
    ["--approve", "git merge"].iter().any(|command| reason.contains(&format!("{command} {subject}")))
}

impl Gathered {
    fn has_said(&self, Attention { subject, reason }: &Attention) -> bool {
        self.said.get(subject).is_some_and(|said| said.iter().any(|text| reason.contains(text)))
    }

    fn note(&mut self, kind: Kind, subject: &str, reason: &str) {
        let need = Need { subject: line(subject), reason: clean(reason), ..Need::default() };
        self.needs.entry(kind).or_default().push(need);
    }

    fn feature(&mut self, entry @ Entry { id, tally, .. }: &Entry) {
        let mut add = |kind, reason: &str| {
            self.needs.entry(kind).or_default().push(Need {
                subject: id.clone(),
                title: Some(entry.title.clone()),
                reason: clean(reason),
                branch: tally.branch.clone(),
                commit: entry.commit.as_ref().map(|commit| commit.id.clone()),
            });
        };
        match entry.status {
            Status::Blocked => add(Kind::Blocked, tally.reason.as_deref().unwrap_or("No reason is recorded.")),
            Status::WaitingApproval => {
                let origin = tally.proposed_by.as_ref().map(|by| format!("Proposed by {by}."));
                add(Kind::Proposed, &origin.unwrap_or_default());
            }
            Status::Completed if entry.group == Group::New => add(Kind::Unproven, ""),
            _ => {}
        }
        let Some(evidence) = entry.evidence().filter(|_| entry.group == Group::New) else { return };
        let mut said = |subject: &String, text| self.said.entry(subject.clone()).or_default().push(text);
        if !evidence.changed_tests.is_empty() {
            add(Kind::ChangedTests, &evidence.changed_tests.join(", "));
            said(id, evidence.changed_tests.join(", "));
        }
        for amendment in &tally.amendments {
            add(Kind::ChangedTests, &format!("A review replaced its verify, {}: {}", amendment.from, amendment.reason));
            said(&amendment.disputed_by, amendment.reason.clone());
        }
        if !evidence.user_files.is_empty() {
            let files = evidence.user_files.join(", ");
            add(Kind::Other, &format!("It built on your uncommitted {files}, now committed whole."));
            said(id, files);
        }
    }
}
