//! Turns a model's progress into events, and adds up what it uses.

use std::cell::{Cell, RefCell};

use tokio_util::sync::CancellationToken;

use super::Error;
use crate::event::{Event, Events, Usage};
use crate::llm::{Answer, History, Model, Progress};

pub(super) struct Live {
    pub events: Events,
    pub beat: Box<dyn Fn()>,
    usage: Cell<Usage>,
    /// Reasoning that has not been shown yet.
    thinking: RefCell<String>,
}

impl Live {
    pub fn new(events: Events) -> Self {
        Self { events, beat: Box::new(|| {}), usage: Cell::default(), thinking: RefCell::default() }
    }

    pub fn usage(&self) -> Usage {
        self.usage.get()
    }

    pub async fn answer(
        &self,
        model: &mut dyn Model,
        history: &History,
        interrupt: &CancellationToken,
    ) -> Result<Answer, Error> {
        let answer = until(interrupt, model.answer(history, &|progress| self.show(progress))).await;
        self.end_thought();
        answer
    }

    /// Like [`answer`](Self::answer), for one that is not meant for the user.
    pub async fn answer_unseen(
        &self,
        model: &mut dyn Model,
        history: &History,
        interrupt: &CancellationToken,
    ) -> Result<Answer, Error> {
        let watch = |progress: Progress| match progress {
            Progress::Text(_) | Progress::Thinking(_) => self.show(Progress::Writing),
            other => self.show(other),
        };
        until(interrupt, model.answer(history, &watch)).await
    }

    fn show(&self, progress: Progress) {
        if matches!(progress, Progress::Thinking(_) | Progress::Text(_) | Progress::Writing) {
            (self.beat)();
        }
        match progress {
            Progress::Writing => {}
            Progress::Thinking(piece) => self.thinking.borrow_mut().push_str(piece),
            Progress::Text(piece) => {
                self.end_thought();
                self.events.emit(Event::TextDelta { text: piece.into() });
            }
            Progress::Spent(spent) => {
                self.end_thought();
                let mut usage = self.usage.get();
                usage += spent;
                self.usage.set(usage);
                self.events.emit(Event::Usage(usage));
            }
            Progress::Notice(text) => self.events.warn(text),
        }
    }

    fn end_thought(&self) {
        let text = self.thinking.take();
        if !text.trim().is_empty() {
            self.events.emit(Event::Thinking { text: text.trim().into() });
        }
    }
}

async fn until(
    interrupt: &CancellationToken,
    answer: impl Future<Output = Result<Answer, crate::llm::Error>>,
) -> Result<Answer, Error> {
    Ok(interrupt.run_until_cancelled(answer).await.ok_or(Error::Interrupted)??)
}
