//! Prompts, scaffolding and templates: embedded in the binary, and overridden file by file from `AIDD_HOME`.

use std::path::Path;

use rust_embed::Embed;

use crate::files;

#[derive(Embed)]
#[folder = "prompts"]
#[prefix = "prompts/"]
struct Prompts;

#[derive(Embed)]
#[folder = "scaffolding"]
#[prefix = "scaffolding/"]
struct Scaffolding;

#[derive(Embed)]
#[folder = "templates"]
#[prefix = "templates/"]
struct Templates;

/// The embedded file `name`, such as `prompts/coding.md`.
pub fn embedded(name: &str) -> Option<Vec<u8>> {
    let file = Prompts::get(name).or_else(|| Scaffolding::get(name)).or_else(|| Templates::get(name))?;
    Some(file.data.into_owned())
}

/// The names of the embedded files below `folder`, such as `scaffolding/`.
pub fn embedded_names(folder: &str) -> impl Iterator<Item = String> {
    let all = Prompts::iter().chain(Scaffolding::iter()).chain(Templates::iter());
    all.filter(move |name| name.starts_with(folder)).map(String::from)
}

/// The text of `name`: the user's version in `home` if there is one, else the embedded one.
pub fn text(home: &Path, name: &str) -> Result<Option<String>, files::Error> {
    let path = home.join(name);
    files::read(&path)?.or_else(|| embedded(name)).map(|bytes| files::decode(&path, &bytes)).transpose()
}
