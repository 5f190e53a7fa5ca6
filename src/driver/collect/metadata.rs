//! Which edits under `.aidd/` each kind of work may make. Only the driver writes a status or a tally.

use std::path::Path;

use crate::backlog::{self, Feature, Status};
use crate::config::rules::with_commands_of;
use crate::driver::Error;
use crate::driver::tally::Tally;
use crate::driver::work::{Plan, Work};
use crate::files;
use crate::git::Change;
use crate::layout::{CONFIG, NOTES, PLAN_RECORD, SPEC, STRUCTURE, TODOS};
use crate::workspace::Workspace;

#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    Keep,
    Undo,
    Rewrite(Vec<u8>),
}

/// Whether the loss of this file means that `.aidd/` was wiped, rather than tidied.
pub fn is_keystone(workspace: &Workspace, path: &Path) -> bool {
    workspace.local(path).is_some_and(|local| [PLAN_RECORD, SPEC, CONFIG].iter().any(|name| local == Path::new(name)))
}

/// Whether `work` is an audit, and this change to the project's file `local` is anything but a new feature.
pub fn oversteps_audit(work: &Work, local: Option<&Path>, change: &Change) -> bool {
    matches!(work, Work::Audit(_)) && !(local.is_some_and(backlog::is_feature_file) && change.from.is_none())
}

pub fn rule(workspace: &Workspace, work: &Work, change: &Change, wiped: bool) -> Result<Ruling, Error> {
    let local = workspace.local(&change.path).unwrap_or(&change.path);
    let is_removal = change.to.is_none();
    if is_removal && wiped || change.to.as_ref().is_some_and(|entry| !entry.is_file()) {
        return Ok(Ruling::Undo);
    }
    let allowed = |yes: bool| if yes { Ruling::Keep } else { Ruling::Undo };
    let old = || workspace.git.content(change.from.as_ref());
    let new = || files::read(&workspace.root.join(&change.path)).ok().flatten().filter(|_| !is_removal);
    Ok(match local.to_str().unwrap_or_default() {
        NOTES => allowed(!is_removal),
        STRUCTURE => allowed(!is_removal && (work.is_planning() || work.feature().is_some())),
        TODOS if new().is_some_and(|bytes| files::decode(local, &bytes).is_err()) => Ruling::Undo,
        TODOS if is_removal => allowed(matches!(work, Work::Todo(_))),
        TODOS => allowed(matches!(work, Work::Plan(_) | Work::Todo(_) | Work::Directive(_))),
        SPEC => allowed(!is_removal && *work == Work::Plan(Plan::Onboard)),
        CONFIG if work.is_planning() && !is_removal => {
            let text = |bytes: Option<Vec<u8>>| files::decode(local, &bytes.unwrap_or_default()).unwrap_or_default();
            // A file that is not TOML is kept, so that the plan's check can say what is wrong with it.
            with_commands_of(&text(old()?), &text(new())).map_or(Ruling::Keep, |it| Ruling::Rewrite(it.into()))
        }
        _ if backlog::is_feature_file(local) => {
            let parse = |bytes: Option<Vec<u8>>| bytes.map(|bytes| Feature::parse(local, &bytes).ok());
            match (parse(old()?), parse(new())) {
                (Some(None), _) | (None, None) => Ruling::Undo,
                (Some(Some(old)), None) => allowed(matches!(work, Work::Plan(_)) && !old.status.is_done()),
                (_, Some(None)) => allowed(matches!(work, Work::Plan(_) | Work::Directive(_) | Work::Audit(_))),
                (old, Some(Some(new))) => match allow_feature(work, old.flatten(), new.clone()) {
                    Some(allowed) if allowed == new => Ruling::Keep,
                    Some(allowed) => Ruling::Rewrite(allowed.to_bytes()),
                    None => Ruling::Undo,
                },
            }
        }
        _ => Ruling::Undo,
    })
}

/// The version of a feature that may stand in place of `new`.
fn allow_feature(work: &Work, old: Option<Feature>, mut new: Feature) -> Option<Feature> {
    let mut tally = old.as_ref().map(Tally::of).unwrap_or_default();
    let status = match (work, old) {
        (Work::Plan(Plan::Onboard), None) if new.status.is_done() => Status::Completed,
        (Work::Plan(_) | Work::Directive(_), None) if new.status == Status::WaitingApproval => new.status,
        (Work::Plan(_) | Work::Directive(_), None) => Status::Backlog,
        (Work::Audit(name), None) => {
            new.set("auditSource", name.as_str().into());
            Status::Backlog
        }
        (Work::Feature(id), None) => {
            tally.proposed_by = Some(id.clone());
            Status::WaitingApproval
        }
        (Work::Plan(_), Some(old)) if old.status.is_done() && !new.status.is_done() => Status::Backlog,
        // The evidence is for another command.
        (Work::Plan(_), Some(old)) if old.status.is_done() && old.verify != new.verify => Status::Completed,
        (Work::Plan(_), Some(old)) => old.status,
        (Work::Commands(fault), Some(mut old)) if !old.status.is_done() => {
            let is_at_fault = fault.as_ref().is_some_and(|fault| fault.feature.as_ref() == Some(&old.id));
            old.set("verify", new.verify.filter(|_| is_at_fault || old.verify.is_none())?.into());
            return Some(old);
        }
        _ => return None,
    };
    let spelt = new.stated_status();
    if new.status != status || spelt.is_some_and(|spelt| spelt != status) {
        new.set_status(status);
    }
    if new.get("aidd").is_some() || tally != Tally::default() {
        tally.store_in(&mut new);
    }
    Some(new)
}
