//! Decides whether a tool call is allowed, denied or put to the user.

mod approval;
mod heredoc;
mod paths;
mod rule;
mod shell;
pub mod syntax;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, oneshot};

pub use approval::{Answer, Mode, Question, Risk};
use paths::Paths;
pub use rule::Rule;
use rule::Scope;
pub use shell::Script;

use crate::files;

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub home: PathBuf,
    /// A rule that names a path in here holds for the same path in a worktree.
    pub project: PathBuf,
}

impl Rules {
    pub fn denied(&self, workspace: &Path) -> Denied {
        let Self { deny, home, project, .. } = self.clone();
        Denied { rules: deny.into(), workspace: workspace.to_owned(), home, project }
    }
}

/// What a call would do. Paths are absolute.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// Changes nothing outside the conversation.
    Look,
    Read(&'a Path),
    Write(&'a Path),
    Run(&'a str),
    /// Whatever another program makes of it.
    Unknown,
}

/// Why a call was not made, in words for the model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("Denied by the rule `{0}`. Do not try to get around it.")]
    Rule(String),
    #[error(
        "Denied: the command could not be parsed, so the deny rules cannot be checked. Check its quoting, \
        or split it up."
    )]
    Unparsed,
    #[error("Denied: this needs approval and nobody can be asked. The user can pass {0} or add an `allow` rule.")]
    Unattended(&'static str),
    #[error("Denied by the user.")]
    Refused,
}

/// The deny rules, aimed at one workspace.
#[derive(Clone, Debug)]
pub struct Denied {
    rules: Arc<[Rule]>,
    workspace: PathBuf,
    home: PathBuf,
    project: PathBuf,
}

impl Denied {
    /// Fails if a rule forbids reading `path`.
    pub fn check_read(&self, path: &Path) -> Result<(), Denial> {
        self.check(|rule| matches!(&rule.scope, Scope::Read(paths) if self.reaches(paths, path)))
    }

    /// What may not be read may not be written either, since an edit shows the text around it.
    pub fn check_write(&self, path: &Path) -> Result<(), Denial> {
        self.check_read(path)?;
        self.check(|rule| matches!(&rule.scope, Scope::Write(paths) if self.reaches(paths, path)))
    }

    fn check_run(&self, line: &str) -> Result<(), Denial> {
        if self.rules.iter().all(|rule| matches!(rule.scope, Scope::Tool(_))) {
            return Ok(());
        }
        let script = Script::parse(line);
        for command in script.forms().chain([line.trim().to_owned()]) {
            self.check(|rule| rule.matches_command(&command))?;
        }
        let locate = |word| files::locate(word, &self.workspace, &self.home);
        script.possible_paths().try_for_each(|path| self.check_read(&locate(path)))?;
        script.changed_paths().try_for_each(|path| self.check_write(&locate(path)))?;
        if script.is_broken { Err(Denial::Unparsed) } else { Ok(()) }
    }

    fn reaches(&self, paths: &Paths, path: &Path) -> bool {
        paths.reach(path, &self.workspace, &self.project)
    }

    fn check(&self, applies: impl Fn(&Rule) -> bool) -> Result<(), Denial> {
        self.rules.iter().find(|rule| applies(rule)).map_or(Ok(()), |rule| Err(Denial::Rule(rule.text.clone())))
    }
}

pub struct Policy {
    pub denied: Denied,
    allow: Vec<Rule>,
    mode: Mode,
    questions: Option<mpsc::Sender<Question>>,
    /// The tools, and for the shell the exact commands, that the user has allowed for good.
    /// It stays locked during a question, so that concurrent calls ask one at a time.
    remembered: Mutex<HashSet<(String, String)>>,
}

impl Policy {
    pub fn new(rules: Rules, mode: Mode, workspace: &Path, questions: Option<mpsc::Sender<Question>>) -> Self {
        let denied = rules.denied(workspace);
        Self { denied, allow: rules.allow, mode, questions, remembered: Mutex::default() }
    }

    /// Fails if a deny rule forbids the call.
    pub fn check(&self, tool: &str, action: Action<'_>) -> Result<(), Denial> {
        self.denied.check(|rule| rule.names(tool))?;
        match action {
            Action::Read(path) => self.denied.check_read(path),
            Action::Write(path) => self.denied.check_write(path),
            Action::Run(line) => self.denied.check_run(line),
            Action::Look | Action::Unknown => Ok(()),
        }
    }

    /// Applies the rules and the mode, and asks if they leave it open. `detail` gives the text of the question.
    pub async fn permit(&self, tool: &str, action: Action<'_>, detail: impl FnOnce() -> String) -> Result<(), Denial> {
        self.check(tool, action)?;
        if self.mode.allows(action) || self.has_allow_rule(tool, action) {
            return Ok(());
        }
        let flag = if Mode::AcceptEdits.allows(action) { "--accept-edits" } else { "--allow-all" };
        let questions = self.questions.as_ref().ok_or(Denial::Unattended(flag))?;
        let risk = Risk::of(action);
        let whole_tool = (tool.to_owned(), String::new());
        let exact =
            if let Action::Run(line) = action { (tool.to_owned(), line.to_owned()) } else { whole_tool.clone() };
        let mut remembered = self.remembered.lock().await;
        if remembered.contains(&exact) || (risk < Risk::Destructive && remembered.contains(&whole_tool)) {
            return Ok(());
        }
        let (reply, answer) = oneshot::channel();
        let _ = questions.send(Question { tool: tool.to_owned(), detail: detail(), risk, reply }).await;
        let answer = answer.await.unwrap_or(Answer::No);
        if answer == Answer::No {
            return Err(Denial::Refused);
        }
        remembered.extend((answer == Answer::Always).then_some(exact));
        remembered.extend((self.mode == Mode::Trusting).then_some(whole_tool));
        Ok(())
    }

    fn has_allow_rule(&self, tool: &str, action: Action<'_>) -> bool {
        let covers = |rule: &Rule| match (&rule.scope, action) {
            (Scope::Read(paths), Action::Read(path)) | (Scope::Write(paths), Action::Write(path)) => {
                self.denied.reaches(paths, path)
            }
            _ => rule.names(tool),
        };
        self.allow.iter().any(covers) || matches!(action, Action::Run(line) if self.allows_every_command(line))
    }

    fn allows_every_command(&self, line: &str) -> bool {
        if !self.allow.iter().any(|rule| matches!(rule.scope, Scope::Command(_))) {
            return false;
        }
        let script = Script::parse(line);
        let is_allowed = |words: &Vec<String>| self.allow.iter().any(|rule| rule.matches_command(&words.join(" ")));
        script.is_plain && script.writes.is_empty() && script.commands.iter().all(is_allowed)
    }
}
