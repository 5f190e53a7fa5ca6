//! Keeps what the user's branches, tags and stashes held, if they vanish during a run.
//!
//! Nothing is put back, since the user may have deleted them.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::Error;
use super::branches::keepsake;
use super::session::Session;
use crate::files;
use crate::git::{Git, Oid};

/// Commits and annotated tags, by the full name of their ref or, for a stash, by `stash ID`.
type Tips = BTreeMap<String, Oid>;

/// Notes the refs as they are now, after dealing with what a crashed run noted.
pub async fn note(session: &Session) -> Result<(), Error> {
    keep(session).await?;
    let tips = tips(&session.desk.project.git).await?;
    Ok(files::write_atomic(&record(session), serde_json::json!(tips).to_string())?)
}

/// Saves and reports each noted object that no ref leads to any more.
pub async fn keep(session: &Session) -> Result<(), Error> {
    let noted = files::read(&record(session))?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    if let Some(noted) = noted
        && let Err(error) = save(session, noted).await
    {
        session.events.warn(format!("Cannot look for branches and stashes that were deleted: {error}"));
    }
    Ok(files::remove(&record(session))?)
}

async fn save(session: &Session, mut gone: Tips) -> Result<(), Error> {
    let git = &session.desk.project.git;
    let present = tips(git).await?;
    gone.retain(|name, _| !present.contains_key(name));
    let unreachable = unreachable(git, &gone).await?;
    git.update_refs(&Vec::from_iter(unreachable.iter().map(keepsake))).await?;
    for (name, commit) in gone {
        let fate = match unreachable.contains(&commit) {
            true => format!("what it held is kept on {}", keepsake(&commit).name),
            false if git.has(&commit) => continue,
            false => format!("git has pruned what it held, {}", commit.short()),
        };
        session.flag(&session.events, name, format!("it was deleted during the run; {fate}"));
    }
    Ok(())
}

async fn tips(git: &Git) -> Result<Tips, Error> {
    let list = ["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"];
    let (refs, stashes) = tokio::try_join!(
        git.text(&list),
        git.ask(&["log", "--walk-reflogs", "--no-show-signature", "--format=stash %H", "refs/stash", "--"]),
    )?;
    let refs = refs.lines().filter(|line| !line.starts_with("refs/heads/aidd/")).filter_map(|it| it.split_once(' '));
    let stashes = stashes.iter().flat_map(|all| all.lines()).filter_map(|line| Some((line, line.split_once(' ')?.1)));
    Ok(refs.chain(stashes).map(|(name, commit)| (name.to_owned(), Oid::new(commit))).collect())
}

/// Those of `tips` that still exist, and that no ref leads to.
async fn unreachable(git: &Git, tips: &Tips) -> Result<HashSet<Oid>, Error> {
    if tips.is_empty() {
        return Ok(HashSet::new());
    }
    let input = String::from_iter(tips.values().map(|commit| format!("{commit}\n")));
    // A partial clone would otherwise ask its remote for what is missing.
    let arguments = ["rev-list", "--ignore-missing", "--missing=allow-any", "--objects", "--no-object-names"];
    let arguments = [&arguments[..], &["--filter=tree:0", "--stdin", "--not", "--all"]].concat();
    let listed = git.feed(&arguments, input.as_bytes()).await?;
    let wanted: HashSet<_> = tips.values().collect();
    let listed = String::from_utf8_lossy(&listed);
    Ok(listed.lines().map(Oid::new).filter(|it| wanted.contains(it)).collect())
}

fn record(session: &Session) -> PathBuf {
    session.state.join("refs.json")
}
