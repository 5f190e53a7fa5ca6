//! The one way between the engine and those who watch it. Every text that passes is masked.

use std::sync::{Arc, OnceLock};

use chrono::Utc;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use super::commands::Job;
use super::{Offer, Status};
use crate::config::secrets::Secrets;
use crate::event::{Event, Events, Level, Record};
use crate::llm::{Call, CallResult, History, Message};
use crate::policy::{Question, Risk};
use crate::text::plain;
use crate::ui::scrub::{Holdback, scrub};

/// How many messages a websocket client may fall behind.
const BACKLOG: usize = 1 << 15;

pub(super) enum Update {
    Event(Record),
    /// From before the conversation was resumed.
    Earlier(Record),
    Status(Status),
    Question(Question),
    Offers(Vec<Offer>),
    /// A job has ended.
    Idle,
}

/// The view empties it whenever the engine waits, so it holds no more than one read from the provider.
pub(super) type Updates = mpsc::UnboundedReceiver<Update>;
pub(super) type Jobs = mpsc::Receiver<Job>;

#[derive(Clone)]
pub struct Link(Arc<Shared>);

struct Shared {
    updates: mpsc::UnboundedSender<Update>,
    jobs: mpsc::Sender<Job>,
    /// Stops the job in hand, if there is one.
    current: Mutex<Option<CancellationToken>>,
    closing: CancellationToken,
    clients: OnceLock<broadcast::Sender<String>>,
    secrets: Secrets,
    holdback: Mutex<Holdback>,
}

pub struct Ends {
    pub link: Link,
    pub(super) updates: Updates,
    pub(super) jobs: Jobs,
}

impl Ends {
    /// The link is busy until the engine has opened.
    pub fn new(secrets: Secrets) -> Self {
        let ((to_view, updates), (to_engine, jobs)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let closing = CancellationToken::new();
        let shared = Shared {
            updates: to_view,
            jobs: to_engine,
            current: Mutex::new(Some(closing.child_token())),
            closing,
            clients: OnceLock::new(),
            secrets,
            holdback: Mutex::default(),
        };
        Self { link: Link(Arc::new(shared)), updates, jobs }
    }

    /// Shows what a resumed conversation holds, above any notices so far, which it would push out of sight.
    pub fn recall(&mut self, history: &History) {
        let notices = Vec::from_iter(std::iter::from_fn(|| self.updates.try_recv().ok()));
        for mut event in history.messages().iter().flat_map(events_of) {
            scrub(&mut event, &self.link.0.secrets);
            self.link.send(Update::Earlier(Record { time: Utc::now(), iteration: None, job: None, event }));
        }
        notices.into_iter().for_each(|notice| self.link.send(notice));
    }
}

impl Link {
    pub fn events(&self) -> Events {
        let link = self.clone();
        Events::new(move |record| link.relay(record))
    }

    /// For the toolbox.
    pub fn approvals(&self) -> mpsc::Sender<Question> {
        let (link, (sender, mut questions)) = (self.clone(), mpsc::channel::<Question>(1));
        tokio::spawn(async move {
            while let Some(mut question) = questions.recv().await {
                question.detail = link.0.secrets.mask(&question.detail).into_owned();
                let risk = risk_name(question.risk);
                link.publish(
                    json!({"type": "question", "tool": question.tool, "risk": risk, "detail": question.detail}),
                );
                link.send(Update::Question(question));
            }
        });
        sender
    }

    /// Stops the job in hand, and ends the chat.
    pub fn close(&self) {
        self.0.closing.cancel();
    }

    pub(super) async fn closed(&self) {
        self.0.closing.cancelled().await;
    }

    pub(super) fn is_busy(&self) -> bool {
        self.0.current.lock().is_some()
    }

    /// False if another job is in hand.
    pub(super) fn start(&self, job: Job) -> bool {
        let mut current = self.0.current.lock();
        let is_taken = current.is_none() && self.0.jobs.try_send(job).is_ok();
        current.get_or_insert_with(|| self.0.closing.child_token());
        is_taken
    }

    /// False if there is no job to stop.
    pub(super) fn cancel(&self) -> bool {
        self.0.current.lock().as_ref().inspect(|interrupt| interrupt.cancel()).is_some()
    }

    pub(super) fn interrupt(&self) -> CancellationToken {
        self.0.current.lock().clone().unwrap_or_default()
    }

    pub(super) fn finish(&self) {
        self.0.current.lock().take();
        *self.0.holdback.lock() = Holdback::default();
        self.send(Update::Idle);
        self.publish(json!({"type": "idle"}));
    }

    pub(super) fn send(&self, update: Update) {
        let _ = self.0.updates.send(update);
    }

    pub(super) fn complain(&self, text: String) {
        self.events().emit(Event::Notice { level: Level::Error, text });
    }

    /// `text` as it may be shown on one line.
    pub(super) fn label(&self, text: &str) -> String {
        self.0.secrets.mask(&plain(text)).replace(['\n', '\t'], " ")
    }

    /// The messages for websocket clients. Nothing is encoded before the first call.
    pub(super) fn subscribe(&self) -> broadcast::Receiver<String> {
        self.0.clients.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }

    pub(super) fn is_listening(&self) -> bool {
        self.0.clients.get().is_some()
    }

    pub(super) fn publish(&self, message: impl Serialize) {
        if let Some(clients) = self.0.clients.get().filter(|clients| clients.receiver_count() > 0) {
            let _ = clients.send(serde_json::to_string(&message).expect("a message is plain data"));
        }
    }

    fn relay(&self, record: Record) {
        for event in self.0.holdback.lock().release(record.event, &self.0.secrets) {
            let record = Record { event, ..record };
            self.publish(&record);
            self.send(Update::Event(record));
        }
    }
}

fn events_of(message: &Message) -> Vec<Event> {
    let call = |it: &Call| Event::ToolUse { id: it.id.clone(), name: it.name.clone(), input: it.replayable_input() };
    let result =
        |it: &CallResult| Event::ToolResult { id: it.id.clone(), output: it.text.clone(), is_error: it.is_error };
    match message {
        Message::User(prompt) => vec![Event::Prompt { text: prompt.text.clone() }],
        Message::Assistant(turn) => {
            [Event::Text { text: turn.text.clone() }].into_iter().chain(turn.calls.iter().map(call)).collect()
        }
        Message::Results(results) => results.iter().map(result).collect(),
    }
}

fn risk_name(risk: Risk) -> &'static str {
    match risk {
        Risk::Safe => "safe",
        Risk::Medium => "medium",
        Risk::High => "high",
        Risk::Destructive => "destructive",
    }
}
