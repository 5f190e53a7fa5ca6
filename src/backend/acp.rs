//! OpenCode, Kilo and Gemini, over the Agent Client Protocol.

use std::collections::HashMap;
use std::future::pending;

use serde_json::{Value, json};

use super::conversation::{Conversation, Protocol};
use super::json::{
    Calls, Rpc, answer, count, error_body, joined, list, notification, refusal, text, tokens, without_cache,
};
use super::opencode::Feed;
use super::{Failure, gemini};
use crate::event::{Event, Tokens};
use crate::text::tail;

const USAGE: [&str; 4] = ["inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens"];

/// A longer block of text is passed on in parts.
const MAX_BLOCK: usize = 1 << 20;

const AUTH_REQUIRED: i64 = -32000;
const INVALID_PARAMS: i64 = -32602;

pub enum Agent {
    /// OpenCode or Kilo.
    Opencode(Box<Feed>),
    Gemini,
}

pub struct Acp {
    agent: Agent,
    calls: Calls,
    session: Value,
    model: String,
    turns: u32,
    requests: u64,
    /// The dollars that the agent has reported for the whole session.
    cost: Option<f64>,
    /// The first chunk of the block that is being streamed, and the block's text so far.
    block: Option<(Value, String)>,
    tools: HashMap<String, Tool>,
}

struct Tool {
    name: String,
    /// Whether its input is complete, and has been passed on.
    announced: bool,
}

impl Protocol for Acp {
    fn open(&mut self, talk: &mut Conversation) {
        talk.send(self.calls.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}})));
    }

    fn is_fragment(&self, message: &Value) -> bool {
        let update = &message["params"]["update"];
        let is_partial_output = update["status"] == "in_progress" && !list(&update["content"]).is_empty();
        text(&update["sessionUpdate"]).ends_with("_chunk")
            || update["sessionUpdate"] == "tool_call_update" && is_partial_output
    }

    fn prompt(&mut self, text: &str, talk: &mut Conversation) {
        self.turns += 1;
        // Gemini forgets a turn that was cancelled during a request, and the task with it.
        let text = match self.agent {
            Agent::Gemini if self.turns > 1 => format!("{}\n\n{text}", talk.task.prompt),
            _ => text.to_owned(),
        };
        let params = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        talk.send(self.calls.request("session/prompt", params));
    }

    fn interrupt(&mut self, talk: &mut Conversation) {
        talk.send(notification("session/cancel", json!({"sessionId": self.session})));
    }

    fn receive(&mut self, message: &Value, talk: &mut Conversation) {
        match self.calls.read(message) {
            Some(Rpc::Notification { method: "session/update", params }) => self.update(&params["update"], talk),
            Some(Rpc::Request { id, method: "session/request_permission", params }) => {
                let option = |kind| list(&params["options"]).iter().find(|option| option["kind"] == kind);
                let outcome = match option("allow_once").or_else(|| option("allow_always")) {
                    Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
                    None => json!({"outcome": "cancelled"}),
                };
                talk.send(answer(id, json!({"outcome": outcome})));
            }
            Some(Rpc::Request { id, .. }) => talk.send(refusal(id)),
            Some(Rpc::Answer { method: "session/prompt", result }) => self.turn_ended(result, talk),
            Some(Rpc::Answer { method, result: Ok(result) }) => self.shake_hands(method, result, talk),
            Some(Rpc::Answer { method, result: Err(error) }) => talk.fail(match error["code"].as_i64() {
                Some(INVALID_PARAMS) if method == "session/set_config_option" => Failure::Permanent(format!(
                    "{}; give --model as PROVIDER/MODEL, from the list that the CLI's `models` command prints",
                    text(&error["message"])
                )),
                _ => failure(error, talk),
            }),
            _ => {}
        }
    }

    async fn aside(&mut self) -> Value {
        match &mut self.agent {
            Agent::Opencode(feed) => feed.next().await,
            Agent::Gemini => pending().await,
        }
    }

    fn receive_aside(&mut self, message: &Value, talk: &mut Conversation) {
        if let Agent::Opencode(feed) = &mut self.agent {
            feed.receive(message, &self.session, talk);
        }
    }

    fn close(&mut self, talk: &mut Conversation) {
        self.end_block(talk);
        if let Agent::Opencode(feed) = &mut self.agent {
            feed.explain(talk);
        }
    }
}

impl Acp {
    pub fn new(agent: Agent) -> Self {
        Self {
            agent,
            calls: Calls::default(),
            session: Value::Null,
            model: String::new(),
            turns: 0,
            requests: 0,
            cost: None,
            block: None,
            tools: HashMap::new(),
        }
    }

    fn shake_hands(&mut self, answered: &str, result: &Value, talk: &mut Conversation) {
        let task = talk.task;
        if answered == "initialize" {
            if let Agent::Opencode(feed) = &mut self.agent {
                feed.connect();
            }
            let params = json!({"cwd": task.dir.to_string_lossy(), "mcpServers": []});
            return talk.send(self.calls.request("session/new", params));
        }
        if answered == "session/new" {
            self.session = result["sessionId"].clone();
            self.model = task.model.as_deref().unwrap_or(text(&result["models"]["currentModelId"])).to_owned();
            if let (Agent::Opencode(_), Some(model)) = (&self.agent, &task.model) {
                let params = json!({"sessionId": self.session, "configId": "model", "value": model});
                return talk.send(self.calls.request("session/set_config_option", params));
            }
        }
        talk.begin();
    }

