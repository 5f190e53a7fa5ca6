//! Reads those files of a project that go into prompts. A repository or an agent can make any of them a link.

use std::io;
use std::path::{Path, PathBuf};

use crate::files::{self, Error, real_path, repository_top};
use crate::policy::Denied;

/// How the name of a file of instructions ends, as in `README.md` or `.cursorrules`.
const ENDINGS: [&str; 3] = [".md", ".mdc", "rules"];

pub struct ProjectFiles {
    pub project: PathBuf,
    /// The top of the repository, or the project if there is none.
    pub top: PathBuf,
    denied: Option<Denied>,
}

impl ProjectFiles {
    pub fn new(project: &Path, denied: Option<Denied>) -> Self {
        let project = real_path(project);
        let top = repository_top(&project).unwrap_or(&project).to_owned();
        Self { project, top, denied }
    }

    /// `path` is absolute, or relative to the project. Anything but a regular file is `None`.
    pub fn bytes(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>, Error> {
        let named = self.project.join(path);
        if !named.is_file() {
            return Ok(None);
        }
        let real = real_path(&named);
        let refuse = |reason: String| Err(files::failed("use", &named)(io::Error::other(reason)));
        if !real.starts_with(&self.top) {
            return refuse("it is a link that leads outside the repository; put a copy in its place".into());
        }
        if self.denied.as_ref().is_some_and(|denied| denied.check_read(&named).and(denied.check_read(&real)).is_err()) {
            return refuse("a deny rule covers it, or the file that it links to".into());
        }
        let name = real.to_string_lossy().to_lowercase();
        if real.file_name() != named.file_name() && !ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            return refuse(format!(
                "it is a link to {}, which is not Markdown; put a copy in its place",
                real.display()
            ));
        }
        files::read(&real)
    }

    pub fn text(&self, path: impl AsRef<Path>) -> Result<Option<String>, Error> {
        self.bytes(&path)?.map(|bytes| files::decode(&self.project.join(&path), &bytes)).transpose()
    }
}
