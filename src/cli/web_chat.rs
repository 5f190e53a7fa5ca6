//! Gives the chat page of `aidd serve` its models. The config is read for each message, so a new key needs no restart.

use std::path::{Path, PathBuf};

use futures_util::future::LocalBoxFuture;

use super::Error;
use super::engine::{EngineFlags, Models, ServerFlags, prompt, sections};
use super::settings::Settings;
use crate::config::{Home, Layers};
use crate::engine::{Engine, Parts, Store, StoreError};
use crate::event::Events;
use crate::llm::Model;
use crate::llm::catalog::Catalog;
use crate::ui::web::chat::{self, Ask};

#[derive(clap::Args)]
#[command(next_help_heading = "Chat page")]
pub struct Flags {
    #[command(flatten)]
    server: ServerFlags,
    /// The model that is selected at first [default: mid]
    #[arg(long, env = "AIDD_MODEL")]
    model: Option<String>,
    /// Let no other model answer after a refusal or during an outage
    #[arg(long)]
    no_fallbacks: bool,
    /// Leave AGENTS.md, CLAUDE.md and CDD.md out of the system prompt
    #[arg(long)]
    no_context: bool,
}

pub struct Host {
    engine: EngineFlags,
    settings: Settings,
    home: Home,
    project: PathBuf,
    /// Outside the project, where `--continue` does not come across a conversation that has no tools.
    store: Store,
}

impl Host {
    /// `state` is the project's folder of state.
    pub fn new(flags: Flags, project: &Path, state: &Path) -> Result<Self, Error> {
        let Flags { server, model, no_fallbacks, no_context } = flags;
        let mut engine = EngineFlags { server, no_fallbacks, ..EngineFlags::default() };
        engine.tools.no_context = no_context;
        let settings = Settings { model, ..Settings::default() };
        let store = Store::at(state.join("web-chat"));
        Ok(Self { engine, settings, home: Home::from_env()?, project: project.to_owned(), store })
    }

    /// The models that `flags` lead to, and the one that is named for use by default.
    fn models(&self, flags: &EngineFlags) -> Result<(Models, Option<String>), Error> {
        let layers = Layers::read(&self.home, &self.project)?;
        let models = flags.models(&self.home, &layers, &self.project, &Events::discard())?;
        Ok((models, self.settings.for_conversation(&layers)?.0.model))
    }

    async fn offers(&self) -> Result<Catalog, Error> {
        let (models, usual) = self.models(&self.engine)?;
        let mut catalog = models.catalog(usual.as_deref()).await?;
        match models.connect(usual.as_deref()) {
            Ok(model) => catalog.default = Some(model.id().to_owned()),
            // A provider without a default model still has its list.
            Err(error) if catalog.default.is_some() => return Err(error),
            Err(_) => {}
        }
        Ok(catalog)
    }

    fn open(&self, ask: &Ask, events: Events) -> Result<Engine, Error> {
        let flags = EngineFlags { effort: ask.effort, ..self.engine.clone() };
        let (mut models, usual) = self.models(&flags)?;
        if let (Some(_), Some(provider)) = (&ask.model, models.provider(usual.as_deref())) {
            // The page chooses among one provider's models. A prefix in an id does not lead to another.
            models = models.of(&provider);
        }
        let model = Box::new(models.connect(ask.model.as_deref().or(usual.as_deref()))?);
        let context = flags.tools.context(&self.home, &self.project, &Events::discard());
        let (system, summary_system) =
            (sections([prompt(&self.home, "chat")?, context]), prompt(&self.home, "summary")?);
        let conversation = match ask.conversation.as_deref().map(|id| self.store.open(id)) {
            Some(Err(StoreError::Unknown(_))) => {
                return Err(Error::usage("this conversation is not on this server; start a new chat"));
            }
            Some(opened) => opened?,
            None => self.store.create()?,
        };
        Ok(Engine::new(Parts { model, toolbox: None, conversation, system, summary_system, events })?)
    }
}

impl chat::Host for Host {
    fn catalog(&self) -> LocalBoxFuture<'_, Result<Catalog, String>> {
        Box::pin(async { self.offers().await.map_err(|error| error.message) })
    }

    fn engine(&self, ask: &Ask, events: Events) -> Result<Engine, String> {
        self.open(ask, events).map_err(|error| error.message)
    }
}
