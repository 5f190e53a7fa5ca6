//! Claude Code, over stream-json in both directions.

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::Failure;
use super::conversation::{Conversation, Protocol};
use super::json::{UNATTENDED, joined, list, text, time, tokens};
use crate::event::Tokens;
use crate::llm::MESSAGES_USAGE;

const MODEL_USAGE: [&str; 4] = ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];

pub fn configure(command: &mut Command, model: Option<&str>) {
    command.args(["--print", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]);
    command.args(["--include-partial-messages", "--no-session-persistence"]);
    // Skipping permissions is refused to root. Granting each one works for everyone, and keeps the user's deny rules.
    command.args(["--permission-mode", "acceptEdits", "--permission-prompt-tool", "stdio"]);
    command.arg("--disallowedTools=AskUserQuestion,EnterPlanMode");
    command.args(model.map(|model| format!("--model={model}")));
    // Nothing outlives the turn, so a model that ends it to wait for a background task would wait in vain.
    command.env("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
}

#[derive(Default)]
pub struct Claude {
    model: String,
    /// The id of the message that is being streamed.
    message: String,
    /// The kind of API error with which the turn is about to end.
    error: Option<String>,
    interrupts: u32,
}

impl Protocol for Claude {
    fn open(&mut self, talk: &mut Conversation) {
        talk.begin();
    }

    fn is_fragment(&self, message: &Value) -> bool {
        message["event"]["type"] == "content_block_delta"
    }

    fn prompt(&mut self, text: &str, talk: &mut Conversation) {
        talk.send(json!({"type": "user", "message": {"role": "user", "content": text}}));
    }

    fn interrupt(&mut self, talk: &mut Conversation) {
        self.interrupts += 1;
        let id = format!("interrupt-{}", self.interrupts);
        talk.send(json!({"type": "control_request", "request_id": id, "request": {"subtype": "interrupt"}}));
    }

    fn receive(&mut self, message: &Value, talk: &mut Conversation) {
        match text(&message["type"]) {
            "stream_event" => self.stream(&message["event"], talk),
            "assistant" => self.assistant(message, talk),
            "user" => {
                let blocks = list(&message["message"]["content"]);
                for block in blocks.iter().filter(|block| block["type"] == "tool_result") {
                    talk.tool_result(text(&block["tool_use_id"]), joined(&block["content"]), block["is_error"] == true);
                }
            }
            "system" if message["subtype"] == "api_retry" => {
                let kind = text(&message["error"]);
                let cause = if kind == "unknown" { "the request failed" } else { kind };
                let failure = failure(kind, message["error_status"].as_u64(), cause, talk);
                let pause = message["retry_delay_ms"].as_f64().map(|millis| Duration::from_millis(millis as u64));
                talk.retrying(failure, pause);
            }
            "rate_limit_event" => limit(&message["rate_limit_info"], talk),
            "control_request" => talk.send(grant(message)),
            "result" => self.result(message, talk),
            _ => {}
        }
    }
}

impl Claude {
    fn stream(&mut self, event: &Value, talk: &mut Conversation) {
        match text(&event["type"]) {
            "content_block_delta" => talk.streaming(),
            "message_start" => {
                let message = &event["message"];
                (self.message, self.model) = (text(&message["id"]).to_owned(), text(&message["model"]).to_owned());
                talk.ledger.record(&self.message, &self.model, tokens(&message["usage"], MESSAGES_USAGE), None);
            }
            "message_delta" => {
                talk.ledger.record(&self.message, &self.model, tokens(&event["usage"], MESSAGES_USAGE), None)
            }
            _ => {}
        }
    }

    fn assistant(&mut self, event: &Value, talk: &mut Conversation) {
        let (message, is_main) = (&event["message"], event["parent_tool_use_id"].is_null());
        if let Some(kind) = event["error"].as_str() {
            self.error = is_main.then(|| kind.to_owned());
            return;
        }
        talk.ledger.record(
            text(&message["id"]),
            text(&message["model"]),
            tokens(&message["usage"], MESSAGES_USAGE),
            None,
        );
        for block in list(&message["content"]) {
            match text(&block["type"]) {
                "text" => talk.text(text(&block["text"]), is_main),
                "thinking" => talk.thinking(text(&block["thinking"])),
                "tool_use" => talk.tool_use(text(&block["id"]), text(&block["name"]), block["input"].clone()),
                _ => {}
            }
        }
    }

    fn result(&mut self, result: &Value, talk: &mut Conversation) {
        let mut total = Tokens::default();
        match result["modelUsage"].as_object() {
            Some(models) => models.values().for_each(|usage| total += tokens(usage, MODEL_USAGE)),
            None => total = tokens(&result["usage"], MESSAGES_USAGE),
        }
        let usage = talk.ledger.price(&self.model, total, result["total_cost_usd"].as_f64());
        // A request that was cut off is in no total.
        if usage.cost.dollars > 0.0 || total.total() > 0 {
            talk.ledger.settle(usage);
        }

        let (said, kind) = (text(&result["result"]), self.error.take().unwrap_or_default());
        if result["is_error"] == true {
            let said = if said.is_empty() { joined(&result["errors"]) } else { said.to_owned() };
            let failure = failure(&kind, result["api_error_status"].as_u64(), &said, talk);
            return talk.end_turn(Err(failure));
        }
        if !talk.has_replied() {
            talk.text(said, true);
        }
        talk.end_turn(Ok(()));
    }
}

/// Claude Code names the kind of an error even where there was no HTTP status, as with a missing login.
fn failure(kind: &str, status: Option<u64>, message: &str, talk: &Conversation) -> Failure {
    let implied = match kind {
        "authentication_failed" => Some(401),
        "billing_error" => Some(402),
        "model_not_found" => Some(404),
        "rate_limit" => Some(429),
        _ => None,
    };
    match implied.or(status) {
        None if matches!(kind, "server_error" | "overloaded" | "unknown") => Failure::Outage(message.to_owned()),
        status => talk.classify(status, &message.into()),
    }
}

fn limit(info: &Value, talk: &mut Conversation) {
    // Past the plan's limit, requests go on where paid extra usage is allowed.
    let goes_on = info["isUsingOverage"] == true || text(&info["overageStatus"]).starts_with("allowed");
    if info["status"] == "rejected" && !goes_on {
        let window = info["rateLimitType"].as_str().unwrap_or("usage").replace('_', " ");
        let failure =
            Failure::Limited { message: format!("Claude's {window} limit"), resets_at: time(&info["resetsAt"]) };
        // It holds even after a result that called the turn a success.
        talk.fail(failure.clone());
        talk.outcome = Some(Err(failure));
    }
}

fn grant(message: &Value) -> Value {
    let (id, request) = (&message["request_id"], &message["request"]);
    let response = if request["subtype"] == "can_use_tool" {
        let allow = json!({"behavior": "allow", "updatedInput": request["input"]});
        json!({"subtype": "success", "request_id": id, "response": allow})
    } else {
        json!({"subtype": "error", "request_id": id, "error": UNATTENDED})
    };
    json!({"type": "control_response", "response": response})
}
