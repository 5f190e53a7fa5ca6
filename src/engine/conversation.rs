//! A conversation and its file. Each change is one appended line, so a kill costs at most the line being written.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::store::{Error, bring_back};
use crate::files::failed;
use crate::llm::{CallResult, History, Message, Model, Prompt, Tool, Turn};

const LONGEST_LINE: u64 = 256 << 20;

const LOST: &str = "aidd ended before this call's result was saved. It may have run in part or in full.";

const NO_IMAGE: &str = "[The provider rejected the request with this image, so it was removed. It may be too large.]";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Start {
        system: String,
        tools: Vec<Tool>,
    },
    /// The tools on offer have changed.
    Tools(Vec<Tool>),
    /// Begins a turn.
    Prompt {
        provider: String,
        model: String,
        prompt: Prompt,
    },
    Answer {
        turn: Turn,
        context: u64,
    },
    Message(Message),
    /// The last turn is dropped.
    TakeBack,
    /// Every image so far is dropped.
    DropImages,
    /// These replace every message: a summary, and the user's latest prompt unless that was the first.
    Restart(Vec<Prompt>),
}

/// The default one is kept in memory only.
#[derive(Default)]
pub struct Conversation {
    id: String,
    file: Option<(PathBuf, File)>,
    has_begun: bool,
    history: History,
    /// The provider and model of the last turn.
    model: Option<(String, String)>,
    /// What the user said at the start of each turn.
    prompts: Vec<String>,
    /// Where the last turn starts in the history.
    turn_start: usize,
    turn_was_answered: bool,
    /// The provider's last count of the tokens, and the estimate at that moment.
    counted: (u64, u64),
}

impl Conversation {
    /// What `file` holds so far. Later changes are appended to it.
    pub(super) fn read(id: String, path: PathBuf, file: File) -> Result<Self, Error> {
        let mut conversation = Self { id, ..Self::default() };
        conversation.replay(&file, &path)?;
        Ok(Self { file: Some((path, file)), ..conversation })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// The provider and model of the last turn.
    pub fn model(&self) -> Option<(&str, &str)> {
        self.model.as_ref().map(|(provider, model)| (provider.as_str(), model.as_str()))
    }

    /// About how many tokens the next request will hold.
    pub fn tokens(&self) -> u64 {
        self.counted.0.saturating_add(self.history.estimated_tokens().saturating_sub(self.counted.1))
    }

    /// Deletes its file if nothing was ever asked, so that it is not the latest one to go on with.
    pub(super) fn discard_if_unused(&self) {
        if let (None, Some((path, _))) = (&self.model, &self.file) {
            let _ = fs::remove_file(path);
        }
    }

    /// How often the model has answered since the start or the last compaction.
    pub(super) fn answers(&self) -> usize {
        self.history.messages().iter().filter(|message| matches!(message, Message::Assistant(_))).count()
    }

    /// The user's first prompt, and the latest if that is another.
    pub(super) fn prompts(&self) -> (&str, Option<&str>) {
        let mut prompts = self.prompts.iter().map(String::as_str);
        (prompts.next().unwrap_or_default(), prompts.next_back())
    }

    /// A conversation that has begun keeps its system prompt.
    pub(super) fn begin(&mut self, system: String, tools: Vec<Tool>) -> Result<(), Error> {
        match self.has_begun {
            false => self.record(Entry::Start { system, tools }),
            true if tools != self.history.tools() => self.record(Entry::Tools(tools)),
            true => Ok(()),
        }
    }

    pub(super) fn prompt(&mut self, prompt: Prompt, model: &dyn Model) -> Result<(), Error> {
        if let Some(Message::Assistant(Turn { calls, .. })) = self.history.messages().last()
            && !calls.is_empty()
        {
            let lost = |id| CallResult { id, text: LOST.into(), images: Vec::new(), is_error: true };
            self.push(Message::Results(calls.iter().map(|call| lost(call.id.clone())).collect()))?;
        }
        self.record(Entry::Prompt { provider: model.provider().into(), model: model.id().into(), prompt })
    }

    pub(super) fn answered(&mut self, turn: Turn, context: u64) -> Result<(), Error> {
        self.record(Entry::Answer { turn, context })
    }

    pub(super) fn push(&mut self, message: Message) -> Result<(), Error> {
        self.record(Entry::Message(message))
    }

    pub(super) fn take_back_turn(&mut self) -> Result<(), Error> {
        self.record(Entry::TakeBack)
    }

    pub(super) fn turn_was_answered(&self) -> bool {
        self.turn_was_answered
    }

    pub(super) fn drop_images(&mut self) -> Result<(), Error> {
        self.record(Entry::DropImages)
    }

    pub(super) fn restart(&mut self, from: Vec<Prompt>) -> Result<(), Error> {
        self.record(Entry::Restart(from))
    }

    fn record(&mut self, entry: Entry) -> Result<(), Error> {
        if let Some((path, file)) = &mut self.file {
            if file.metadata().is_ok_and(|open| open.nlink() == 0)
                && let Ok(again) = bring_back(path, file)
            {
                *file = again;
            }
            let mut line = serde_json::to_vec(&entry).expect("an entry is plain data");
            line.push(b'\n');
            file.write_all(&line).map_err(failed("write", path))?;
        }
        self.apply(entry);
        Ok(())
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Start { system, tools } => (self.history, self.has_begun) = (History::new(system, tools), true),
            Entry::Tools(tools) => self.history.replace_tools(tools),
            Entry::Prompt { provider, model, prompt } => {
                (self.model, self.turn_start) = (Some((provider, model)), self.history.messages().len());
                self.turn_was_answered = false;
                self.prompts.push(prompt.text.clone());
                self.history.push(Message::User(prompt));
            }
            Entry::Answer { turn, context } => {
                self.turn_was_answered = true;
                self.history.push(Message::Assistant(turn));
                self.counted = (context, self.history.estimated_tokens());
            }
            Entry::Message(message) => self.history.push(message),
            Entry::DropImages => self.history.drop_images(NO_IMAGE),
            Entry::TakeBack => {
                self.prompts.pop();
                self.history.truncate(self.turn_start);
                self.counted = (0, 0);
            }
            Entry::Restart(prompts) => {
                (self.counted, self.turn_start) = ((0, 0), prompts.len().saturating_sub(1));
                self.history.truncate(0);
                prompts.into_iter().for_each(|prompt| self.history.push(Message::User(prompt)));
            }
        }
    }

    /// Applies every whole line, and cuts off one that a kill left unfinished.
    fn replay(&mut self, file: &File, path: &Path) -> Result<(), Error> {
        let (mut reader, mut line, mut length) = (BufReader::new(file), Vec::new(), 0);
        for number in 1.. {
            line.clear();
            let read = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line).map_err(failed("read", path))?;
            if !line.ends_with(b"\n") && (read as u64) < LONGEST_LINE {
                break;
            }
            self.apply(serde_json::from_slice(&line).map_err(|_| Error::Damaged { path: path.into(), line: number })?);
            length += read as u64;
        }
        if !line.is_empty() {
            file.set_len(length).map_err(failed("repair", path))?;
        }
        Ok(())
    }
}

/// The first prompt in a conversation's file, without reading the rest.
pub(super) fn first_prompt(path: &Path) -> Option<String> {
    let line = BufReader::new(File::open(path).ok()?.take(LONGEST_LINE)).lines().nth(1)?.ok()?;
    let Entry::Prompt { prompt, .. } = serde_json::from_str(&line).ok()? else { return None };
    Some(prompt.text)
}
