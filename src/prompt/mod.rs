//! What agents are told: prompt templates and context files.

pub mod context;
pub mod templates;
