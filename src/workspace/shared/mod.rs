//! Copies the directories and files listed in `copydirs.txt` into a project, and keeps them current.

mod pass;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use self::pass::{Pass, Record};
use crate::event::Events;
use crate::files::{self, failed};
use crate::layout::AIDD;
use crate::text::digest;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("the list of shared directories, {}, does not exist", .0.display())]
    NoList(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Shared {
    sources: Vec<PathBuf>,
    warned: Arc<Mutex<BTreeSet<String>>>,
}

impl Shared {
    /// Reads a list with one path a line. A relative path starts at the list's folder.
    pub fn read(list: &Path, user_home: &Path) -> Result<Self, Error> {
        let text = files::read_text(list)?.ok_or_else(|| Error::NoList(list.to_owned()))?;
        let list = std::path::absolute(list).map_err(failed("read", list))?;
        let locate = |path: &str| {
            let path = files::locate(path, &list.with_file_name(""), user_home);
            if path.file_name().is_some() { path } else { path.canonicalize().unwrap_or(path) }
        };
        Ok(Self { sources: text.split(['\n', '\r']).filter_map(listed_path).map(locate).collect(), ..Self::default() })
    }

    /// The top-level names that [`Self::sync`] creates in a project.
    pub fn names(&self) -> Vec<PathBuf> {
        let names: BTreeSet<_> = self.sources.iter().filter_map(|source| name_of(source)).collect();
        names.into_iter().map(Path::to_owned).collect()
    }

    /// Brings the project's copies up to date. `state` is a private folder for the record and for backups.
    /// A file that cannot be copied is only a warning, given once.
    pub fn sync(&self, project: &Path, state: &Path, events: &Events) -> Result<(), Error> {
        if self.sources.is_empty() {
            return Ok(());
        }
        let project = &project.canonicalize().map_err(failed("open", project))?;
        let state = &fs::create_dir_all(state).and_then(|()| state.canonicalize()).map_err(failed("create", state))?;
        let key = digest(project.as_os_str().as_bytes(), 16);
        let record_file = state.join(format!("shared-{key}.json"));
        // Without its record, aidd deletes nothing and backs up more: a damaged one does no harm.
        let before: Record =
            files::read(&record_file)?.and_then(|b| serde_json::from_slice(&b).ok()).unwrap_or_default();
        let backups = state.join("backups").join(chrono::Utc::now().format("%Y%m%d-%H%M%S%.6f").to_string());
        let mut pass = Pass { shared: self, project, state, backups, events, record: before.clone() };

        let mut wanted = BTreeMap::new();
        let mut complete: BTreeSet<_> = self.names().into_iter().collect();
        for source in &self.sources {
            if !pass.collect(source, &mut wanted) {
                complete.retain(|name| !source.ends_with(name));
            }
        }
        let mut changes: BTreeMap<PathBuf, (usize, usize)> = BTreeMap::new();
        let top = |path: &Path| path.iter().take(1).collect::<PathBuf>();
        for path in before.keys().filter(|path| !wanted.contains_key(*path) && complete.contains(&top(path))) {
            if pass.attempt(path, |pass| pass.retire(path)) {
                changes.entry(top(path)).or_default().1 += 1;
            }
        }
        for (path, source) in &wanted {
            if pass.attempt(path, |pass| pass.update(path, source)) {
                changes.entry(top(path)).or_default().0 += 1;
            }
        }
        for (name, (copied, removed)) in changes {
            events.info(format!("Refreshed shared {}: {copied} copied, {removed} removed", name.display()));
        }
        if pass.record != before {
            let bytes =
                serde_json::to_vec(&pass.record).map_err(|error| failed("write", &record_file)(error.into()))?;
            files::write_atomic(&record_file, bytes)?;
        }
        Ok(())
    }
}

/// The path on a line of the list, without its quotes or comment.
fn listed_path(line: &str) -> Option<&str> {
    let line = line.trim();
    let quoted = [('"', '"'), ('\'', '\''), ('“', '”')].iter().find_map(|&(a, b)| line.strip_prefix(a)?.split_once(b));
    let comment = line.match_indices('#').find(|&(at, _)| at == 0 || line[..at].ends_with(char::is_whitespace));
    let path = quoted.map_or(line[..comment.map_or(line.len(), |(at, _)| at)].trim_end(), |(path, _)| path);
    Some(path).filter(|path| !path.is_empty())
}

/// A source's name in a project. `None` for those that would overwrite the project's history or backlog.
fn name_of(source: &Path) -> Option<&Path> {
    let name = source.file_name().filter(|name| ![".git", AIDD].iter().any(|own| name.eq_ignore_ascii_case(own)));
    name.map(Path::new)
}
