//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Answer, Item, Protocol, Request, frame, halves, list, text};

pub struct Responses;

impl Protocol for Responses {
    fn serves(&self, path: &str) -> bool {
        path.ends_with("/responses")
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn items(&self, item: &Value) -> Vec<Item> {
        let id = text(&item["call_id"]);
        match item["role"].as_str().or(item["type"].as_str()) {
            Some("user") => vec![Item::User(text(&item["content"]))],
            Some("assistant") => vec![Item::Assistant(text(&item["content"]))],
            Some("function_call") => vec![Item::Call { id }],
            Some("function_call_output") => vec![Item::Result { id, text: text(&item["output"]) }],
            _ => Vec::new(),
        }
    }

    fn stream(&self, answer: &Answer, request: &Request) -> Vec<String> {
        let response = self.whole(answer, request);
        let mut begun = response.clone();
        (begun["status"], begun["output"], begun["usage"]) = (json!("in_progress"), json!([]), Value::Null);
        let mut events = vec![json!({"type": "response.created", "response": begun})];
        for (index, item) in list(&response["output"]).iter().enumerate() {
            let (field, empty, kind) = match item["type"].as_str() {
                Some("message") => ("content", json!([]), "response.output_text.delta"),
                Some("reasoning") => ("summary", json!([]), "response.reasoning_summary_text.delta"),
                _ => ("arguments", json!(""), "response.function_call_arguments.delta"),
            };
            let mut opened = item.clone();
            opened[field] = empty;
            opened.as_object_mut().unwrap().shift_remove("encrypted_content");
            events.push(json!({"type": "response.output_item.added", "output_index": index, "item": opened}));
            events.extend(halves(&text(&item[field])).map(|delta| {
                json!({
                    "type": kind, "output_index": index, "item_id": item["id"], "content_index": 0,
                    "summary_index": 0, "delta": delta,
                })
            }));
            events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
        }
        events.push(json!({"type": format!("response.{}", text(&response["status"])), "response": response}));
        events.into_iter().map(frame).collect()
    }

    fn whole(&self, answer: &Answer, request: &Request) -> Value {
        let number = request.number;
        let mut output = Vec::new();
        if let Some(thinking) = &answer.thinking {
            output.push(json!({
                "type": "reasoning", "id": format!("rs_{number}"), "encrypted_content": request.signature(),
                "summary": [{"type": "summary_text", "text": thinking}],
            }));
        }
        if !answer.text.is_empty() {
            output.push(json!({
                "type": "message", "id": format!("msg_{number}"), "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
            }));
        }
        for (id, name, input) in answer.calls_in(request) {
            output.push(json!({
                "type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name,
                "arguments": input.to_string(), "status": "completed",
            }));
        }
        json!({
            "id": format!("resp_{number}"), "object": "response", "created_at": 1, "model": request.model(),
            "status": if answer.truncated { "incomplete" } else { "completed" },
            "incomplete_details": answer.truncated.then(|| json!({"reason": "max_output_tokens"})),
            "output": output,
            "usage": {
                "input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        })
    }
}
