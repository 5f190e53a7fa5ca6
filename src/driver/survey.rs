//! Reads the facts on which the next step depends. It writes nothing.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::step::Facts;
use super::work::Plan;
use super::{Error, Options, Request};
use crate::backlog::{self, Backlog, Todos};
use crate::config::rules::Rules;
use crate::layout::{PLAN_RECORD, TODOS};
use crate::{files, gate};

/// What aidd has planned from. A backlog that came from elsewhere has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanRecord {
    /// The hash of the stored spec when the last plan landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
    /// The hash of the last `--spec`, which onboarding may since have added to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given: Option<String>,
    /// A plan that has been started and has not landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending: Option<Plan>,
}

impl PlanRecord {
    pub fn read(dir: &Path) -> Result<Option<Self>, Error> {
        let path = dir.join(PLAN_RECORD);
        let invalid = |error| Error::Refused(format!("{} is damaged ({error}); restore or delete it", path.display()));
        files::read_text(&path)?.map(|text| serde_json::from_str(&text).map_err(invalid)).transpose()
    }

    pub fn as_write(&self) -> (PathBuf, String) {
        (PLAN_RECORD.into(), format!("{:#}\n", serde_json::json!(self)))
    }
}

/// A spec's text. Line endings and a byte-order mark are no change to it.
pub fn read_spec(path: &Path) -> Result<Option<String>, files::Error> {
    let text = files::read_text(path)?.filter(|text| !text.trim().is_empty());
    Ok(text.map(|text| format!("{}\n", text.replace("\r\n", "\n").trim_end())))
}

/// The spec that `--spec` names, as it will be stored.
pub fn given_spec(options: &Options) -> Result<Option<String>, Error> {
    let Some(path) = &options.spec else { return Ok(None) };
    match read_spec(path).map_err(|error| Error::Usage(error.to_string()))? {
        Some(text) => Ok(Some(options.secrets.mask(&text).into_owned())),
        None if path.exists() => Err(Error::Usage(format!("the spec {} is empty; say what to build", path.display()))),
        None => Err(Error::Usage(format!("the spec {} does not exist; check the path", path.display()))),
    }
}

pub fn spec_hash(text: &str) -> String {
    crate::text::digest(text, 64)
}

pub fn stored_spec_hash(dir: &Path) -> Result<Option<String>, Error> {
    let text = backlog::spec_path(dir).map(|path| read_spec(&dir.join(path))).transpose()?;
    Ok(text.flatten().as_deref().map(spec_hash))
}

/// The checks that the config sets or, failing that, the manifests imply.
pub fn checks(rules: &Rules, dir: &Path) -> Vec<String> {
    rules.checks.clone().unwrap_or_else(|| gate::detect_checks(dir))
}

pub fn facts<'a>(
    options: &'a Options,
    dir: &Path,
    backlog: &'a Backlog,
    given: Option<&str>,
) -> Result<Facts<'a>, Error> {
    let record = PlanRecord::read(dir)?;
    // A todo list elsewhere in the project is the user's own, until they ask for it.
    let wanted = options.request == Request::Todos || dir.join(TODOS).exists();
    let todos = if wanted { Todos::load(dir)? } else { Todos::default() };
    let unguarded = record.is_none() && backlog.features().iter().any(|it| it.status.is_open() && it.verify.is_none());
    let lacks_checks = unguarded && {
        let rules = Rules::read(&options.user_config, dir)?;
        rules.checks.is_none() && checks(&rules, dir).is_empty()
    };
    Ok(Facts {
        request: &options.request,
        filter: &options.filter,
        todos: todos.open().map(|todo| todo.text.clone()).collect(),
        stored_spec: stored_spec_hash(dir)?,
        given_spec: given.map(spec_hash),
        has_code: (lacks_checks || backlog.features().is_empty()) && has_code(options, dir),
        record: record.unwrap_or_default(),
        lacks_checks,
        backlog,
    })
}

/// Whether `dir` holds anything but documents, settings, backlogs and shared directories.
pub fn has_code(options: &Options, dir: &Path) -> bool {
    const STEMS: [&str; 9] =
        ["readme", "license", "licence", "copying", "notice", "app_spec", "feature_list", "prd", "copydirs"];
    let shared = options.shared.as_ref().map(|shared| shared.names()).unwrap_or_default();
    let spec = options.spec.as_ref().and_then(|spec| spec.canonicalize().ok());
    let is_code = |path: &Path| {
        let local = path.strip_prefix(dir).unwrap_or(path);
        let name = local.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
        let is_text = ["", "txt", "rst", "json", "adoc", "html", "mit", "apache", "lesser"].contains(&extension)
            || extension.starts_with(char::is_numeric);
        let is_document = extension == "md"
            || is_text && STEMS.contains(&stem.split(['.', '-']).next().unwrap_or_default())
            || name == "spec.txt";
        !is_document && shared.iter().all(|name| !local.starts_with(name)) && spec != Some(options.project.join(local))
    };
    let mut walk = ignore::WalkBuilder::new(dir).parents(false).build().flatten();
    walk.any(|entry| entry.file_type().is_some_and(|kind| kind.is_file()) && is_code(entry.path()))
}
