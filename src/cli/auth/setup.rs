//! The wizard. It writes nothing until every question has its answer.

use std::io::{self, IsTerminal};

use super::dialogue::{ask, ask_hidden, confirm};
use super::{load, oauth, status};
use crate::backend::Cli;
use crate::cli::Error;
use crate::config::Home;
use crate::config::credentials::{self, Key};
use crate::config::draft::Draft;
use crate::config::providers::{self, Endpoint, Providers};
use crate::llm::Prices;
use crate::llm::catalog::Catalog;
use crate::ui::columns;
use crate::ui::print::{say, tell};

const SIGN_IN: &str = "oauth";
const CUSTOM: &str = "custom";

const MENU: [(&str, &str); 7] = [
    ("anthropic", "Claude, with a key from platform.claude.com"),
    ("openai", "GPT, with a key from platform.openai.com"),
    ("openrouter", "Many makers' models, with a key from openrouter.ai"),
    (SIGN_IN, "The same, by signing in to OpenRouter"),
    ("ollama", "Models on this machine"),
    ("llama.cpp", "The model of a llama-server on this machine"),
    (CUSTOM, "Any server that speaks OpenAI's or Anthropic's protocol"),
];

const MODELS_SHOWN: usize = 12;

#[derive(clap::Args, Default)]
pub struct Arguments {
    /// anthropic, openai, openrouter, ollama, llama.cpp, or a name of your own for another server
    provider: Option<String>,
    /// The provider's address
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// What a server of your own speaks [default: chat]
    #[arg(long, value_parser = ["chat", "responses", "messages"], ignore_case = true)]
    protocol: Option<String>,
    /// Its default model
    #[arg(long)]
    model: Option<String>,
    /// Save without asking the server anything
    #[arg(long)]
    no_test: bool,
}

pub async fn run(home: &Home, arguments: Arguments) -> Result<(), Error> {
    let Arguments { provider, mut base_url, mut protocol, model, no_test } = arguments;
    let name = match provider {
        Some(name) => valid_name(&name).map_err(Error::usage)?,
        None if base_url.is_some() => CUSTOM.into(),
        None => choose_provider()?,
    };
    if name == SIGN_IN {
        return by_signing_in(home, base_url, false).await;
    }
    match load(home)?.1.server(name.clone(), None) {
        Err(error @ providers::Error::Unknown { .. }) if base_url.is_none() && name != CUSTOM => {
            return Err(Error::usage(format!("{error}, or add --base-url URL")));
        }
        _ if base_url.is_none() && name == CUSTOM => {
            base_url = Some(ask("Base URL, such as http://localhost:1234/v1", None, valid_url)?);
            protocol = Some(protocol.map_or_else(choose_protocol, Ok)?);
        }
        _ => {}
    }
    let mut change = Change::begin(home, &name, base_url, protocol)?;
    change.ask_for_key()?;
    change.server.model = match model {
        Some(model) => change.set_model(&model)?,
        None => change.ask_for_model(no_test).await?,
    };
    if !no_test {
        tell("Testing with one request of a few tokens.");
        match super::test(home, change.server.clone()).await {
            Ok(success) => tell(&success),
            Err(error) => {
                if !(io::stdin().is_terminal() && confirm(&format!("{}.\nSave it anyway?", error.message), false)?) {
                    let cause = if io::stdin().is_terminal() { "the test failed" } else { &error.message };
                    return Err(Error::new(
                        error.code,
                        format!("{cause}. Nothing was saved; --no-test skips the test"),
                    ));
                }
            }
        }
    }
    change.save()
}

pub async fn by_signing_in(home: &Home, base_url: Option<String>, paste: bool) -> Result<(), Error> {
    let mut change = Change::begin(home, "openrouter", base_url, None)?;
    change.set_key(oauth::sign_in(&change.server, paste).await?);
    change.save()
}

/// What is about to be saved for one provider.
struct Change<'a> {
    home: &'a Home,
    config: Draft,
    /// The provider as it will be.
    server: Endpoint,
    new_key: Option<String>,
    /// A stored key was given for another server, and must not be sent to this one.
    drops_key: bool,
}

impl<'a> Change<'a> {
    fn begin(home: &'a Home, name: &str, url: Option<String>, protocol: Option<String>) -> Result<Self, Error> {
        let (user, before) = load(home)?;
        let mut config = Draft::of(&user)?;
        // A stored key belongs to the address in the config, so one from a variable is kept there.
        let url = url.or_else(|| before.url_in_environment(name).map(String::from));
        if let Some(url) = &url {
            config.set(name, "base_url", &valid_url(url).map_err(Error::usage)?);
        }
        if let Some(protocol) = protocol {
            config.set(name, "protocol", &protocol.to_lowercase());
        }
        let server = Providers::load(home, &config.layer())?.server(name.into(), url.as_deref());
        let key = before.server(name.into(), url.as_deref()).ok().and_then(|server| server.key);
        let drops_key = url.is_some_and(|url| before.strands_key(name, &url));
        Ok(Self { home, config, server: Endpoint { key, ..server.map_err(Error::usage)? }, new_key: None, drops_key })
    }

    fn providers(&self) -> Result<Providers, Error> {
        Ok(Providers::load(self.home, &self.config.layer())?)
    }

