//! One feature: the fields that aidd uses, read from any of their forms, over the file's own text.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::document::{Document, Object, field};
use super::status::{DEFAULT_PRIORITY, parse_priority};
use super::{Problem, Status, places};
use crate::files;
use crate::text::{cut, headline};

const TITLE_CHARS: usize = 100;

/// The public fields are for reading. Changes go through [`Feature::set`], which keeps them in step with the file.
#[derive(Clone, Debug, PartialEq)]
pub struct Feature {
    pub id: String,
    /// Its file, relative to the project. For a feature in a list, the file that migration will give it.
    pub path: PathBuf,
    /// One short line.
    pub title: String,
    pub description: String,
    pub category: Option<String>,
    /// Lower goes first.
    pub priority: i64,
    pub dependencies: Vec<String>,
    pub criteria: Vec<String>,
    pub verify: Option<String>,
    pub status: Status,
    pub(super) document: Document,
    warnings: Vec<String>,
}

impl Feature {
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        let text = files::decode(path, bytes).map_err(|error| Problem::unreadable(path, &error))?;
        let (document, object) = Document::parse(text).map_err(|error| Problem::json(path, &error))?;
        let feature = Self::read(path.to_owned(), document, &object);
        if !places::is_safe_id(&feature.id) {
            let id = cut(&feature.id, TITLE_CHARS);
            let message = format!("the id {id:?} cannot name a folder and a branch; use letters, digits, - and _");
            return Err(Problem::fatal(path, message));
        }
        Ok(feature)
    }

    pub(super) fn new(path: PathBuf, document: Document) -> Self {
        let object = document.fields();
        Self::read(path, document, &object)
    }

    fn read(path: PathBuf, document: Document, object: &Object) -> Self {
        let mut fields = Fields { object, warnings: Vec::new() };
        let folder = places::folder_name(&path);
        let id = fields.text(&["id"]).unwrap_or_else(|| folder.to_string());
        if id != folder {
            fields.warnings.push(format!("the id {id:?} is not its folder's name; rename one of them"));
        }
        let title = fields.text(&["title", "name"]);
        let description = fields.text(&["description"]).unwrap_or_default();
        let criteria = ["spec", "steps", "acceptanceCriteria", "acceptance_criteria"];
        let criteria: Vec<_> = criteria.into_iter().filter_map(|key| field(object, key)).flat_map(texts).collect();
        if title.is_none() && description.is_empty() && criteria.is_empty() {
            fields.warnings.push("nothing says what to build; add a \"description\"".into());
        }
        let title = title
            .iter()
            .chain([&description])
            .chain(&criteria)
            .map(|text| short_line(text))
            .find(|line| !line.is_empty());
        Self {
            title: title.unwrap_or_else(|| id.clone()),
            category: fields.text(&["category", "area"]),
            priority: fields.priority(),
            dependencies: fields.dependencies(),
            verify: fields.verify(),
            status: fields.status(&path),
            warnings: fields.warnings,
            id,
            path,
            description,
            criteria,
            document,
        }
    }

    /// A field as JSON.
    pub fn get(&self, key: &str) -> Option<Value> {
        self.get_as(key)
    }

    /// `None` if the field is missing, or is no `T`.
    pub fn get_as<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.document.get(key)
    }

    pub fn set(&mut self, key: &str, value: Value) {
        self.edit(|document| document.set(key, value));
    }

    pub fn remove(&mut self, key: &str) {
        self.edit(|document| document.remove(key));
    }

    /// Writes `status` and `passes`.
    pub fn set_status(&mut self, status: Status) {
        self.edit(|document| {
            document.set("status", status.name().into());
            document.set("passes", status.is_done().into());
        });
    }

    fn edit(&mut self, change: impl FnOnce(&mut Document)) {
        let mut document = self.document.clone();
        change(&mut document);
        *self = Self::new(std::mem::take(&mut self.path), document);
    }

    /// What `status` itself says, whatever `passes` does.
    pub fn stated_status(&self) -> Option<Status> {
        Status::parse(&self.get_as::<String>("status")?)
    }

    pub fn notes(&self) -> String {
        self.get("notes").as_ref().map(texts).unwrap_or_default().join("\n")
    }

    /// The file as it was read, apart from the edits, in UTF-8 without a byte-order mark.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.document.text().into()
    }

    pub fn save(&self, project: &Path) -> Result<(), files::Error> {
        files::write_atomic(&project.join(&self.path), self.document.text())
    }

    /// Fields that could not be understood, or that disagree.
    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.warnings.iter().map(|message| Problem::warning(&self.path, message))
    }

    /// The same feature, for its own folder in `store`. What only its old place said is written into it.
    pub(super) fn moved_to(&self, store: &str) -> Self {
        let mut moved = Self::new(places::feature_file(store, &self.id), self.document.clone());
        moved.set("id", self.id.as_str().into());
        if moved.status != self.status {
            moved.set_status(self.status);
        }
        moved
    }

    /// What a dependency may call this feature besides its id.
    pub(super) fn aliases(&self) -> impl Iterator<Item = String> {
        let names = ["originalId", "title", "description"].into_iter().filter_map(|key| self.get_as::<String>(key));
        names.map(|name| name.trim().to_owned())
    }
}

