//! Settings of the built-in agent's tools: rules, the sandbox, skills and MCP servers.

mod mcp;
mod profile;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Error, Home, Layer};
use crate::files;
pub use mcp::{McpEntry, McpServer, McpTransport};

/// The tool keys of one `config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ToolSettings {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub pass_env: Vec<String>,
    pub sandbox: Option<bool>,
    pub sandbox_write: Vec<PathBuf>,
    pub sandbox_hide: Vec<PathBuf>,
    pub skills_directories: Vec<PathBuf>,
    pub mcp_servers: BTreeMap<String, McpEntry>,
}

impl ToolSettings {
    /// The user's settings, with `~` and relative paths resolved.
    pub fn of_user(layer: &Layer, home: &Home) -> Result<Self, Error> {
        let mut settings: Self = layer.parse()?;
        let Self { sandbox_write, sandbox_hide, skills_directories, .. } = &mut settings;
        for path in [sandbox_write, sandbox_hide, skills_directories].into_iter().flatten() {
            *path = files::locate(&path, &home.config, &home.user);
        }
        Ok(settings)
    }

    /// A repository's settings without those that it has no say in, and the names of the keys that were dropped.
    pub fn of_project(layer: &Layer) -> Result<(Self, Vec<String>), Error> {
        let all: Self = layer.parse()?;
        let users_only = [
            ("allow", !all.allow.is_empty()),
            ("pass_env", !all.pass_env.is_empty()),
            ("sandbox", all.sandbox == Some(false)),
            ("sandbox_write", !all.sandbox_write.is_empty()),
            ("sandbox_hide", !all.sandbox_hide.is_empty()),
            ("skills_directories", !all.skills_directories.is_empty()),
        ];
        let (remote, mcp_servers): (BTreeMap<_, _>, _) =
            all.mcp_servers.into_iter().partition(|(_, server)| server.url.is_some());
        let dropped = users_only.into_iter().filter(|&(_, is_set)| is_set).map(|(key, _)| key.to_owned());
        let dropped = dropped.chain(remote.keys().map(|name| format!("mcp_servers.{name}"))).collect();
        Ok((Self { deny: all.deny, mcp_servers, ..Self::default() }, dropped))
    }
}
