//! Turns the flags that name agents and models into backends.

use std::cell::LazyCell;
use std::path::Path;
use std::sync::Arc;

use clap::ValueEnum;

use super::engine::{EngineFlags, prompt, sections};
use super::settings::Settings;
use super::{Error, exit, metering};
use crate::backend::{self, Backend, Builtin, Cli, Connect};
use crate::config::providers::{self, Providers};
use crate::config::{Home, Layers};
use crate::driver::{Agent, Agents, Bounds};
use crate::engine::Store;
use crate::event::Events;
use crate::llm::Prices;
use crate::policy::Mode;

pub struct Hiring<'a> {
    pub settings: &'a Settings,
    pub engine: &'a EngineFlags,
    pub home: &'a Home,
    pub layers: &'a Layers,
    pub project: &'a Path,
    pub events: &'a Events,
}

impl Hiring<'_> {
    pub fn agents(&self) -> Result<Agents, Error> {
        let (settings, first) = (self.settings, self.first_choice()?);
        let reviewer = settings.review_cli.unwrap_or(first);
        let resolved = |model: &Option<String>| self.model_for(first, model.as_deref());
        let model = resolved(&settings.model)?;
        let mut agents = Agents {
            init_model: resolved(&settings.init_model)?,
            code_model: resolved(&settings.code_model)?,
            audit_model: resolved(&settings.audit_model)?,
            escalate_model: resolved(&settings.escalate_model)?,
            review_model: if reviewer == first { resolved(&settings.review_model)? } else { None },
            ..Agents::default()
        };
        let usual = [&agents.init_model, &agents.code_model].map(|own| own.as_deref().or(model.as_deref()));
        let special = [&agents.escalate_model, &agents.review_model, &agents.audit_model].map(Option::as_deref);
        let wanted = Vec::from_iter(usual.into_iter().chain(special.into_iter().filter(Option::is_some)));
        let backend = self.backend(first, &wanted, &mut agents.bounds)?;
        agents.line.push(Agent { backend, model });

        for (cli, model) in fallbacks(settings.fallback.as_deref().unwrap_or_default())? {
            agents.line.push(self.agent(cli, model, &mut agents.bounds)?);
        }
        if reviewer != first {
            // A reviewer's edits are discarded, so no check ever runs its code.
            agents.reviewer = Some(self.agent(reviewer, settings.review_model.as_deref(), &mut None)?);
        }
        Ok(agents)
    }

    /// No agent, but the sandbox that the checks would have in a run.
    pub fn checks_only(&self) -> Result<Agents, Error> {
        let is_builtin = self.first_choice().is_ok_and(|cli| cli == Cli::Builtin);
        let tools = is_builtin.then(|| self.engine.tools.options(self.layers, self.home, self.project, self.events));
        let bounds = tools.transpose()?.map(|tools| Bounds { confinement: tools.confinement, rules: tools.rules });
        Ok(Agents { bounds, ..Agents::default() })
    }

    /// The agent that is used when none is named, or the one that is.
    pub fn first_choice(&self) -> Result<Cli, Error> {
        Ok(match self.settings.cli {
            Some(cli) => cli,
            None if self.settings.agent_command.is_some() => Cli::Command,
            None => default_cli(self.home, self.layers)?.ok_or_else(|| {
                let remedy = "run `aidd auth setup`, set ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY, \
                    or install OpenCode, Claude Code, Codex, Kilo or Gemini";
                Error::new(exit::NO_ASSISTANT, format!("no coding agent is available; {remedy}"))
            })?,
        })
    }

    /// `model` as `cli` knows it, if it is a tier. The built-in agent and a user's command take tiers as they are.
    fn model_for(&self, cli: Cli, model: Option<&str>) -> Result<Option<String>, Error> {
        let Some(tier) = model.filter(|model| providers::is_tier(model)) else { return Ok(model.map(str::to_owned)) };
        let providers = Providers::load(self.home, &self.layers.user).map_err(Error::usage)?;
        let id = match cli {
            Cli::Builtin | Cli::Command => Ok(tier.to_owned()),
            Cli::ClaudeCode => providers.model_id("anthropic", tier),
            Cli::Codex => providers.model_id("openai", tier),
            Cli::Gemini => providers.model_id("gemini", tier),
            Cli::Opencode | Cli::Kilocode => providers.prefixed_model_id(tier),
        };
        id.map(Some).map_err(Error::usage)
    }

    fn agent(&self, cli: Cli, model: Option<&str>, bounds: &mut Option<Bounds>) -> Result<Agent, Error> {
        let model = self.model_for(cli, model)?;
        Ok(Agent { backend: self.backend(cli, &[model.as_deref()], bounds)?, model })
    }

    /// `wanted` are the models that the run will name, so that a missing key or price is found before any work starts.
    fn backend(
        &self,
        cli: Cli,
        wanted: &[Option<&str>],
        bounds: &mut Option<Bounds>,
    ) -> Result<Box<dyn Backend>, Error> {
        let Self { settings, engine, home, layers, project, events } = *self;
        let script = settings.agent_command.as_deref();
        let backend = match cli {
            Cli::Builtin => {
                let models = engine.models(home, layers, project, events)?;
                wanted.iter().try_for_each(|&model| metering::check_client(&models.connect(model)?, settings, home))?;
                let connect: Connect =
                    Box::new(move |model| Ok(Box::new(models.connect(model).map_err(|error| error.message)?)));
                return self.builtin(connect, bounds);
            }
            Cli::Command if script.is_none_or(|script| script.trim().is_empty()) => {
                return Err(Error::usage("--cli command needs --agent-command 'SHELL COMMAND'"));
            }
            _ => backend::external(cli, script, Arc::new(Prices::load(home).map_err(Error::usage)?))
                .map_err(|failure| Error::new(exit::NO_ASSISTANT, failure))?,
        };
        wanted.iter().try_for_each(|&model| metering::check_backend(&*backend, model, settings, home))?;
        Ok(backend)
    }

    /// The built-in agent with the models that `connect` gives. `bounds` gets its sandbox and rules.
    pub fn builtin(&self, connect: Connect, bounds: &mut Option<Bounds>) -> Result<Box<dyn Backend>, Error> {
        let Self { engine, home, layers, project, events, .. } = *self;
        let mut tools = engine.tools.options(layers, home, project, events)?;
        tools.mode = Mode::AllowAll;
        *bounds = Some(Bounds { confinement: tools.confinement.clone(), rules: tools.rules.clone() });
        // Read for the first task and not before, since scaffolding may bring context files.
        let system = LazyCell::new({
            let (base, flags) = (prompt(home, "system")?, engine.tools.clone());
            let (home, project, events) = (home.clone(), project.to_owned(), events.clone());
            move || sections([base, flags.context(&home, &project, &events)])
        });
        let (system, summary_system) = (Box::new(move || String::clone(&system)), prompt(home, "summary")?);
        Ok(Box::new(Builtin { connect, tools, store: Store::of(project), system, summary_system }))
    }
}

/// Reads `CLI[:MODEL],...`.
fn fallbacks(list: &str) -> Result<Vec<(Cli, Option<&str>)>, Error> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let parsed = entries.map(|entry| {
        let (cli, model) = entry.split_once(':').map_or((entry, None), |(cli, model)| (cli, Some(model)));
        let unknown = |_| Error::usage(format!("--fallback: `{cli}` is not an agent; see --cli in `aidd --help`"));
        Ok((Cli::from_str(cli, true).map_err(unknown)?, model))
    });
    parsed.collect()
}

/// The agent that is used when nothing names one.
pub fn default_cli(home: &Home, layers: &Layers) -> Result<Option<Cli>, Error> {
    if !Cli::Opencode.is_installed() && Providers::load(home, &layers.user).map_err(Error::usage)?.any() {
        return Ok(Some(Cli::Builtin));
    }
    Ok([Cli::Opencode, Cli::ClaudeCode, Cli::Codex, Cli::Kilocode, Cli::Gemini]
        .into_iter()
        .find(|cli| cli.is_installed()))
}
