//! How the user wants a model to be asked.

use serde::{Deserialize, Serialize};

use super::Trace;

/// How hard a model thinks. Not every model has every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Default)]
pub struct Options {
    pub effort: Option<Effort>,
    pub hide_thinking: bool,
    /// No other model may answer, after a refusal or during an outage.
    pub no_fallbacks: bool,
    pub no_stream: bool,
    pub trace: Option<Trace>,
}
