//! The built-in agent: asks a model, runs the calls it makes, and repeats.

mod calls;
mod compaction;
mod conversation;
mod live;
mod repeats;
mod store;

use tokio_util::sync::CancellationToken;

pub use conversation::Conversation;
use live::Live;
use repeats::Repeats;
pub use store::{Error as StoreError, Listed, Store};

use crate::event::{Event, Events, Usage};
use crate::llm::{self, Answer, Message, Model, Prompt, Stop};
use crate::tools::Toolbox;

/// How many answers in a row may be empty, cut off or paused.
const STALLS: u32 = 4;

/// How often in one turn a request is sent again without its images.
const IMAGE_RETRIES: u32 = 3;

const AFTER_CUT: &str = "Your answer ran into the output limit. Go on from where it stopped, in smaller steps.";
const AFTER_SILENCE: &str = "Your answer was empty. Go on with the task, or say what you did if it is finished.";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Model(#[from] llm::Error),
    #[error(transparent)]
    Conversation(#[from] StoreError),
    #[error("interrupted")]
    Interrupted,
    #[error("the model ended without a reply")]
    NoReply,
    #[error("the model's answer was cut off {STALLS} times in a row; raise the provider's max_output_tokens")]
    CutOff,
    #[error("the model kept repeating a failing `{0}` call, though it was told to stop")]
    Repeating(String),
}

/// What an engine is made of.
pub struct Parts {
    pub model: Box<dyn Model>,
    /// `None` for a conversation without tools.
    pub toolbox: Option<Toolbox>,
    pub conversation: Conversation,
    /// The system prompt, unless the conversation has begun and has its own.
    pub system: String,
    /// The system prompt under which a long conversation is summarised.
    pub summary_system: String,
    pub events: Events,
}

pub struct Engine {
    model: Box<dyn Model>,
    toolbox: Option<Toolbox>,
    conversation: Conversation,
    summary_system: String,
    live: Live,
}

/// What one turn has done, and is asked to do, to make its conversation fit.
#[derive(Default)]
struct Room {
    pace: compaction::Pace,
    wants_compaction: bool,
    image_retries: u32,
}

impl Engine {
    pub fn new(parts: Parts) -> Result<Self, Error> {
        let Parts { model, toolbox, mut conversation, system, summary_system, events } = parts;
        conversation.begin(system, toolbox.as_ref().map(|toolbox| toolbox.specs().to_vec()).unwrap_or_default())?;
        Ok(Self { model, toolbox, conversation, summary_system, live: Live::new(events) })
    }

    /// Calls `beat` whenever the model writes, or a tool prints or ends by itself.
    pub fn on_progress(&mut self, beat: impl Fn() + 'static) {
        self.live.beat = Box::new(beat);
    }

    pub fn model(&self) -> &dyn Model {
        self.model.as_ref()
    }

    /// Goes on with another model, of any provider.
    pub fn switch(&mut self, model: Box<dyn Model>) {
        self.model = model;
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// Everything used since this engine started.
    pub fn usage(&self) -> Usage {
        self.live.usage()
    }

    /// Runs one turn and returns the last reply. After any error, an interruption too, the next turn can follow.
    pub async fn prompt(&mut self, prompt: Prompt, interrupt: &CancellationToken) -> Result<String, Error> {
        self.conversation.prompt(prompt, self.model.as_ref())?;
        let reply = self.work(interrupt).await;
        self.toolbox.iter().for_each(Toolbox::end_turn);
        let would_fail_again = match reply {
            Err(Error::Model(llm::Error::Refused(_))) => true,
            // A prompt that was answered does fit, and compaction can deal with what followed it.
            Err(Error::Model(llm::Error::Overflow(_))) => !self.conversation.turn_was_answered(),
            _ => false,
        };
        if would_fail_again {
            self.conversation.take_back_turn()?;
        }
        reply
    }

    /// Ends the background tasks and MCP servers.
    pub async fn close(self) {
        self.conversation.discard_if_unused();
        if let Some(toolbox) = self.toolbox {
            toolbox.close().await;
        }
    }

    async fn work(&mut self, interrupt: &CancellationToken) -> Result<String, Error> {
        let (mut repeats, mut room) = (Repeats::default(), Room::default());
        let (mut reply, mut stalls) = (String::new(), 0);
        loop {
            let Answer { turn, stop, context } = self.next_answer(&mut room, interrupt).await?;
            let (calls, is_empty) = (turn.calls.clone(), turn.is_empty());
            if !turn.text.trim().is_empty() {
                self.live.events.emit(Event::Text { text: turn.text.clone() });
                reply.push_str(&turn.text);
            }
            if !is_empty {
                self.conversation.answered(turn, context)?;
            }
            stalls = if is_empty || stop != Stop::Complete { stalls + 1 } else { 0 };

            if !calls.is_empty() {
                reply.clear();
                let ran = calls::run(self.toolbox.as_ref(), &calls, stop, &mut repeats, &self.live, interrupt).await;
                self.conversation.push(Message::Results(ran.results))?;
                room.wants_compaction = ran.wants_compaction;
                if let Some(tool) = repeats.hopeless() {
                    return Err(Error::Repeating(tool.into()));
                }
            }
            match stop {
                Stop::Complete if is_empty && stalls > 1 => return Err(Error::NoReply),
                _ if stalls >= STALLS => return Err(Error::CutOff),
                _ if !calls.is_empty() => {}
                Stop::Paused => {}
                Stop::Truncated => self.conversation.push(Message::User(AFTER_CUT.into()))?,
                Stop::Complete if is_empty => self.conversation.push(Message::User(AFTER_SILENCE.into()))?,
                Stop::Complete => return Ok(reply),
            }
        }
    }

    /// Asks the model, and again with less if the provider cannot take the conversation as it is.
    async fn next_answer(&mut self, room: &mut Room, interrupt: &CancellationToken) -> Result<Answer, Error> {
        let Room { pace, wants_compaction, image_retries } = room;
        loop {
            if (std::mem::take(wants_compaction) || self.is_nearly_full()) && pace.allows(&self.conversation) {
                self.compact(interrupt).await?;
            }
            let error = match self.live.answer(self.model.as_mut(), self.conversation.history(), interrupt).await {
                Err(Error::Model(error)) => error,
                other => return other,
            };
            if matches!(error, llm::Error::Overflow(_)) && pace.allows(&self.conversation) {
                self.compact(interrupt).await?;
            } else if error.may_be_about_images() && self.conversation.history().has_images() {
                self.conversation.drop_images()?;
                *image_retries += 1;
                if *image_retries > IMAGE_RETRIES {
                    return Err(error.into());
                }
                self.live.events.warn(format!("{error}; going on without the conversation's images."));
            } else {
                return Err(error.into());
            }
        }
    }
}
