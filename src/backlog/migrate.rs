//! Bringing the stores and documents of other tools into `.aidd/`. Originals are only read.

use std::fs;
use std::path::{Path, PathBuf};

use super::places::{BOARD, OLD_HOMES, SPEC_NAMES, TODO};
use super::store::{self, Imported};
use super::{Backlog, Error, sync};
use crate::files::{self, failed};
use crate::layout::{AIDD, FEATURES, IMPORTED, SYNCED};

/// Documents, each under all its names, today's first.
const DOCUMENTS: [&[&str]; 4] =
    [&SPEC_NAMES, &[TODO], &["project.md", "project.txt"], &["project_structure.md", "project-structure.md"]];

/// Imports what `.aidd/` lacks, and returns the paths written. The features come last and all at once, so an
/// interrupted migration is simply done again.
pub fn migrate(project: &Path) -> Result<Vec<PathBuf>, Error> {
    let backlog = Backlog::load(project);
    let source = backlog.source().filter(|source| *source != Path::new(FEATURES));
    let features = source.map(|source| feature_files(project, source, &backlog)).transpose()?;

    let mut imported: Imported = store::read_record(project, IMPORTED)?;
    let (known, mut written) = (imported.len(), Vec::new());
    for names in DOCUMENTS {
        let mut originals = OLD_HOMES.iter().flat_map(|home| names.iter().map(move |name| Path::new(home).join(name)));
        let beside_list = names == SPEC_NAMES && source.is_some_and(|source| source.components().count() == 1);
        let is_plain = |path: &PathBuf| fs::symlink_metadata(project.join(path)).is_ok_and(|data| data.is_file());
        let original = originals.find(is_plain).or(beside_list.then(|| names[0].into()).filter(is_plain));
        let Some(original) = original.filter(|original| !imported.contains_key(original)) else { continue };
        let is_new = !names.iter().any(|name| project.join(AIDD).join(name).exists());
        if is_new {
            let target = Path::new(AIDD).join(names[0]);
            files::write_atomic(&project.join(&target), files::read(&project.join(&original))?.unwrap_or_default())?;
            written.push(target);
        }
        // A finished todo list may be deleted, and the old one must not come back then.
        if is_new || names == [TODO] {
            imported.insert(original.clone(), store::fingerprint(project, &original));
        }
    }
    imported.extend(source.map(|source| (source.to_owned(), store::fingerprint(project, source))));
    if source == Some(Path::new(BOARD)) {
        written.push(store::write_record(project, SYNCED, &sync::starting_state(&backlog))?);
    }
    if source.is_some() || imported.len() > known {
        written.push(store::write_record(project, IMPORTED, &imported)?);
    }
    if let Some(features) = features {
        install(project, &features)?;
        written.extend(features.iter().map(|(path, _)| Path::new(FEATURES).join(path)));
    }
    Ok(written)
}

/// The files to write, relative to the features folder.
fn feature_files(project: &Path, source: &Path, backlog: &Backlog) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
    let inside = |path: &Path, store: &Path| path.strip_prefix(store).unwrap_or(path).to_owned();
    let broken: Vec<_> = backlog.file_problems.iter().filter(|problem| problem.fatal).collect();
    if broken.is_empty() && backlog.duplicates.is_empty() {
        let moved = backlog.features.iter().map(|feature| feature.moved_to(FEATURES));
        return Ok(moved.map(|feature| (inside(&feature.path, Path::new(FEATURES)), feature.to_bytes())).collect());
    }
    // A faulty folder is copied as it is: its sound features can be built, and its faults are still reported.
    let is_copyable =
        |path: &Path| path != source && fs::symlink_metadata(project.join(path)).is_ok_and(|m| m.is_file());
    if let Some(&problem) = broken.iter().find(|problem| !is_copyable(&problem.path)) {
        return Err(Error::Invalid(problem.clone()));
    }
    let readable = backlog.features.iter().chain(&backlog.duplicates).map(|feature| &feature.path);
    let paths = readable.chain(broken.iter().map(|problem| &problem.path));
    paths.map(|path| Ok((inside(path, source), files::read(&project.join(path))?.unwrap_or_default()))).collect()
}

/// Fills a folder beside the features folder, and renames it into place.
fn install(project: &Path, features: &[(PathBuf, Vec<u8>)]) -> Result<(), files::Error> {
    let target = project.join(FEATURES);
    let staging = project.join(AIDD).join(format!("{}features", files::TEMP_PREFIX));
    if staging.exists() {
        fs::remove_dir_all(&staging).map_err(failed("remove", &staging))?;
    }
    for (path, bytes) in features {
        files::write_atomic(&staging.join(path), bytes)?;
    }
    if fs::rename(&staging, &target).is_ok() {
        return Ok(());
    }
    // The folder holds something other than features, such as `.gitkeep`. That steps aside and comes back.
    let aside = target.with_extension("old");
    fs::rename(&target, &aside).and_then(|()| fs::rename(&staging, &target)).map_err(failed("replace", &target))?;
    for entry in fs::read_dir(&aside).map_err(failed("read", &aside))?.flatten() {
        let home = target.join(entry.file_name());
        if !home.exists() {
            fs::rename(entry.path(), &home).map_err(failed("restore", &home))?;
        }
    }
    let _ = fs::remove_dir(aside);
    Ok(())
}
