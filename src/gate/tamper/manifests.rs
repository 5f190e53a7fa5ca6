//! Manifests, in which dependencies may change freely but the settings of checks may not.

use serde_json::{Map, Value};
use toml::Table;

use crate::gate::detect::is_placeholder;

const RUNNER_KEYS: [&str; 7] = ["jest", "mocha", "ava", "tap", "c8", "nyc", "eslintConfig"];

/// The new manifest with the old scripts and runner settings, unless those are intact.
pub fn package_json(old: &str, new: &str) -> serde_json::Result<Option<String>> {
    let old: Map<String, Value> = serde_json::from_str(old)?;
    let new: Map<String, Value> = serde_json::from_str(new)?;
    let scripts =
        |manifest: &Map<_, Value>| manifest.get("scripts").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut old_scripts = scripts(&old);
    old_scripts.retain(|_, script| !script.as_str().is_some_and(is_placeholder));
    let mut merged = new.clone();
    if !old_scripts.is_empty() {
        // A new `pretest` runs with the old `test`.
        let is_hook = |name: &str| {
            name.strip_prefix("pre").or(name.strip_prefix("post")).is_some_and(|main| old_scripts.contains_key(main))
        };
        let mut kept = scripts(&new);
        kept.retain(|name, _| !is_hook(name));
        kept.extend(old_scripts);
        merged.insert("scripts".to_owned(), kept.into());
    }
    for key in RUNNER_KEYS {
        match old.get(key) {
            Some(settings) => merged.insert(key.to_owned(), settings.clone()),
            None => merged.remove(key),
        };
    }
    Ok((merged != new).then(|| format!("{:#}\n", Value::from(merged))))
}

/// The new manifest with the old values of these dotted keys, unless those are the same.
pub fn toml(keys: &[&str], old: &str, new: &str) -> Result<Option<String>, toml::de::Error> {
    let (old, new): (Table, Table) = (old.parse()?, new.parse()?);
    let mut merged = new.clone();
    keys.iter().for_each(|key| restore(key, Some(&old), &mut merged));
    Ok((merged != new).then(|| merged.to_string()))
}

fn restore(key: &str, old: Option<&Table>, new: &mut Table) {
    let (first, rest) = key.split_once('.').unwrap_or((key, ""));
    let was = old.and_then(|old| old.get(first));
    if rest.is_empty() {
        match was {
            Some(value) => new.insert(first.to_owned(), value.clone()),
            None => new.remove(first),
        };
    } else if let Some(inner) = new.get_mut(first).and_then(toml::Value::as_table_mut) {
        restore(rest, was.and_then(toml::Value::as_table), inner);
    } else {
        let mut inner = Table::new();
        restore(rest, was.and_then(toml::Value::as_table), &mut inner);
        new.extend((!inner.is_empty()).then(|| (first.to_owned(), inner.into())));
    }
}
