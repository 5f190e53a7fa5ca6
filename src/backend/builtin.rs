//! aidd's own agent, behind the same supervisor as the others.

use std::pin::pin;

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Backend, Control, Failure, Link, Task};
use crate::engine::{self, Engine, Parts, Store};
use crate::llm::Model;
use crate::tools::{self, Toolbox};

/// Finds the model that a task names, or says what is missing.
pub type Connect = Box<dyn Fn(Option<&str>) -> Result<Box<dyn Model>, String>>;

pub struct Builtin {
    pub connect: Connect,
    pub tools: tools::Options,
    pub store: Store,
    /// Gives the same text for every task, so that they share the provider's cache.
    pub system: Box<dyn Fn() -> String>,
    pub summary_system: String,
}

impl Backend for Builtin {
    fn name(&self) -> &'static str {
        "builtin"
    }

    fn command_line(&self, task: &Task) -> String {
        match (self.connect)(task.model.as_deref()) {
            Ok(model) => format!("the built-in agent, with {} from {}", model.id(), model.provider()),
            Err(problem) => format!("the built-in agent, but {problem}"),
        }
    }

    fn run<'a>(&'a self, task: &'a Task, link: Link) -> LocalBoxFuture<'a, Result<String, Failure>> {
        Box::pin(async move {
            let Link { events, pulse, mut control, family } = link;
            let model = (self.connect)(task.model.as_deref()).map_err(Failure::Permanent)?;
            let tools =
                tools::Options { workspace: task.dir.clone(), env: task.env.clone(), family, ..self.tools.clone() };
            let mut engine = Engine::new(Parts {
                model,
                conversation: self.store.create().map_err(engine::Error::from)?,
                toolbox: Some(Toolbox::open(tools, events.clone()).await),
                system: (self.system)(),
                summary_system: self.summary_system.clone(),
                events,
            })?;
            engine.on_progress(move || pulse.beat());
            let reply = converse(&mut engine, task.prompt.clone(), &mut control).await;
            engine.close().await;
            Ok(reply?)
        })
    }
}

/// A nudge breaks off the turn, and is the prompt of the next one.
async fn converse(
    engine: &mut Engine,
    mut prompt: String,
    control: &mut mpsc::Receiver<Control>,
) -> Result<String, engine::Error> {
    loop {
        let interrupt = CancellationToken::new();
        let mut turn = pin!(engine.prompt(prompt.into(), &interrupt));
        let order = tokio::select! {
            biased;
            reply = &mut turn => return reply,
            Some(order) = control.recv() => order,
        };
        interrupt.cancel();
        match (turn.await, order) {
            (Ok(_) | Err(engine::Error::Interrupted), Control::Nudge(text)) => prompt = text,
            (ending, _) => return ending,
        }
    }
}

impl From<engine::Error> for Failure {
    fn from(error: engine::Error) -> Self {
        match error {
            engine::Error::Model(error) => error.into(),
            engine::Error::CutOff => Self::Provider(error.to_string()),
            engine::Error::NoReply | engine::Error::Interrupted => Self::NoReply,
            engine::Error::Repeating(_) | engine::Error::Conversation(_) => {
                Self::Exited { code: 1, message: error.to_string() }
            }
        }
    }
}
