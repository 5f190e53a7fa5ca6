//! One pass over the shared files of one project: what to copy, what to delete, and what is the project's own.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_extra::file::CopyOptions;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Shared, name_of};
use crate::event::Events;
use crate::files::{self};

/// The most files and folders that one source may hold.
const MAX_ENTRIES: usize = 50_000;

/// What is known of each shared file in one project, by its path there.
pub type Record = BTreeMap<PathBuf, Entry>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Of the source and of the copy. While both hold, neither file is read.
    stamps: [Stamp; 2],
    digest: String,
    /// False for a file that the project already had, with the same content.
    copied: bool,
}

/// Inode, size and time of the last change, which no program can set back.
type Stamp = (u64, u64, i64, i64);

/// One sync of one project.
pub struct Pass<'a> {
    pub shared: &'a Shared,
    pub project: &'a Path,
    pub state: &'a Path,
    pub backups: PathBuf,
    pub events: &'a Events,
    pub record: Record,
}

impl Pass<'_> {
    fn skip(&self, path: &Path, why: impl std::fmt::Display) -> bool {
        let warning = format!("Skipping shared {}: {why}", path.display());
        if self.shared.warned.lock().insert(warning.clone()) {
            self.events.warn(warning);
        }
        false
    }

    pub fn attempt(&mut self, path: &Path, step: impl FnOnce(&mut Self) -> io::Result<bool>) -> bool {
        step(self).unwrap_or_else(|error| self.skip(path, error))
    }

    /// Adds a source's files to `wanted`, by their paths in the project. False if any may have been missed.
    pub fn collect(&self, source: &Path, wanted: &mut BTreeMap<PathBuf, PathBuf>) -> bool {
        let Some(name) = name_of(source) else { return self.skip(source, "a project's own is never replaced") };
        if !source.exists() {
            return self.skip(source, "it does not exist");
        }
        let (mut complete, mut found) = (true, Vec::new());
        let mut walk = WalkDir::new(source).follow_links(true).into_iter();
        for seen in 0.. {
            let entry = match walk.next() {
                None => break,
                Some(_) if seen == MAX_ENTRIES => {
                    return self.skip(source, format!("it holds over {MAX_ENTRIES} files"));
                }
                Some(Ok(entry)) => entry,
                Some(Err(error)) => {
                    complete = self.skip(error.path().unwrap_or(source), &error);
                    continue;
                }
            };
            let inner = entry.path().strip_prefix(source).unwrap_or(entry.path());
            let path: PathBuf = name.iter().chain(inner).collect();
            let is_git = entry.file_name().eq_ignore_ascii_case(".git");
            let obstacle = if is_git { None } else { self.obstacle(&entry, &path) };
            if let Some(why) = obstacle {
                complete = self.skip(entry.path(), why);
            }
            let left_out = is_git || obstacle.is_some();
            if left_out && entry.file_type().is_dir() {
                walk.skip_current_dir();
            } else if !left_out && entry.file_type().is_file() {
                found.push((path, entry.into_path()));
            }
        }
        wanted.extend(found);
        complete
    }

    /// Why a source's entry must not be copied to `path`.
    fn obstacle(&self, entry: &walkdir::DirEntry, path: &Path) -> Option<&'static str> {
        let leads_elsewhere = entry.depth() == 0 || entry.path_is_symlink();
        let real = leads_elsewhere.then(|| entry.path().canonicalize().ok()).flatten();
        let is_folder = entry.file_type().is_dir();
        if real.as_ref().is_some_and(|real| self.project.starts_with(real) || real.starts_with(self.project)) {
            Some("it contains the project, or is inside it")
        } else if real.is_some_and(|real| self.state.starts_with(real)) {
            Some("it contains aidd's own records")
        } else if path.to_str().is_none() {
            Some("its name is not UTF-8")
        } else if is_folder && self.project.join(path).is_symlink() {
            Some("the project has a link in its place")
        } else {
            None
        }
    }

    /// Copies one file if it differs, and says whether it did.
    pub fn update(&mut self, path: &Path, source: &Path) -> io::Result<bool> {
        let target = self.project.join(path);
        let (from, known) = (fs::metadata(source)?, self.record.get(path));
        let present = fs::symlink_metadata(&target).ok();
        if known.zip(present.as_ref()).is_some_and(|(known, to)| known.stamps == [stamp(&from), stamp(to)]) {
            return Ok(false);
        }
        if present.as_ref().is_some_and(|to| !to.is_file()) {
            return Err(io::Error::other("the project has a link or a folder in its place"));
        }
        let digest = files::digest(source)?;
        let current = present.map(|_| files::digest(&target)).transpose()?;
        let is_ours = known.is_some_and(|known| known.copied && Some(&known.digest) == current.as_ref());
        let differs = current.as_ref() != Some(&digest);
        if differs && current.is_some() && !is_ours {
            let backup = self.backups.join(path);
            copy(&target, &backup)?;
            self.events.warn(format!("Replacing {}; the project's version is at {}", path.display(), backup.display()));
        }
        if differs {
            copy(source, &target)?;
        } else if is_ours {
            fs::set_permissions(&target, from.permissions())?;
        }
        let stamps = [stamp(&from), stamp(&fs::metadata(&target)?)];
        self.record.insert(path.to_owned(), Entry { stamps, digest, copied: differs || is_ours });
        Ok(differs)
    }

    /// Deletes the copy of a file that left its source, unless the project has made it its own.
    pub fn retire(&mut self, path: &Path) -> io::Result<bool> {
        let target = self.project.join(path);
        let Some(known) = self.record.remove(path) else { return Ok(false) };
        let in_place = target.is_file() && target.canonicalize()? == target;
        if !known.copied || !in_place || files::digest(&target)? != known.digest {
            return Ok(false);
        }
        fs::remove_file(&target)?;
        for folder in target.ancestors().skip(1).take_while(|folder| *folder != self.project) {
            if fs::remove_dir(folder).is_err() {
                break;
            }
        }
        Ok(true)
    }
}

/// Copies a file with its mode. The target appears whole or not at all.
fn copy(source: &Path, target: &Path) -> io::Result<()> {
    let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    let temporary = tempfile::Builder::new().prefix(files::TEMP_PREFIX).tempfile_in(folder)?.into_temp_path();
    fs_extra::file::copy(source, &temporary, &CopyOptions::new().overwrite(true)).map_err(io::Error::other)?;
    Ok(temporary.persist(target)?)
}

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}
