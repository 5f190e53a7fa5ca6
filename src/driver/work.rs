//! The pieces of work that an iteration can be given.

use serde::{Deserialize, Serialize};

use crate::event::Mode;
use crate::text::digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Plan(Plan),
    /// Finding commands to check the project with, or replacing one that cannot run.
    Commands(Option<Fault>),
    /// Making a red check that names no tests give a signal.
    Repair(Fault),
    Feature(String),
    Todo(String),
    Directive(String),
    Audit(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    New,
    Onboard,
    /// The spec has changed.
    Update,
}

/// A command that stands in the way of other work.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fault {
    pub command: String,
    /// The feature whose `verify` it is.
    pub feature: Option<String>,
    pub output: String,
}

impl Work {
    pub fn mode(&self) -> Mode {
        match self {
            Self::Plan(Plan::New | Plan::Update) => Mode::Initializer,
            Self::Plan(Plan::Onboard) | Self::Commands(_) => Mode::Onboarding,
            Self::Feature(_) => Mode::Coding,
            Self::Todo(_) => Mode::Todo,
            Self::Audit(_) => Mode::Audit,
            Self::Directive(_) | Self::Repair(_) => Mode::Directive,
        }
    }

    pub fn is_planning(&self) -> bool {
        matches!(self, Self::Plan(_) | Self::Commands(_))
    }

    pub fn feature(&self) -> Option<&str> {
        if let Self::Feature(id) = self { Some(id) } else { None }
    }

    /// Names the work in the journal and in branches, the same in every run.
    pub fn key(&self) -> String {
        let tagged = |kind: &str, text: &str| format!("_{kind}-{}", digest(text, 8));
        match self {
            Self::Plan(_) => "_plan".to_owned(),
            Self::Commands(fault) => tagged("commands", fault.as_ref().map_or("", |fault| &fault.command)),
            Self::Repair(fault) => tagged("repair", &fault.command),
            Self::Todo(text) => tagged("todo", text),
            Self::Directive(text) => tagged("directive", text),
            Self::Audit(name) => tagged("audit", name),
            Self::Feature(id) => {
                let allowed = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
                let plain: String = id.trim_start_matches(['_', '-']).chars().filter(allowed).take(100).collect();
                if plain == *id { plain } else { format!("{plain}-{}", digest(id, 8)) }
            }
        }
    }

    /// One line, for people. A feature's own title is better.
    pub fn title(&self) -> String {
        match self {
            Self::Plan(Plan::New) => "Plan the project".to_owned(),
            Self::Plan(Plan::Onboard) => "Take stock of the existing code".to_owned(),
            Self::Plan(Plan::Update) => "Plan for the changed spec".to_owned(),
            Self::Commands(None) => "Find the project's checks".to_owned(),
            Self::Commands(Some(fault)) => {
                format!("Replace `{}`, which cannot run", crate::text::headline(&fault.command, 45))
            }
            Self::Repair(fault) => headline(&format!("Repair `{}`", fault.command)),
            Self::Audit(name) => headline(&format!("Audit: {name}")),
            Self::Feature(text) | Self::Todo(text) | Self::Directive(text) => headline(text),
        }
    }
}

/// One line, short enough for a commit's subject.
pub fn headline(text: &str) -> String {
    crate::text::headline(text, 72)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_gives_its_own_valid_branch_name() {
        let keys = ["login-2", "v1.2 ~x", "v12x", "_plan"].map(|id| Work::Feature(id.to_owned()).key());
        assert_eq!(keys[0], "login-2");
        assert!(keys[1].starts_with("v12x-") && keys[1] != keys[2]);
        assert_ne!(keys[3], Work::Plan(Plan::New).key());
    }
}
