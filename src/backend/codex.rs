//! Codex, over its app-server's JSON-RPC.

use std::process::Command;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::Failure;
use super::conversation::{Conversation, Protocol};
use super::json::{Calls, Rpc, error_body, joined, list, notification, refusal, text, time, tokens, without_cache};

const USAGE: [&str; 4] = ["inputTokens", "outputTokens", "cachedInputTokens", "cacheWriteInputTokens"];

#[derive(Default)]
pub struct Codex {
    calls: Calls,
    /// To log in with, for as long as the process lives.
    key: Option<String>,
    model: String,
    /// Subagents have threads of their own.
    thread: Value,
    turn: Option<Value>,
    /// An interruption that waits for the turn's id.
    interrupt_due: bool,
    /// When the usage windows that are full will reset.
    resets_at: Option<DateTime<Utc>>,
}

impl Protocol for Codex {
    fn open(&mut self, talk: &mut Conversation) {
        let client = json!({"clientInfo": {"name": "aidd", "version": env!("CARGO_PKG_VERSION")}});
        talk.send(self.calls.request("initialize", client));
    }

    fn is_fragment(&self, message: &Value) -> bool {
        let method = text(&message["method"]);
        method.ends_with("/delta") || method.ends_with("Delta")
    }

    fn prompt(&mut self, text: &str, talk: &mut Conversation) {
        let params = json!({"threadId": self.thread, "input": [{"type": "text", "text": text}]});
        talk.send(self.calls.request("turn/start", params));
    }

    fn interrupt(&mut self, talk: &mut Conversation) {
        self.interrupt_due = self.turn.is_none();
        if let Some(turn) = &self.turn {
            talk.send(self.calls.request("turn/interrupt", json!({"threadId": self.thread, "turnId": turn})));
        }
    }

    fn receive(&mut self, message: &Value, talk: &mut Conversation) {
        match self.calls.read(message) {
            Some(Rpc::Answer { method: "initialize", result: Ok(_) }) => {
                talk.send(notification("initialized", json!({})));
                match self.key {
                    Some(_) => talk.send(self.calls.request("account/read", json!({}))),
                    None => self.start_thread(talk),
                }
            }
            // A provider of the user's own needs no login, and must not be sent the key.
            Some(Rpc::Answer { method: "account/read", result: Ok(result) })
                if result["requiresOpenaiAuth"] == true =>
            {
                talk.send(self.calls.request("account/login/start", json!({"type": "apiKey", "apiKey": self.key})));
            }
            Some(Rpc::Answer { method: "account/read" | "account/login/start", result: Ok(_) }) => {
                self.start_thread(talk)
            }
            Some(Rpc::Answer { method: "thread/start", result: Ok(result) }) => {
                (self.thread, self.model) = (result["thread"]["id"].clone(), text(&result["model"]).to_owned());
                talk.begin();
            }
            // An interruption fails if the turn has just ended anyway.
            Some(Rpc::Answer { method, result: Err(error) }) if method != "turn/interrupt" => {
                talk.fail(Failure::Provider(format!("codex refused {method}: {}", text(&error["message"]))));
            }
            Some(Rpc::Request { id, .. }) => talk.send(refusal(id)),
            Some(Rpc::Notification { method, params }) => match method {
                "item/commandExecution/outputDelta" | "item/mcpToolCall/progress" => talk.tool_moved(),
                _ if self.is_fragment(message) => talk.streaming(),
                _ => self.notice(method, params, talk),
            },
            _ => {}
        }
    }
}

