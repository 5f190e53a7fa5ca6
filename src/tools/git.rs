//! `git`: status and diff. They only read, so unlike `bash` they need no approval.

use serde::Deserialize;

use super::shell::Running;
use super::{Call, Error, Output, fail};
use crate::files::MAX_FILE_BYTES;
use crate::policy::Action;

/// Nothing here may take a lock, or run a program that the repository's configuration names.
const OPTIONS: &str =
    "--no-optional-locks -c core.fsmonitor=false -c safe.bareRepository=explicit -c core.quotePath=false";
const DIFF: [&str; 6] = ["diff", "--no-ext-diff", "--no-textconv", "--no-renames", "--relative", "--submodule=short"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments {
    action: Verb,
    path: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Status,
    Diff,
}

pub async fn run(call: Call<'_>) -> Result<Output, Error> {
    let Arguments { action, path } = call.parse()?;
    let place = call.tools.readable(path.as_deref().unwrap_or("."))?;
    call.permit(Action::Read(&place.real)).await?;
    let within = format!(":(literal){}", place.inner().display());
    let bytes = match action {
        Verb::Status => status(call, &within).await?,
        Verb::Diff => diff(call, &within).await?,
    };
    call.keep(&bytes);
    Ok(if bytes.is_empty() { "No changes.".into() } else { call.bounded(&String::from_utf8_lossy(&bytes)) }.into())
}

/// The status, without the files that may not be read.
async fn status(call: Call<'_>, within: &str) -> Result<Vec<u8>, Error> {
    let settings = ["-c", "status.relativePaths=true", "-c", "color.status=false"];
    let all = git(call, &[&settings[..], &["status", "--short", "--branch", "--", within]].concat()).await?;
    let is_shown = |line: &&[u8]| {
        let names = String::from_utf8_lossy(line.get(3..).unwrap_or_default());
        line.starts_with(b"##") || names.trim_end().split(" -> ").all(|name| is_readable(call, name.trim_matches('"')))
    };
    Ok(all.split_inclusive(|&byte| byte == b'\n').filter(is_shown).flatten().copied().collect())
}

/// The changes since the last commit, except those in files that may not be read.
async fn diff(call: Call<'_>, within: &str) -> Result<Vec<u8>, Error> {
    let has_commit = git(call, &["rev-parse", "--verify", "--quiet", "HEAD"]).await.is_ok();
    let diff = [&DIFF[..], &[if has_commit { "HEAD" } else { "--cached" }]].concat();
    // Warnings share the pipe, and each ends with a newline.
    let names = git(call, &[&diff[..], &["--name-only", "-z", "--", within]].concat()).await?;
    let names = String::from_utf8_lossy(&names);
    let denied = names.split(['\0', '\n']).filter(|name| !is_readable(call, name));
    let excluded: Vec<_> = denied.map(|name| format!(":(exclude,literal){name}")).collect();
    git(call, &[diff, vec!["--", within], excluded.iter().map(String::as_str).collect()].concat()).await
}

fn is_readable(call: Call<'_>, name: &str) -> bool {
    call.tools.policy.denied.check_read(&call.tools.workspace.join(name)).is_ok()
}

async fn git(call: Call<'_>, arguments: &[&str]) -> Result<Vec<u8>, Error> {
    let mut command = call.tools.command("git");
    command.args(OPTIONS.split(' ')).args(arguments);
    let (mut running, mut output) = (Running::start(call, command)?, Vec::new());
    let receive = |bytes: &[u8]| output.extend(bytes.iter().take(MAX_FILE_BYTES as usize - output.len()));
    let status = call.unless_interrupted(running.finish(receive)).await?;
    match output.len() as u64 {
        MAX_FILE_BYTES => fail("The output is too large. Give a path."),
        _ if status.success() => Ok(output),
        _ => fail(String::from_utf8_lossy(&output).lines().take(3).collect::<Vec<_>>().join("\n")),
    }
}
