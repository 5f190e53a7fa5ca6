//! Keeps the file tools inside the workspace.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, MetadataExt, OpenOptions};

use super::{Error, Toolbox, fail};
use crate::files::{self, TEMP_PREFIX, real_path};

/// A path that the model may use. It is reached through the handle of its root folder, so that a link which a
/// background process puts in the way after the check still cannot lead outside.
#[derive(Clone)]
pub struct Place {
    /// As the model wrote it.
    pub given: PathBuf,
    /// Absolute, with links followed.
    pub real: PathBuf,
    pub root: PathBuf,
    pub handle: Arc<Dir>,
}

impl Toolbox {
    /// A path in the workspace or among the saved outputs, unless a rule or the sandbox guards it.
    pub(super) fn readable(&self, given: &str) -> Result<Place, Error> {
        let named = self.workspace.join(given);
        let real = real_path(&named);
        if real_path(&real) != real {
            return fail(format!("{given} leads through too many links."));
        }
        self.policy.denied.check_read(&named)?;
        self.policy.denied.check_read(&real)?;
        let root =
            if real.starts_with(&self.workspace) { Some(&*self.workspace) } else { self.confinement.temp_dir().ok() };
        let Some(root) = root.filter(|root| real.starts_with(root) && !given.starts_with("~/")) else {
            return fail(format!("Denied: {given} leads outside the project, {}.", self.workspace.display()));
        };
        let is_guarded = self.confinement.guarded_in_workspace().iter().any(|guarded| real.starts_with(guarded));
        if is_guarded || self.confinement.hides(&real) {
            return fail(format!("Denied: {given} holds the user's credentials or aidd's own files."));
        }
        let handle = Dir::open_ambient_dir(root, cap_std::ambient_authority()).map_err(files::failed("open", root))?;
        Ok(Place { given: given.into(), real, root: root.to_owned(), handle: Arc::new(handle) })
    }

    /// Like [`readable`](Self::readable), but never in `.git`, where a file can make git run a program.
    pub(super) fn writable(&self, given: &str) -> Result<Place, Error> {
        let place = self.readable(given)?;
        self.policy.denied.check_write(&self.workspace.join(given))?;
        self.policy.denied.check_write(&place.real)?;
        if place.inner().iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return fail("Denied: the file tools do not write into .git. Use git itself.");
        }
        Ok(place)
    }
}

impl Place {
    /// The path from the root.
    pub fn inner(&self) -> &Path {
        self.real.strip_prefix(&self.root).ok().filter(|inner| !inner.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// Opens a regular file. A pipe or a device would block or never end.
    pub fn open(&self) -> io::Result<std::fs::File> {
        if !self.handle.metadata(self.inner())?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(self.handle.open(self.inner())?.into_std())
    }

    /// The whole file, or `None` if it does not exist.
    pub fn contents(&self) -> Result<Option<Vec<u8>>, files::Error> {
        match self.open() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            file => files::read_all(&self.given, file.map_err(files::failed("read", &self.given))?).map(Some),
        }
    }

    /// Replaces the file in one step, creating its folders. An existing file keeps its mode and owner.
    pub fn replace(&self, bytes: &[u8]) -> Result<(), files::Error> {
        let (root, target) = (&self.handle, self.inner());
        let temp = target.with_file_name(format!("{TEMP_PREFIX}{:016x}", fastrand::u64(..)));
        let write = || {
            root.create_dir_all(target.parent().unwrap_or(target))?;
            let mut file = root.open_with(&temp, OpenOptions::new().write(true).create_new(true))?;
            if let Ok(old) = root.metadata(target) {
                let _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(old.permissions())?;
            }
            file.write_all(bytes)?;
            root.rename(&temp, root, target)
        };
        write().inspect_err(|_| _ = root.remove_file(&temp)).map_err(files::failed("write", &self.given))
    }
}
