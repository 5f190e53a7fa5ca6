//! What agents are told: prompt templates and context files.

pub mod context;
pub mod project_files;
pub mod templates;
