//! The project: its repository, its backlog and its checks.

use std::collections::BTreeMap;
use std::path::Path;

use super::findings::{Area, Level};
use crate::backlog::{Backlog, Status};
use crate::cli::Error;
use crate::config::rules::Rules;
use crate::driver;
use crate::gate::{Foresight, Obstacle};
use crate::git::Git;
use crate::workspace::Repository;

/// The first with `fetch --no-write-fetch-head`.
const OLDEST_GIT: [u32; 2] = [2, 29];

pub async fn git(area: &Area<'_>, project: &Path) {
    let version = match Git::new(project).text(&["--version"]).await {
        Ok(version) => version,
        Err(error) => return area.add(Level::Fault, error, "install git"),
    };
    let number = Vec::from_iter(version.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok()));
    let level = if number[..] >= OLDEST_GIT[..] { Level::Ok } else { Level::Fault };
    area.add(level, version, format!("install git {}.{} or later", OLDEST_GIT[0], OLDEST_GIT[1]));
    match repository(project).await {
        Ok(message) => area.ok(message),
        Err(error) => area.error(Level::Fault, error.message, "make `git status` work in the project"),
    }
}

async fn repository(project: &Path) -> Result<String, Error> {
    if !Repository::exists(project).await? {
        return Ok(format!("no repository tracks {}, so a run would create one", project.display()));
    }
    // Not the project's own state, which a run may be using.
    let state = tempfile::tempdir()?;
    let workspace = Repository::open(project, state.path()).await?.project()?;
    workspace.refuse_if_busy()?;
    Ok(format!("the repository is {}", workspace.root.display()))
}

pub fn backlog(area: &Area, project: &Path) -> Backlog {
    let (backlog, _, problems) = crate::cli::backlog::load(project);
    match backlog.features().len() {
        0 if !problems.is_empty() => {}
        0 => area.ok("no features yet; a run plans them from --spec FILE, or from the code"),
        total => area.ok(format!("features: {total}, done: {}", backlog.done())),
    }
    for problem in problems {
        area.error(if problem.fatal { Level::Fault } else { Level::Warning }, problem, "correct the file");
    }
    for feature in backlog.features().iter().filter(|feature| feature.status == Status::Blocked) {
        let fix = format!("`aidd --feature-list` says why, and `aidd --retry {}` reopens it", feature.id);
        area.add(Level::Warning, format!("{} is blocked", feature.id), fix);
    }
    backlog
}

pub async fn checks(area: &Area<'_>, project: &Path, rules: &Rules, backlog: &Backlog) -> Result<(), Error> {
    let (mut foresight, checks) = (Foresight::new(project), driver::checks(rules, project));
    let report = |subject: &str, obstacle: Obstacle, place: &str| {
        let (level, fix) = match &obstacle {
            Obstacle::Missing(tool) if rules.setup.is_some() && !subject.starts_with("setup") => {
                (Level::Warning, format!("install {tool}, unless `setup` does"))
            }
            Obstacle::Missing(tool) => (Level::Fault, format!("install {tool}, or name another command {place}")),
            _ => (Level::Fault, format!("write a shell command {place}")),
        };
        area.add(level, format!("{subject} cannot run: {obstacle}"), fix);
    };
    let kind = if rules.checks.is_some() { "check" } else { "detected check" };
    let commands =
        rules.setup.iter().map(|it| ("setup", "setup", it)).chain(checks.iter().map(|it| (kind, "checks", it)));
    for (kind, key, command) in commands {
        let subject = format!("{kind} `{command:.200}`");
        match foresight.obstacle(command).await? {
            Some(obstacle) => report(&subject, obstacle, &format!("as `{key}` in .aidd/config.toml")),
            None => area.ok(format!("{subject} can start")),
        }
    }

    let mut verifies: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for feature in backlog.features() {
        feature.verify.iter().for_each(|verify| verifies.entry(verify).or_default().push(&feature.id));
    }
    let mut able = 0;
    for (command, ids) in &verifies {
        match foresight.obstacle(command).await? {
            Some(obstacle) => report(&format!("the verify of {:.200}", ids.join(", ")), obstacle, "as its `verify`"),
            None => able += ids.len(),
        }
    }
    if able > 0 {
        area.ok(format!("verify commands that can start: {able}"));
    }
    let unproven = backlog.features().iter().filter(|it| it.status.is_open() && it.verify.is_none()).count();
    match (checks.is_empty(), unproven) {
        (true, 0) => area.ok("no checks are set, and no manifest implies any"),
        (_, 0) => {}
        (lacks_checks, _) => area.add(
            Level::Warning,
            format!("open features without a verify, which cannot be proven done: {unproven}"),
            format!(
                "give each a `verify` command{}",
                if lacks_checks { ", and set `checks` in .aidd/config.toml" } else { "" }
            ),
        ),
    }
    Ok(())
}
