//! Two-way sync with Automaker's board: a three-way merge of each field against the last synced state.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use super::places::{self, BOARD};
use super::store::{self};
use super::{Backlog, Error, Feature, Problem, Status, migrate};
use crate::files;
use crate::layout::{FEATURES, SYNCED};

/// Fields that each side keeps to itself. Automaker's edits do not always touch `updatedAt`, so it settles nothing.
const PRIVATE: [&str; 4] = ["id", "aidd", "passes", "updatedAt"];

/// A feature's shared fields, in the form that Automaker needs.
type Card = BTreeMap<String, Value>;
/// A digest of each field of a card.
type Digests = BTreeMap<String, String>;

/// What a sync did, by feature id.
#[derive(Debug, Default, Serialize)]
pub struct SyncReport {
    /// Written to `.aidd`.
    pub imported: Vec<String>,
    /// Written to `.automaker`.
    pub exported: Vec<String>,
    /// Deleted on one side, and so set aside on the other.
    pub removed: Vec<String>,
    pub unchanged: usize,
    pub conflicts: Vec<Conflict>,
    /// Files that could not be read, and were left out.
    pub problems: Vec<Problem>,
}

/// A feature that was left as it is on both sides.
#[derive(Debug, Serialize)]
pub struct Conflict {
    pub id: String,
    pub reason: String,
}

pub fn sync(project: &Path) -> Result<SyncReport, Error> {
    let migrated: BTreeSet<_> = migrate(project)?.into_iter().collect();
    let load = |store: &str| Backlog::new(Some(store.into()), store::read(project, Path::new(store)));
    let mut merge = Merge { project, ours: &load(FEATURES), board: &load(BOARD), report: SyncReport::default() };
    let (ours, board) = (merge.ours, merge.board);
    merge.report.problems = [ours, board].iter().flat_map(|side| side.problems()).filter(|p| p.fatal).collect();

    let before: BTreeMap<String, Digests> = store::read_record(project, SYNCED)?;
    // An empty side is a fresh checkout or a new board, not a wish to delete everything.
    let mut state =
        if ours.features.is_empty() || board.features.is_empty() { BTreeMap::new() } else { before.clone() };
    let only_on_board = board.features.iter().filter(|feature| ours.get(&feature.id).is_none());
    for feature in ours.features.iter().chain(only_on_board) {
        let id = &feature.id;
        let in_doubt =
            |side: &Backlog| side.unreadable.contains(id) || side.duplicates.iter().any(|other| other.id == *id);
        if in_doubt(ours) || in_doubt(board) {
            continue;
        }
        let base = state.remove(id);
        let merged = match (ours.get(id), board.get(id)) {
            (Some(mine), Some(theirs)) => merge.pair(mine, theirs, base, migrated.contains(&mine.path))?,
            (mine, _) => merge.single(feature, mine.is_some(), base)?,
        };
        state.extend(merged.map(|digests| (id.clone(), digests)));
    }
    state.retain(|id, _| [ours, board].iter().any(|side| side.get(id).is_some() || side.unreadable.contains(id)));
    if state != before {
        store::write_record(project, SYNCED, &state)?;
    }
    Ok(merge.report)
}

/// The synced state of a board that has just been imported.
pub(super) fn starting_state(board: &Backlog) -> BTreeMap<&str, Digests> {
    board.features.iter().map(|feature| (&*feature.id, digests(&card(board, feature, board_status(feature))))).collect()
}

/// Each step returns the feature's new synced state.
struct Merge<'a> {
    project: &'a Path,
    ours: &'a Backlog,
    board: &'a Backlog,
    report: SyncReport,
}

