//! The providers that need no configuration.

use super::Protocol;

pub struct Preset {
    pub name: &'static str,
    /// `None` speaks Responses at `base_url` and Chat Completions anywhere else.
    pub protocol: Option<Protocol>,
    pub base_url: &'static str,
    pub url_variable: Option<&'static str>,
    pub key_variables: &'static [&'static str],
    pub tiers: Option<[&'static str; 3]>,
}

const fn local(name: &'static str, base_url: &'static str, tiers: Option<[&'static str; 3]>) -> Preset {
    Preset { name, protocol: Some(Protocol::Chat), base_url, url_variable: None, key_variables: &[], tiers }
}

const OPENAI: Preset = Preset {
    name: "openai",
    protocol: None,
    base_url: "https://api.openai.com/v1",
    url_variable: Some("OPENAI_BASE_URL"),
    key_variables: &["OPENAI_API_KEY"],
    tiers: Some(["gpt-6-luna", "gpt-6.1-terra", "gpt-6.1-sol"]),
};

pub static PRESETS: [Preset; 6] = [
    Preset {
        name: "anthropic",
        protocol: Some(Protocol::Messages),
        base_url: "https://api.anthropic.com",
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        tiers: Some(["claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"]),
    },
    OPENAI,
    Preset { name: "openai-responses", protocol: Some(Protocol::Responses), ..OPENAI },
    Preset {
        name: "openrouter",
        protocol: Some(Protocol::Chat),
        base_url: "https://openrouter.ai/api/v1",
        url_variable: None,
        key_variables: &["OPENROUTER_API_KEY"],
        tiers: Some(["anthropic/claude-haiku-5.5", "anthropic/claude-sonnet-5.5", "anthropic/claude-opus-5.5"]),
    },
    local("ollama", "http://localhost:11434/v1", None),
    // It serves the one model that it was started with, under any name.
    local("llama.cpp", "http://localhost:8080/v1", Some(["default"; 3])),
];

pub fn preset(name: &str) -> Option<&'static Preset> {
    PRESETS.iter().find(|preset| preset.name == name)
}
