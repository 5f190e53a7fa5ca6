//! Renders the loop's prompts from `prompts/`, or from the user's versions in `AIDD_HOME`.

use std::path::{Path, PathBuf};

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, ErrorKind, UndefinedBehavior};
use serde::Serialize;

use crate::config::assets;

#[derive(Debug, thiserror::Error)]
#[error("cannot render the prompt {name}: {source}. Correct or remove your version in {}", folder.display())]
pub struct Error {
    name: String,
    folder: PathBuf,
    source: minijinja::Error,
}

pub struct Templates {
    environment: Environment<'static>,
    folder: PathBuf,
}

impl Templates {
    pub fn new(home: &Path) -> Self {
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
        environment.set_syntax(syntax.unwrap_or_default());
        let (folder, home) = (home.join("prompts"), home.to_owned());
        environment.set_loader(move |name| match assets::text(&home, &format!("prompts/{name}")) {
            Ok(text) => Ok(text.map(|text| text.replace("\r\n", "\n"))),
            Err(error) => Err(minijinja::Error::new(ErrorKind::BadInclude, error.to_string())),
        });
        Self { environment, folder }
    }

    /// Renders `prompts/NAME.md`.
    pub fn render(&self, name: &str, values: &impl Serialize) -> Result<String, Error> {
        let name = format!("{name}.md");
        let values = minijinja::value::Serde(values);
        let rendered = self.environment.get_template(&name).and_then(|template| template.render(values));
        rendered.map_err(|source| Error { name, folder: self.folder.clone(), source })
    }
}