impl Codex {
    /// With a `key`, Codex is told to keep its login in memory, where it would otherwise write it to `auth.json`.
    pub fn arrange(command: &mut Command, key: Option<String>) -> Self {
        if key.is_some() {
            command.args(["-c", r#"cli_auth_credentials_store="ephemeral""#]);
        }
        Self { key, ..Self::default() }
    }

    fn start_thread(&mut self, talk: &mut Conversation) {
        let params = json!({
            "cwd": talk.task.dir.to_string_lossy(), "model": talk.task.model,
            "approvalPolicy": "never", "sandbox": "danger-full-access",
        });
        talk.send(self.calls.request("thread/start", params));
    }

    fn notice(&mut self, method: &str, params: &Value, talk: &mut Conversation) {
        let is_main = params["threadId"] == self.thread;
        match method {
            "item/started" => started(&params["item"], talk),
            "item/completed" => completed(&params["item"], is_main, talk),
            "thread/tokenUsage/updated" => {
                let total = without_cache(tokens(&params["tokenUsage"]["total"], USAGE));
                talk.ledger.record(text(&params["threadId"]), &self.model, total, None);
                // The only sign of a model that polls a long command.
                talk.tool_moved();
            }
            "account/rateLimits/updated" => {
                let windows = ["primary", "secondary"].map(|name| &params["rateLimits"][name]);
                let full = windows.into_iter().filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
                self.resets_at = full.filter_map(|window| time(&window["resetsAt"])).max();
            }
            // Where a server takes no websocket, Codex soon turns to plain HTTP, whose errors tell more.
            "error" if text(&params["error"]["additionalDetails"]).contains(", url: ws") => {}
            "error" if is_main && params["willRetry"] == true => {
                talk.retrying(self.failure(&params["error"], talk), None);
            }
            "turn/started" if is_main => {
                self.turn = Some(params["turn"]["id"].clone());
                if self.interrupt_due {
                    self.interrupt(talk);
                }
            }
            "turn/completed" if is_main => {
                self.turn = None;
                talk.end_turn(match text(&params["turn"]["status"]) {
                    "completed" => Ok(()),
                    "failed" => Err(self.failure(&params["turn"]["error"], talk)),
                    status => Err(Failure::Provider(format!("codex's turn was {status}"))),
                });
            }
            _ => {}
        }
    }

    fn failure(&self, error: &Value, talk: &Conversation) -> Failure {
        // A retry notice has the cause in its details.
        let message = error["additionalDetails"].as_str().unwrap_or(text(&error["message"]));
        let info = &error["codexErrorInfo"];
        let status = match text(info) {
            "unauthorized" => Some(401),
            kind if kind.ends_with("SpendLimitExceeded") => Some(402),
            "modelNotFound" => Some(404),
            "usageLimitExceeded" | "rateLimitExceeded" => Some(429),
            "serverOverloaded" | "internalServerError" | "flexUnavailable" => {
                return Failure::Outage(message.to_owned());
            }
            // Codex gives no kind to a key that is not set.
            _ if message.starts_with("Missing environment variable") => {
                return Failure::Permanent(format!("codex has no key: {message} Set it, or run `codex login`"));
            }
            _ => match info.as_object().and_then(|info| info.values().next()?.get("httpStatusCode")) {
                Some(Value::Null) => return Failure::Outage(message.to_owned()),
                status => status.and_then(Value::as_u64),
            },
        };
        match talk.classify(status, &error_body(message)) {
            Failure::Limited { message, .. } => Failure::Limited { message, resets_at: self.resets_at },
            failure => failure,
        }
    }
}

/// The name and input of an item that is a tool call.
fn tool(item: &Value) -> Option<(&str, Value)> {
    Some(match text(&item["type"]) {
        "commandExecution" => ("shell", json!({"command": item["command"]})),
        "fileChange" => (
            "edit",
            json!({"paths": Value::from_iter(list(&item["changes"]).iter().map(|change| change["path"].clone()))}),
        ),
        "mcpToolCall" | "dynamicToolCall" => (text(&item["tool"]), item["arguments"].clone()),
        "collabAgentToolCall" => (text(&item["tool"]), json!({"prompt": item["prompt"]})),
        "webSearch" => ("web_search", json!({"query": item["query"]})),
        _ => return None,
    })
}

fn started(item: &Value, talk: &mut Conversation) {
    if let Some((name, input)) = tool(item) {
        talk.tool_use(text(&item["id"]), name, input);
    }
}

fn completed(item: &Value, is_main: bool, talk: &mut Conversation) {
    match text(&item["type"]) {
        "agentMessage" => talk.text(text(&item["text"]), is_main),
        "reasoning" => talk.thinking(&joined(&item["summary"])),
        _ if tool(item).is_some() => {
            let outputs = [&item["aggregatedOutput"], &item["result"]["content"], &item["error"]["message"]];
            let is_error = matches!(text(&item["status"]), "failed" | "declined");
            talk.tool_result(text(&item["id"]), outputs.map(joined).concat(), is_error);
        }
        _ => {}
    }
}
