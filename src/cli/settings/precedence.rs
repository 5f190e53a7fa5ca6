//! Which place wins: a flag, the environment, the project's config, and last the user's.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::Settings;
use crate::backend::Cli;
use crate::cli::Error;
use crate::cli::agents::default_cli;
use crate::config::{Home, Layer, Layers, keys};

/// The settings that one place gives, by key.
type Given = Map<String, Value>;

/// What a project has no say in. The tools have more such keys, and report those themselves.
const USERS_ONLY: [&str; 7] = ["copydirs", "push", "notify_command", "provider", "providers", "approval", "theme"];

const AGENT_KEYS: [&str; 4] = ["cli", "agent_command", "review_cli", "fallback"];

impl Settings {
    /// Fills in what the flags and the environment left open. Also returns warnings about the files.
    pub fn over(&self, layers: &Layers) -> Result<(Self, Vec<String>), Error> {
        let unknown = Self::check_keys(layers)?;
        let (settings, ignored) = self.merged_over(layers)?;
        Ok((settings, [unknown, ignored].concat()))
    }

    /// Like [`over`](Self::over), for a command that only has the built-in agent. A project's choice of another is
    /// meant for the loop, and is no fault.
    pub fn for_conversation(&self, layers: &Layers) -> Result<(Self, Vec<String>), Error> {
        let warnings = [Self::check_keys(layers)?, users_only_in(&layers.project)?].concat();
        let (settings, _) = Self { cli: Some(Cli::Builtin), ..self.clone() }.merge(layers)?;
        Ok((settings, warnings))
    }

    /// Like [`over`](Self::over), without a look at unknown keys.
    pub fn merged_over(&self, layers: &Layers) -> Result<(Self, Vec<String>), Error> {
        let (settings, refused) = self.merge(layers)?;
        let why = "it would take the work out of the sandbox; give it as a flag";
        let mut warnings = users_only_in(&layers.project)?;
        warnings.extend(refused.into_iter().map(|key| ignored(key, &layers.project, why)));
        Ok((settings, warnings))
    }

    /// Fails on a misspelt key in either file, and returns a warning for each other unknown one.
    pub fn check_keys(layers: &Layers) -> Result<Vec<String>, Error> {
        let names: Vec<_> = Self::default().fields().keys().cloned().collect();
        let check = |layer| keys::check(layer, &names).map_err(Error::usage);
        Ok([check(&layers.user)?, check(&layers.project)?].concat())
    }

    /// Also returns those of [`AGENT_KEYS`] that the project was refused.
    fn merge(&self, layers: &Layers) -> Result<(Self, Vec<&'static str>), Error> {
        let (flags, mut merged, mut project) = (self.given(), given_in(&layers.user)?, given_in(&layers.project)?);
        project.retain(|key, _| !USERS_ONLY.contains(&key.as_str()));
        // Only the built-in agent is sandboxed, so a project cannot choose another where the user would have had it.
        let keeps_builtin = match flags.get("cli").or(merged.get("cli")) {
            Some(chosen) => chosen == Cli::Builtin.name(),
            None if project.contains_key("agent_command") => {
                default_cli(&Home::from_env()?, layers)? == Some(Cli::Builtin)
            }
            None => false,
        };
        let refused = if keeps_builtin { remove_agents(&mut project) } else { Vec::new() };
        overlay(&mut merged, project);
        overlay(&mut merged, flags);
        let settings = Self::deserialize(Value::Object(merged)).map_err(Error::usage)?;
        settings.check().map_err(Error::usage)?;
        Ok((settings, refused))
    }

    fn given(&self) -> Given {
        self.fields().into_iter().filter(|(_, value)| !value.is_null()).collect()
    }

    fn fields(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }
}

fn given_in(layer: &Layer) -> Result<Given, Error> {
    let mut settings: Settings = layer.parse().map_err(Error::usage)?;
    settings.check().map_err(|fault| Error::usage(format!("{}: {fault}", layer.path.display())))?;
    settings.copydirs = settings.copydirs.map(|path| layer.path.with_file_name("").join(path));
    Ok(settings.given())
}

/// A warning for each of [`USERS_ONLY`] that the project sets.
fn users_only_in(project: &Layer) -> Result<Vec<String>, Error> {
    let table: toml::Table = project.parse().map_err(Error::usage)?;
    let keys = USERS_ONLY.into_iter().filter(|&key| table.contains_key(key));
    Ok(keys.map(|key| ignored(key, project, "a project cannot set it")).collect())
}

fn ignored(key: &str, project: &Layer, why: &str) -> String {
    format!("`{key}` in {} is ignored: {why}", project.path.display())
}

/// Returns the keys that named another agent than the built-in one.
fn remove_agents(given: &mut Given) -> Vec<&'static str> {
    given.retain(|key, value| !(key == "cli" && value == Cli::Builtin.name()));
    if given.contains_key("cli") {
        remove_models(given);
    }
    AGENT_KEYS.into_iter().filter(|&key| given.remove(key).is_some()).collect()
}

/// Models that were named for one agent mean nothing to another.
fn remove_models(given: &mut Given) {
    given.retain(|key, _| !key.ends_with("model"));
}

fn overlay(lower: &mut Given, higher: Given) {
    if lower.get("cli").zip(higher.get("cli")).is_some_and(|(lower, higher)| lower != higher) {
        remove_models(lower);
    } else if higher.contains_key("model") {
        lower.retain(|key, _| key != "init_model" && key != "code_model");
    }
    lower.extend(higher);
}
