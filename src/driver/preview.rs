//! `--dry-run`: the next step, its command and its prompt. It writes nothing and runs nothing.

use super::briefing::Briefing;
use super::journal::State;
use super::lock::state_dir;
use super::request::needs_spec;
use super::step::Step;
use super::tally::Tally;
use super::work::headline;
use super::{Error, Options, survey};
use crate::backend::Task;
use crate::backlog::Backlog;
use crate::config::rules::Rules;
use crate::event::Mode;
use crate::prompt::templates::Templates;

#[derive(serde::Serialize)]
pub struct Preview {
    pub mode: Mode,
    pub feature: Option<String>,
    pub title: String,
    pub attempt: u32,
    /// `None` if no agent is available.
    pub command: Option<String>,
    pub prompt: String,
}

/// `None` if no agent would be started.
pub fn preview(options: &Options) -> Result<Option<Preview>, Error> {
    let (dir, given) = (&options.project, survey::given_spec(options)?);
    let backlog = Backlog::load(dir);
    let work = match survey::facts(options, dir, &backlog, given.as_deref())?.next(|_| false) {
        Step::Work(work) => work,
        Step::Rest => {
            let fault = backlog.problems().into_iter().find(|problem| problem.fatal);
            return fault.map_or(Ok(None), |fault| Err(Error::Refused(format!("no work can be found: {fault}"))));
        }
        Step::NeedsSpec => return Err(needs_spec(options)),
    };
    let (state, rules) = (State::read(&state_dir(&options.home, dir))?, Rules::read(&options.user_config, dir)?);
    let feature = work.feature().and_then(|id| backlog.get(id));
    let tally = feature.map(Tally::of).or_else(|| state.tallies.get(&work.key()).cloned()).unwrap_or_default();
    let briefing = Briefing {
        dir,
        bounds: options.agents.bounds.as_ref(),
        work: &work,
        feature,
        tally: &tally,
        rules: &rules,
        checks: &survey::checks(&rules, dir),
        has_work: state.held.get(&work.key()).is_some_and(|held| !held.changes.is_empty()),
        expects_spec: given.is_some(),
    };
    let prompt = options.secrets.mask(&briefing.render(&Templates::new(&options.home.config))?).into_owned();
    let (mode, attempt) = (work.mode(), tally.attempts + 1);
    let command = (!options.agents.line.is_empty()).then(|| {
        let (backend, model) = options.agents.choose(0, mode, attempt);
        let task = Task { prompt: prompt.clone(), dir: dir.clone(), model, env: Vec::new() };
        options.secrets.mask(&backend.command_line(&task)).into_owned()
    });
    let title = feature.map_or_else(|| work.title(), |feature| headline(&feature.title));
    Ok(Some(Preview { mode, feature: work.feature().map(str::to_owned), title, attempt, command, prompt }))
}
