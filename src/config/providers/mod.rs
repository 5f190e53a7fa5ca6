//! Which server a model is reached on, and with which key. Only the user's own config and environment have a say.

mod presets;
mod settings;
mod sources;

use std::collections::BTreeMap;

use reqwest::Url;
use serde::Deserialize;

use super::credentials::{self, Key};
use super::secrets::is_secret_name;
use super::{Home, Layer};
use presets::{PRESETS, preset};
pub use settings::{Protocol, Settings};
pub use sources::{Sourced, Sources, public};

pub const TIERS: [&str; 3] = ["small", "mid", "big"];

/// The providers that are chosen for having a key, in order of preference.
pub const HOSTED: [&str; 3] = ["anthropic", "openai", "openrouter"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no provider is configured; run `aidd auth setup`, set ANTHROPIC_API_KEY, OPENAI_API_KEY or \
         OPENROUTER_API_KEY, or name a local server with --provider ollama, --provider llama.cpp or --base-url URL"
    )]
    NoProvider,
    #[error("`{0}` could be any provider's model; name it as PROVIDER/ID, or set `provider` in your config.toml")]
    TierOfNobody(String),
    #[error("there is no provider `{name}`; choose one of {known}, or add [providers.{name}] to your config.toml")]
    Unknown { name: String, known: String },
    #[error("provider `{0}` has no address; pass --base-url, or set base_url in [providers.{0}] of your config.toml")]
    NoUrl(String),
    #[error("the base URL of provider `{0}` must look like https://host/v1 or http://localhost:8080/v1")]
    BadUrl(String),
    #[error("provider `{provider}` has no key; set {variable}, or run `aidd auth setup {provider}`")]
    NoKey { provider: String, variable: String },
    #[error(
        "provider `{provider}` has no `{tier}` model; pass --model ID, or set models.{tier} in [providers.{provider}]"
    )]
    NoModel { provider: String, tier: String },
}

/// What `--provider` and `--base-url` say.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub provider: Option<String>,
    pub base_url: Option<String>,
}

/// One model on one server.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub provider: String,
    pub protocol: Protocol,
    pub base_url: Url,
    pub key: Option<Key>,
    /// The variable in which a key is looked for.
    pub key_variable: Option<String>,
    /// Whether the server is known to refuse requests without a key.
    pub needs_key: bool,
    /// An id, never a tier. The same goes for the fallback model in `settings`.
    pub model: String,
    pub settings: Settings,
}

