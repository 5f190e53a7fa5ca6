//! Skills: folders of instructions that the model sees listed, and loads when it needs one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::{Call, Error, Output, fail};
use crate::config::assets;
use crate::event::Events;
use crate::files::{self, real_path};
use crate::policy::Action;
use crate::prompt::project_files::ProjectFiles;
use crate::text::{cut, one_line};

const BUNDLED: &str = "prompts/skills/large-output/SKILL.md";
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;
const MAX_SKILLS: usize = 200;
const MAX_LISTED_FILES: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum SkillError {
    #[error("two skills are named `{name}`: {} and {}; rename one", first.display(), second.display())]
    Collision { name: String, first: PathBuf, second: PathBuf },
    #[error("there are more than {MAX_SKILLS} skills, and each is listed in every request; remove some")]
    TooMany,
}

/// The skills by name.
#[derive(Clone, Debug)]
pub struct Skills(Arc<BTreeMap<String, Skill>>);

#[derive(Clone, Debug)]
struct Skill {
    description: String,
    body: String,
    /// With links followed. The bundled skill has none.
    folder: Option<PathBuf>,
}

impl Default for Skills {
    /// The bundled skill alone.
    fn default() -> Self {
        let text = assets::embedded(BUNDLED).unwrap_or_default();
        Self(Arc::new([parse(&String::from_utf8_lossy(&text), "large-output", None)].into()))
    }
}

impl Skills {
    /// Adds one level of skills, which replace earlier ones of the same name. Each of `roots` holds a folder per skill,
    /// or is one. A skill that cannot be read, or that leads out of `within`, is reported and left out.
    pub fn add(&mut self, roots: &[PathBuf], within: Option<&ProjectFiles>, events: &Events) -> Result<(), SkillError> {
        let mut level: BTreeMap<String, PathBuf> = BTreeMap::new();
        for file in roots.iter().flat_map(|root| skill_files(root)) {
            let named = file.parent().unwrap_or(&file);
            let folder = real_path(named);
            if within.is_some_and(|within| !folder.starts_with(&within.project)) {
                events.warn(format!("{} is left out: it is a link that leads outside the project", file.display()));
                continue;
            }
            let text = match within.map_or_else(|| files::read_text(&file), |within| within.text(&file)) {
                Ok(Some(text)) if !text.trim().is_empty() => text,
                Ok(_) => {
                    events.warn(format!("{} is left out: it is empty", file.display()));
                    continue;
                }
                Err(error) => {
                    events.warn(format!("a skill is left out: {error}"));
                    continue;
                }
            };
            let (name, skill) =
                parse(&text, &named.file_name().unwrap_or_default().to_string_lossy(), Some(folder.clone()));
            if let Some(first) = level.insert(name.clone(), folder.clone()).filter(|first| *first != folder) {
                return Err(SkillError::Collision { name, first, second: folder });
            }
            Arc::make_mut(&mut self.0).insert(name, skill);
            if self.0.values().filter(|skill| skill.folder.is_some()).count() > MAX_SKILLS {
                return Err(SkillError::TooMany);
            }
        }
        Ok(())
    }

    /// Each skill's name and description.
    pub fn list(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, skill)| (name.as_str(), skill.description.as_str()))
    }

    pub(super) fn catalogue(&self) -> String {
        self.list().map(|(name, description)| format!("\n- {name}: {description}")).collect()
    }
}

/// The `SKILL.md`, in any letter case, of `root` or else of each folder in it.
fn skill_files(root: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_skill =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md")) && path.is_file();
    let own = |folder: &Path| entries(folder).filter(is_skill).min();
    let mut files: Vec<_> =
        own(root).map_or_else(|| entries(root).filter_map(|folder| own(&folder)).collect(), |file| vec![file]);
    files.sort();
    files
}

/// Without front matter, a skill is named after its folder and described by its first line.
fn parse(text: &str, folder_name: &str, folder: Option<PathBuf>) -> (String, Skill) {
    let text = anstream::adapter::strip_str(text).to_string().replace("\r\n", "\n");
    let lines: Vec<_> = text.trim().split(['\n', '\r']).collect();
    let (front, body) = split_front_matter(&lines).unwrap_or((&[], &lines));
    let yaml: Option<serde_json::Map<String, serde_json::Value>> = serde_saphyr::from_str(&front.join("\n")).ok();
    let field = |wanted: &str| {
        let is_wanted = |key: &str| key.trim().eq_ignore_ascii_case(wanted);
        let parsed = yaml.iter().flatten().find(|(key, _)| is_wanted(key)).and_then(|(_, value)| value.as_str());
        // People write `description: Use when: ...`, which is not YAML.
        let written = || front.iter().filter_map(|line| line.split_once(':')).find(|(key, _)| is_wanted(key));
        parsed.or_else(|| Some(written()?.1)).filter(|value| !value.trim().is_empty())
    };
    let first_line = body.iter().map(|line| line.trim_start_matches(['#', ' '])).find(|line| !line.is_empty());
    let description = cut(&one_line(field("description").or(first_line).unwrap_or_default()), MAX_DESCRIPTION);
    let name = cut(&one_line(field("name").unwrap_or(folder_name)), MAX_NAME);
    (name, Skill { description, body: body.join("\n").trim().to_owned(), folder })
}

fn split_front_matter<'a>(lines: &'a [&'a str]) -> Option<(&'a [&'a str], &'a [&'a str])> {
    let is_fence = |line: &&str| line.trim() == "---";
    let (_, rest) = lines.split_first().filter(|(first, _)| is_fence(first))?;
    let end = rest.iter().position(is_fence)?;
    Some((&rest[..end], &rest[end + 1..]))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    name: String,
    file: Option<String>,
}

pub(super) async fn run(call: Call<'_>) -> Result<Output, Error> {
    let Arguments { name, file } = call.parse()?;
    let Some(skill) = call.tools.skills.0.get(&name) else {
        return fail(format!("There is no skill `{name}`. The skills are:{}", call.tools.skills.catalogue()));
    };
    let text = match (file.filter(|file| !file.is_empty()), &skill.folder) {
        (Some(file), Some(folder)) => {
            let path = folder.join(&file).canonicalize().ok().filter(|path| path.starts_with(folder) && path.is_file());
            let Some(path) = path else { return fail(format!("The skill has no file {file}.")) };
            call.permit(Action::Read(&path)).await?;
            files::read_text(&path)?.unwrap_or_default()
        }
        (_, folder) => format!("{}{}", skill.body, folder.as_deref().map(resources).unwrap_or_default()),
    };
    Ok(call.bounded(&text).into())
}

fn resources(folder: &Path) -> String {
    let walk = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).flatten();
    let files =
        entries.filter(|entry| entry.file_type().is_file() && !entry.file_name().eq_ignore_ascii_case("SKILL.md"));
    let names = files.filter_map(|entry| Some(format!("\n{}", entry.path().strip_prefix(folder).ok()?.display())));
    let names: String = names.take(MAX_LISTED_FILES).collect();
    if names.is_empty() { names } else { format!("\n\nThe skill's files, in {}:{names}", folder.display()) }
}