impl Merge<'_> {
    fn pair(
        &mut self,
        mine: &Feature,
        theirs: &Feature,
        base: Option<Digests>,
        just_imported: bool,
    ) -> Result<Option<Digests>, Error> {
        let mut merged = card(self.ours, mine, mine.status);
        let their_card = card(self.board, theirs, board_status(theirs));
        let (mut new_mine, mut new_theirs, mut disputed) = (mine.clone(), theirs.clone(), Vec::new());
        for key in merged.keys().chain(their_card.keys()).cloned().collect::<BTreeSet<_>>() {
            let (my_value, their_value) = (merged.get(&key), their_card.get(&key));
            let is_as_synced =
                |value: Option<&Value>| value.map(digest).as_ref() == base.as_ref().and_then(|b| b.get(&key));
            if my_value == their_value {
                continue;
            } else if is_as_synced(their_value) {
                write_field(&mut new_theirs, &key, my_value);
                if key == "status" && theirs.get("passes").is_some() {
                    new_theirs.set("passes", mine.status.is_done().into());
                }
            } else if is_as_synced(my_value) {
                match key.as_str() {
                    "status" => new_mine.set_status(unproven(board_status(theirs))),
                    _ => write_field(&mut new_mine, &key, their_value),
                }
                merged.remove(&key);
                merged.extend(their_value.map(|value| (key, value.clone())));
            } else {
                disputed.push(key);
            }
        }
        if !disputed.is_empty() {
            let (fields, one, other) = (disputed.join(", "), mine.path.display(), theirs.path.display());
            let how = if base.is_some() { "changed" } else { "were never synced and differ in" };
            self.conflict(mine, format!("both sides {how} {fields}; make {one} and {other} agree"));
            return Ok(base);
        }
        let (import, export) = (just_imported || new_mine != *mine, new_theirs != *theirs);
        if import {
            new_mine.save(self.project)?;
            self.report.imported.push(mine.id.clone());
        }
        if export {
            new_theirs.save(self.project)?;
            self.report.exported.push(mine.id.clone());
        }
        self.report.unchanged += usize::from(!import && !export);
        Ok(Some(digests(&merged)))
    }

    /// A feature that only one side has is new there, unless it was synced before.
    fn single(&mut self, feature: &Feature, is_ours: bool, base: Option<Digests>) -> Result<Option<Digests>, Error> {
        let (side, status, other) =
            if is_ours { (self.ours, feature.status, BOARD) } else { (self.board, board_status(feature), FEATURES) };
        let card = card(side, feature, status);
        let now = digests(&card);
        if let Some(base) = base {
            let path = feature.path.display();
            let doubt = if base != now {
                format!("deleted from {other} but changed in {path}; delete that too, or copy it back")
            } else if self.report.problems.iter().any(|problem| problem.path.starts_with(other)) {
                format!("missing from {other}, perhaps because of a broken file there; correct that first")
            } else {
                let file = self.project.join(&feature.path);
                fs::rename(&file, file.with_extension("json.deleted")).map_err(files::failed("set aside", &file))?;
                self.report.removed.push(feature.id.clone());
                return Ok(None);
            };
            self.conflict(feature, doubt);
            return Ok(Some(base));
        }
        let target = places::feature_file(other, &feature.id);
        if self.project.join(&target).exists() {
            self.conflict(feature, format!("{} holds a feature with another id; rename it", target.display()));
            return Ok(None);
        }
        let mut copy = feature.moved_to(other);
        if is_ours {
            copy.remove("aidd");
            copy.remove("passes");
            card.into_iter().for_each(|(key, value)| copy.set(&key, value));
        } else {
            copy.set_status(unproven(status));
        }
        copy.save(self.project)?;
        if is_ours { &mut self.report.exported } else { &mut self.report.imported }.push(copy.id);
        Ok(Some(now))
    }

    fn conflict(&mut self, feature: &Feature, reason: String) {
        self.report.conflicts.push(Conflict { id: feature.id.clone(), reason });
    }
}

fn card(side: &Backlog, feature: &Feature, status: Status) -> Card {
    let mut card: Card = feature
        .document
        .fields()
        .into_iter()
        .filter(|(key, value)| !PRIVATE.contains(&key.as_str()) && !value.is_null())
        .collect();
    let column = match status {
        // Automaker hides `completed` in its archive, and shows a status that it does not know as backlog.
        Status::Completed => Status::Verified,
        Status::Blocked => Status::WaitingApproval,
        other => other,
    };
    card.insert("status".into(), column.name().into());
    card.insert("priority".into(), feature.priority.into());
    let description = if feature.description.is_empty() { &feature.title } else { &feature.description };
    for (key, text) in
        [("description", &**description), ("category", feature.category.as_deref().unwrap_or("Uncategorized"))]
    {
        if !card.get(key).is_some_and(Value::is_string) {
            card.insert(key.into(), text.into());
        }
    }
    card.remove("dependencies");
    if !feature.dependencies.is_empty() {
        let id = |name: &String| side.resolve(name).map_or(name, |at| &side.features[at].id).clone();
        card.insert("dependencies".into(), feature.dependencies.iter().map(id).collect());
    }
    card
}

/// Automaker ignores `passes`, so a moved card shows in its `status` alone.
fn board_status(feature: &Feature) -> Status {
    feature.stated_status().unwrap_or(feature.status)
}

/// A card that was moved to the verified column has passed no check of ours.
fn unproven(status: Status) -> Status {
    if status.is_done() { Status::Completed } else { status }
}

fn write_field(feature: &mut Feature, key: &str, value: Option<&Value>) {
    match value {
        Some(value) => feature.set(key, value.clone()),
        None => feature.remove(key),
    }
}

fn digest(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    store::digest(&value.to_string())
}

fn digests(card: &Card) -> Digests {
    card.iter().map(|(key, value)| (key.clone(), digest(value))).collect()
}
