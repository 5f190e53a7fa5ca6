//! aidd turns a spec or a backlog into checked commits. `docs/architecture.md` maps the modules.

pub mod backend;

pub mod backlog;

pub mod cli;

pub mod config;

pub mod driver;

pub mod engine;

pub mod event;

pub mod files;

pub mod gate;

pub mod git;

pub mod layout;
pub mod llm;

#[cfg(test)]
#[path = "../tests/it/fuzz/mutations.rs"]
mod mutations;

pub mod policy;

pub mod process;

pub mod prompt;

pub mod text;
pub mod tools;

mod ui;

pub mod workspace;
