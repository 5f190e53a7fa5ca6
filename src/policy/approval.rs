//! When the user is asked, and what a question holds.

use tokio::sync::oneshot;

use super::Action;
use super::rule::is_match;
use super::shell::Script;
use crate::layout::CONFIG;

/// Commands that lose work or reach beyond the project.
const DESTRUCTIVE: &str = "rm -*r*,rm -*R*,rm -*f*,rm * -*r*,rm * -*f*,find * -delete*,shred *,dd *of=*,mkfs*,sudo *,\
    chmod -R *,chown -R *,git reset*--hard*,git clean*,git checkout -- *,git checkout .,git restore *,git branch -D *,\
    git stash drop*,git stash clear,git push* -f*,git push* --force*,git push* --delete*,killall *,pkill *";

/// What runs without a question, besides what the rules allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Nothing.
    Paranoid,
    /// Reads and searches.
    #[default]
    Balanced,
    /// Reads, searches, and any tool that the user has approved once. Destructive commands still ask.
    Trusting,
    /// Reads, searches and changes to files.
    AcceptEdits,
    /// Everything that is not denied.
    AllowAll,
}

impl Mode {
    pub(super) fn allows(self, action: Action<'_>) -> bool {
        match action {
            Action::Look | Action::Read(_) => self != Self::Paranoid,
            // The project's settings hold its rules, so changing them is more than an edit.
            Action::Write(path) if !path.ends_with(CONFIG) => {
                matches!(self, Self::AcceptEdits | Self::AllowAll)
            }
            Action::Write(_) | Action::Run(_) | Action::Unknown => self == Self::AllowAll,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    /// Reads.
    Safe,
    /// Changes a file.
    Medium,
    /// Runs a command or another program's tool.
    High,
    /// Runs a command that is known to lose work, such as `rm -r` or `git reset --hard`.
    Destructive,
}

impl Risk {
    pub(super) fn of(action: Action<'_>) -> Self {
        let is_destructive = |command: String| DESTRUCTIVE.split(',').any(|pattern| is_match(pattern, &command));
        match action {
            Action::Look | Action::Read(_) => Self::Safe,
            Action::Write(_) => Self::Medium,
            Action::Run(line) if Script::parse(line).forms().any(is_destructive) => Self::Destructive,
            Action::Run(_) | Action::Unknown => Self::High,
        }
    }
}

/// A call that waits for the user. Dropping it means no.
#[derive(Debug)]
pub struct Question {
    pub tool: String,
    /// The unified diff, the exact command, or the arguments. It comes from the model, control characters and all.
    pub detail: String,
    pub risk: Risk,
    pub reply: oneshot::Sender<Answer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    /// Yes, and from now on for this tool or, with the shell, for this exact command.
    Always,
}
