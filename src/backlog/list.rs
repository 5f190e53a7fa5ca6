//! Reading a store that is one file: `feature_list.json` or `prd.json`.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::document::{Document, span};
use super::feature::texts;
use super::store::Contents;
use super::{Feature, MAX_FEATURE_BYTES, MAX_FEATURES, Problem, places};
use crate::files;
use crate::layout::FEATURES;

pub(super) fn read(project: &Path, list: &Path) -> Contents {
    let file = project.join(list);
    match file.is_file().then(|| files::read_text(&file)).transpose() {
        Ok(text) => text.flatten().map(|text| parse(list, &text).unwrap_or_else(Contents::only)).unwrap_or_default(),
        Err(error) => Contents::only(Problem::unreadable(list, &error)),
    }
}

fn parse(list: &Path, text: &str) -> Result<Contents, Problem> {
    if text.contains("\"{yyyy-mm-dd}\"") {
        return Err(Problem::warning(list, "is an unfilled template, so it is ignored; delete it"));
    }
    let entries = entries(list, text)?;
    if entries.len() > MAX_FEATURES {
        return Err(Problem::too_many(list));
    }
    let at = |entry: &RawValue, problem: Problem| {
        let lines_before = text[..span(text, entry).start].matches('\n').count();
        Problem { line: Some(lines_before + problem.line.unwrap_or(1)), ..problem }
    };
    let documents = entries.iter().map(|entry| {
        if entry.get().len() as u64 > MAX_FEATURE_BYTES {
            return Err(at(entry, Problem::too_large(list)));
        }
        Document::parse(standalone(entry.get()))
            .map(|(document, _)| document)
            .map_err(|error| at(entry, Problem::json(list, &error)))
    });
    let documents = documents.collect::<Result<Vec<_>, _>>()?;

    let stated = |document: &Document, key| texts(&document.get(key)?).pop();
    let ranked = documents.iter().any(|document| stated(document, "priority").is_some());
    let mut taken: HashSet<_> = documents.iter().filter_map(|d| stated(d, "id")).map(|id| id.to_lowercase()).collect();
    let mut seen = HashSet::new();
    let mut contents = Contents::default();
    for (number, (mut document, entry)) in (1..).zip(documents.into_iter().zip(&entries)) {
        let id = match stated(&document, "id") {
            Some(id) if !seen.insert(id.to_lowercase()) => {
                let message = format!("the id {id:?} is used twice; give one of them another");
                return Err(at(entry, Problem::fatal(list, message)));
            }
            Some(id) if places::is_safe_id(&id) => id,
            original => {
                let id = new_id(original.as_deref(), number, &mut taken);
                original.into_iter().for_each(|original| document.set("originalId", original.into()));
                id
            }
        };
        document.set("id", id.as_str().into());
        if !ranked {
            document.set("priority", number.into());
        }
        let mut feature = Feature::new(places::feature_file(FEATURES, &id), document);
        if feature.get("status").is_none() {
            feature.set_status(feature.status);
        }
        contents.features.push(feature);
    }
    Ok(contents)
}

/// The items of a bare array, or of the array in a wrapping object.
fn entries<'a>(list: &Path, text: &'a str) -> Result<Vec<&'a RawValue>, Problem> {
    let invalid = |error| Problem::json(list, &error);
    if !text.trim_start().starts_with('{') {
        return items(text).map_err(invalid);
    }
    let wrapper: HashMap<String, &RawValue> = serde_json::from_str(text).map_err(invalid)?;
    let arrays = ["features", "userStories", "user_stories", "stories"].into_iter().filter_map(|key| wrapper.get(key));
    arrays.into_iter().find_map(|array| items(array.get()).ok()).ok_or_else(|| Problem {
        // Documents that are no backlog go by this name too.
        fatal: !list.ends_with("prd.json"),
        ..Problem::warning(list, "has no \"features\" or \"userStories\" array, so no features are read from it")
    })
}

/// An array's items. Reading stops at the first that is one too many.
fn items(array: &str) -> serde_json::Result<Vec<&RawValue>> {
    struct Collect<'a, 'text>(&'a mut Vec<&'text RawValue>);

    impl<'text> Visitor<'text> for Collect<'_, 'text> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list of features")
        }

        fn visit_seq<A: SeqAccess<'text>>(self, mut array: A) -> Result<(), A::Error> {
            while self.0.len() <= MAX_FEATURES
                && let Some(item) = array.next_element()?
            {
                self.0.push(item);
            }
            Ok(())
        }
    }

    let (mut items, mut parser) = (Vec::new(), serde_json::Deserializer::from_str(array));
    match parser.deserialize_seq(Collect(&mut items)).and_then(|()| parser.end()) {
        Err(error) if items.len() <= MAX_FEATURES => Err(error),
        _ => Ok(items),
    }
}

/// An item's text as a file of its own, without the indentation that the list gave it.
fn standalone(entry: &str) -> String {
    let margin = entry.rsplit_once('\n').map_or("", |(_, last)| &last[..last.len() - last.trim_start().len()]);
    entry.replace(&format!("\n{margin}"), "\n") + if entry.contains("\r\n") { "\r\n" } else { "\n" }
}

/// A safe and unused id, made from an unsafe one or from the place in the list.
fn new_id(original: Option<&str>, number: usize, taken: &mut HashSet<String>) -> String {
    let words = original.unwrap_or_default().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-");
    let numbered =
        (1..).map(|n| if n == 1 { format!("feature-{number:03}") } else { format!("feature-{number:03}-{n}") });
    let mut ids = std::iter::once(slug).chain(numbered);
    ids.find(|id| places::is_safe_id(id) && taken.insert(id.to_lowercase())).unwrap_or_default()
}
