//! The audits that there are: the embedded ones, and the user's own.

use std::collections::BTreeSet;
use std::path::Path;

use super::Error;
use crate::config::assets;

const PROMPTS: &str = "prompts/audits/";

/// The audits that `wanted` names, or all of them, spelt as their prompts are.
pub fn choose_audits(home: &Path, wanted: &[String]) -> Result<Vec<String>, Error> {
    let own = std::fs::read_dir(home.join(PROMPTS)).into_iter().flatten().flatten().filter(|it| it.path().is_file());
    let files = assets::embedded_names(PROMPTS).map(|name| name[PROMPTS.len()..].to_owned());
    let files = files.chain(own.filter_map(|file| file.file_name().into_string().ok()));
    let known: BTreeSet<_> =
        files.filter(|name| !name.starts_with('.')).filter_map(|name| Some(name.strip_suffix(".md")?.into())).collect();
    let known: Vec<String> = known.into_iter().collect();
    if wanted.is_empty() {
        return Ok(known);
    }
    let plain = |name: &str| name.trim().to_lowercase().replace(['_', ' '], "-");
    let mut chosen = Vec::new();
    for name in wanted {
        let found = known.iter().find(|it| *it == name).or_else(|| known.iter().find(|it| plain(it) == plain(name)));
        let Some(found) = found else {
            let (known, folder) = (known.join(", "), home.join(PROMPTS));
            let remedy = format!("choose from {known}, or write NAME.md in {}", folder.display());
            return Err(Error::Usage(format!("there is no audit `{name}`; {remedy}")));
        };
        chosen.extend((!chosen.contains(found)).then(|| found.clone()));
    }
    Ok(chosen)
}
