//! OpenAI Responses.

use serde_json::{Value, json};

use super::json::{arguments, list, text};
use super::protocol::{Ask, Bill, Decoded, Decoder, Fault, Protocol};
use super::{Call, CallResult, Error, History, Image, Message, Progress, Stop, Tool, Watch};

pub struct Responses;

impl Protocol for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn request(&self, ask: &Ask, history: &History) -> Value {
        let tool = |tool: &Tool| {
            json!({
                "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema,
                "strict": false,
            })
        };
        let mut request = json!({
            "model": ask.model, "stream": ask.stream, "store": false, "prompt_cache_key": "aidd",
            "instructions": history.system(), "tools": Value::from_iter(history.tools().iter().map(tool)),
        });
        if let Some(effort) = ask.effort {
            request["reasoning"]["effort"] = json!(effort);
        }
        if ask.show_thinking {
            request["reasoning"]["summary"] = json!("auto");
        }
        if let Some(limit) = ask.settings.max_output_tokens {
            request["max_output_tokens"] = json!(limit);
        }
        request
    }

    fn encode(&self, message: &Message) -> Vec<Value> {
        match message {
            Message::User(prompt) => vec![json!({"role": "user", "content": content(&prompt.text, &prompt.images)})],
            Message::Assistant(turn) => {
                let said = (!turn.text.is_empty()).then(|| json!({"role": "assistant", "content": turn.text}));
                said.into_iter().chain(turn.calls.iter().map(call)).collect()
            }
            Message::Results(results) => results.iter().map(result).collect(),
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<Assembly>::default()
    }
}

fn call(call: &Call) -> Value {
    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.replayable_arguments()})
}

fn result(result: &CallResult) -> Value {
    json!({"type": "function_call_output", "call_id": result.id, "output": content(&result.text, &result.images)})
}

fn content(text: &str, images: &[Image]) -> Value {
    if images.is_empty() {
        return text.into();
    }
    let images = images.iter().map(|image| json!({"type": "input_image", "image_url": image.url()}));
    std::iter::once(json!({"type": "input_text", "text": text})).chain(images).collect()
}

#[derive(Default)]
struct Assembly {
    /// From `response.output_item.done`; earlier copies may be incomplete.
    items: Vec<Value>,
    response: Value,
}

impl Assembly {
    fn close(&mut self, response: Value) -> Result<(), Fault> {
        if self.items.is_empty() {
            self.items = list(&response["output"]).to_vec();
        }
        self.response = response;
        if self.response["error"].is_null() { Ok(()) } else { Err(Fault::in_stream(&self.response)) }
    }
}

impl Decoder for Assembly {
    fn event(&mut self, event: Value, watch: Watch) -> Result<bool, Fault> {
        match text(&event["type"]) {
            "response.output_text.delta" => watch(Progress::Text(text(&event["delta"]))),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                watch(Progress::Thinking(text(&event["delta"])));
            }
            "response.reasoning_summary_part.done" => watch(Progress::Thinking("\n\n")),
            "response.function_call_arguments.delta" | "response.output_item.added" => watch(Progress::Writing),
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" | "response.incomplete" => {
                return self.close(event["response"].clone()).map(|()| true);
            }
            "response.failed" => {
                self.close(event["response"].clone())?;
                return Err(Fault::outage("the provider gave the answer up, and did not say why"));
            }
            _ => {}
        }
        Ok(false)
    }

    fn whole(&mut self, body: Value, watch: Watch) -> Result<(), Fault> {
        let summaries = list(&body["output"]).iter().flat_map(|item| list(&item["summary"]));
        summaries.for_each(|part| watch(Progress::Thinking(text(&part["text"]))));
        self.close(body)
    }

    fn bills(&self) -> Vec<Bill> {
        Vec::from_iter(Bill::inclusive(&self.response["usage"], "input_tokens", "output_tokens"))
    }

    fn finish(mut self: Box<Self>, _serial: usize) -> Result<Decoded, Error> {
        let mut decoded = Decoded::default();
        if self.response["incomplete_details"]["reason"] == "content_filter" {
            return Err(Error::filtered());
        } else if self.response["status"] == "incomplete" {
            decoded.stop = Stop::Truncated;
        }
        // Reasoning is refused without the item that it led to.
        while self.items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        for item in &mut self.items {
            if item["type"] == "function_call" {
                let (id, name) = (text(&item["call_id"]).into(), text(&item["name"]).into());
                let call = Call { id, name, arguments: arguments(&item["arguments"]) };
                item["arguments"] = call.replayable_arguments().into();
                decoded.calls.push(call);
            } else if item["type"] == "message" {
                let parts = list(&item["content"]);
                if let Some(refusal) = parts.iter().find_map(|part| part["refusal"].as_str()) {
                    return Err(Error::Refused(refusal.into()));
                }
                decoded.text.push_str(if decoded.text.is_empty() { "" } else { "\n\n" });
                decoded.text.extend(parts.iter().map(|part| text(&part["text"])));
            }
        }
        decoded.native = self.items;
        Ok(decoded)
    }
}
