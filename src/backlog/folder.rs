//! Reading a store that has one folder for each feature.

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;
use std::{fs, io};

use super::places::FEATURE_FILE;
use super::store::Contents;
use super::{Feature, MAX_FEATURE_BYTES, MAX_FEATURES, Problem};
use crate::files;

const LINK: &str = "is a link or a special file, which aidd does not write through; put the real thing here";

pub(super) fn read(project: &Path, store: &Path) -> Contents {
    let mut contents = Contents::default();
    scan(project, store, 0, &mut contents);
    if contents.features.len() + contents.problems.len() > MAX_FEATURES {
        return Contents::only(Problem::too_many(store));
    }
    contents.problems.sort_by(|a, b| a.path.cmp(&b.path));
    contents
}

/// A folder without a feature file is a group, such as `completed/`, whose own folders are features.
fn scan(project: &Path, folder: &Path, depth: usize, contents: &mut Contents) {
    let entries = fs::read_dir(project.join(folder)).and_then(|entries| {
        let named = entries.take(MAX_FEATURES + 1).map(|entry| entry.and_then(|e| Ok((e.file_name(), e.file_type()?))));
        named.collect::<io::Result<Vec<_>>>()
    });
    let entries = match entries {
        Ok(entries) if entries.len() > MAX_FEATURES => return contents.problems.push(Problem::too_many(folder)),
        Ok(entries) => entries,
        Err(error) => return contents.problems.extend(unless_missing(folder, error)),
    };
    for (name, kind) in entries {
        let path = folder.join(name);
        if contents.features.len() + contents.problems.len() > MAX_FEATURES {
            return;
        } else if kind.is_file() {
            contents.problems.extend(misplaced(project, &path));
        } else if !kind.is_dir() {
            contents.problems.push(Problem::fatal(path, LINK));
        } else if depth < 2 {
            match read_feature(project, &path.join(FEATURE_FILE)) {
                Some(Ok(feature)) => contents.features.push(feature),
                Some(Err(problem)) => contents.problems.push(problem),
                None => scan(project, &path, depth + 1, contents),
            }
        }
    }
}

/// `None` if there is no such file.
pub(super) fn read_feature(project: &Path, path: &Path) -> Option<Result<Feature, Problem>> {
    let file = project.join(path);
    match fs::symlink_metadata(&file) {
        Err(error) => unless_missing(path, error).map(Err),
        Ok(metadata) if !metadata.is_file() => Some(Err(Problem::fatal(path, LINK))),
        Ok(metadata) if metadata.len() > MAX_FEATURE_BYTES => Some(Err(Problem::too_large(path))),
        Ok(_) => {
            let bytes = files::read(&file).map_err(|error| Problem::unreadable(path, &error)).transpose()?;
            Some(bytes.and_then(|bytes| Feature::parse(path, &bytes)))
        }
    }
}

pub(super) fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// A feature under the wrong name would otherwise never be built, and never be missed.
fn misplaced(project: &Path, path: &Path) -> Option<Problem> {
    if !is_json(path) {
        return None;
    }
    let described = read_feature(project, path)?.is_ok_and(|feature| feature.aliases().next().is_some());
    described
        .then(|| Problem::fatal(path, "looks like a feature but is not read; move it to features/<id>/feature.json"))
}

fn unless_missing(path: &Path, error: io::Error) -> Option<Problem> {
    let missing = matches!(error.kind(), NotFound | NotADirectory);
    (!missing).then(|| Problem::unreadable(path, &files::failed("read", path)(error)))
}