/// Reads typed values, and notes each one that it cannot understand.
struct Fields<'a> {
    object: &'a Object,
    warnings: Vec<String>,
}

impl Fields<'_> {
    /// The first of `keys` that holds something.
    fn text(&self, keys: &[&str]) -> Option<String> {
        let lines = keys.iter().filter_map(|key| field(self.object, key)).map(texts).find(|lines| !lines.is_empty());
        lines.map(|lines| lines.join("\n"))
    }

    fn priority(&mut self) -> i64 {
        let Some(text) = self.text(&["priority"]) else { return DEFAULT_PRIORITY };
        parse_priority(&text).unwrap_or_else(|| {
            let shown = short_line(&text);
            self.warnings.push(format!("unknown priority {shown:?}; use a number, or critical, high, medium or low"));
            DEFAULT_PRIORITY
        })
    }

    fn dependencies(&self) -> Vec<String> {
        let keys = ["dependencies", "depends_on", "dependsOn"];
        let mut seen = std::collections::HashSet::new();
        let names = keys.into_iter().filter_map(|key| field(self.object, key)).flat_map(texts);
        names.filter(|name| seen.insert(name.clone())).collect()
    }

    fn verify(&mut self) -> Option<String> {
        match field(self.object, "verify")? {
            Value::String(command) => Some(command.trim().to_owned()).filter(|command| !command.is_empty()),
            Value::Null => None,
            _ => {
                self.warnings.push("\"verify\" is ignored; make it one shell command, in a string".into());
                None
            }
        }
    }

    fn flag(&mut self, name: &str, value: Option<&Value>) -> Option<bool> {
        match texts(value?).concat().to_lowercase().as_str() {
            "true" | "yes" | "1" => Some(true),
            "false" | "no" | "0" => Some(false),
            "" => None,
            _ => {
                self.warnings.push(format!("{name:?} is ignored; make it true or false"));
                None
            }
        }
    }

    fn status(&mut self, path: &Path) -> Status {
        let object = self.object;
        let stated = self.text(&["status"]).and_then(|text| {
            let status = Status::parse(&text);
            if status.is_none() {
                let known = Status::ALL.map(Status::name).join(", ");
                self.warnings.push(format!("unknown status {:?}; use one of {known}", short_line(&text)));
            }
            status
        });
        let passes = self
            .flag("passes", field(object, "passes"))
            .or_else(|| self.flag("aidd_passes", field(object, "metadata").and_then(|data| data.get("aidd_passes"))))
            .or_else(|| self.flag("complete", field(object, "complete")));
        let implied = stated.or_else(|| Status::parse(&places::folder_name(path.parent()?))).unwrap_or_else(|| {
            if self.flag("started", field(object, "started")) == Some(true) {
                Status::InProgress
            } else {
                Status::Backlog
            }
        });
        let Some(passes) = passes.filter(|&passes| passes != implied.is_done()) else { return implied };
        let status = match implied {
            Status::Completed | Status::Verified => Status::Backlog,
            Status::Backlog | Status::InProgress => Status::Completed,
            // A feature that waits for a person goes on waiting.
            Status::WaitingApproval | Status::Blocked => implied,
        };
        if stated.is_some() {
            let (stated, taken) = (implied.name(), status.name());
            self.warnings
                .push(format!("status is {stated} but passes is {passes}, so it counts as {taken}; make them agree"));
        }
        status
    }
}

