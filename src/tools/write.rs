//! The tools that change a file: `write_file`, `edit_file` and `redirect`.

use std::cell::OnceCell;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::paths::Place;
use super::{Call, Error, Output, edit, fail};
use crate::files;
use crate::policy::Action;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WriteArguments {
    #[serde(alias = "file_path")]
    path: String,
    content: String,
}

pub async fn write(call: Call<'_>) -> Result<Output, Error> {
    let WriteArguments { path, content } = call.parse()?;
    let place = call.tools.writable(&path)?;
    let before = place.contents()?;
    let old = before.as_deref().and_then(|bytes| files::decode(&place.given, bytes).ok()).unwrap_or_default();
    save(call, &place, before.as_deref(), &old, &edit::with_endings_of(&old, &content)).await?;
    Ok(format!("{} {path}.", if before.is_some() { "Replaced" } else { "Created" }).into())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EditArguments {
    #[serde(alias = "file_path")]
    path: String,
    #[serde(alias = "old_string")]
    old_text: Option<String>,
    #[serde(alias = "new_string")]
    new_text: String,
    replace_all: Option<bool>,
    line: Option<usize>,
}

pub async fn edit(call: Call<'_>) -> Result<Output, Error> {
    let EditArguments { path, old_text, new_text, replace_all, line } = call.parse()?;
    let place = call.tools.writable(&path)?;
    let Some(before) = place.contents()? else { return fail(format!("{path} does not exist. Use write_file.")) };
    let old = files::decode(&place.given, &before)?;
    let edited = match (old_text.unwrap_or_default().as_str(), line) {
        ("", Some(line)) => edit::insert(&old, line, &new_text).map(|new| (new, 1)),
        (old_text, _) => edit::replace(&old, old_text, &new_text, replace_all == Some(true)),
    };
    let (new, places) = edited.or_else(|refusal| fail(format!("{path} is unchanged: {refusal}")))?;
    save(call, &place, Some(&before), &old, &new).await?;
    Ok(if places == 1 { format!("Edited {path}.") } else { format!("Edited {path} in {places} places.") }.into())
}

/// Writes `new` over the bytes `before`, whose text is `old`, once the policy agrees.
async fn save(call: Call<'_>, place: &Place, before: Option<&[u8]>, old: &str, new: &str) -> Result<(), Error> {
    call.permit_showing(Action::Write(&place.real), || diff(place, old, new)).await?;
    // A question can stay open for a long time.
    if place.contents()?.as_deref() != before {
        return fail(format!("{} changed in the meantime. Read it again.", place.given.display()));
    }
    Ok(place.replace(&encode_like(before.unwrap_or_default(), new))?)
}

fn diff(place: &Place, old: &str, new: &str) -> String {
    let name = place.inner().to_string_lossy();
    let diff = similar::TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
    let hunks = diff.unified_diff().to_string();
    format!("--- {name}\n+++ {name}\n{hunks}")
}

/// `text` in the encoding, and with the byte-order mark, that `before` has.
fn encode_like(before: &[u8], text: &str) -> Vec<u8> {
    let marked = || format!("\u{FEFF}{}", text.trim_start_matches('\u{FEFF}'));
    match before {
        [0xEF, 0xBB, 0xBF, ..] => marked().into_bytes(),
        [0xFF, 0xFE, ..] => marked().encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xFE, 0xFF, ..] => marked().encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RedirectArguments {
    tool: String,
    #[serde(default)]
    arguments: Value,
    path: String,
}

pub async fn redirect(call: Call<'_>) -> Result<Output, Error> {
    let RedirectArguments { tool, arguments, path } = call.parse()?;
    let place = call.tools.writable(&path)?;
    if matches!(tool.as_str(), "redirect" | "write_file" | "edit_file" | "task" | "todo" | "compact") {
        return fail(format!("{tool} has no output that redirect can save."));
    }
    Call { name: "write_file", ..call }.permit(Action::Write(&place.real)).await?;
    let (raw, limit) = (OnceCell::new(), files::MAX_FILE_BYTES as usize);
    let inner = Call { name: &tool, arguments: &arguments, limit, raw: Some(&raw), ..call };
    let output = Box::pin(inner.run()).await;
    if output.is_error {
        return fail(format!("{}\n[The call failed, so {path} was not written.]", output.text));
    }
    let Some(bytes) = raw.get().filter(|bytes| bytes.len() <= limit) else {
        return fail(format!("The output is larger than {} MiB, so {path} was not written.", limit >> 20));
    };
    place.replace(bytes)?;
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').count();
    let text = format!("Saved {lines} lines, {} bytes, to {path}.", bytes.len());
    Ok(Output { text, ..output })
}
