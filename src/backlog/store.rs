//! Choosing among the stores that a project may hold, and remembering which were imported.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::places::{BOARD, OLD_HOMES};
use super::{Error, Feature, Problem, folder, list};
use crate::files;
use crate::layout::{AIDD, FEATURES, IMPORTED, SYNCED};

/// The originals that migration has read, each with its [`fingerprint`].
pub(super) type Imported = BTreeMap<PathBuf, String>;

#[derive(Default)]
pub(super) struct Contents {
    pub features: Vec<Feature>,
    pub problems: Vec<Problem>,
}

impl Contents {
    pub fn only(problem: Problem) -> Self {
        Self { features: Vec::new(), problems: vec![problem] }
    }

    pub fn is_broken(&self) -> bool {
        self.problems.iter().any(|problem| problem.fatal)
    }

    fn may_hold_work(&self) -> bool {
        !self.features.is_empty() || self.is_broken()
    }
}

/// Every place for a store, the preferred first.
fn stores() -> impl Iterator<Item = PathBuf> {
    let homes = [AIDD].into_iter().chain(OLD_HOMES).map(Path::new);
    let inside = homes.flat_map(|home| ["features", "feature_list.json", "prd.json"].map(|name| home.join(name)));
    inside.chain(["feature_list.json", "prd.json"].map(PathBuf::from))
}

pub(super) fn is_list(store: &Path) -> bool {
    folder::is_json(store)
}

pub(super) fn read(project: &Path, store: &Path) -> Contents {
    if is_list(store) { list::read(project, store) } else { folder::read(project, store) }
}

/// The first store that holds anything, with a warning for each later one that it hides.
pub(super) fn load(project: &Path) -> (Option<PathBuf>, Contents) {
    let mut stores = stores();
    let mut skipped = Vec::new();
    while let Some(store) = stores.next() {
        let mut contents = read(project, &store);
        skipped.append(&mut contents.problems);
        if skipped.iter().any(|problem| problem.fatal) || !contents.features.is_empty() {
            contents.problems = skipped;
            contents.problems.extend(stores.filter_map(|other| hidden(project, &other, &store)));
            return (Some(store), contents);
        }
    }
    (None, Contents { features: Vec::new(), problems: skipped })
}

fn hidden(project: &Path, store: &Path, winner: &Path) -> Option<Problem> {
    let partner = store == Path::new(BOARD) && winner == Path::new(FEATURES);
    if !project.join(store).exists() || partner && project.join(SYNCED).exists() {
        return None;
    }
    let winner = winner.display();
    let message = match read_record::<Imported>(project, IMPORTED).unwrap_or_default().get(store) {
        Some(then) if *then == fingerprint(project, store) => return None,
        Some(_) => format!("has changed since it was imported, but only {winner} is read; make the change there"),
        None if !read(project, store).may_hold_work() => return None,
        None if partner => format!("is not read, because {winner} exists; `aidd --sync` merges the two"),
        None => format!("is not read, because {winner} exists; delete it if it is out of date"),
    };
    Some(Problem::warning(store, message))
}

/// Tells whether a file has changed, whichever line endings a checkout gave it. Empty for a folder.
pub(super) fn fingerprint(project: &Path, original: &Path) -> String {
    let file = project.join(original);
    let text = file.is_file().then(|| files::read_text(&file).ok()).flatten().flatten();
    text.map(|text| digest(&text.replace('\r', ""))).unwrap_or_default()
}

pub(super) fn digest(text: &str) -> String {
    crate::text::digest(text, 12)
}

/// Reads one of aidd's own records. A missing one is empty.
pub(super) fn read_record<T: DeserializeOwned + Default>(project: &Path, name: &str) -> Result<T, Error> {
    let Some(text) = files::read_text(&project.join(name))? else { return Ok(T::default()) };
    serde_json::from_str(&text).map_err(|error| Error::Invalid(Problem::json(Path::new(name), &error)))
}

pub(super) fn write_record(project: &Path, name: &str, record: &impl Serialize) -> Result<PathBuf, Error> {
    let path = project.join(name);
    let text = serde_json::to_string_pretty(record).map_err(|error| files::failed("write", &path)(error.into()))?;
    files::write_atomic(&path, text + "\n")?;
    Ok(name.into())
}
