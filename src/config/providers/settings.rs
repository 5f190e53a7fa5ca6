//! What a user can set for one provider.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    #[serde(alias = "anthropic")]
    Messages,
    #[serde(alias = "openai-responses")]
    Responses,
    #[serde(alias = "openai")]
    Chat,
}

/// One `[providers.NAME]` table. `docs/providers.md` explains the keys.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub(super) protocol: Option<Protocol>,
    pub(super) base_url: Option<String>,
    pub(super) api_key_env: Option<String>,
    pub model: Option<String>,
    pub(super) models: Tiers,
    pub fallback_model: Option<String>,
    pub context_window: Option<NonZeroU64>,
    pub max_output_tokens: Option<NonZeroU64>,
    pub max_tokens_field: Option<String>,
    pub system_role: Option<String>,
    pub bearer: bool,
    pub retries: Option<u32>,
    pub idle_seconds: Option<NonZeroU64>,
    pub headers: BTreeMap<String, String>,
    pub extra_body: Map<String, Value>,
    pub omit: Vec<String>,
}

impl Settings {
    /// The id or tier that is used when none is named.
    pub fn usual_model(&self) -> &str {
        self.model.as_deref().unwrap_or("mid")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Tiers {
    pub(super) small: Option<String>,
    pub(super) mid: Option<String>,
    pub(super) big: Option<String>,
}
