//! Reads every config file as a run would, but goes on after a fault.

use std::path::Path;

use super::findings::{Area, Level};
use crate::cli::settings::Settings;
use crate::config::providers::Providers;
use crate::config::rules::Rules;
use crate::config::{Home, Layer, Layers, credentials};
use crate::driver;
use crate::llm::Prices;

const CORRECT: &str = "correct the file";

pub struct Configured {
    pub layers: Layers,
    pub settings: Settings,
    pub providers: Providers,
    pub rules: Rules,
}

/// `None` if a file is so faulty that what depends on it cannot be examined.
pub fn examine(area: &Area, home: &Home, project: &Path, flags: &Settings) -> Option<Configured> {
    if let Some(exposure) = credentials::exposure(home) {
        area.error(Level::Fault, exposure, CORRECT);
    }
    let configured = read(area, home, project, flags);
    if configured.is_none() {
        let message = "the choice of agent, the sandbox and the checks depend on these files, and were not examined";
        area.add(Level::Warning, message, "run `aidd doctor` again once they are right");
    }
    configured
}

fn read(area: &Area, home: &Home, project: &Path, flags: &Settings) -> Option<Configured> {
    let layers = sound(area, driver::config_layers(home, project))?;
    let [user, own] = [&layers.user, &layers.project].map(|layer| keys(area, layer));
    let prices = sound(area, Prices::load(home));
    let (_, _) = (user?, own?);
    let merged = sound(area, flags.merged_over(&layers).map_err(|error| error.message));
    let providers = sound(area, Providers::load(home, &layers.user));
    let rules = sound(area, Rules::read(&layers.user, project));
    let ((settings, warnings), providers, rules, _) = (merged?, providers?, rules?, prices?);
    for warning in warnings {
        area.error(Level::Warning, warning, &format!("move it to {}", layers.user.path.display()));
    }
    sound(area, settings.shared_directories(home).map_err(|error| error.message));
    for (layer, is_clean) in [(&layers.user, user), (&layers.project, own)] {
        if is_clean == Some(true) {
            let state = if layer.path.exists() { "is read" } else { "does not exist, so defaults apply" };
            area.ok(format!("{} {state}", layer.path.display()));
        }
    }
    Some(Configured { layers, settings, providers, rules })
}

/// Whether every key is a setting. `None` if the file is not TOML.
fn keys(area: &Area, layer: &Layer) -> Option<bool> {
    let mut is_clean = true;
    for key in sound(area, layer.parse::<toml::Table>())?.keys() {
        // One at a time, since a run stops at the first.
        let alone = Layer { path: layer.path.clone(), text: format!("{} = 0", toml_edit::Key::new(key)) };
        match Settings::check_keys(&Layers { user: alone, ..Layers::default() }) {
            Ok(warnings) if warnings.is_empty() => continue,
            Ok(warnings) => area.error(Level::Warning, warnings.concat(), "remove it"),
            Err(error) => area.error(Level::Fault, error.message, CORRECT),
        }
        is_clean = false;
    }
    Some(is_clean)
}

fn sound<T>(area: &Area, result: Result<T, impl ToString>) -> Option<T> {
    result.map_err(|error| area.error(Level::Fault, error, CORRECT)).ok()
}
