//! Anthropic Messages.

use serde_json::{Value, json};

use super::{Answer, Item, Protocol, Request, frame, halves, list, text};

pub struct Messages;

impl Protocol for Messages {
    fn serves(&self, path: &str) -> bool {
        path.ends_with("/v1/messages")
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn items(&self, message: &Value) -> Vec<Item> {
        let said = if message["role"] == "assistant" { Item::Assistant } else { Item::User };
        let item = |block: &Value| match block["type"].as_str()? {
            "text" => Some(said(text(&block["text"]))),
            "tool_use" => Some(Item::Call { id: text(&block["id"]) }),
            "tool_result" => Some(Item::Result { id: text(&block["tool_use_id"]), text: text(&block["content"]) }),
            _ => None,
        };
        match &message["content"] {
            Value::String(text) => vec![said(text.clone())],
            blocks => list(blocks).iter().filter_map(item).collect(),
        }
    }

    fn stream(&self, answer: &Answer, request: &Request) -> Vec<String> {
        let mut message = self.whole(answer, request);
        let blocks = std::mem::replace(&mut message["content"], json!([]));
        let stop = json!({"stop_reason": message["stop_reason"].take(), "stop_sequence": null});
        message["usage"]["output_tokens"] = json!(1);
        let mut events = vec![json!({"type": "message_start", "message": message})];
        for (index, block) in list(&blocks).iter().enumerate() {
            let (mut opened, mut deltas) = (block.clone(), Vec::new());
            for field in ["thinking", "text"].into_iter().filter(|field| block[field].is_string()) {
                let whole = text(&std::mem::replace(&mut opened[field], json!("")));
                deltas.extend(halves(&whole).map(|part| json!({"type": format!("{field}_delta"), field: part})));
            }
            if let Some(signature) = block.get("signature") {
                opened["signature"] = json!("");
                deltas.push(json!({"type": "signature_delta", "signature": signature}));
            }
            if let Some(input) = block.get("input").map(Value::to_string) {
                opened["input"] = json!({});
                deltas.extend(halves(&input).map(|part| json!({"type": "input_json_delta", "partial_json": part})));
            }
            events.push(json!({"type": "content_block_start", "index": index, "content_block": opened}));
            events.extend(deltas.iter().map(|d| json!({"type": "content_block_delta", "index": index, "delta": d})));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": answer.output_tokens}}));
        events.push(json!({"type": "message_stop"}));
        events.into_iter().map(frame).collect()
    }

    fn whole(&self, answer: &Answer, request: &Request) -> Value {
        let mut content = Vec::new();
        if let Some(thinking) = &answer.thinking {
            content.push(json!({"type": "thinking", "thinking": thinking, "signature": request.signature()}));
        }
        if !answer.text.is_empty() {
            content.push(json!({"type": "text", "text": answer.text}));
        }
        for (id, name, input) in answer.calls_in(request) {
            content.push(json!({"type": "tool_use", "id": id, "name": name, "input": input}));
        }
        let stop = match (answer.truncated, answer.calls.is_empty()) {
            (true, _) => "max_tokens",
            (_, true) => "end_turn",
            _ => "tool_use",
        };
        json!({
            "id": format!("msg_{}", request.number), "type": "message", "role": "assistant", "model": request.model(),
            "content": content, "stop_reason": stop, "stop_sequence": null,
            "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        })
    }
}