    fn update(&mut self, update: &Value, talk: &mut Conversation) {
        match text(&update["sessionUpdate"]) {
            "agent_thought_chunk" if matches!(self.agent, Agent::Gemini) && gemini::took_retry(update, talk) => {}
            "agent_message_chunk" | "agent_thought_chunk" => self.chunk(update, talk),
            "tool_call" | "tool_call_update" => self.tool(update, talk),
            "usage_update" => {
                self.cost = update["cost"]["amount"].as_f64().or(self.cost);
                if let Agent::Gemini = self.agent {
                    // Until the turn ends, a request's size is all that is known of it.
                    self.requests += 1;
                    let size = Tokens { input: count(&update["used"]), ..Tokens::default() };
                    talk.ledger.record(&self.requests.to_string(), &self.model, size, None);
                }
            }
            _ => {}
        }
    }

    fn chunk(&mut self, update: &Value, talk: &mut Conversation) {
        let differs = |first: &Value| ["sessionUpdate", "messageId"].iter().any(|key| first[key] != update[key]);
        if self.block.as_ref().is_some_and(|(first, _)| differs(first)) {
            self.end_block(talk);
        }
        let piece = text(&update["content"]["text"]);
        if !piece.is_empty() {
            talk.streaming();
        }
        let (_, block) = self.block.get_or_insert_with(|| (update.clone(), String::new()));
        block.push_str(piece);
        if block.len() > MAX_BLOCK {
            // The end may be the start of a secret, so it stays with what follows.
            let rest = block.split_off(block.len() - tail(block, 4096).len());
            self.end_block(talk);
            self.block = Some((update.clone(), rest));
        }
    }

    fn end_block(&mut self, talk: &mut Conversation) {
        let Some((mut update, block)) = self.block.take() else { return };
        update["content"] = json!({"type": "text", "text": block});
        let whole = notification("session/update", json!({"sessionId": self.session, "update": update}));
        talk.emit(Event::Raw { line: whole.to_string() });
        if update["sessionUpdate"] == "agent_message_chunk" { talk.text(&block, true) } else { talk.thinking(&block) }
    }

    fn tool(&mut self, update: &Value, talk: &mut Conversation) {
        let (id, status) = (text(&update["toolCallId"]), text(&update["status"]));
        if !self.tools.contains_key(id) {
            self.end_block(talk);
        }
        // OpenCode's first title is the tool's name, and its input follows. Gemini's title stands for the input.
        let is_gemini = matches!(self.agent, Agent::Gemini);
        let name = text(&update[if is_gemini { "kind" } else { "title" }]);
        let tool = self.tools.entry(id.to_owned()).or_insert_with(|| Tool { name: name.to_owned(), announced: false });
        if !tool.announced && (is_gemini || status != "pending") {
            tool.announced = true;
            let key = if update["kind"] == "execute" { "command" } else { "description" };
            let input = update.get("rawInput").cloned().unwrap_or_else(|| json!({key: update["title"]}));
            talk.tool_use(id, &tool.name, input);
        }
        if matches!(status, "completed" | "failed") {
            self.tools.remove(id);
            let exit = update["rawOutput"]["metadata"]["exit"].as_i64().unwrap_or_default();
            talk.tool_result(id, joined(&update["content"]), status == "failed" || exit != 0);
        } else {
            talk.tool_moved();
        }
    }

    fn turn_ended(&mut self, result: Result<&Value, &Value>, talk: &mut Conversation) {
        self.end_block(talk);
        let result = match result {
            Ok(result) => result,
            Err(error) => return talk.end_turn(Err(failure(error, talk))),
        };
        self.settle(result, talk);
        talk.end_turn(match text(&result["stopReason"]) {
            "end_turn" => Ok(()),
            reason => Err(Failure::Provider(format!("the turn was ended by `{reason}`"))),
        });
    }

    fn settle(&self, result: &Value, talk: &mut Conversation) {
        let (mut used, mut total) = (tokens(&result["usage"], USAGE), talk.ledger.settled());
        used += Tokens { output: count(&result["usage"]["thoughtTokens"]), ..Tokens::default() };
        match &self.agent {
            Agent::Opencode(feed) if feed.is_connected() => return,
            // Without the feed, the tokens are those of each turn's last request.
            Agent::Opencode(_) => {
                total.tokens += used;
                total = talk.ledger.price(&self.model, total.tokens, self.cost);
            }
            Agent::Gemini if used.total() == 0 => total = talk.ledger.total(),
            Agent::Gemini => {
                let model = gemini::only_model(result).unwrap_or(&self.model);
                total += talk.ledger.price(model, without_cache(used), None);
            }
        }
        talk.ledger.settle(total);
    }
}

fn failure(error: &Value, talk: &Conversation) -> Failure {
    let needs_login = error["code"] == AUTH_REQUIRED || error["data"]["errorName"] == "ProviderAuthError";
    let status = if needs_login { Some(401) } else { gemini::status(error, talk) };
    let message = format!("{} {}", text(&error["message"]), text(&error["data"]["details"]));
    talk.classify(status, &error_body(&message))
}