    fn ask_for_key(&mut self) -> Result<(), Error> {
        let Endpoint { key, needs_key, base_url, .. } = &self.server;
        let enter = match key {
            Some(key) => format!("; Enter keeps {} from {}", key.masked(), key.source),
            None if *needs_key => String::new(),
            None => "; Enter for none".into(),
        };
        let accept = |text: &str| match text.trim_matches(['"', '\'']) {
            "" if *needs_key && key.is_none() => Err("a key is needed; paste it, or pipe it in".into()),
            secret if secret.starts_with("sk-ant-oat") => {
                Err("that is a Claude subscription token, which only Claude \
                Code may use; give an API key, or run aidd with `--cli claude-code`"
                    .into())
            }
            secret if secret.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(secret.to_owned()),
            _ => Err("a key has no spaces or special characters; paste only the key".into()),
        };
        let secret = ask_hidden(&format!("API key for {} (not shown{enter})", providers::public(base_url)), accept)?;
        if !secret.is_empty() {
            self.set_key(secret);
        }
        Ok(())
    }

    fn set_key(&mut self, secret: String) {
        self.server.key = Some(Key { secret: secret.clone(), source: "`aidd auth setup`".into() });
        self.new_key = Some(secret);
    }

    async fn ask_for_model(&mut self, offline: bool) -> Result<String, Error> {
        let (providers, prices) = (self.providers()?, Prices::load(self.home).map_err(Error::usage)?);
        let Catalog { default, models, problem, .. } = match offline {
            true => Catalog::known(&self.server, &providers, &prices),
            false => Catalog::ask(self.server.clone(), &providers, &prices).await,
        };
        problem.iter().for_each(|problem| tell(&format!("No list of models: {problem}.")));
        let shown = &models[..models.len().min(MODELS_SHOWN)];
        if io::stdin().is_terminal() {
            menu(shown.iter().map(|offer| (offer.id.clone(), offer.tiers.join(" "))));
            if models.len() > shown.len() {
                tell(&format!("  and {} more, which `aidd models` lists", models.len() - shown.len()));
            }
        }
        let first = shown.first().map(|offer| offer.id.as_str());
        let answer = ask("Default model", default.as_deref().or(first), |text| match text {
            "" => Err("name a model by its id, here or with --model".into()),
            _ => Ok(numbered(shown, text).map_or(text, |offer| &offer.id).to_owned()),
        })?;
        // A default that is not written down moves on with aidd's own.
        if default.as_ref() == Some(&answer) { Ok(answer) } else { self.set_model(&answer) }
    }

    /// Returns the model's id.
    fn set_model(&mut self, model: &str) -> Result<String, Error> {
        self.config.set(&self.server.provider, "model", model);
        self.providers()?.model_id(&self.server.provider, model).map_err(Error::usage)
    }

    fn save(mut self) -> Result<(), Error> {
        let name = &self.server.provider.clone();
        let wanted = match load(self.home)?.1.usual() {
            Some(old) if old != *name && !confirm(&format!("Use {name} by default, instead of {old}?"), true)? => old,
            _ => name.clone(),
        };
        // Without its key first, so that a failure half-way never pairs a key with the wrong address.
        if self.drops_key {
            credentials::set(self.home, name, None)?;
            say(&format!("Removed the key that was stored for another address of {name}."));
        }
        self.config.save()?;
        if let Some(secret) = &self.new_key {
            credentials::set(self.home, name, Some(secret))?;
        }
        // `provider` is written only where it is needed, since it keeps a model's name from choosing the provider.
        if self.providers()?.usual().as_ref() != Some(&wanted) {
            self.config.set_default(&wanted);
            self.config.save()?;
        }
        say(&format!("\nSaved in {}.\n", self.home.config.display()));
        say(&status::describe(&self.providers()?.sources(name).map_err(Error::usage)?));
        if Cli::Opencode.is_installed() {
            say("\nOpenCode is installed, so the loop uses it unless you pass `--cli builtin`.");
        }
        Ok(())
    }
}

fn choose_provider() -> Result<String, Error> {
    tell("Where should aidd's built-in agent get its model?");
    menu(MENU.into_iter().map(|(name, text)| (name.into(), text.into())));
    tell("For a Claude, ChatGPT or Google subscription, install its CLI and pass --cli.");
    ask("Provider", None, |text| {
        let named = || MENU.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let chosen = numbered(&MENU, text).or_else(named).map(|(name, _)| (*name).to_owned());
        chosen.ok_or_else(|| format!("choose a provider by its name, or by a number from 1 to {}", MENU.len()))
    })
}

fn choose_protocol() -> Result<String, Error> {
    ask("Does it speak the protocol of openai or of anthropic?", Some("openai"), |text| match &*text.to_lowercase() {
        "openai" => Ok("chat".into()),
        "anthropic" => Ok("messages".into()),
        _ => Err("answer openai or anthropic".into()),
    })
}

fn menu(entries: impl Iterator<Item = (String, String)>) {
    let rows = entries.zip(1..).map(|((name, text), number)| [format!("{number:>4}"), name, text]);
    tell(&format!("\n{}", columns(rows, 3)));
}

fn numbered<'a, T>(entries: &'a [T], answer: &str) -> Option<&'a T> {
    entries.get(answer.parse::<usize>().ok()?.checked_sub(1)?)
}

/// The text is not repeated, in case it is a key.
fn valid_name(text: &str) -> Result<String, String> {
    let is_name =
        (1..=24).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    is_name.then(|| text.to_lowercase()).ok_or_else(|| {
        "a provider's name is up to 24 letters, digits, dots and dashes; the key is asked for afterwards".into()
    })
}

fn valid_url(text: &str) -> Result<String, String> {
    match providers::parse_url(text) {
        Some(_) => Ok(text.to_owned()),
        None => Err("a base URL looks like https://host/v1 or http://localhost:8080/v1".into()),
    }
}
