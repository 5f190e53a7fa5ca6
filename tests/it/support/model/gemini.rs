//! Gemini's `generateContent`.

use serde_json::{Value, json};

use super::{Answer, Item, Protocol, Request, frame, halves, list, text};

pub struct Gemini;

impl Protocol for Gemini {
    fn serves(&self, path: &str) -> bool {
        path.ends_with(":generateContent") || path.ends_with(":streamGenerateContent")
    }

    fn history_field(&self) -> &'static str {
        "contents"
    }

    fn items(&self, content: &Value) -> Vec<Item> {
        let item = |part: &Value| {
            if let Some(call) = part.get("functionCall") {
                Item::Call { id: text(&call["id"]) }
            } else if let Some(result) = part.get("functionResponse") {
                let response = &result["response"];
                Item::Result {
                    id: text(&result["id"]),
                    text: text(response.get("output").unwrap_or(&response["error"])),
                }
            } else if content["role"] == "model" {
                Item::Assistant(text(&part["text"]))
            } else {
                Item::User(text(&part["text"]))
            }
        };
        list(&content["parts"]).iter().map(item).collect()
    }

    fn tools<'a>(&self, body: &'a Value) -> Vec<&'a Value> {
        list(&body["tools"]).iter().flat_map(|tool| list(&tool["functionDeclarations"])).collect()
    }

    fn is_streamed(&self, request: &Request) -> bool {
        request.path.ends_with(":streamGenerateContent")
    }

    fn stream(&self, answer: &Answer, request: &Request) -> Vec<String> {
        let [first, rest] = halves(&answer.text);
        let start = json!({"candidates": [{"content": {"role": "model", "parts": opening(answer, first)}}]});
        let end = self.whole(&Answer { text: rest.into(), thinking: None, ..answer.clone() }, request);
        vec![frame(start), frame(end)]
    }

    fn whole(&self, answer: &Answer, request: &Request) -> Value {
        let mut parts = opening(answer, &answer.text);
        parts.extend(answer.calls_in(request).map(|(id, name, input)| {
            json!({"functionCall": {"id": id, "name": name, "args": input}, "thoughtSignature": request.signature()})
        }));
        let finish = if answer.truncated { "MAX_TOKENS" } else { "STOP" };
        json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}],
            "usageMetadata": {
                "promptTokenCount": answer.input_tokens, "candidatesTokenCount": answer.output_tokens,
                "totalTokenCount": answer.input_tokens + answer.output_tokens,
            },
        })
    }

    fn error(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            400 => "INVALID_ARGUMENT",
            401 => "UNAUTHENTICATED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            _ => "INTERNAL",
        };
        json!({"error": {"code": status, "message": message, "status": kind}})
    }
}

fn opening(answer: &Answer, text: &str) -> Vec<Value> {
    let thought = answer.thinking.iter().map(|thought| json!({"text": thought, "thought": true}));
    thought.chain((!text.is_empty()).then(|| json!({"text": text}))).collect()
}
