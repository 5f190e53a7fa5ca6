//! Features and todos: reading every form users bring, and writing them back unharmed.

mod document;
mod feature;
mod filter;
mod folder;
mod graph;
mod list;
mod migrate;
mod places;
mod problem;
mod status;
mod store;
mod sync;
mod todo;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use feature::Feature;
pub use filter::Filter;
pub use migrate::migrate;
pub use places::{is_feature_file, spec_path};
pub use problem::Problem;
pub use status::Status;
pub use sync::{SyncReport, sync};
pub use todo::{TodoState, Todos};

use crate::files;
use crate::layout::FEATURES;
use store::Contents;

/// The most features that a backlog may hold.
pub const MAX_FEATURES: usize = 50_000;
/// The largest single feature.
pub const MAX_FEATURE_BYTES: u64 = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("{0}")]
    Invalid(Problem),
}

/// A project's features, and what is wrong with them.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    source: Option<PathBuf>,
    /// In the natural order of their ids.
    features: Vec<Feature>,
    /// Positions by id, in lower case: some file systems cannot tell `a` from `A`.
    index: HashMap<String, usize>,
    /// Positions by the other names that old backlogs use in dependencies.
    aliases: HashMap<String, usize>,
    /// Features whose id another one has.
    duplicates: Vec<Feature>,
    file_problems: Vec<Problem>,
    /// The likely ids of the features in files that cannot be read.
    unreadable: HashSet<String>,
}

impl Backlog {
    /// Reads whichever store the project has, and writes nothing.
    pub fn load(project: &Path) -> Self {
        let (source, contents) = store::load(project);
        Self::new(source, contents)
    }

    /// A backlog whose feature files were read elsewhere, such as from a commit.
    pub fn from_files(files: impl Iterator<Item = Result<Feature, Problem>>) -> Self {
        let mut contents = Contents::default();
        contents.features = files.filter_map(|file| file.map_err(|it| contents.problems.push(it)).ok()).collect();
        Self::new(Some(FEATURES.into()), contents)
    }

    fn new(source: Option<PathBuf>, contents: Contents) -> Self {
        let mut backlog =
            Self { source, features: contents.features, file_problems: contents.problems, ..Self::default() };
        backlog.arrange();
        backlog
    }

    /// The folder or list that was read, relative to the project.
    pub fn source(&self) -> Option<&Path> {
        self.source.as_deref()
    }

    pub fn features(&self) -> &[Feature] {
        &self.features
    }

    pub fn get(&self, id: &str) -> Option<&Feature> {
        self.position(id).map(|position| &self.features[position])
    }

    pub fn done(&self) -> usize {
        self.features.iter().filter(|feature| feature.status.is_done()).count()
    }

    /// Everything that a person should correct, the fatal first.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.file_problems.clone();
        for feature in &self.duplicates {
            let first = self.get(&feature.id).unwrap_or(feature).path.display();
            let message = format!("the id {:?} is also used by {first}; give one of them another", feature.id);
            problems.push(Problem::fatal(&feature.path, message));
        }
        problems.extend(self.features.iter().flat_map(Feature::problems));
        problems.extend(self.graph_problems());
        if let Some(list) = self.source().filter(|source| store::is_list(source)) {
            // The files of a list's features do not exist until it is migrated.
            for problem in problems.iter_mut().filter(|problem| is_feature_file(&problem.path)) {
                problem.message = format!("{}: {}", places::folder_name(&problem.path), problem.message);
                problem.path = list.to_owned();
            }
        }
        problems.sort_by_key(|problem| !problem.fatal);
        problems
    }

    /// Reads again the feature files among `changed`, which are relative to the project and may be new or gone.
    pub fn refresh<'a>(&mut self, project: &Path, changed: impl IntoIterator<Item = &'a Path>) {
        let in_store = |path: &&Path| path.starts_with(FEATURES) && folder::is_json(path);
        let mut changed: HashSet<&Path> = changed.into_iter().filter(in_store).collect();
        if changed.is_empty() {
            return;
        }
        if self.source() != Some(Path::new(FEATURES)) || !changed.iter().all(|path| is_feature_file(path)) {
            *self = Self::load(project);
            return;
        }
        let mut fresh = Contents::default();
        changed.retain(|path| match folder::read_feature(project, path) {
            Some(Ok(feature)) => self.replace(feature).map(|feature| fresh.features.push(feature)).is_some(),
            other => {
                fresh.problems.extend(other.and_then(Result::err));
                true
            }
        });
        if !changed.is_empty() {
            self.forget(&changed);
            self.features.extend(fresh.features);
            self.file_problems.extend(fresh.problems);
            self.arrange();
        }
    }

    /// Swaps in a new version of a feature if the indexes stay true, and hands it back if not.
    fn replace(&mut self, new: Feature) -> Option<Feature> {
        match self.position(&new.id).map(|position| &mut self.features[position]) {
            Some(old)
                if (&old.id, &old.path, &old.dependencies) == (&new.id, &new.path, &new.dependencies)
                    && old.aliases().eq(new.aliases()) =>
            {
                *old = new;
                None
            }
            _ => Some(new),
        }
    }

    fn forget(&mut self, paths: &HashSet<&Path>) {
        self.features.retain(|feature| !paths.contains(feature.path.as_path()));
        self.duplicates.retain(|feature| !paths.contains(feature.path.as_path()));
        self.file_problems.retain(|problem| !paths.contains(problem.path.as_path()));
    }

    /// Sorts the features and rebuilds the indexes. Of two with one id, the one whose folder has that name is kept.
    fn arrange(&mut self) {
        let mut all = std::mem::take(&mut self.features);
        all.append(&mut self.duplicates);
        all.sort_by_cached_key(|feature| {
            (graph::natural_key(&feature.id), places::folder_name(&feature.path) != feature.id, feature.path.clone())
        });
        self.index.clear();
        self.features.reserve(all.len());
        for feature in all {
            let next = self.features.len();
            let position = *self.index.entry(feature.id.to_lowercase()).or_insert(next);
            if position == next { &mut self.features } else { &mut self.duplicates }.push(feature);
        }
        let broken = self.file_problems.iter().filter(|problem| problem.fatal);
        self.unreadable = broken.map(|problem| places::likely_id(&problem.path).into_owned()).collect();
        let names = self.features.iter().flat_map(|feature| &feature.dependencies);
        let mut unknown: HashSet<&str> =
            names.map(String::as_str).filter(|name| self.position(name).is_none()).collect();
        self.aliases.clear();
        for (position, feature) in self.features.iter().enumerate() {
            if unknown.is_empty() {
                break;
            }
            self.aliases
                .extend(feature.aliases().filter(|alias| unknown.remove(&**alias)).map(|alias| (alias, position)));
        }
    }

    fn position(&self, id: &str) -> Option<usize> {
        self.index.get(id).or_else(|| self.index.get(&id.to_lowercase())).copied()
    }

    /// The position of the feature that a dependency names.
    fn resolve(&self, name: &str) -> Option<usize> {
        self.position(name).or_else(|| self.aliases.get(name).copied())
    }
}
