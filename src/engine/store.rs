//! The folder of saved conversations: names, finds and locks their files.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::Seek;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use chrono::Utc;
use serde::Serialize;

use super::conversation::{Conversation, first_prompt};
use crate::files::{self, failed};
use crate::layout::CONVERSATIONS;
use crate::text::headline;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("there is no conversation to continue in {}", .0.display())]
    NoneYet(PathBuf),
    #[error("there is no conversation `{0}`; `aidd exec --list` shows those of this project")]
    Unknown(String),
    #[error("conversation {0} is open in another aidd; wait for it, or start a new one")]
    InUse(String),
    #[error("line {line} of {path} is damaged; remove it and the lines after it, or start a new conversation")]
    Damaged { path: PathBuf, line: usize },
}

/// The conversations of one project.
pub struct Store {
    folder: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    /// The start of its first prompt.
    pub title: String,
}

impl Store {
    pub fn of(project: &Path) -> Self {
        Self::at(project.join(CONVERSATIONS))
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn create(&self) -> Result<Conversation, Error> {
        let id = format!("{}-{:06x}", Utc::now().format("%Y%m%d-%H%M%S"), fastrand::u32(..1 << 24));
        let file = self.create_file(&format!("{id}.jsonl"))?;
        self.hold(id, file)
    }

    /// A new file beside the conversations: private to the user, and ignored by git.
    pub fn create_file(&self, name: &str) -> Result<File, files::Error> {
        let (path, ignore) = (self.folder.join(name), self.folder.join(".gitignore"));
        if !ignore.exists() {
            files::write_atomic(&ignore, "*\n")?;
        }
        OpenOptions::new()
            .read(true)
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)
            .map_err(failed("create", &path))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The conversation that changed last.
    pub fn latest(&self) -> Result<Conversation, Error> {
        self.open(self.ids().first().ok_or_else(|| Error::NoneYet(self.folder.clone()))?)
    }

    pub fn open(&self, id: &str) -> Result<Conversation, Error> {
        let path = self.path(id);
        if id.contains('/') || !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            return Err(Error::Unknown(id.into()));
        }
        let file = OpenOptions::new().read(true).append(true).open(&path).map_err(failed("open", &path))?;
        self.hold(id.into(), file)
    }

    /// Latest first.
    pub fn list(&self) -> Vec<Listed> {
        let title = |id: &str| Some(headline(&first_prompt(&self.path(id))?, 72));
        self.ids().into_iter().map(|id| Listed { title: title(&id).unwrap_or_default(), id }).collect()
    }

    fn ids(&self) -> Vec<String> {
        let dated = |entry: fs::DirEntry| -> Option<(SystemTime, String)> {
            let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
            Some((entry.metadata().ok().filter(|file| file.is_file())?.modified().ok()?, id))
        };
        let mut all = Vec::from_iter(fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(dated));
        all.sort_unstable();
        all.into_iter().rev().map(|(_, id)| id).collect()
    }

    pub fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    fn hold(&self, id: String, file: File) -> Result<Conversation, Error> {
        // A file system without locks still gets its conversation.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::InUse(id));
        }
        let path = self.path(&id);
        Conversation::read(id, path, file)
    }
}

/// Saves again an open conversation that has been deleted, as by `git clean -x`.
pub(super) fn bring_back(path: &Path, mut deleted: &File) -> Result<File, files::Error> {
    let store = Store::at(path.parent().unwrap_or(path).to_owned());
    let mut file = store.create_file(&path.file_name().unwrap_or_default().to_string_lossy())?;
    let _ = file.try_lock();
    deleted.rewind().and_then(|()| std::io::copy(&mut deleted, &mut file)).map_err(failed("write", path))?;
    Ok(file)
}