/// A value as pieces of text: one for each item of an array, and none for null or blank.
pub(super) fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) if text.trim().is_empty() => Vec::new(),
        Value::String(text) => vec![text.trim().to_owned()],
        other => vec![other.to_string()],
    }
}

/// The first line that says something, without a heading's marks.
fn short_line(text: &str) -> String {
    headline(text.trim_start().trim_start_matches("# ").trim_start_matches("## "), TITLE_CHARS)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn feature(value: Value) -> Feature {
        Feature::parse(Path::new(".aidd/features/a/feature.json"), value.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn status_comes_from_every_form_and_disagreement_is_reported() {
        for (mut fields, status, warned) in [
            (json!({}), Status::Backlog, false),
            (json!({"status": "In Progress"}), Status::InProgress, false),
            (json!({"status": "pipeline_lint"}), Status::InProgress, false),
            (json!({"status": "resolved"}), Status::Completed, false),
            (json!({"status": "merge_conflict"}), Status::Blocked, false),
            (json!({"passes": "TRUE"}), Status::Completed, false),
            (json!({"metadata": {"aidd_passes": true}}), Status::Completed, false),
            (json!({"started": true, "complete": false}), Status::InProgress, false),
            (json!({"status": "verified", "passes": false}), Status::Backlog, true),
            (json!({"status": "backlog", "passes": true}), Status::Completed, true),
            (json!({"status": "waiting_approval", "passes": true}), Status::WaitingApproval, true),
            (json!({"status": "finnished"}), Status::Backlog, true),
        ] {
            fields["description"] = "x".into();
            let feature = feature(fields.clone());
            assert_eq!((feature.status, feature.problems().count() == 1), (status, warned), "{fields}");
        }
    }

    #[test]
    fn typed_fields_follow_edits() {
        let mut feature =
            feature(json!({"description": "\n# Log \u{1b}[31min\nMore", "verify": " ", "notes": ["a", "b"]}));
        assert_eq!((&*feature.id, &*feature.title, &feature.verify), ("a", "Log in", &None));
        assert_eq!(feature.notes(), "a\nb");
        feature.set("priority", "Low".into());
        feature.set("steps", json!(["one", "two"]));
        feature.set_status(Status::Verified);
        assert_eq!((feature.priority, feature.criteria.len(), feature.status), (4, 2, Status::Verified));
        feature.remove("priority");
        assert_eq!(feature.priority, DEFAULT_PRIORITY);
        assert_eq!(Feature::parse(&feature.path, &feature.to_bytes()).unwrap(), feature);
    }

    #[test]
    fn broken_files_and_unsafe_ids_are_fatal() {
        let path = Path::new(".aidd/features/a/feature.json");
        let problem = Feature::parse(path, b"{\n\"id\": \"a\",\n}").unwrap_err();
        assert_eq!((problem.line, problem.fatal), (Some(3), true));
        for text in ["", "[]", r#"{"id": "../up"}"#, r#"{"id": "-rf"}"#, r#"{"id": "a b"}"#, r#"{"id": "a.lock"}"#] {
            assert!(Feature::parse(path, text.as_bytes()).unwrap_err().fatal, "{text}");
        }
    }
}
