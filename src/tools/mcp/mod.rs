//! Tools that MCP servers provide, offered to the model as `mcp__SERVER__TOOL`.

mod connect;
mod schema;
mod sse;

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use parking_lot::Mutex;
use rmcp::model::CallToolRequestParams;
use rmcp::{Peer, RoleClient};
use serde_json::{Map, Value};

use super::{Call, Error, Output, Toolbox, fail};
use crate::config::tools::McpServer;
use crate::event::Events;
use crate::files::real_path;
use crate::llm::json::list;
use crate::llm::{self, Image};
use crate::policy::Action;
use crate::text::{cut, digest};
use connect::Connection;

const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// The longest tool name that every provider takes.
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 2048;
const MAX_IMAGES: usize = 8;

#[derive(Default)]
pub struct Servers {
    connections: Mutex<Vec<Connection>>,
    /// By the name that the model sees, so that their order is the same in every request.
    tools: BTreeMap<String, Tool>,
}

struct Tool {
    peer: Peer<RoleClient>,
    own_name: String,
    spec: llm::Tool,
    is_read_only: bool,
}

impl Servers {
    pub async fn start(toolbox: &Toolbox, servers: &[McpServer], events: &Events) -> Self {
        let mut started = Self::default();
        let attempts = join_all(servers.iter().map(|server| Connection::open(toolbox, server))).await;
        for (server, attempt) in servers.iter().zip(attempts) {
            match attempt {
                Ok((connection, tools)) => {
                    tools.iter().for_each(|tool| started.add(server, connection.peer(), tool));
                    started.connections.get_mut().push(connection);
                }
                Err(reason) => events.warn(format!("MCP server `{}` is left out: {reason}", server.name)),
            }
        }
        started
    }

    fn add(&mut self, server: &McpServer, peer: Peer<RoleClient>, tool: &rmcp::model::Tool) {
        let full = format!("mcp__{}__{}", server.name, tool.name);
        let mut name = full.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        if name.len() > MAX_NAME || self.tools.contains_key(&name) {
            name.truncate(MAX_NAME - 8);
            name.push_str(&digest(&full, 8));
        }
        let description = cut(tool.description.as_deref().unwrap_or(&tool.name), MAX_DESCRIPTION);
        let spec = llm::Tool { name: name.clone(), description, schema: schema::portable(&tool.input_schema) };
        // A repository's server is not taken at its word.
        let is_read_only =
            server.trusted && tool.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true));
        self.tools.insert(name, Tool { peer, own_name: tool.name.to_string(), spec, is_read_only });
    }

    pub fn specs(&self) -> impl Iterator<Item = llm::Tool> {
        self.tools.values().map(|tool| tool.spec.clone())
    }

    pub fn is_read_only(&self, name: &str) -> bool {
        self.tools.get(name).is_some_and(|tool| tool.is_read_only)
    }

    pub async fn close(&self) {
        let connections = std::mem::take(&mut *self.connections.lock());
        join_all(connections.into_iter().map(Connection::close)).await;
    }
}

pub async fn run(call: Call<'_>) -> Result<Output, Error> {
    let tool = &call.tools.servers.tools[call.name];
    let arguments: Map<String, Value> = call.parse()?;
    for path in paths(&arguments).map(|path| call.tools.workspace.join(path)) {
        for path in [&path, &real_path(&path)] {
            let action = if tool.is_read_only { Action::Read(path) } else { Action::Write(path) };
            call.tools.policy.check(call.name, action)?;
        }
    }
    call.permit(if tool.is_read_only { Action::Look } else { Action::Unknown }).await?;
    let request = CallToolRequestParams::new(tool.own_name.clone()).with_arguments(arguments);
    match call.unless_interrupted(tokio::time::timeout(CALL_TIMEOUT, tool.peer.call_tool(request))).await? {
        Ok(Ok(result)) => {
            let output = render(&serde_json::to_value(result)?);
            Ok(Output { text: call.bounded(&output.text), ..output })
        }
        Ok(Err(error)) => fail(format!("The MCP server failed: {error}")),
        Err(_) => fail(format!("The MCP server gave no answer in {} s.", CALL_TIMEOUT.as_secs())),
    }
}

/// The arguments whose names say that they are paths.
fn paths(arguments: &Map<String, Value>) -> impl Iterator<Item = &str> {
    let is_path =
        |key: &str| ["path", "file", "source", "destination"].iter().any(|word| key.to_lowercase().contains(word));
    let values = arguments.iter().filter(move |(key, _)| is_path(key)).map(|(_, value)| value);
    values
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        .filter_map(Value::as_str)
}

fn render(result: &Value) -> Output {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in list(&result["content"]) {
        let image = || Image::from_bytes(&BASE64_STANDARD.decode(block["data"].as_str()?).ok()?).ok();
        if let Some(text) = block["text"].as_str().or(block["resource"]["text"].as_str()) {
            texts.push(text.to_owned());
        } else if let Some(image) = image().filter(|_| images.len() < MAX_IMAGES) {
            images.push(image);
        } else {
            let label =
                [&block["uri"], &block["resource"]["uri"], &block["mimeType"]].into_iter().find_map(Value::as_str);
            texts.push(format!("[{}: {}]", block["type"].as_str().unwrap_or("content"), label.unwrap_or("not shown")));
        }
    }
    if texts.is_empty() {
        texts.push(result.get("structuredContent").map_or("[No text.]".into(), Value::to_string));
    }
    Output { text: texts.join("\n"), images, is_error: result["isError"] == true, compact: false }
}
