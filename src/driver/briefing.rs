//! What an agent is told about its work.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::tally::Tally;
use super::work::{Plan, Work};
use super::{Bounds, Error};
use crate::backlog::{self, Feature, Todos};
use crate::config::rules::Rules;
use crate::files::{self, real_path};
use crate::layout::{NOTES, PROJECT_RULES, SPEC, STRUCTURE};
use crate::prompt::project_files::ProjectFiles;
use crate::prompt::templates::Templates;
use crate::text::tail;

/// How much of `notes.md` a prompt holds. A failure's output takes the place of most of it.
const NOTES_BYTES: usize = 1800;
const NOTES_BYTES_ON_RETRY: usize = 300;

const LONGEST_RULES: usize = 256 << 10;

pub struct Briefing<'a> {
    pub dir: &'a Path,
    pub bounds: Option<&'a Bounds>,
    pub work: &'a Work,
    pub feature: Option<&'a Feature>,
    pub tally: &'a Tally,
    pub rules: &'a Rules,
    pub checks: &'a [String],
    pub has_work: bool,
    /// Whether a spec is about to be stored.
    pub expects_spec: bool,
}

/// What every template can use.
#[derive(Serialize)]
struct Values<'a> {
    spec: Option<PathBuf>,
    has_structure: bool,
    rules: Option<String>,
    notes: &'a str,
    checks: &'a [String],
    protect: &'a [String],
    has_work: bool,
    branch: Option<&'a str>,
    failure: Option<&'a str>,
    feature: Option<Value>,
    todo: Option<Value>,
    request: Option<String>,
}

impl Briefing<'_> {
    pub fn render(&self, templates: &Templates) -> Result<String, Error> {
        let (template, request) = match self.work {
            Work::Plan(Plan::New) => ("initializer", None),
            Work::Plan(Plan::Onboard) => ("onboarding", None),
            Work::Plan(Plan::Update) => ("replan", None),
            Work::Commands(fault) => ("commands", fault.as_ref().map(|fault| fault.output.clone())),
            Work::Repair(fault) => ("repair", Some(fault.output.clone())),
            Work::Feature(_) => ("coding", None),
            Work::Todo(_) => ("todo", None),
            Work::Directive(text) => ("directive", Some(text.clone())),
            Work::Audit(name) => ("audit", Some(name.clone())),
        };
        // Notes are an agent's writing, so nothing about them is worth ending the run for.
        let notes = reader(self.dir, NOTES, self.bounds).bytes(NOTES).ok().flatten().unwrap_or_default();
        let room = if self.tally.failure.is_some() { NOTES_BYTES_ON_RETRY } else { NOTES_BYTES };
        let notes = String::from_utf8_lossy(&notes);
        let values = Values {
            spec: backlog::spec_path(self.dir).or(self.expects_spec.then(|| SPEC.into())),
            has_structure: self.dir.join(STRUCTURE).exists(),
            rules: user_rules(self.dir, self.bounds)?,
            notes: tail(notes.trim(), room),
            checks: self.checks,
            protect: &self.rules.protect.patterns,
            has_work: self.has_work,
            branch: self.tally.branch.as_deref(),
            failure: self.tally.failure.as_deref(),
            feature: self.feature.map(|feature| {
                let Feature { id, path, title, description, criteria, verify, .. } = feature;
                let notes = feature.notes();
                json!({
                    "id": id, "path": path, "title": title, "description": description, "criteria": criteria,
                    "verify": verify, "notes": tail(&notes, room),
                })
            }),
            todo: self.todo()?,
            request,
        };
        Ok(templates.render(template, &values)?)
    }

    fn todo(&self) -> Result<Option<Value>, Error> {
        let Work::Todo(text) = self.work else { return Ok(None) };
        let todos = Todos::load(self.dir)?;
        let item = todos.open().find(|todo| todo.text == *text);
        let (details, heading) =
            (item.map(|todo| todo.details.trim_end()), item.and_then(|todo| todo.heading.as_ref()));
        Ok(Some(json!({ "path": todos.path, "text": text, "details": details, "heading": heading })))
    }
}

/// The user's own rules for every prompt.
pub fn user_rules(dir: &Path, bounds: Option<&Bounds>) -> Result<Option<String>, Error> {
    for name in PROJECT_RULES {
        let too_long = || {
            let (path, limit) = (dir.join(name), LONGEST_RULES >> 10);
            let remedy = "every prompt holds it, so shorten it and point to other files";
            Error::Refused(format!("{} is over {limit} KiB; {remedy}", path.display()))
        };
        let text = match reader(dir, name, bounds).text(name) {
            Err(files::Error::TooLarge(_)) => return Err(too_long()),
            Ok(Some(text)) if text.len() > LONGEST_RULES => return Err(too_long()),
            text => text?.unwrap_or_default(),
        };
        if !text.trim().is_empty() {
            return Ok(Some(text.trim().replace("\r\n", "\n")));
        }
    }
    Ok(None)
}

/// The file `name` is written for prompts, so a deny rule keeps it out only if it is a link to another.
fn reader(dir: &Path, name: &str, bounds: Option<&Bounds>) -> ProjectFiles {
    let bounds = bounds.filter(|_| dir.join(name).is_symlink());
    ProjectFiles::new(dir, bounds.map(|bounds| bounds.rules.denied(&real_path(dir))))
}
