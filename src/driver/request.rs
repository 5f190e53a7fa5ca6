//! What is looked at before anything is written: the config files, and whether the request fits the project.

use std::path::Path;

use super::journal::State;
use super::lock::{last_end, state_dir};
use super::step::Step;
use super::{Error, Options, Request, survey};
use crate::backlog::Backlog;
use crate::config::{Home, Layer, Layers};
use crate::files;
use crate::layout::CONFIG;

/// The copy of the project's config that no agent has had its hands on.
pub const CONFIG_COPY: &str = "config.toml";

/// The config files. While an agent's edits may be in the tree, the project's is the one from before them.
pub fn config_layers(home: &Home, project: &Path) -> Result<Layers, Error> {
    let (state, path) = (state_dir(home, project), project.join(CONFIG));
    let user = Layer::of_user(home)?;
    let is_users = || last_end(&state).is_some_and(|end| files::changed_after(&path, end));
    let is_suspect = project.exists() && State::read(&state)?.may_hold_agents_edits() && !is_users();
    let Layer { text, .. } = Layer::read(if is_suspect { state.join(CONFIG_COPY) } else { path.clone() })?;
    Ok(Layers { user, project: Layer { path, text } })
}

pub fn check_request(options: &Options) -> Result<(), Error> {
    let (project, given_spec) = (&options.project, survey::given_spec(options)?);
    if let Some(branch) =
        options.branch.as_ref().filter(|branch| !crate::git::is_branch_name(branch) || *branch == "aidd")
    {
        return Err(Error::Usage(format!("`{branch}` cannot be the name of a branch; try aidd/night")));
    }
    if matches!(options.request, Request::Todos | Request::Validate | Request::Audits(_)) && !project.exists() {
        return Err(Error::Usage(format!("{} does not exist; check --project-dir", project.display())));
    }
    // The files may be an agent's doing, or the backlog may be on another branch. Then only the run can tell.
    let state = State::read(&state_dir(&options.home, project))?;
    if project.exists() && (state.open || state.side_branch.is_some() || options.branch.is_some()) {
        return Ok(());
    }
    let backlog = Backlog::load(project);
    check_ids(options, &backlog)?;
    match survey::facts(options, project, &backlog, given_spec.as_deref())?.next(|_| false) {
        Step::NeedsSpec => Err(needs_spec(options)),
        _ => Ok(()),
    }
}

pub fn check_ids(options: &Options, backlog: &Backlog) -> Result<(), Error> {
    let reopened = options.retry.iter().chain(&options.approve).filter(|id| *id != "all");
    // A plan may yet bring the feature that is asked for.
    let mut named = reopened.chain(options.filter.id.iter().filter(|_| options.spec.is_none()));
    match named.find(|id| !backlog.features().iter().any(|feature| feature.id.eq_ignore_ascii_case(id))) {
        Some(id) => Err(Error::Usage(format!("there is no feature {id}; `aidd --feature-list` shows the ids"))),
        None => Ok(()),
    }
}

pub fn needs_spec(options: &Options) -> Error {
    let project = options.project.display();
    Error::Usage(format!("{project} has no code and no backlog; say what to build with --spec FILE"))
}
