//! The flags of the built-in agent, and the agent that they make together with the config files.

use std::cell::LazyCell;
use std::path::Path;

use chrono::Utc;

use super::tools::ToolFlags;
use super::{Error, exit};
use crate::backend::{Builtin, Connect};
use crate::config::providers::{self, Choice, Providers};
use crate::config::secrets::Secrets;
use crate::config::{Home, Layers, assets};
use crate::engine::Store;
use crate::event::Events;
use crate::llm::catalog::Catalog;
use crate::llm::{self, Client, Effort, Prices, Trace};
use crate::policy::Mode;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Built-in agent")]
pub struct EngineFlags {
    /// anthropic, openai, openai-responses, openrouter, ollama, llama.cpp, or one from your config.toml
    #[arg(long, value_name = "NAME")]
    pub provider: Option<String>,
    /// The provider's address; alone, that of an OpenAI-compatible server
    #[arg(long, value_name = "URL")]
    pub base_url: Option<String>,
    /// How hard the model thinks [default: the model's own]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    pub effort: Option<Effort>,
    /// Neither ask for nor show the model's reasoning
    #[arg(long)]
    pub hide_thinking: bool,
    /// Let no other model answer after a refusal or during an outage
    #[arg(long)]
    pub no_fallbacks: bool,
    /// Ask for whole answers instead of streams
    #[arg(long)]
    pub no_stream: bool,
    /// Record requests and responses, without keys, beside the conversations
    #[arg(long)]
    pub trace: bool,
    #[command(flatten)]
    pub tools: ToolFlags,
}

/// Whether the user has a key, a base URL or a provider of their own for the built-in agent.
pub fn provider_is_configured(home: &Home, layers: &Layers) -> Result<bool, Error> {
    Ok(Providers::load(home, &layers.user).map_err(Error::usage)?.any())
}

/// The models that the flags and the user's config lead to.
#[derive(Clone)]
pub struct Models {
    providers: Providers,
    choice: Choice,
    options: llm::Options,
    prices: Prices,
}

impl Models {
    /// Sends nothing, and fails if the provider, its key or the model is missing.
    pub fn connect(&self, model: Option<&str>) -> Result<Client, Error> {
        let endpoint = self.providers.select(&self.choice, model).map_err(from_providers)?;
        Ok(Client::new(endpoint, self.options.clone(), self.prices.clone()))
    }

    /// What the provider that would be asked for `model` has on offer.
    pub async fn catalog(&self, model: Option<&str>) -> Result<Catalog, Error> {
        let provider = self.provider(model).ok_or_else(|| from_providers(providers::Error::NoProvider))?;
        let server = self.providers.server(provider, self.choice.base_url.as_deref()).map_err(Error::usage)?;
        Ok(Catalog::ask(server, &self.providers, &self.prices).await)
    }

    /// Those of `provider`. `--base-url` holds only for the provider that it was given for.
    pub fn of(&self, provider: &str) -> Self {
        let is_same = self.provider(None).is_some_and(|own| own.eq_ignore_ascii_case(provider));
        let base_url = self.choice.base_url.clone().filter(|_| is_same);
        Self { choice: Choice { provider: Some(provider.into()), base_url }, ..self.clone() }
    }

    /// The name of the provider that would be asked for `model`.
    pub fn provider(&self, model: Option<&str>) -> Option<String> {
        self.providers.provider(&self.choice, model).map(|(provider, _)| provider)
    }
}

pub fn from_providers(error: providers::Error) -> Error {
    match error {
        providers::Error::NoProvider => Error::new(exit::NO_ASSISTANT, error),
        providers::Error::NoKey { .. } => Error::new(exit::PROVIDER, error),
        _ => Error::usage(error),
    }
}

impl EngineFlags {
    pub fn choice(&self) -> Choice {
        Choice { provider: self.provider.clone(), base_url: self.base_url.clone() }
    }

    pub fn implies_builtin(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }

    pub fn models(&self, home: &Home, layers: &Layers, project: &Path, events: &Events) -> Result<Models, Error> {
        let trace = self.trace.then(|| {
            let (store, events) = (Store::of(project), events.clone());
            Trace::new(Secrets::from_env(), move || {
                let name = format!("{}-{}.trace", Utc::now().format("%Y%m%d-%H%M%S"), std::process::id());
                let file = store.create_file(&name).inspect_err(|error| events.warn(error.to_string())).ok()?;
                events.info(format!("Tracing to {}", store.folder().join(name).display()));
                Some(file)
            })
        });
        let Self { effort, hide_thinking, no_fallbacks, no_stream, .. } = *self;
        Ok(Models {
            providers: Providers::load(home, &layers.user).map_err(Error::usage)?,
            choice: self.choice(),
            options: llm::Options { effort, hide_thinking, no_fallbacks, no_stream, trace },
            prices: Prices::load(home).map_err(Error::usage)?,
        })
    }

    /// The backend for the loop. Its `tools.confinement` is what the checks run in. `wanted` are the models that the
    /// run will name, so that a missing key or tier is found before any work starts.
    pub fn backend(
        &self,
        home: &Home,
        layers: &Layers,
        project: &Path,
        wanted: &[Option<&str>],
        events: &Events,
    ) -> Result<Builtin, Error> {
        let models = self.models(home, layers, project, events)?;
        wanted.iter().try_for_each(|&model| models.connect(model).map(drop))?;
        if let Some(&model) = wanted.first() {
            warn_of_unpriced_fallback(&models.connect(model)?, events);
        }
        let connect: Connect =
            Box::new(move |model| Ok(Box::new(models.connect(model).map_err(|error| error.message)?)));
        self.backend_over(connect, home, layers, project, events)
    }

    /// Like [`backend`](Self::backend), with models from elsewhere.
    pub fn backend_over(
        &self,
        connect: Connect,
        home: &Home,
        layers: &Layers,
        project: &Path,
        events: &Events,
    ) -> Result<Builtin, Error> {
        let mut tools = self.tools.options(layers, home, project, events)?;
        tools.mode = Mode::AllowAll;
        // Read for the first task and not before, since scaffolding may bring context files.
        let system = LazyCell::new({
            let (base, flags) = (prompt(home, "system")?, self.tools.clone());
            let (home, project, events) = (home.clone(), project.to_owned(), events.clone());
            move || sections([base, flags.context(&home, &project, &events)])
        });
        let (store, summary_system) = (Store::of(project), prompt(home, "summary")?);
        Ok(Builtin { connect, tools, store, system: Box::new(move || String::clone(&system)), summary_system })
    }
}

/// Says why `--max-cost` would be refused for a model that has a price.
pub fn warn_of_unpriced_fallback(client: &Client, events: &Events) {
    if let Some(fallback) = client.unpriced_fallback().filter(|_| client.has_price(llm::Model::id(client))) {
        events.warn(format!(
            "the fallback_model {fallback} has no price; to use --max-cost, add it to prices.toml or pass --no-fallbacks"
        ));
    }
}

/// One of `prompts/engine/`.
pub fn prompt(home: &Home, name: &str) -> Result<String, Error> {
    Ok(assets::text(&home.config, &format!("prompts/engine/{name}.md"))?.unwrap_or_default())
}

pub fn sections(parts: impl IntoIterator<Item = String>) -> String {
    let parts = parts.into_iter().map(|part| part.replace("\r\n", "\n").trim().to_owned());
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n\n")
}
