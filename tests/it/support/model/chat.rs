//! OpenAI Chat Completions, with reasoning signed as OpenRouter signs it.

use serde_json::{Value, json};

use super::{Answer, Item, Protocol, Request, frame, halves, list, text};

pub struct Chat;

impl Protocol for Chat {
    fn serves(&self, path: &str) -> bool {
        path.ends_with("/chat/completions")
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn items(&self, message: &Value) -> Vec<Item> {
        let text_of = text(&message["content"]);
        match message["role"].as_str() {
            Some("user") => vec![Item::User(text_of)],
            Some("tool") => vec![Item::Result { id: text(&message["tool_call_id"]), text: text_of }],
            Some("assistant") => {
                let calls = list(&message["tool_calls"]).iter().map(|call| Item::Call { id: text(&call["id"]) });
                (!text_of.is_empty()).then_some(Item::Assistant(text_of)).into_iter().chain(calls).collect()
            }
            _ => Vec::new(),
        }
    }

    fn stream(&self, answer: &Answer, request: &Request) -> Vec<String> {
        let whole = self.whole(answer, request);
        let choice = &whole["choices"][0];
        let mut deltas = vec![json!({"role": "assistant"})];
        if let Some(thinking) = &answer.thinking {
            deltas.extend(halves(thinking).map(|part| json!({"reasoning": part})));
            deltas.push(json!({"reasoning_details": choice["message"]["reasoning_details"]}));
        }
        deltas.extend(halves(&answer.text).map(|part| json!({"content": part})));
        for (index, (id, name, input)) in answer.calls_in(request).enumerate() {
            let input = input.to_string();
            let [first, rest] = halves(&input);
            let function = json!({"name": name, "arguments": first});
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}));
            deltas.push(json!({"tool_calls": [{"index": index, "function": {"arguments": rest}}]}));
        }
        let chunk = |choices: Value, usage: &Value| {
            frame(json!({
                "id": whole["id"], "object": "chat.completion.chunk", "created": 1, "model": whole["model"],
                "choices": choices, "usage": usage,
            }))
        };
        let step =
            |delta, finish: &Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), &Value::Null);
        let end =
            [step(json!({}), &choice["finish_reason"]), chunk(json!([]), &whole["usage"]), "data: [DONE]\n\n".into()];
        deltas.into_iter().map(|delta| step(delta, &Value::Null)).chain(end).collect()
    }

    fn whole(&self, answer: &Answer, request: &Request) -> Value {
        let mut message = json!({"role": "assistant", "content": answer.text});
        if let Some(thinking) = &answer.thinking {
            message["reasoning"] = json!(thinking);
            message["reasoning_details"] = json!([{"type": "reasoning.encrypted", "data": request.signature()}]);
        }
        let mut finish = "stop";
        if !answer.calls.is_empty() {
            let call = |(id, name, input): (String, &String, &Value)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": input.to_string()}});
            (message["tool_calls"], finish) = (answer.calls_in(request).map(call).collect(), "tool_calls");
        }
        json!({
            "id": format!("chatcmpl-{}", request.number), "object": "chat.completion", "created": 1,
            "model": request.model(),
            "choices": [{"index": 0, "message": message, "finish_reason": if answer.truncated { "length" } else { finish }}],
            "usage": {
                "prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens,
                "total_tokens": answer.input_tokens + answer.output_tokens,
            },
        })
    }
}
