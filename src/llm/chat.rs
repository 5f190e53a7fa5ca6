//! OpenAI Chat Completions, as the many compatible servers really speak it.

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::json::{append, arguments, list, text};
use super::protocol::{Ask, Bill, Decoded, Decoder, Fault, Protocol};
use super::{Call, CallResult, Error, History, Image, Message, Progress, Stop, Tool, Watch};

/// Servers differ in where they put reasoning, and want it back in the same place.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "reasoning", "reasoning_text"];

/// More than any model makes in one turn.
const MOST_CALLS: usize = 1000;

pub struct Chat;

impl Protocol for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn request(&self, ask: &Ask, history: &History) -> Value {
        let tool = |tool: &Tool| {
            let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
            json!({"type": "function", "function": function})
        };
        let role = ask.settings.system_role.as_deref().unwrap_or("system");
        let mut request = json!({
            "model": ask.model, "stream": ask.stream, "tools": Value::from_iter(history.tools().iter().map(tool)),
            "messages": [{"role": role, "content": history.system()}],
        });
        if ask.stream {
            request["stream_options"] = json!({"include_usage": true});
        }
        if let Some(effort) = ask.effort {
            request["reasoning_effort"] = json!(effort);
        }
        if let Some(limit) = ask.settings.max_output_tokens {
            request[ask.settings.max_tokens_field.as_deref().unwrap_or("max_completion_tokens")] = json!(limit);
        }
        // Behind a router, Claude is the one model that caches nothing unless asked to.
        if ask.model.starts_with("anthropic/") {
            request["cache_control"] = json!({"type": "ephemeral"});
        }
        request
    }

    fn encode(&self, message: &Message) -> Vec<Value> {
        match message {
            Message::User(prompt) => vec![user(&prompt.text, &prompt.images)],
            Message::Assistant(turn) => vec![assistant(&turn.text, turn.calls.iter().map(call).collect())],
            Message::Results(results) => {
                let result = |r: &CallResult| json!({"role": "tool", "tool_call_id": r.id, "content": r.text});
                // A tool's message can hold only text.
                let shown = results.iter().filter(|result| !result.images.is_empty());
                let shown = shown.map(|result| user(&format!("The images from {}:", result.id), &result.images));
                results.iter().map(result).chain(shown).collect()
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Assembly>::default()
    }
}

fn user(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let images = images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": image.url()}}));
    let content = Value::from_iter(std::iter::once(json!({"type": "text", "text": text})).chain(images));
    json!({"role": "user", "content": content})
}

fn assistant(text: &str, calls: Vec<Value>) -> Value {
    let mut message = json!({"role": "assistant", "content": text});
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn call(call: &Call) -> Value {
    let function = json!({"name": call.name, "arguments": call.replayable_arguments()});
    json!({"id": call.id, "type": "function", "function": function})
}

#[derive(Default)]
struct Assembly {
    text: String,
    refusal: String,
    /// The reasoning and signatures that go back with the turn.
    opaque: Map<String, Value>,
    details: Vec<Value>,
    calls: Vec<PartialCall>,
    finish_reason: String,
    usage: Value,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    call: Call,
    /// Where Gemini puts the call's signature.
    extra_content: Option<Value>,
}

impl Assembly {
    fn extend(&mut self, delta: &Value, watch: Watch) {
        let reasoning = REASONING_FIELDS.iter().filter_map(|&field| Some((field, delta[field].as_str()?)));
        reasoning.clone().for_each(|(field, piece)| append(self.opaque.entry(field).or_insert(Value::Null), piece));
        watch(Progress::Thinking(reasoning.map(|(_, piece)| piece).find(|p| !p.is_empty()).unwrap_or_default()));
        list(&delta["reasoning_details"]).iter().for_each(|detail| self.add_detail(detail));
        if delta["extra_content"].is_object() {
            self.opaque.insert("extra_content".into(), delta["extra_content"].clone());
        }
        let content = &delta["content"];
        for piece in list(content).iter().map(|part| &part["text"]).chain([content]).map(text) {
            watch(Progress::Text(piece));
            self.text.push_str(piece);
        }
        self.refusal.push_str(text(&delta["refusal"]));
        for fragment in list(&delta["tool_calls"]) {
            watch(Progress::Writing);
            self.add_fragment(fragment);
        }
    }

    /// Joins the pieces of one reasoning text, whose signature comes last. Every other detail is kept as it is.
    fn add_detail(&mut self, detail: &Value) {
        let is_text = |detail: &Value| detail["type"] == "reasoning.text";
        let is_open = |last: &Value| last["index"] == detail["index"] && text(&last["signature"]).is_empty();
        match self.details.last_mut() {
            Some(last) if is_text(detail) && is_text(last) && is_open(last) => {
                append(&mut last["text"], text(&detail["text"]));
                if detail["signature"].is_string() {
                    last["signature"] = detail["signature"].clone();
                }
            }
            _ => self.details.push(detail.clone()),
        }
    }

    /// Indexes and ids may be missing or repeated, so a fragment that names a tool can also begin a call.
    fn add_fragment(&mut self, fragment: &Value) {
        let (index, id) = (fragment["index"].as_u64(), text(&fragment["id"]));
        let (name, piece) = (text(&fragment["function"]["name"]), arguments(&fragment["function"]["arguments"]));
        let begins_another = |call: &Call| {
            let differs = |new: &str, old: &str| !new.is_empty() && !old.is_empty() && new != old;
            let restarts = || {
                piece.starts_with('{')
                    && call.arguments.trim_end().ends_with('}')
                    && serde_json::from_str::<IgnoredAny>(&call.arguments).is_ok()
            };
            !name.is_empty() && (differs(id, &call.id) || differs(name, &call.name) || restarts())
        };
        let at_index = |partial: &PartialCall| index.is_none() || partial.index == index;
        let by_id = self.calls.iter().rposition(|partial| at_index(partial) && !id.is_empty() && partial.call.id == id);
        let known = by_id.or_else(|| self.calls.iter().rposition(at_index));
        let position = known.filter(|&position| !begins_another(&self.calls[position].call)).unwrap_or_else(|| {
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let partial = &mut self.calls[position];
        for (field, value) in [(&mut partial.call.id, id), (&mut partial.call.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        partial.call.arguments.push_str(&piece);
        if fragment["extra_content"].is_object() {
            partial.extra_content = Some(fragment["extra_content"].clone());
        }
    }
}

impl Decoder for Assembly {
    fn event(&mut self, event: Value, watch: Watch) -> Result<bool, Fault> {
        if event["usage"].is_object() {
            self.usage = event["usage"].clone();
        }
        let choice = &event["choices"][0];
        if !choice["error"].is_null() || choice["finish_reason"] == "error" {
            return Err(Fault::in_stream(choice));
        }
        self.extend(choice.get("delta").unwrap_or(&choice["message"]), watch);
        if self.calls.len() > MOST_CALLS {
            return Err(Fault::Other(Error::Rejected(format!("the model made over {MOST_CALLS} calls in one turn"))));
        }
        if self.finish_reason.is_empty() {
            self.finish_reason = text(&choice["finish_reason"]).into();
        }
        Ok(false)
    }

    fn whole(&mut self, body: Value, watch: Watch) -> Result<(), Fault> {
        self.event(body, watch).map(drop)
    }

    fn may_end(&self, said_done: bool) -> bool {
        said_done || !self.finish_reason.is_empty()
    }

    fn bills(&self) -> Vec<Bill> {
        Vec::from_iter(Bill::inclusive(&self.usage, "prompt_tokens", "completion_tokens"))
    }

    fn finish(self: Box<Self>, serial: usize) -> Result<Decoded, Error> {
        let stop = match self.finish_reason.as_str() {
            _ if !self.refusal.is_empty() => return Err(Error::Refused(self.refusal.clone())),
            "content_filter" => return Err(Error::filtered()),
            "length" => Stop::Truncated,
            _ => Stop::Complete,
        };
        let Self { text, opaque, details, calls: partials, .. } = *self;
        let (mut calls, mut native_calls) = (Vec::<Call>::new(), Vec::new());
        for PartialCall { call: mut next, extra_content, .. } in partials {
            if next.id.is_empty() || calls.iter().any(|call| call.id == next.id) {
                next.id = format!("call_{serial}_{}", calls.len());
            }
            let mut native = call(&next);
            if let Some(extra_content) = extra_content {
                native["extra_content"] = extra_content;
            }
            native_calls.push(native);
            calls.push(next);
        }
        let mut native = assistant(&text, native_calls);
        opaque.into_iter().for_each(|(field, value)| native[field] = value);
        if !details.is_empty() {
            native["reasoning_details"] = details.into();
        }
        Ok(Decoded { text, calls, native: vec![native], stop, substitute: None })
    }
}
