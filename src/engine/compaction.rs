//! Restarts a long conversation from a summary. Nothing signed is kept, so every provider accepts the result.

use tokio_util::sync::CancellationToken;

use super::{Conversation, Engine, Error};
use crate::llm::{self, History, Message, Prompt};
use crate::text::clip;

/// Assumed for a model whose window is not known. A smaller one shows in an overflow error.
const USUAL_WINDOW: u64 = 128_000;

/// The most that a summary is made from, and the share of one call or result, in bytes.
const LONGEST_RECORD: usize = 240_000;
const LONGEST_CALL: usize = 2000;

const NO_SUMMARY: &str = "No summary could be made. Find out where the work stands from .aidd/notes.md, \
    `git status` and `git diff`, and keep the output of your calls small.";

/// Keeps compaction from looping: it needs something new to compact, and ends once it stops making room.
#[derive(Default)]
pub(super) struct Pace {
    /// Compactions in a row that came within a few answers of the one before.
    hasty: u32,
}

impl Pace {
    pub fn allows(&mut self, conversation: &Conversation) -> bool {
        match conversation.answers() {
            0 => return false,
            1..=2 => self.hasty += 1,
            _ => self.hasty = 0,
        }
        self.hasty <= 3
    }
}

impl Engine {
    pub(super) fn is_nearly_full(&self) -> bool {
        self.conversation.tokens() > self.window() / 5 * 4
    }

    /// Replaces the conversation with its task and a summary. Does nothing if the model has not answered yet.
    pub async fn compact(&mut self, interrupt: &CancellationToken) -> Result<(), Error> {
        if self.conversation.answers() == 0 {
            return Ok(());
        }
        self.live.events.info(format!("Compacting a conversation of about {} tokens.", self.conversation.tokens()));
        let summary = self.summarise(interrupt).await?.unwrap_or_else(|| {
            self.live.events.warn("No summary could be made, so the conversation starts afresh from its task.");
            NO_SUMMARY.into()
        });
        let (first, latest) = self.conversation.prompts();
        let summary = format!("{first}\n\n<summary>\nYour work so far was compacted.\n\n{summary}\n</summary>");
        let mut prompts = Vec::from_iter([summary.as_str()].into_iter().chain(latest).map(Prompt::from));
        if let (Some(Message::User(unanswered)), Some(last)) =
            (self.conversation.history().messages().last(), prompts.last_mut())
        {
            last.images.clone_from(&unanswered.images);
        }
        Ok(self.conversation.restart(prompts)?)
    }

    /// The record goes as plain text in a conversation of its own, which fits even when the real one does not.
    async fn summarise(&mut self, interrupt: &CancellationToken) -> Result<Option<String>, Error> {
        let record = record(self.conversation.history().messages());
        // Two bytes a token leave about half of the window free.
        let mut room = record.len().min(LONGEST_RECORD).min(self.window().saturating_mul(2) as usize);
        for _ in 0..3 {
            let mut history = History::new(self.summary_system.clone(), Vec::new());
            history.push(Message::User(clip(&record, room).into()));
            match self.live.answer_unseen(self.model.as_mut(), &history, interrupt).await {
                Ok(answer) => {
                    return Ok(Some(clip(answer.turn.text.trim(), 16_000).into_owned()).filter(|s| !s.is_empty()));
                }
                Err(Error::Model(llm::Error::Overflow(_))) => room /= 4,
                Err(Error::Model(llm::Error::Refused(_) | llm::Error::Rejected(_))) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    fn window(&self) -> u64 {
        self.model.context_window().unwrap_or(USUAL_WINDOW)
    }
}

fn record(messages: &[Message]) -> String {
    let mut record = String::new();
    let mut add = |label: &str, text: &str| record.extend(["[", label, "]\n", text, "\n\n"]);
    for message in messages {
        match message {
            Message::User(prompt) => add("user", &prompt.text),
            Message::Assistant(turn) => {
                add("agent", &turn.text);
                for call in &turn.calls {
                    add(&format!("call {}", call.name), &clip(&call.arguments, LONGEST_CALL));
                }
            }
            Message::Results(results) => {
                for result in results {
                    add(if result.is_error { "error" } else { "result" }, &clip(&result.text, LONGEST_CALL));
                }
            }
        }
    }
    record
}
