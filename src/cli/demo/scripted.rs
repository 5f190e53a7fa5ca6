//! The demo's stand-in for a model. It reads nothing, and replays `script.toml`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;
use serde_json::Value;

use crate::backend::Connect;
use crate::llm::{Answer, Call, Error, History, Model, Progress, Turn, Watch};

#[derive(Deserialize)]
struct Script {
    conversation: VecDeque<Conversation>,
}

#[derive(Deserialize)]
struct Conversation {
    turn: VecDeque<Line>,
}

#[derive(Deserialize)]
struct Line {
    #[serde(default)]
    say: String,
    #[serde(default)]
    call: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    tool: String,
    input: Value,
}

struct Scripted {
    script: Rc<RefCell<Script>>,
    /// Taken from the script at the first request.
    conversation: Option<Conversation>,
}

pub fn connect() -> Connect {
    let script = Rc::new(RefCell::new(toml::from_str(include_str!("script.toml")).expect("the script is valid")));
    Box::new(move |_| Ok(Box::new(Scripted { script: Rc::clone(&script), conversation: None })))
}

impl Scripted {
    fn next_turn(&mut self, serial: usize) -> Option<Turn> {
        if self.conversation.is_none() {
            self.conversation = self.script.borrow_mut().conversation.pop_front();
        }
        let line = self.conversation.as_mut()?.turn.pop_front()?;
        let call = |(index, step): (usize, Step)| Call {
            id: format!("call_{serial}_{index}"),
            name: step.tool,
            arguments: step.input.to_string(),
        };
        Some(Turn { text: line.say, calls: line.call.into_iter().enumerate().map(call).collect(), ..Turn::default() })
    }
}

impl Model for Scripted {
    fn provider(&self) -> &str {
        "demo"
    }

    fn id(&self) -> &str {
        "scripted"
    }

    fn context_window(&self) -> Option<u64> {
        None
    }

    fn answer<'a>(&'a mut self, history: &'a History, watch: Watch<'a>) -> LocalBoxFuture<'a, Result<Answer, Error>> {
        Box::pin(async move {
            let ended = || Error::Permanent("the demo's script has run out, so a step went wrong above".into());
            let turn = self.next_turn(history.messages().len()).ok_or_else(ended)?;
            watch(Progress::Writing);
            watch(Progress::Spent(Default::default()));
            Ok(Answer { turn, ..Answer::default() })
        })
    }
}
