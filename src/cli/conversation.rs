//! What `aidd exec` and `aidd chat` share: the flags of a conversation, and the engine that they make.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::engine::{EngineFlags, Models, prompt, sections};
use super::project::ProjectFlag;
use super::settings::Settings;
use super::{Error, auth};
use crate::backend::Cli;
use crate::config::{Home, Layers};
use crate::engine::{self, Conversation, Engine, Parts, Store};
use crate::event::Events;
use crate::layout::NOTES;
use crate::llm::Client;
use crate::text::tail;
use crate::tools::{self, GitGuard, Toolbox};

const LONGEST_NOTES: usize = 8000;

#[derive(clap::Args)]
#[command(mut_arg("project_dir", |argument| argument.visible_alias("root")))]
pub struct ConversationFlags {
    #[command(flatten)]
    pub project: ProjectFlag,
    /// A model's id, or small, mid or big [default: mid]
    #[arg(long, env = "AIDD_MODEL")]
    model: Option<String>,
    /// Go on with this project's latest conversation
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    latest: bool,
    /// Go on with this conversation
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Offer the model no tools
    #[arg(long)]
    pub no_tools: bool,
    #[command(flatten)]
    pub engine: EngineFlags,
}

/// An engine that has not opened: every argument has been found good, and nothing has been written or started.
pub struct Prepared {
    pub model: Client,
    pub tools: Option<tools::Options>,
    /// The start of the system prompt. The project's context follows it.
    pub role: String,
    context: String,
    summary_system: String,
    store: Store,
    state: PathBuf,
    pub resumed: Option<Conversation>,
    events: Events,
}

impl ConversationFlags {
    pub fn resumes(&self) -> bool {
        self.latest || self.resume.is_some()
    }

    /// See [`auth::offer`].
    pub async fn offer_setup(&self, project: &Path) -> Result<(), Error> {
        let flags = Settings { cli: Some(Cli::Builtin), model: self.model.clone(), ..Settings::default() };
        auth::offer(&flags, &self.engine, project).await
    }

    /// `usual_model` is the one from the config files.
    pub fn prepare(
        &self,
        home: &Home,
        layers: &Layers,
        project: &Path,
        usual_model: Option<&str>,
        events: &Events,
    ) -> Result<(Prepared, Models), Error> {
        let models = self.engine.models(home, layers, project, events)?;
        let store = Store::of(project);
        let resumed = self.resumed(&store).map_err(Error::usage)?;
        // A file in the project may choose the model, but never the server.
        let last = resumed.as_ref().and_then(Conversation::model);
        let last = last.filter(|(provider, model)| models.provider(Some(model)).is_some_and(|now| now == *provider));
        let prepared = Prepared {
            model: models.connect(self.model.as_deref().or(last.map(|(_, model)| model)).or(usual_model))?,
            tools: (!self.no_tools).then(|| self.engine.tools.options(layers, home, project, events)).transpose()?,
            role: prompt(home, if self.no_tools { "chat" } else { "system" })?,
            context: self.context(home, project, events),
            summary_system: prompt(home, "summary")?,
            store,
            state: home.state.clone(),
            resumed,
            events: events.clone(),
        };
        Ok((prepared, models))
    }

    fn resumed(&self, store: &Store) -> Result<Option<Conversation>, engine::StoreError> {
        match &self.resume {
            Some(id) => store.open(id).map(Some),
            None => self.latest.then(|| store.latest()).transpose(),
        }
    }

    /// The context files, and the end of the project's notes. In the loop, those are part of the prompt.
    fn context(&self, home: &Home, project: &Path, events: &Events) -> String {
        let own = self.engine.tools.project_files(home, project, events);
        let files = self.engine.tools.context_in(own.as_ref(), home, events);
        let notes = own.and_then(|own| own.text(NOTES).inspect_err(|e| events.warn(e.to_string())).ok()?);
        let heading =
            "# Notes from earlier conversations\n\nFrom .aidd/notes.md. Add there what later ones should know.";
        let notes = notes.map(|notes| format!("{heading}\n\n{}", tail(&notes, LONGEST_NOTES)));
        sections([files, notes.unwrap_or_default()])
    }
}

impl Prepared {
    pub async fn open(self) -> Result<Engine, engine::Error> {
        let Self { model, tools, role, context, summary_system, store, state, resumed, events } = self;
        let toolbox = match tools {
            Some(mut tools) => {
                if tools.confinement.is_enforced() {
                    tools.git_guard = GitGuard::find(&tools.workspace, &state, &events).await.map(Arc::new);
                }
                Some(Toolbox::open(tools, events.clone()).await)
            }
            None => None,
        };
        let conversation = resumed.map_or_else(|| store.create(), Ok).unwrap_or_else(|error| {
            events.warn(format!("This conversation will not be saved: {error}"));
            Conversation::default()
        });
        let system = sections([role, context]);
        Engine::new(Parts { model: Box::new(model), toolbox, conversation, system, summary_system, events })
    }
}
