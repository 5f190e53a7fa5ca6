//! `aidd chat`: the built-in agent, in conversation.

mod topic;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use futures_util::future::LocalBoxFuture;
use serde::Deserialize;

use super::conversation::ConversationFlags;
use super::engine::{Models, sections};
use super::settings::Settings;
use super::signals::Termination;
use super::{Error, exit};
use crate::config::output::{is_dumb_terminal, wants_no_colour};
use crate::config::secrets::Secrets;
use crate::config::{Home, Layers};
use crate::llm::Model;
use crate::llm::catalog::Catalog;
use crate::policy::Mode;
use crate::prompt::templates::Templates;
use crate::ui::chat::{self, Ends, Link, Outcome, Setting, Theme, View};
use crate::ui::{print, render};

#[derive(clap::Args)]
pub struct Chat {
    /// The first message
    prompt: Option<String>,
    /// Be interviewed, and have a spec written
    #[arg(long, conflicts_with_all = ["feature", "latest", "resume", "no_tools"])]
    plan: bool,
    /// With --plan: the spec's file in the project
    #[arg(long, value_name = "FILE", default_value = "spec.md", requires = "plan")]
    spec: PathBuf,
    /// Open with this feature, its saved work and its last failure
    #[arg(long, value_name = "ID", conflicts_with_all = ["latest", "resume"])]
    feature: Option<String>,
    /// Plain lines in place of the full screen
    #[arg(long)]
    simple: bool,
    /// Let other programs prompt, watch and cancel through a websocket on this machine
    #[arg(long)]
    listen: bool,
    #[command(flatten)]
    preferences: Preferences,
    #[command(flatten)]
    conversation: ConversationFlags,
}

/// A field's name is its key in the user's `config.toml`. A project has no say.
#[derive(clap::Args, Deserialize)]
struct Preferences {
    /// Which calls wait for your approval [default: balanced]
    #[arg(long, env = "AIDD_APPROVAL", value_name = "MODE", ignore_case = true)]
    approval: Option<Approval>,
    /// The colours [default: neon]
    #[arg(long, env = "AIDD_THEME", ignore_case = true)]
    theme: Option<Theme>,
}

#[derive(Clone, Copy, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Approval {
    /// Every call asks
    Paranoid,
    /// Reads run, and changes ask
    Balanced,
    /// Each tool asks once; destructive commands always do
    Trusting,
}

impl Chat {
    pub async fn run(self) -> Result<u8, Error> {
        let (project, home) = (self.conversation.project.existing()?, Home::from_env()?);
        self.conversation.offer_setup(&project).await?;
        let layers = Layers::read(&home, &project).map_err(Error::usage)?;
        let (settings, warnings) = Settings::default().for_conversation(&layers)?;
        let configured: Preferences = layers.user.parse().map_err(Error::usage)?;

        let templates = Templates::new(&home.config);
        let topic = match &self.feature {
            Some(id) => topic::feature(&templates, &project, id).await?,
            None if self.plan => topic::plan(&templates, &project, &self.spec)?,
            None => topic::Topic::default(),
        };

        let mut ends = Ends::new(Secrets::from_env());
        let (link, events) = (ends.link.clone(), ends.link.events());
        warnings.into_iter().for_each(|warning| events.warn(warning));
        let (mut prepared, models) =
            self.conversation.prepare(&home, &layers, &project, settings.model.as_deref(), &events)?;
        prepared.resumed.iter().for_each(|conversation| ends.recall(conversation.history()));
        prepared.role = match self.plan {
            true => topic.instructions,
            false => sections([prepared.role, templates.render("chat/system", &())?, topic.instructions]),
        };
        if let Some(tools) = &mut prepared.tools {
            tools.approvals = Some(link.approvals());
            tools.mode = match (tools.mode, self.preferences.approval.or(configured.approval)) {
                (Mode::Balanced, Some(Approval::Paranoid)) => Mode::Paranoid,
                (Mode::Balanced, Some(Approval::Trusting)) => Mode::Trusting,
                (by_flags, _) => by_flags,
            };
        }

        let is_typed = io::stdin().is_terminal();
        if is_typed {
            events.info(format!("aidd {} · /help lists the commands and keys", env!("CARGO_PKG_VERSION")));
        }
        if self.listen {
            events.info(format!("Listening at\n{}", chat::listen(&link).await?));
        }
        topic.opening.into_iter().for_each(|text| events.info(text));

        let theme = self.preferences.theme.or(configured.theme).or(wants_no_colour().then_some(Theme::Mono));
        let has_screen = !self.simple && is_typed && io::stdout().is_terminal() && !is_dumb_terminal();
        let view = if has_screen { View::Screen(theme.unwrap_or_default()) } else { View::Lines };
        let skills = prepared.tools.as_ref().map(|tools| tools.skills.clone());
        let setting = Setting { project, home: home.user, models: Box::new(models), skills, awaited: topic.awaited };
        let signalled = close_on_signals(link)?;
        let Outcome { saved, usage, failure } = chat::run(ends, view, setting, prepared.open(), self.prompt).await?;

        if let Some(id) = saved {
            let used = if usage.tokens.total() > 0 { format!("{}\n", render::usage(&usage)) } else { String::new() };
            print::tell(&format!("\n{used}Go on with: aidd chat --resume {id}"));
        }
        // A person has seen what failed, but a script needs to be told.
        let failure = failure.filter(|_| !is_typed).map_or(exit::OK, |error| exit::of_turn(&error));
        Ok(if signalled.is_finished() { exit::TIMEOUT } else { failure })
    }
}

/// The task ends with the first signal. The view handles Ctrl-C.
fn close_on_signals(link: Link) -> io::Result<tokio::task::JoinHandle<()>> {
    let mut termination = Termination::listen()?;
    Ok(tokio::spawn(async move {
        termination.next().await;
        link.close();
    }))
}

impl chat::Models for Models {
    fn connect(&self, provider: &str, model: Option<&str>) -> Result<Box<dyn Model>, String> {
        Ok(Box::new(self.of(provider).connect(model).map_err(|error| error.message)?))
    }

    fn list<'a>(&'a self, provider: &'a str) -> LocalBoxFuture<'a, Result<Catalog, String>> {
        Box::pin(async { self.of(provider).catalog(None).await.map_err(|error| error.message) })
    }
}
