//! Anthropic Messages.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::json::{append, arguments, count, list, text, tokens};
use super::protocol::{Ask, Bill, Decoded, Decoder, Fault, Protocol};
use super::{Call, CallResult, Effort, Error, History, Image, Message, Progress, Stop, Tool, Watch};

pub const VERSION: &str = "2023-06-01";
pub const FALLBACK_BETA: &str = "server-side-fallback-2026-07-01";

pub const USAGE: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];

/// The API requires a limit, and every current model allows this one.
const MAX_TOKENS: u64 = 32_000;

pub struct Messages;

impl Protocol for Messages {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn request(&self, ask: &Ask, history: &History) -> Value {
        let max_tokens = ask.settings.max_output_tokens.map_or(MAX_TOKENS, u64::from);
        let mut request = json!({"model": ask.model, "max_tokens": max_tokens, "stream": ask.stream});
        // One marker follows the conversation. The other lets a run's conversations share their tools and system prompt.
        let mut system = json!({"type": "text", "text": history.system()});
        if !ask.settings.omit.iter().any(|field| field == "cache_control") {
            request["cache_control"] = json!({"type": "ephemeral"});
            system["cache_control"] = json!({"type": "ephemeral"});
        }
        request["system"] = json!([system]);
        let tool =
            |tool: &Tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema});
        request["tools"] = history.tools().iter().map(tool).collect();

        if ask.thinking_budget {
            let budget = ask.effort.map_or(0, |effort| max_tokens / 8 * eighths(effort));
            if budget >= 1024 {
                request["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
            }
            return request;
        }
        // Other makers' servers speak this protocol too, without knowing these fields.
        let is_claude = ask.model.contains("claude");
        if (is_claude || ask.effort.is_some()) && ask.effort != Some(Effort::None) {
            let display = if ask.show_thinking { "summarized" } else { "omitted" };
            request["thinking"] = json!({"type": "adaptive", "display": display});
        }
        if let Some(effort) = ask.effort {
            request["output_config"] = json!({"effort": effort.max(Effort::Low)});
        }
        if is_claude && ask.fallbacks {
            request["fallbacks"] = json!("default");
        }
        request
    }

    fn encode(&self, message: &Message) -> Vec<Value> {
        let (role, content) = match message {
            Message::User(prompt) => ("user", blocks(&prompt.text, &prompt.images)),
            Message::Assistant(turn) => {
                ("assistant", blocks(&turn.text, &[]).into_iter().chain(turn.calls.iter().map(call)).collect())
            }
            Message::Results(results) => ("user", results.iter().map(result).collect()),
        };
        vec![json!({"role": role, "content": content})]
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Assembly>::default()
    }
}

/// The share of the output limit that an older model may spend on thinking.
fn eighths(effort: Effort) -> u64 {
    match effort {
        Effort::None => 0,
        Effort::Minimal | Effort::Low => 1,
        Effort::Medium => 2,
        Effort::High => 4,
        Effort::Xhigh | Effort::Max => 6,
    }
}

/// Ids from other providers may hold characters that this one refuses.
fn id(id: &str) -> String {
    id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn blocks(text: &str, images: &[Image]) -> Vec<Value> {
    let text = (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    text.into_iter().chain(images.iter().map(image)).collect()
}

fn image(image: &Image) -> Value {
    json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}})
}

fn call(call: &Call) -> Value {
    json!({"type": "tool_use", "id": id(&call.id), "name": call.name, "input": call.replayable_input()})
}

fn result(result: &CallResult) -> Value {
    let content =
        if result.images.is_empty() { json!(result.text) } else { blocks(&result.text, &result.images).into() };
    json!({"type": "tool_result", "tool_use_id": id(&result.id), "content": content, "is_error": result.is_error})
}

#[derive(Default)]
struct Assembly {
    /// Each block, unknown fields included, and the JSON of its input so far.
    blocks: BTreeMap<u64, (Map<String, Value>, String)>,
    usage: Map<String, Value>,
    stop_reason: String,
    stop_details: Value,
}

impl Assembly {
    fn open(&mut self, index: u64, block: &Value, watch: Watch) {
        watch(Progress::Writing);
        watch(Progress::Thinking(text(&block["thinking"])));
        watch(Progress::Text(text(&block["text"])));
        self.blocks.insert(index, (block.as_object().cloned().unwrap_or_default(), String::new()));
    }

