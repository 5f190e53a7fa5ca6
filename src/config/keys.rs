//! Finds keys in a config file that nothing reads.

use super::{Error, Layer};

/// The top-level keys that are not defaults for the loop's flags.
const KEYS: &[&str] = &[
    "setup",
    "checks",
    "protect",
    "carry",
    "provider",
    "providers",
    "allow",
    "deny",
    "pass_env",
    "sandbox",
    "sandbox_write",
    "sandbox_hide",
    "skills_directories",
    "mcp_servers",
    "approval",
    "theme",
];

/// A misspelt key is an error, since it may be a limit or a rule that would silently not apply.
/// Returns a warning for each other unknown key. `flags` are the keys that the loop's flags add.
pub fn check(layer: &Layer, flags: &[String]) -> Result<Vec<String>, Error> {
    let known: Vec<&str> = KEYS.iter().copied().chain(flags.iter().map(String::as_str)).collect();
    let mut warnings = Vec::new();
    for key in layer.parse::<toml::Table>()?.keys().filter(|key| !known.contains(&key.as_str())) {
        match did_you_mean(key, known.iter().copied()) {
            Some(message) => return Err(layer.invalid(message)),
            None => warnings.push(format!("{}: `{key}` is not a setting, and is ignored", layer.path.display())),
        }
    }
    Ok(warnings)
}

/// A suggestion for the parser's complaint about a key inside a table, which lists the keys that it knows.
pub(super) fn suggestion(complaint: &str) -> Option<String> {
    let mut quoted = complaint.strip_prefix("unknown field `")?.split('`').step_by(2);
    let key = quoted.next()?;
    did_you_mean(key, quoted)
}

fn did_you_mean<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let plain = key.to_lowercase().replace('-', "_");
    let (distance, meant) = known.map(|known| (strsim::damerau_levenshtein(&plain, known), known)).min()?;
    (distance <= (plain.len() / 4).clamp(1, 2)).then(|| format!("`{key}` is not a setting; did you mean `{meant}`?"))
}
