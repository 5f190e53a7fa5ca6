//! `aidd auth`: the keys of the built-in agent.

mod dialogue;
mod oauth;
mod setup;
mod status;

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::path::Path;

use nix::unistd::{getpgrp, tcgetpgrp};

use super::agents::Hiring;
use super::engine::EngineFlags;
use super::settings::Settings;
use super::{Error, exit};
use crate::backend::Cli;
use crate::config::providers::{self, Choice, Endpoint, Providers};
use crate::config::{self, Home, Layer, credentials};
use crate::driver;
use crate::event::{Events, Usage};
use crate::llm::{self, Client, History, Message, Model, Prices, Progress};
use crate::ui::print::say;

#[derive(clap::Subcommand)]
pub enum Auth {
    /// Choose a provider, and store its key. Piped input gives the answers, one to a line
    Setup(setup::Arguments),
    /// Get a key from OpenRouter by signing in
    Oauth(oauth::Arguments),
    /// Show each provider's masked key, address and model, and where they come from
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Send one request of a few tokens
    Test {
        /// [default: the provider that the built-in agent would use]
        provider: Option<String>,
        /// The provider's address; alone, that of an OpenAI-compatible server
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// A model's id, or small, mid or big [default: mid]
        #[arg(long)]
        model: Option<String>,
    },
    /// Remove a stored key
    Logout {
        /// Needed if several keys are stored
        provider: Option<String>,
        /// Remove every stored key
        #[arg(long, conflicts_with = "provider")]
        all: bool,
    },
}

impl Auth {
    pub async fn run(self) -> Result<u8, Error> {
        let home = Home::from_env()?;
        match self {
            Self::Setup(arguments) => setup::run(&home, arguments).await?,
            Self::Oauth(arguments) => setup::by_signing_in(&home, arguments.base_url, arguments.paste).await?,
            Self::Status { json } => status::print(&home, json)?,
            Self::Test { provider, base_url, model } => {
                let endpoint = load(&home)?.1.select(&Choice { provider, base_url }, model.as_deref());
                say(&test(&home, endpoint.map_err(Error::from_providers)?).await?);
            }
            Self::Logout { provider, all } => logout(&home, provider, all)?,
        }
        Ok(exit::OK)
    }
}

/// Offers the wizard if a run with these flags would have no agent, and someone is at the terminal.
/// Call it before the config files and the secrets are read, and before signals are handled.
pub async fn offer(flags: &Settings, engine: &EngineFlags, project: &Path) -> Result<(), Error> {
    let is_attended = io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    // A job in the background would be stopped for reading.
    let is_in_front = || tcgetpgrp(io::stdin()).ok().is_none_or(|front| front == getpgrp());
    if !is_attended || config::output::in_ci() || !is_in_front() {
        return Ok(());
    }
    let home = &Home::from_env()?;
    let layers = &driver::config_layers(home, project).map_err(Error::usage)?;
    let settings = &flags.over(layers)?.0;
    let hiring = Hiring { settings, engine, home, layers, project, events: &Events::discard() };
    let lacks_agent = matches!(hiring.first_choice(), Err(_) | Ok(Cli::Builtin))
        && load(home)?.1.provider(&engine.server.choice(), settings.model.as_deref()).is_none();
    // A terminal is no proof of a person, and a run must not wait all night for one.
    if lacks_agent && dialogue::confirm_in_time("No model provider is set up yet. Set one up now?").await {
        setup::run(home, setup::Arguments::default()).await?;
        say("");
    }
    Ok(())
}

/// The user's config file, and the providers that it and the environment describe.
pub fn load(home: &Home) -> Result<(Layer, Providers), Error> {
    let user = Layer::of_user(home).map_err(Error::usage)?;
    let providers = Providers::load(home, &user).map_err(Error::usage)?;
    Ok((user, providers))
}

/// Only an answer proves that the key, the account's credit and the model all work.
async fn test(home: &Home, mut endpoint: Endpoint) -> Result<String, Error> {
    let key = endpoint.key.as_ref().map_or("no key".into(), |key| format!("the key {}", key.masked()));
    let address = providers::public(&endpoint.base_url);
    let settings = &mut endpoint.settings;
    (settings.retries, settings.max_output_tokens) = (Some(0), NonZeroU64::new(64));
    settings.idle_seconds = settings.idle_seconds.or(NonZeroU64::new(120));
    let options = llm::Options { no_fallbacks: true, ..llm::Options::default() };
    let mut client = Client::new(endpoint, options, Prices::load(home).map_err(Error::usage)?);
    let mut history = History::new("This is a connection test.".into(), Vec::new());
    history.push(Message::User("Reply with OK.".into()));
    let used = std::cell::RefCell::new(Usage::default());
    let watch = |progress: Progress| {
        if let Progress::Spent(spent) = progress {
            *used.borrow_mut() += spent;
        }
    };
    client.answer(&history, &watch).await.map_err(|error| Error::new(exit::PROVIDER, error))?;
    let Usage { tokens, cost } = used.take();
    let (provider, model, tokens) = (client.provider(), client.id(), tokens.total());
    Ok(format!("{provider} works: {model} answered at {address} with {key} ({tokens} tokens, {cost})."))
}

fn logout(home: &Home, provider: Option<String>, all: bool) -> Result<(), Error> {
    let stored = Vec::from_iter(credentials::stored(home).map_err(Error::usage)?.into_keys());
    let names = match provider {
        Some(name) => vec![name.to_lowercase()],
        None if all || stored.len() == 1 => stored.clone(),
        None if stored.is_empty() => Vec::new(),
        None => return Err(Error::usage(format!("keys are stored for {}; name one, or add --all", stored.join(", ")))),
    };
    if names.is_empty() {
        say("No key is stored.");
    }
    for name in names {
        if stored.contains(&name) {
            credentials::set(home, &name, None)?;
            say(&format!("Removed the key for {name}. It stays valid until you revoke it with the provider."));
        } else {
            say(&format!("No key is stored for {name}."));
        }
        if let Some(key) = load(home).ok().and_then(|(_, providers)| providers.server(name, None).ok()?.key) {
            say(&format!("{} is still set, and aidd goes on using it.", key.source));
        }
    }
    Ok(())
}