impl Endpoint {
    pub fn check_key(&self) -> Result<(), Error> {
        match (self.needs_key, &self.key, self.key_variable.clone()) {
            (true, None, Some(variable)) => Err(Error::NoKey { provider: self.provider.clone(), variable }),
            _ => Ok(()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    provider: Option<String>,
    providers: BTreeMap<String, Settings>,
}

#[derive(Clone, Default)]
pub struct Providers {
    default: Option<String>,
    configured: BTreeMap<String, Settings>,
    stored: BTreeMap<String, Key>,
    variables: BTreeMap<String, String>,
}

impl Providers {
    /// `user` is the user's own `config.toml`.
    pub fn load(home: &Home, user: &Layer) -> Result<Self, super::Error> {
        let providers = Self::new(user, |name| std::env::var(name).ok())?;
        Ok(Self { stored: credentials::stored(home)?, ..providers })
    }

    fn new(user: &Layer, variable: impl Fn(&str) -> Option<String>) -> Result<Self, super::Error> {
        let file: File = user.parse()?;
        // Only such names are kept from the agent's commands. The value is not shown, in case it is the key itself.
        let is_safe = |name: &str| is_secret_name(name) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        for (name, settings) in &file.providers {
            if !settings.api_key_env.as_deref().is_none_or(is_safe) {
                let rule = "must be the name of a variable, ending in _KEY or _TOKEN";
                return Err(user.invalid(format!("api_key_env of `{name}` {rule}")));
            }
        }
        let of_presets = PRESETS.iter().flat_map(|preset| preset.key_variables.iter().chain(&preset.url_variable));
        let of_user = file.providers.values().filter_map(|settings| settings.api_key_env.as_deref());
        let set = |name: &str| Some((name.to_owned(), variable(name)?.trim().to_owned()));
        let variables = of_presets.copied().chain(of_user).filter_map(set).filter(|(_, value)| !value.is_empty());
        Ok(Self {
            variables: variables.collect(),
            default: file.provider,
            configured: file.providers.into_iter().map(|(name, settings)| (name.to_lowercase(), settings)).collect(),
            stored: BTreeMap::new(),
        })
    }

    /// Whether there is a provider to use when none is named.
    pub fn any(&self) -> bool {
        self.default.is_some() || self.detect("").is_some()
    }

    /// The provider that is used when nothing names one.
    pub fn usual(&self) -> Option<String> {
        self.provider(&Choice::default(), None).map(|(name, _)| name)
    }

    /// Where `model`, an id or a tier, is served.
    pub fn select(&self, choice: &Choice, model: Option<&str>) -> Result<Endpoint, Error> {
        let (provider, model) = self.provider(choice, model).ok_or(Error::NoProvider)?;
        self.endpoint(provider, choice.base_url.as_deref(), model)
    }

    /// The provider's name, and `model` as it is called there. If nothing else names one, `PROVIDER/MODEL` does.
    pub fn provider<'a>(&self, choice: &Choice, model: Option<&'a str>) -> Option<(String, Option<&'a str>)> {
        let named = choice.provider.as_deref().or(self.default.as_deref());
        let named = named.or(choice.base_url.as_ref().map(|_| "openai"));
        let prefixed = model.and_then(|model| model.split_once('/')).filter(|(name, _)| self.is_usable(name));
        let (provider, model) = match (named, prefixed) {
            (Some(name), _) => (name, model),
            (None, Some((name, model))) => (name, Some(model)),
            (None, None) => (self.detect(model.unwrap_or_default())?, model),
        };
        Some((provider.to_lowercase(), model))
    }

    /// The id of `model` at `provider`: itself, unless it is a tier.
    pub fn model_id(&self, provider: &str, model: &str) -> Result<String, Error> {
        let Some(tier) = tier_of(model) else {
            return Ok(model.to_owned());
        };
        let own = self.configured.get(provider).map(|settings| &settings.models);
        let own = own.and_then(|models| [&models.small, &models.mid, &models.big][tier].as_deref());
        let id = own.or_else(|| Some(preset(provider)?.tiers?[tier])).map(String::from);
        id.ok_or_else(|| Error::NoModel { provider: provider.into(), tier: TIERS[tier].into() })
    }

    /// `PROVIDER/ID`, for a tier of the provider that is used when none is named.
    pub fn prefixed_model_id(&self, tier: &str) -> Result<String, Error> {
        let provider = self.usual().ok_or_else(|| Error::TierOfNobody(tier.into()))?;
        Ok(format!("{provider}/{}", self.model_id(&provider, tier)?))
    }

    fn endpoint(&self, provider: String, url_flag: Option<&str>, model: Option<&str>) -> Result<Endpoint, Error> {
        let mut endpoint = self.server(provider, url_flag)?;
        endpoint.check_key()?;
        let Endpoint { provider, model: id, settings, .. } = &mut endpoint;
        *id = self.model_id(provider, model.unwrap_or(settings.usual_model()))?;
        settings.fallback_model = settings.fallback_model.as_ref().map(|id| self.model_id(provider, id)).transpose()?;
        Ok(endpoint)
    }

    /// An endpoint that has no model yet, and may lack its key.
    pub fn server(&self, provider: String, url_flag: Option<&str>) -> Result<Endpoint, Error> {
        let preset = preset(&provider);
        let mut settings = match self.configured.get(&provider) {
            Some(settings) => settings.clone(),
            None if preset.is_some() => Settings::default(),
            None => return Err(Error::Unknown { name: provider, known: self.names().join(", ") }),
        };
        let usual = self.usual_url(&provider);
        let url = url_flag.or(self.url_in_environment(&provider)).or(usual);
        let url = url.ok_or_else(|| Error::NoUrl(provider.clone()))?;
        let base_url = parse_url(url).ok_or_else(|| Error::BadUrl(provider.clone()))?;
        let is_at = |other: Option<&str>| other.is_some_and(|other| is_same_server(url, other));
        let is_official = is_at(preset.map(|preset| preset.base_url));

        // A stored key was given for one server, and does not follow a flag or a variable to another.
        let key =
            self.key_in_environment(&provider).or_else(|| self.stored.get(&provider).filter(|_| is_at(usual)).cloned());
        let key_variable = self.key_variables(&provider).first().map(|&name| name.to_owned());
        let needs_key = key_variable.is_some() && (is_official || settings.api_key_env.is_some());
        settings.bearer |= key.as_ref().is_some_and(|key| key.source == "ANTHROPIC_AUTH_TOKEN");

        let by_address = if is_official { Protocol::Responses } else { Protocol::Chat };
        let protocol = settings.protocol.or(preset.and_then(|preset| preset.protocol)).unwrap_or(by_address);
        Ok(Endpoint { provider, protocol, base_url, key, key_variable, needs_key, model: String::new(), settings })
    }

    /// The maker of `model` if it is usable, else the first hosted provider that is, else the user's only one.
    fn detect(&self, model: &str) -> Option<&str> {
        let maker =
            [("claude", "anthropic"), ("gpt", "openai")].into_iter().find(|(start, _)| model.starts_with(start));
        let hosted = maker.map(|(_, maker)| maker).into_iter().chain(HOSTED).find(|name| self.is_usable(name));
        let mut own = self.configured.keys().map(String::as_str).filter(|name| self.is_usable(name));
        hosted.or(own.next().filter(|_| own.next().is_none()))
    }

    fn is_usable(&self, provider: &str) -> bool {
        self.key_in_environment(provider).is_some()
            || self.stored.contains_key(provider)
            || self.url_in_environment(provider).is_some()
            || self.configured.get(provider).is_some_and(|settings| settings.base_url.is_some())
            || preset(provider).is_some_and(|preset| preset.key_variables.is_empty())
    }

    fn key_variables(&self, provider: &str) -> Vec<&str> {
        match self.configured.get(provider).and_then(|settings| settings.api_key_env.as_deref()) {
            Some(variable) => vec![variable],
            None => preset(provider).map(|preset| preset.key_variables.to_vec()).unwrap_or_default(),
        }
    }

    fn key_in_environment(&self, provider: &str) -> Option<Key> {
        let key = |name: &str| Some(Key { secret: self.variables.get(name)?.clone(), source: name.into() });
        self.key_variables(provider).into_iter().find_map(key)
    }

    /// The address that holds unless a flag or a variable names another.
    fn usual_url(&self, provider: &str) -> Option<&str> {
        let own = self.configured.get(provider).and_then(|settings| settings.base_url.as_deref());
        own.or(preset(provider).map(|preset| preset.base_url))
    }

    pub fn url_in_environment(&self, provider: &str) -> Option<&str> {
        self.variables.get(preset(provider)?.url_variable?).map(String::as_str)
    }

    fn names(&self) -> Vec<&str> {
        let own = self.configured.keys().map(String::as_str).filter(|name| preset(name).is_none());
        PRESETS.iter().map(|preset| preset.name).chain(own).collect()
    }
}

pub fn is_tier(model: &str) -> bool {
    tier_of(model).is_some()
}

fn tier_of(model: &str) -> Option<usize> {
    TIERS.iter().position(|tier| model.eq_ignore_ascii_case(tier))
}

pub fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn is_same_server(one: &str, other: &str) -> bool {
    let origin = |url| parse_url(url).map(|url| url.origin());
    origin(one) == origin(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOTH_KEYS: &[(&str, &str)] = &[("ANTHROPIC_API_KEY", "a"), ("OPENAI_API_KEY", " o\n")];

    fn providers(config: &str, variables: &[(&str, &str)]) -> Providers {
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Providers::new(&Layer { path: "config.toml".into(), text: config.into() }, variable).unwrap()
    }

    /// An empty argument is a flag that was not given.
    fn select(providers: &Providers, provider: &str, base_url: &str, model: &str) -> String {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        match providers
            .select(&Choice { provider: given(provider), base_url: given(base_url) }, given(model).as_deref())
        {
            Ok(at) => format!("{} {:?} {} {:?}", at.provider, at.protocol, at.model, at.key.map(|key| key.secret)),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_model_or_the_keys_choose_the_provider() {
        let both = providers("", BOTH_KEYS);
        assert_eq!(select(&both, "", "", ""), r#"anthropic Messages claude-sonnet-5-6 Some("a")"#);
        assert_eq!(select(&both, "", "", "gpt-5"), r#"openai Responses gpt-5 Some("o")"#);
        assert_eq!(select(&both, "", "", "openai/small"), r#"openai Responses gpt-6-luna Some("o")"#);
        assert_eq!(select(&both, "", "", "ollama/qwen3"), "ollama Chat qwen3 None");
        let router = providers("", &[("OPENROUTER_API_KEY", "r"), ("OPENAI_API_KEY", "")]);
        assert_eq!(select(&router, "", "", "openai/gpt-5"), r#"openrouter Chat openai/gpt-5 Some("r")"#);
        assert_eq!(select(&router, "", "", "openrouter/openai/gpt-5"), r#"openrouter Chat openai/gpt-5 Some("r")"#);
        assert!(router.any() && !providers("", &[]).any());
    }

    #[test]
    fn a_key_stays_with_its_provider() {
        let mut all = providers("[providers.Work]\nbase_url = 'https://work.test/v1'\nmodels.mid = 'w'", BOTH_KEYS);
        assert_eq!(select(&all, "work", "", ""), "work Chat w None");
        assert_eq!(select(&all, "llama.cpp", "", ""), "llama.cpp Chat default None");
        assert!(select(&all, "openrouter", "", "").contains("`openrouter` has no key; set OPENROUTER_API_KEY"));
        all.stored.insert("work".into(), Key { secret: "s".into(), source: "file".into() });
        assert_eq!(select(&all, "work", "", ""), r#"work Chat w Some("s")"#);
        assert_eq!(select(&all, "work", "https://other.test", ""), "work Chat w None");
        let anthropic_only = providers("", &BOTH_KEYS[..1]);
        assert_eq!(select(&anthropic_only, "", "http://localhost:1/v1", "cc/m"), "openai Chat cc/m None");
    }

    #[test]
    fn mistakes_name_their_remedy() {
        let none = providers("", &[]);
        assert!(select(&none, "", "", "").contains("set ANTHROPIC_API_KEY"));
        assert!(select(&none, "olama", "", "").contains("ollama, llama.cpp"));
        assert!(select(&none, "ollama", "", "big").contains("set models.big"));
        assert!(select(&none, "", "localhost:8080", "m").contains("http://localhost:8080/v1"));
    }
}
