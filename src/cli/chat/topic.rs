//! The two ways from a chat into the loop: `--plan` and `--feature`.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::backlog::{Backlog, Status};
use crate::cli::Error;
use crate::driver::tally::Tally;
use crate::files::real_path;
use crate::git::Git;
use crate::prompt::templates::Templates;
use crate::text::tail;

/// Of each part of a feature's record, in bytes.
const LONGEST_PART: usize = 8000;

#[derive(Default)]
pub struct Topic {
    /// For the system prompt, where compaction cannot lose them.
    pub instructions: String,
    /// What the user reads first.
    pub opening: Option<String>,
    /// The file that should come of it, and what to say once it has.
    pub awaited: Option<(PathBuf, String)>,
}

pub fn plan(templates: &Templates, project: &Path, spec: &Path) -> Result<Topic, Error> {
    let path = real_path(&project.join(spec));
    let Some(spec) = path.strip_prefix(project).ok().filter(|_| !path.is_dir()) else {
        return Err(Error::usage(format!("--spec must name a file in {}", project.display())));
    };
    let opening = match path.exists() {
        true => format!("What should change in {}?", spec.display()),
        false => "What do you want to build? A sentence or two will do to start.".into(),
    };
    let values = json!({"spec": spec.to_string_lossy(), "exists": path.exists(), "opening": opening});
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let flags = match std::env::current_dir().is_ok_and(|here| here == project) {
        true => format!("--spec {}", quoted(spec)),
        false => format!("--project-dir {} --spec {}", quoted(project), quoted(&path)),
    };
    let news = format!("{} is written. Read it, and then build it with: aidd {flags}", spec.display());
    let instructions = templates.render("chat/plan", &values)?;
    Ok(Topic { instructions, opening: Some(opening), awaited: Some((path, news)) })
}

pub async fn feature(templates: &Templates, project: &Path, id: &str) -> Result<Topic, Error> {
    let backlog = Backlog::load(project);
    let feature = backlog.get(id).ok_or_else(|| Error::no_feature(id))?;
    let tally = Tally::of(feature);
    let saved = match &tally.branch {
        Some(branch) => saved_work(&Git::new(project), branch).await,
        None => None,
    };
    let gone = || Some(format!("the branch {} is gone", tally.branch.as_ref()?));
    let parts = [
        ("Description", Some(feature.description.clone()).filter(|text| *text != feature.title)),
        ("Criteria", Some(String::from_iter(feature.criteria.iter().map(|criterion| format!("- {criterion}\n"))))),
        ("Depends on", Some(feature.dependencies.join(", "))),
        ("Verify", feature.verify.clone()),
        ("Notes", Some(feature.notes())),
        ("Attempts", (tally.attempts > 0).then(|| tally.attempts.to_string())),
        ("Last failure", tally.failure.clone()),
        ("Blocked because", tally.reason.clone()),
        ("Saved work", saved.as_ref().map(|(_, summary)| summary.clone()).or_else(gone)),
    ];
    let mut brief = format!("Feature {} ({}): {}", feature.id, feature.status.name(), feature.title);
    for (name, text) in parts.iter().filter_map(|(name, text)| Some((name, text.as_ref()?.trim()))) {
        let gap = if text.contains('\n') { "\n  " } else { " " };
        let text = tail(text, LONGEST_PART).replace('\n', "\n  ");
        brief.extend((!text.is_empty()).then(|| format!("\n{name}:{gap}{text}")));
    }
    let values = json!({
        "id": feature.id,
        "path": feature.path.to_string_lossy(),
        "is_blocked": feature.status == Status::Blocked,
        "commit": saved.map(|(commit, _)| commit),
        "brief": brief,
    });
    Ok(Topic { instructions: templates.render("chat/feature", &values)?, opening: Some(brief), awaited: None })
}

/// The commit, and the files that it changes.
async fn saved_work(git: &Git, branch: &str) -> Option<(String, String)> {
    let commit = git.find_branch(branch).await.ok()??.id;
    let range = format!("HEAD...{}", commit.as_str());
    let stat = git.ask(&["diff", "--no-ext-diff", "--no-textconv", "--no-color", "--stat=76,50,30", &range]).await;
    Some((commit.short().into(), format!("on the branch {branch}\n{}", stat.ok().flatten().unwrap_or_default())))
}
