//! MCP servers, as users write them and as they are started.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use serde::Deserialize;

/// An MCP server as users write it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpEntry {
    name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    pub(super) url: Option<String>,
    headers: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct McpServer {
    pub name: String,
    pub transport: McpTransport,
    /// False for a server that the repository names.
    pub trusted: bool,
}

#[derive(Clone)]
pub enum McpTransport {
    /// The words may still hold `{working_directory}`, which differs from one workspace to the next.
    Stdio {
        words: Vec<String>,
        env: BTreeMap<String, String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        legacy_sse: bool,
    },
}

impl McpEntry {
    /// The servers in a value of `--mcp-servers`: one, a list, or the `mcpServers` table that other agents use.
    pub fn parse_json(json: &str) -> Result<Vec<(String, Self)>, String> {
        let mut value: serde_json::Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if let Some(table) = value.get_mut("mcpServers") {
            let table = BTreeMap::deserialize(table.take()).map_err(|error| error.to_string())?;
            return Ok(table.into_iter().collect());
        }
        let list = if value.is_array() { value } else { vec![value].into() };
        let entries = Vec::<Self>::deserialize(list).map_err(|error| error.to_string())?;
        entries.into_iter().map(|entry| Ok((entry.name.clone().ok_or("a server needs a `name`")?, entry))).collect()
    }

    /// Checks the entry and fills in its placeholders. Only a trusted one can use `${VARIABLE}`.
    pub fn resolve(self, name: String, home: &Path, trusted: bool) -> Result<McpServer, String> {
        let fill = |text: String| {
            let text = text.replace("{home_directory}", &home.to_string_lossy());
            if trusted { with_variables(&text) } else { text }
        };
        let fill_values = |map: BTreeMap<_, _>| map.into_iter().map(|(key, value)| (key, fill(value))).collect();
        let transport = match (self.command, self.url, self.kind.as_deref()) {
            (Some(command), None, None | Some("stdio")) => {
                let words = [command].into_iter().chain(self.args).map(fill).collect();
                McpTransport::Stdio { words, env: fill_values(self.env) }
            }
            (None, Some(url), kind @ (None | Some("http" | "streamable-http" | "sse"))) => McpTransport::Http {
                url: fill(url),
                headers: fill_values(self.headers),
                legacy_sse: kind == Some("sse"),
            },
            _ => {
                return Err(format!(
                    "MCP server `{name}` needs either a `command`, or a `url` of type `http` or `sse`"
                ));
            }
        };
        Ok(McpServer { name, transport, trusted })
    }
}

/// Replaces each `${NAME}` that names a variable which is set.
fn with_variables(text: &str) -> String {
    let mut pieces = text.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |filled, piece| {
        let known = piece.split_once('}').and_then(|(name, rest)| Some(env::var(name).ok()? + rest));
        filled + &known.unwrap_or_else(|| format!("${{{piece}"))
    })
}
