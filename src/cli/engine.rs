//! The flags of the built-in agent, and the models that they lead to together with the config files.

use std::path::Path;

use chrono::Utc;

use super::Error;
use super::tools::ToolFlags;
use crate::config::providers::{self, Choice, Providers};
use crate::config::secrets::Secrets;
use crate::config::{Home, Layers, assets};
use crate::engine::Store;
use crate::event::Events;
use crate::llm::catalog::Catalog;
use crate::llm::{self, Client, Effort, Prices, Trace};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Built-in agent")]
pub struct EngineFlags {
    #[command(flatten)]
    pub server: ServerFlags,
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

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ServerFlags {
    /// anthropic, openai, openai-responses, openrouter, ollama, llama.cpp, or one from your config.toml
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The provider's address; alone, that of an OpenAI-compatible server
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
}

impl ServerFlags {
    pub fn choice(&self) -> Choice {
        Choice { provider: self.provider.clone(), base_url: self.base_url.clone() }
    }

    pub fn is_given(&self) -> bool {
        self.provider.is_some() || self.base_url.is_some()
    }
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
        let endpoint = self.providers.select(&self.choice, model).map_err(Error::from_providers)?;
        Ok(Client::new(endpoint, self.options.clone(), self.prices.clone()))
    }

    /// What the provider that would be asked for `model` has on offer.
    pub async fn catalog(&self, model: Option<&str>) -> Result<Catalog, Error> {
        let provider = self.provider(model).ok_or_else(|| Error::from_providers(providers::Error::NoProvider))?;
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

impl EngineFlags {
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
            choice: self.server.choice(),
            options: llm::Options { effort, hide_thinking, no_fallbacks, no_stream, trace },
            prices: Prices::load(home).map_err(Error::usage)?,
        })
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
