//! A conversation and its file. Each change is one appended line, so a kill costs at most the line being written.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use chrono::Utc;
use serde::{Deserialize, Serialize};

use crate::files::{self, failed};
use crate::layout::CONVERSATIONS;
use crate::llm::{CallResult, History, Message, Model, Prompt, Tool, Turn};
use crate::text::headline;

const LONGEST_LINE: u64 = 256 << 20;

const LOST: &str = "aidd ended before this call's result was saved. It may have run in part or in full.";

const NO_IMAGE: &str = "[The provider rejected the request with this image, so it was removed. It may be too large.]";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] files::Error),
    #[error("there is no conversation to continue in {}", .0.display())]
    NoneYet(PathBuf),
    #[error("there is no conversation `{0}`; `aidd exec --list` shows those of this project")]
    Unknown(String),
    #[error("conversation {0} is open in another aidd; wait for it, or start a new one")]
    InUse(String),
    #[error("line {line} of {} is damaged; remove it and the lines after it, or start a new conversation", path.display())]
    Damaged { path: PathBuf, line: usize },
}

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

/// The conversations of one project.
pub struct Store {
    folder: PathBuf,
}

#[derive(Debug, Serialize)]
pub struct Listed {
    pub id: String,
    /// The start of its first prompt.
    pub title: String,
}

impl Store {
    pub fn of(project: &Path) -> Self {
        Self::at(project.join(CONVERSATIONS))
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn create(&self) -> Result<Conversation, Error> {
        let id = format!("{}-{:06x}", Utc::now().format("%Y%m%d-%H%M%S"), fastrand::u32(..1 << 24));
        let file = self.create_file(&format!("{id}.jsonl"))?;
        self.hold(id, file)
    }

    /// A new file beside the conversations: private to the user, and ignored by git.
    pub fn create_file(&self, name: &str) -> Result<File, files::Error> {
        let (path, ignore) = (self.folder.join(name), self.folder.join(".gitignore"));
        if !ignore.exists() {
            files::write_atomic(&ignore, "*\n")?;
        }
        OpenOptions::new()
            .read(true)
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)
            .map_err(failed("create", &path))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The conversation that changed last.
    pub fn latest(&self) -> Result<Conversation, Error> {
        self.open(self.ids().first().ok_or_else(|| Error::NoneYet(self.folder.clone()))?)
    }

    pub fn open(&self, id: &str) -> Result<Conversation, Error> {
        let path = self.path(id);
        if id.contains('/') || !path.symlink_metadata().is_ok_and(|file| file.is_file()) {
            return Err(Error::Unknown(id.into()));
        }
        let file = OpenOptions::new().read(true).append(true).open(&path).map_err(failed("open", &path))?;
        let reader = BufReader::new(file.try_clone().map_err(failed("open", &path))?);
        let mut conversation = self.hold(id.into(), file)?;
        conversation.replay(reader, &path)?;
        Ok(conversation)
    }

    /// Latest first.
    pub fn list(&self) -> Vec<Listed> {
        let title = |id: &str| {
            let line = BufReader::new(File::open(self.path(id)).ok()?.take(LONGEST_LINE)).lines().nth(1)?.ok()?;
            let Entry::Prompt { prompt, .. } = serde_json::from_str(&line).ok()? else { return None };
            Some(headline(&prompt.text, 72))
        };
        self.ids().into_iter().map(|id| Listed { title: title(&id).unwrap_or_default(), id }).collect()
    }

    fn ids(&self) -> Vec<String> {
        let dated = |entry: fs::DirEntry| -> Option<(SystemTime, String)> {
            let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
            Some((entry.metadata().ok().filter(|file| file.is_file())?.modified().ok()?, id))
        };
        let mut all = Vec::from_iter(fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(dated));
        all.sort_unstable();
        all.into_iter().rev().map(|(_, id)| id).collect()
    }

    pub fn path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.jsonl"))
    }

    fn hold(&self, id: String, file: File) -> Result<Conversation, Error> {
        // A file system without locks still gets its conversation.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::InUse(id));
        }
        Ok(Conversation { file: Some((self.path(&id), file)), id, ..Conversation::default() })
    }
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
    fn replay(&mut self, mut reader: BufReader<File>, path: &Path) -> Result<(), Error> {
        let (mut line, mut length) = (Vec::new(), 0);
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
            reader.get_ref().set_len(length).map_err(failed("repair", path))?;
        }
        Ok(())
    }
}

/// Saves again an open conversation that has been deleted, as by `git clean -x`.
fn bring_back(path: &Path, mut deleted: &File) -> Result<File, files::Error> {
    let store = Store::at(path.parent().unwrap_or(path).to_owned());
    let mut file = store.create_file(&path.file_name().unwrap_or_default().to_string_lossy())?;
    let _ = file.try_lock();
    deleted.rewind().and_then(|()| std::io::copy(&mut deleted, &mut file)).map_err(failed("write", path))?;
    Ok(file)
}
