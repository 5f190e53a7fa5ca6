//! What a script can ask of a request.

use axum::http::HeaderMap;
use serde_json::{Map, Value, json};

use super::{Protocol, Reply, list};

const SHELL_TOOLS: [&str; 5] = ["bash", "shell", "shell_command", "exec_command", "run_shell_command"];

/// A part of a conversation, in no particular protocol.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    User(String),
    Assistant(String),
    Call { id: String },
    Result { id: String, text: String },
}

pub struct Request {
    /// Counts this server's requests from 0.
    pub number: usize,
    pub path: String,
    pub headers: HeaderMap,
    pub raw: String,
    pub body: Value,
    pub(super) protocol: &'static dyn Protocol,
}

impl Request {
    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Whether any string in the request holds `text`.
    pub fn contains(&self, text: &str) -> bool {
        let escaped = Value::from(text).to_string();
        self.body.to_string().contains(&escaped[1..escaped.len() - 1])
    }

    /// The conversation, as the protocol has it.
    pub fn history(&self) -> &[Value] {
        list(&self.body[self.protocol.history_field()])
    }

    pub fn items(&self) -> Vec<Item> {
        self.history().iter().flat_map(|entry| self.protocol.items(entry)).collect()
    }

    /// All that the user has said.
    pub fn prompt(&self) -> String {
        let said = |item| if let Item::User(text) = item { Some(text) } else { None };
        self.items().into_iter().filter_map(said).collect::<Vec<_>>().join("\n")
    }

    /// The output of each tool call so far. Its length tells a script which step is next.
    pub fn results(&self) -> Vec<String> {
        let output = |item| if let Item::Result { text, .. } = item { Some(text) } else { None };
        self.items().into_iter().filter_map(output).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.protocol.tools(&self.body).into_iter().filter_map(|tool| tool["name"].as_str()).collect()
    }

    /// False for an agent's side requests, such as one for a title.
    pub fn has_shell(&self) -> bool {
        self.shell_tool().is_some()
    }

    /// A call of the agent's own shell tool, or plain text if it offers none.
    pub fn shell(&self, command: &str) -> Reply {
        let Some((name, tool)) = self.shell_tool() else { return Reply::text("ok") };
        let schema = ["input_schema", "parameters", "parametersJsonSchema"].iter().find_map(|key| tool.get(key));
        let schema = schema.unwrap_or(&Value::Null);
        let required = list(&schema["required"]).iter().filter_map(Value::as_str);
        let mut input: Map<_, _> = required.map(|key| (key.to_owned(), json!("scripted"))).collect();
        let key = if schema["properties"]["cmd"].is_object() { "cmd" } else { "command" };
        let is_list = schema["properties"][key]["type"] == "array";
        input.insert(key.into(), if is_list { json!(["sh", "-c", command]) } else { json!(command) });
        Reply::call(name, input.into())
    }

    fn shell_tool(&self) -> Option<(&str, &Value)> {
        let mut named = self.protocol.tools(&self.body).into_iter().filter_map(|t| Some((t["name"].as_str()?, t)));
        named.find(|(name, _)| SHELL_TOOLS.contains(&name.to_lowercase().as_str()))
    }

    /// The id of a call in the answer to this request.
    pub fn call_id(&self, index: usize) -> String {
        format!("call_{}_{index}", self.number)
    }

    /// The signature of the reasoning in the answer to this request.
    pub fn signature(&self) -> String {
        format!("signature-{}-end", self.number)
    }
}
