//! Turns the flags that name agents and models into backends.

use std::path::Path;
use std::sync::Arc;

use clap::ValueEnum;

use super::engine::{EngineFlags, provider_is_configured};
use super::settings::Settings;
use super::{Error, exit};
use crate::backend::{self, Backend, Cli};
use crate::config::providers::{self, Providers};
use crate::config::{Home, Layers};
use crate::driver::{Agent, Agents, Confine};
use crate::event::Events;
use crate::llm::Prices;
use crate::process::sandbox::Confinement;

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
        let mut settings = self.settings.clone();
        let first = self.first_choice()?;
        let Settings { model, init_model, code_model, escalate_model, .. } = &mut settings;
        for model in [model, init_model, code_model, escalate_model] {
            *model = self.model_for(first, model.as_deref())?;
        }
        settings.review_model =
            self.model_for(settings.review_cli.unwrap_or(first), settings.review_model.as_deref())?;
        let own_review_model =
            settings.review_model.clone().filter(|_| settings.review_cli.is_none_or(|cli| cli == first));
        let mut wanted = vec![
            settings.init_model.as_deref().or(settings.model.as_deref()),
            settings.code_model.as_deref().or(settings.model.as_deref()),
        ];
        wanted.extend(settings.escalate_model.iter().chain(&own_review_model).map(|model| Some(model.as_str())));
        wanted.extend(settings.audit_model.as_deref().map(Some));

        let mut agents = Agents::default();
        let backend = self.backend(first, &wanted, &mut agents.confine)?;
        agents.line.push(Agent { backend, model: settings.model.clone() });
        for entry in
            settings.fallback.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|it| !it.is_empty())
        {
            let (cli, model) = entry.split_once(':').map_or((entry, None), |(cli, model)| (cli, Some(model)));
            let unknown = |_| Error::usage(format!("--fallback: `{cli}` is not an agent; see --cli in `aidd --help`"));
            let cli = Cli::from_str(cli, true).map_err(unknown)?;
            let model = self.model_for(cli, model)?;
            agents.line.push(Agent { backend: self.backend(cli, &[model.as_deref()], &mut agents.confine)?, model });
        }
        if let Some(cli) = settings.review_cli.filter(|&cli| cli != first) {
            // A reviewer's edits are discarded, so no check ever runs its code.
            let backend = self.backend(cli, &[settings.review_model.as_deref()], &mut None)?;
            agents.reviewer = Some(Agent { backend, model: settings.review_model.clone() });
        }
        let Settings { init_model, code_model, audit_model, escalate_model, .. } = settings;
        Ok(Agents { init_model, code_model, audit_model, escalate_model, review_model: own_review_model, ..agents })
    }

    /// No agent, but the sandbox that the checks would have in a run.
    pub fn checks_only(&self) -> Result<Agents, Error> {
        let is_builtin = self.first_choice().is_ok_and(|cli| cli == Cli::Builtin);
        let tools = is_builtin.then(|| self.engine.tools.options(self.layers, self.home, self.project, self.events));
        Ok(Agents { confine: tools.transpose()?.map(|tools| confining(tools.confinement)), ..Agents::default() })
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

    fn backend(
        &self,
        cli: Cli,
        models: &[Option<&str>],
        confine: &mut Option<Confine>,
    ) -> Result<Box<dyn Backend>, Error> {
        let script = self.settings.agent_command.as_deref();
        let backend: Box<dyn Backend> = match cli {
            Cli::Builtin => {
                let builtin = self.engine.backend(self.home, self.layers, self.project, models, self.events)?;
                *confine = Some(confining(builtin.tools.confinement.clone()));
                Box::new(builtin)
            }
            Cli::Command if script.is_none_or(|script| script.trim().is_empty()) => {
                return Err(Error::usage("--cli command needs --agent-command 'SHELL COMMAND'"));
            }
            _ => backend::external(cli, script, Arc::new(Prices::load(self.home).map_err(Error::usage)?))
                .map_err(|failure| Error::new(exit::NO_ASSISTANT, failure))?,
        };
        for &model in models {
            let (metering, name) = (backend.metering(model), cli.name());
            if self.settings.max_tokens.is_some() && !metering.tokens {
                return Err(Error::usage(format!(
                    "--max-tokens cannot be enforced: {name} reports no usage; use --max-time"
                )));
            }
            if self.settings.max_cost.is_some() && !metering.cost {
                let prices = self.home.config.join("prices.toml");
                let remedy = match model {
                    _ if !metering.tokens => "it reports no usage; use --max-time or --max-iterations".to_owned(),
                    Some(model) => format!("add the price of {model} to {}, or use --max-tokens", prices.display()),
                    None => "name a --model whose price is known, or use --max-tokens".to_owned(),
                };
                return Err(Error::usage(format!("--max-cost cannot be enforced with {name}: {remedy}")));
            }
        }
        Ok(backend)
    }
}

/// The agent that is used when nothing names one.
pub fn default_cli(home: &Home, layers: &Layers) -> Result<Option<Cli>, Error> {
    if !Cli::Opencode.is_installed() && provider_is_configured(home, layers)? {
        return Ok(Some(Cli::Builtin));
    }
    Ok([Cli::Opencode, Cli::ClaudeCode, Cli::Codex, Cli::Kilocode, Cli::Gemini]
        .into_iter()
        .find(|cli| cli.is_installed()))
}

/// Checks run code that the built-in agent wrote, so they get its sandbox.
pub fn confining(confinement: Confinement) -> Confine {
    Box::new(move |dir| {
        let confinement = confinement.for_workspace(dir);
        Arc::new(move |command| confinement.apply(command))
    })
}
