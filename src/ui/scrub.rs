//! Takes secrets and terminal codes out of events.

use std::borrow::Cow;

use serde_json::Value;

use crate::config::secrets::Secrets;
use crate::event::{Attention, Event, Summary};
use crate::text::plain;

/// Makes every text in the event safe to show: plain, and masked.
pub fn scrub(event: &mut Event, secrets: &Secrets) {
    mask(event, secrets);
    if !matches!(event, Event::Raw { .. }) {
        each_text(event, &|text| _ = rewrite(text, plain));
    }
}

/// Streamed text whose end may be the start of a secret, which could not be masked piece by piece.
#[derive(Default)]
pub(super) struct Holdback(String);

impl Holdback {
    /// What can be shown now that `event` has come, scrubbed.
    pub fn release(&mut self, event: Event, secrets: &Secrets) -> Vec<Event> {
        let mut due = match event {
            Event::TextDelta { text } => {
                self.0.push_str(&text);
                if secrets.may_be_starting(&self.0) { Vec::new() } else { Vec::from_iter(self.take()) }
            }
            Event::Text { .. } => self.take().into_iter().chain([event]).collect(),
            // A notice may come in the middle of a secret.
            _ => vec![event],
        };
        due.iter_mut().for_each(|event| scrub(event, secrets));
        due
    }

    fn take(&mut self) -> Option<Event> {
        (!self.0.is_empty()).then(|| Event::TextDelta { text: std::mem::take(&mut self.0) })
    }
}

/// Masks secrets. Escape codes stay, except in a text where they split a secret.
pub(super) fn mask(event: &mut Event, secrets: &Secrets) {
    if secrets.is_empty() {
        return;
    }
    each_text(event, &|text| {
        rewrite(text, |text| secrets.mask(text));
        if let Cow::Owned(mut seen) = plain(text)
            && rewrite(&mut seen, |seen| secrets.mask(seen))
        {
            *text = seen;
        }
    });
}

/// True if the text was replaced.
fn rewrite(text: &mut String, change: impl Fn(&str) -> Cow<'_, str>) -> bool {
    let Cow::Owned(changed) = change(text) else { return false };
    *text = changed;
    true
}

/// Every field is named, so that a new one cannot be forgotten here.
fn each_text(event: &mut Event, change: &dyn Fn(&mut String)) {
    match event {
        Event::Progress { done: _, blocked: _, total: _ } | Event::Usage(_) => {}
        Event::Prompt { text }
        | Event::Text { text }
        | Event::TextDelta { text }
        | Event::Thinking { text }
        | Event::Nudged { text }
        | Event::Output { text, stderr: _ }
        | Event::Notice { text, level: _ }
        | Event::Raw { line: text }
        | Event::Waiting { reason: text, until: _ } => change(text),
        Event::RunStarted { run, project, cli } => [run, project, cli].into_iter().for_each(change),
        Event::IterationStarted { feature, title, cli, model, mode: _, attempt: _ } => {
            [title, cli].into_iter().chain(feature).chain(model).for_each(change);
        }
        Event::ToolUse { id, name, input } => {
            [id, name].into_iter().for_each(change);
            each_string(input, change);
        }
        Event::ToolResult { id, output, is_error: _ } => [id, output].into_iter().for_each(change),
        Event::Check { command, output, stage: _, state: _, seconds: _ } => {
            [command, output].into_iter().for_each(change);
        }
        Event::IterationEnded { reason, commit, outcome: _, seconds: _, usage: _ } => {
            [reason].into_iter().chain(commit).for_each(change);
        }
        Event::Blocked { feature, title, reason, branch } => {
            [title, reason].into_iter().chain(feature).chain(branch).for_each(change);
        }
        Event::RunEnded(Summary {
            reason,
            verified,
            unproven,
            blocked,
            attention,
            exit_code: _,
            iterations: _,
            seconds: _,
            usage: _,
            done: _,
            total: _,
        }) => {
            let notes = blocked.iter_mut().chain(attention).flat_map(|Attention { subject, reason }| [subject, reason]);
            notes.chain([reason]).chain(verified).chain(unproven).for_each(change);
        }
    }
}

fn each_string(value: &mut Value, change: &dyn Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(fields) => {
            for (mut key, mut value) in std::mem::take(fields) {
                change(&mut key);
                each_string(&mut value, change);
                fields.insert(key, value);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn secrets() -> Secrets {
        Secrets::new([("API_KEY".to_owned(), "sk-12345678".to_owned())])
    }

    #[test]
    fn a_tool_input_is_scrubbed_at_any_depth() {
        let tool = |input| Event::ToolUse { id: "1".into(), name: "bash".into(), input };
        let mut event = tool(json!({"a": [{"sk-12345678": "\x1b[31msk-1234\x1b[0m5678"}], "n": 1}));
        scrub(&mut event, &secrets());
        assert_eq!(event, tool(json!({"a": [{"[masked API_KEY]": "[masked API_KEY]"}], "n": 1})));
    }

    #[test]
    fn a_streamed_secret_is_masked_wherever_it_is_cut() {
        let whole = "the key is sk-12345678, not sk-123";
        for cut in 0..whole.len() {
            let [first, second] = [&whole[..cut], &whole[cut..]].map(|text| Event::TextDelta { text: text.into() });
            let events = [first, Event::Usage(Default::default()), second, Event::Text { text: whole.into() }];
            let mut holdback = Holdback::default();
            let released = events.into_iter().flat_map(|event| holdback.release(event, &secrets()));
            let shown =
                released.filter_map(|event| if let Event::TextDelta { text } = event { Some(text) } else { None });
            assert_eq!(String::from_iter(shown), "the key is [masked API_KEY], not sk-123");
        }
    }

    #[test]
    fn masking_alone_keeps_codes_unless_they_hide_a_secret() {
        for (written, kept) in
            [("\x1b[1msk-12345678", "\x1b[1m[masked API_KEY]"), ("sk-1234\x1b[1m5678", "[masked API_KEY]")]
        {
            let mut event = Event::Text { text: written.into() };
            mask(&mut event, &secrets());
            assert_eq!(event, Event::Text { text: kept.into() });
        }
    }
}
