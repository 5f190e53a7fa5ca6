//! Keeps earlier transcripts from an agent's `git clean -x`, by a second name outside the project.
//!
//! The names are hard links and last only for the run. Across file systems there can be none.

use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct Shelter {
    dir: PathBuf,
    transcripts: PathBuf,
    is_open: bool,
    /// One sheltered transcript, whose absence shows that the folder was cleared.
    witness: Option<PathBuf>,
}

impl Shelter {
    pub fn new(dir: PathBuf, transcripts: PathBuf) -> Self {
        Self { dir, transcripts, is_open: false, witness: None }
    }

    /// Takes in what earlier runs have left. Only the first call does anything.
    pub fn open(&mut self) {
        if !std::mem::replace(&mut self.is_open, true) {
            let _ = fs::remove_dir_all(&self.dir);
            self.witness = link_all(&self.transcripts, &self.dir).into_iter().min();
        }
    }

    /// Puts back what has been deleted, and takes in the files of an iteration that has ended.
    pub fn update(&mut self, ended: impl Iterator<Item = PathBuf>) {
        let ended: Vec<_> = ended.collect();
        if self.witness.as_ref().is_some_and(|witness| !witness.exists() || ended.contains(witness)) {
            link_all(&self.dir, &self.transcripts);
        }
        for path in ended {
            let sheltered = self.dir.join(path.file_name().unwrap_or_default());
            let _ = fs::remove_file(&sheltered);
            if fs::hard_link(&path, sheltered).is_ok() {
                self.witness = Some(path);
            }
        }
    }
}

impl Drop for Shelter {
    fn drop(&mut self) {
        if self.is_open {
            let _ = fs::remove_dir_all(&self.dir);
        }
    }
}

/// Gives every file below `from` a name below `to`, unless that is taken. Returns the transcripts among them.
fn link_all(from: &Path, to: &Path) -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(from).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let link = |path: &PathBuf| {
        let target = to.join(path.strip_prefix(from).unwrap_or(path));
        target.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok()) && fs::hard_link(path, target).is_ok()
    };
    let linked = files.map(walkdir::DirEntry::into_path).filter(link);
    linked.filter(|path| path.extension().is_some_and(|extension| extension == "log")).collect()
}
