//! The files that a new project starts with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::config::assets;
use crate::files::{self, Error};

/// Copies the embedded `folder`, overlaid with the one in `home`, to `target` in `project`. Nothing is overwritten.
///
/// Returns the paths, relative to the project, that now hold such a file.
pub fn copy(home: &Path, folder: &str, project: &Path, target: &str) -> Result<Vec<PathBuf>, Error> {
    let mut sources = BTreeMap::new();
    let embedded = format!("{folder}/");
    for name in assets::embedded_names(&embedded) {
        sources.insert(PathBuf::from(&name[embedded.len()..]), assets::embedded(&name));
    }
    let own = home.join(folder);
    let walk = walkdir::WalkDir::new(&own).follow_links(true).into_iter().filter_entry(|it| it.file_name() != ".git");
    for file in walk.flatten().filter(|entry| entry.file_type().is_file()) {
        sources.extend(file.path().strip_prefix(&own).map(|name| (name.to_owned(), None)));
    }

    let mut copied = Vec::new();
    for (name, content) in sources {
        let local = Path::new(target).join(&name);
        let path = project.join(&local);
        match content {
            Some(content) if path.exists() && files::read(&path)?.as_ref() != Some(&content) => continue,
            Some(content) => files::write_atomic(&path, content)?,
            None if path.exists() && files::read(&path)? != files::read(&own.join(&name))? => continue,
            None => files::copy(&own.join(&name), &path)?,
        }
        copied.push(local);
    }
    Ok(copied)
}
