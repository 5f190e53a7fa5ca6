//! A conversation, in no particular protocol.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Image;

/// A rough size of an image, in bytes of text that would take as many tokens.
const IMAGE_WEIGHT: usize = 6000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// What the user says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl<T: Into<String>> From<T> for Prompt {
    fn from(text: T) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, so not always JSON.
    pub arguments: String,
}

impl Call {
    /// The arguments as an object. None at all are an empty one; broken ones never are.
    pub fn input(&self) -> Result<Value, serde_json::Error> {
        let text = Some(self.arguments.trim()).filter(|text| !text.is_empty()).unwrap_or("null");
        Ok(Value::Object(serde_json::from_str::<Option<_>>(text)?.unwrap_or_default()))
    }

    /// The arguments in a form that servers take back, which broken JSON is not.
    pub fn replayable_input(&self) -> Value {
        self.input().unwrap_or_else(|_| json!({"invalid_json": self.arguments}))
    }

    /// The same as text: the model's own bytes, if they are an object.
    pub(super) fn replayable_arguments(&self) -> String {
        let is_object = self.arguments.trim_start().starts_with('{') && self.input().is_ok();
        if is_object { self.arguments.clone() } else { self.replayable_input().to_string() }
    }
}

/// What the model says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<Call>,
    /// The protocol, provider and model that wrote `native`.
    pub origin: String,
    /// The turn as it came, with reasoning and signatures. Only its origin gets it back.
    pub native: Vec<Box<RawValue>>,
}

impl Turn {
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.calls.is_empty()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallResult {
    pub id: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    pub is_error: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(Prompt),
    Assistant(Turn),
    /// One for each call of the turn before.
    Results(Vec<CallResult>),
}

impl Message {
    /// Bytes of text, with an allowance for each image.
    fn weight(&self) -> usize {
        match self {
            Self::User(prompt) => prompt.text.len() + prompt.images.len() * IMAGE_WEIGHT,
            Self::Assistant(turn) => turn.text.len() + turn.calls.iter().map(|c| c.arguments.len()).sum::<usize>(),
            Self::Results(results) => results.iter().map(|r| r.text.len() + r.images.len() * IMAGE_WEIGHT).sum(),
        }
    }
}

/// Signatures and caches are bound to everything before them, so messages are added and never edited.
#[derive(Debug, Default)]
pub struct History {
    system: String,
    tools: Vec<Tool>,
    messages: Vec<Message>,
    weight: usize,
    encoded: RefCell<Encoded>,
}

/// The first `count` messages as `origin` reads them, each entry after a comma.
#[derive(Debug, Default)]
struct Encoded {
    origin: String,
    count: usize,
    json: String,
}

impl History {
    pub fn new(system: String, tools: Vec<Tool>) -> Self {
        Self { system, tools, ..Self::default() }
    }

    pub fn system(&self) -> &str {
        &self.system
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// A rough count, for when the provider has given none.
    pub fn estimated_tokens(&self) -> u64 {
        (self.system.len() + self.weight) as u64 / 4
    }

    pub fn push(&mut self, message: Message) {
        self.weight += message.weight();
        self.messages.push(message);
    }

    pub fn truncate(&mut self, length: usize) {
        self.messages.truncate(length);
        self.weight = self.messages.iter().map(Message::weight).sum();
        self.encoded.take();
    }

    /// Changes the tools. Providers refuse calls where there are no tools, so those then become text.
    pub fn replace_tools(&mut self, tools: Vec<Tool>) {
        self.tools = tools;
        let has_tools = !self.tools.is_empty();
        self.rewrite(|message| match message {
            Message::Assistant(Turn { text, calls, .. }) if !has_tools => {
                text.extend(calls.drain(..).map(|call| format!("\n[Called {} with {}]", call.name, call.arguments)));
            }
            Message::Results(results) if !has_tools => {
                let text = results.iter().map(|result| format!("[Result]\n{}\n", result.text)).collect();
                let images = results.drain(..).flat_map(|result| result.images).collect();
                *message = Message::User(Prompt { text, images });
            }
            _ => {}
        });
    }

    pub fn has_images(&self) -> bool {
        self.messages.iter().any(|message| match message {
            Message::User(prompt) => !prompt.images.is_empty(),
            Message::Assistant(_) => false,
            Message::Results(results) => results.iter().any(|result| !result.images.is_empty()),
        })
    }

    /// Puts `note` in the place of the images.
    pub fn drop_images(&mut self, note: &str) {
        let replace = |text: &mut String, images: &mut Vec<Image>| {
            if !std::mem::take(images).is_empty() {
                text.extend(["\n", note]);
            }
        };
        self.rewrite(|message| match message {
            Message::User(prompt) => replace(&mut prompt.text, &mut prompt.images),
            Message::Assistant(_) => {}
            Message::Results(results) => results.iter_mut().for_each(|it| replace(&mut it.text, &mut it.images)),
        });
    }

    /// Changes the past, and drops the reasoning that was signed for it.
    fn rewrite(&mut self, change: impl Fn(&mut Message)) {
        for message in &mut self.messages {
            change(message);
            if let Message::Assistant(turn) = message {
                turn.native.clear();
            }
        }
        self.truncate(self.messages.len());
    }

    /// Appends the messages to `body`, with commas between them. Each is encoded only the first time it is sent.
    pub(super) fn write(&self, origin: &str, encode: impl Fn(&Message) -> Vec<Value>, body: &mut String) {
        let encoded = &mut *self.encoded.borrow_mut();
        if encoded.origin != origin {
            *encoded = Encoded { origin: origin.into(), ..Encoded::default() };
        }
        for message in &self.messages[encoded.count..] {
            let mut add = |entry: &str| encoded.json.extend([",", entry]);
            match message {
                Message::Assistant(turn) if turn.origin == origin && !turn.native.is_empty() => {
                    turn.native.iter().for_each(|entry| add(entry.get()));
                }
                _ => encode(message).iter().for_each(|entry| add(&entry.to_string())),
            }
        }
        encoded.count = self.messages.len();
        body.reserve(encoded.json.len() + 2);
        body.push_str(encoded.json.strip_prefix(',').unwrap_or_default());
    }
}
