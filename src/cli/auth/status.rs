//! `aidd auth status`

use serde_json::json;

use super::load;
use crate::cli::Error;
use crate::config::providers::{Sourced, Sources};
use crate::config::{Home, credentials};
use crate::ui::columns;
use crate::ui::print::{say, warn};

pub fn print(home: &Home, json: bool) -> Result<(), Error> {
    let providers = load(home)?.1;
    let (mut all, mut problems) = (Vec::new(), Vec::from_iter(credentials::exposure(home)));
    for name in providers.set_up() {
        match providers.sources(&name) {
            Ok(sources) => all.push(sources),
            Err(error) => problems.push(error.to_string()),
        }
    }
    if json {
        say(&format!("{:#}", json!({"providers": all, "problems": problems})));
        return Ok(());
    }
    match all.is_empty() {
        true => say("No provider is set up. Run `aidd auth setup`."),
        false => say(&Vec::from_iter(all.iter().map(describe)).join("\n\n")),
    }
    problems.iter().for_each(|problem| warn(problem));
    Ok(())
}

pub fn describe(sources: &Sources) -> String {
    let Sources { provider, default, key, needs_key, unused_key, address, model } = sources;
    let row = |name: &str, Sourced { value, source }: &Sourced| [format!("  {name}"), value.clone(), source.clone()];
    let lacking = |value: &str, is_needed: bool| Sourced {
        value: value.into(),
        source: if is_needed { format!("run `aidd auth setup {provider}`") } else { String::new() },
    };
    let mut rows = vec![row("key", key.as_ref().unwrap_or(&lacking("none", *needs_key)))];
    rows.extend(unused_key.iter().map(|key| row("unused key", key)));
    rows.extend([row("address", address), row("model", model.as_ref().unwrap_or(&lacking("none", true)))]);
    format!("{provider}{}\n{}", if *default { " (used by default)" } else { "" }, columns(rows, 3).trim_end())
}
