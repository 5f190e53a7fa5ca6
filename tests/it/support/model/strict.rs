//! Refuses the conversations that real APIs refuse.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::{Item, Reply, Request};

/// What the signature of one answer is bound to.
struct Signed {
    signature: String,
    model: String,
    length: usize,
    prefix: Value,
}

pub fn guard(script: impl Fn(&Request) -> Reply) -> impl Fn(&Request) -> Reply {
    let by_call = Mutex::new(HashMap::new());
    move |request| {
        if let Err(fault) = check(request, &by_call.lock().unwrap()) {
            return Reply::error(400, format!("strict: {fault}"));
        }
        let (model, length) = (request.model().to_owned(), request.history().len());
        let signed = Signed { signature: request.signature(), model, length, prefix: prefix(request, length) };
        by_call.lock().unwrap().insert(request.call_id(0), signed);
        script(request).with(|answer| _ = answer.thinking.get_or_insert_with(|| "Let me see.".into()))
    }
}

fn check(request: &Request, by_call: &HashMap<String, Signed>) -> Result<(), String> {
    let items = request.items();
    let (mut open, mut answering) = (BTreeSet::new(), false);
    for item in &items {
        match item {
            Item::Result { id, .. } if open.remove(id) => answering = !open.is_empty(),
            Item::Result { id, .. } => return Err(format!("the result of {id} follows no call")),
            Item::Call { id } if !answering && open.insert(id) => check_signature(request, by_call.get(id))?,
            Item::Assistant(text) | Item::User(text) if text.trim().is_empty() => return Err("empty text".into()),
            Item::Assistant(_) if !answering => {}
            Item::User(_) if open.is_empty() => {}
            _ => return Err(format!("{open:?} have no result")),
        }
    }
    match items.last() {
        Some(Item::User(_) | Item::Result { .. }) if open.is_empty() => Ok(()),
        _ => Err("the conversation must end with the user's turn, and every call answered".into()),
    }
}

fn check_signature(request: &Request, signed: Option<&Signed>) -> Result<(), String> {
    let Some(Signed { signature, model, length, prefix: before }) = signed else { return Ok(()) };
    match (model == request.model(), request.raw.contains(signature)) {
        (true, false) => Err(format!("{signature} was dropped")),
        (false, true) => Err(format!("{signature} belongs to {model}")),
        (true, true) if *before != prefix(request, *length) => Err(format!("what came before {signature} changed")),
        _ => Ok(()),
    }
}

/// The system prompt, the tools and the first `length` entries, without cache markers, which may move.
fn prefix(request: &Request, length: usize) -> Value {
    fn unmark(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(unmark),
            Value::Object(fields) => {
                fields.shift_remove("cache_control");
                fields.values_mut().for_each(unmark);
            }
            _ => {}
        }
    }
    let body = &request.body;
    let mut prefix = json!([body["system"], body["instructions"], body["tools"], request.history().get(..length)]);
    unmark(&mut prefix);
    prefix
}