    fn extend(&mut self, index: u64, delta: &Value, watch: Watch) {
        let Some((block, input)) = self.blocks.get_mut(&index) else { return };
        if delta["partial_json"].is_string() {
            watch(Progress::Writing);
        }
        watch(Progress::Thinking(text(&delta["thinking"])));
        watch(Progress::Text(text(&delta["text"])));
        input.push_str(text(&delta["partial_json"]));
        for field in ["text", "thinking", "signature"] {
            if let Some(piece) = delta[field].as_str() {
                append(block.entry(field).or_insert(Value::Null), piece);
            }
        }
    }

    /// Counts are cumulative, so each replaces the one before.
    fn note(&mut self, usage: &Value, ending: &Value) {
        let stated = usage.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        self.usage.extend(stated.map(|(name, value)| (name.clone(), value.clone())));
        if let Some(reason) = ending["stop_reason"].as_str() {
            (self.stop_reason, self.stop_details) = (reason.into(), ending["stop_details"].clone());
        }
    }

    fn attempts(&self) -> &[Value] {
        self.usage.get("iterations").map_or(&[], list)
    }

    fn stop(&self) -> Result<Stop, Error> {
        match self.stop_reason.as_str() {
            "max_tokens" => Ok(Stop::Truncated),
            "pause_turn" => Ok(Stop::Paused),
            "model_context_window_exceeded" => Err(Error::Overflow("it filled up during the answer".into())),
            "schema_enforcement_failed" => Err(Error::Outage("the provider discarded a malformed answer".into())),
            "refusal" => {
                let details = ["explanation", "category"].iter().find_map(|field| self.stop_details[field].as_str());
                Err(Error::Refused(details.unwrap_or("no reason was given").into()))
            }
            _ => Ok(Stop::Complete),
        }
    }
}

impl Decoder for Assembly {
    fn event(&mut self, event: Value, watch: Watch) -> Result<bool, Fault> {
        match text(&event["type"]) {
            "message_start" => self.note(&event["message"]["usage"], &Value::Null),
            "content_block_start" => self.open(count(&event["index"]), &event["content_block"], watch),
            "content_block_delta" => self.extend(count(&event["index"]), &event["delta"], watch),
            "message_delta" => self.note(&event["usage"], &event["delta"]),
            "message_stop" => return Ok(true),
            _ => {}
        }
        Ok(false)
    }

    fn whole(&mut self, body: Value, watch: Watch) -> Result<(), Fault> {
        (0..).zip(list(&body["content"])).for_each(|(index, block)| self.open(index, block, watch));
        self.note(&body["usage"], &body);
        Ok(())
    }

    fn bills(&self) -> Vec<Bill> {
        let bill = |usage: &Value| Bill {
            model: usage["model"].as_str().map(String::from),
            tokens: tokens(usage, USAGE),
            dollars: None,
        };
        match self.attempts() {
            [] => vec![bill(&self.usage.clone().into())],
            attempts => attempts.iter().map(bill).collect(),
        }
    }

    fn finish(self: Box<Self>, _serial: usize) -> Result<Decoded, Error> {
        let substitute = self.attempts().iter().find(|attempt| attempt["type"] == "fallback_message");
        let substitute = substitute.map(|attempt| text(&attempt["model"]).to_owned());
        let mut decoded = Decoded { stop: self.stop()?, substitute, ..Decoded::default() };
        let blocks = self.blocks.into_values().map(|(block, input)| (Value::Object(block), input));
        let blocks = Vec::from_iter(blocks);
        let handover = blocks.iter().rposition(|(block, _)| block["type"] == "fallback").unwrap_or(0);
        let mut content = Vec::new();
        for (index, (mut block, input)) in blocks.into_iter().enumerate() {
            match text(&block["type"]) {
                "thinking" | "redacted_thinking" | "tool_use" if index < handover => continue,
                // The output limit came before its signature.
                "thinking" if decoded.stop == Stop::Truncated && text(&block["signature"]).is_empty() => continue,
                "text" if text(&block["text"]).trim().is_empty() => continue,
                "text" => decoded.text.push_str(text(&block["text"])),
                "tool_use" => {
                    let arguments = if input.is_empty() { arguments(&block["input"]) } else { input };
                    let call = Call { id: id(text(&block["id"])), name: text(&block["name"]).into(), arguments };
                    (block["id"], block["input"]) = (json!(call.id), call.replayable_input());
                    decoded.calls.push(call);
                }
                _ if !input.is_empty() => block["input"] = serde_json::from_str(&input).unwrap_or_else(|_| json!({})),
                _ => {}
            }
            content.push(block);
        }
        decoded.native = vec![json!({"role": "assistant", "content": content})];
        Ok(decoded)
    }
}
