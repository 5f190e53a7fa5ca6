//! Holds the engine, and carries out one job at a time.

use std::mem::take;
use std::path::PathBuf;

use indicatif::HumanCount;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::commands::Job;
use super::link::{Jobs, Update};
use super::{Link, Models, Offer, Status, image};
use crate::engine::{self, Engine, Store};
use crate::event::{Event, Events, Usage};
use crate::files::{self, Stamp};
use crate::git::Git;
use crate::llm::catalog::{self, Catalog};
use crate::llm::{Image, Prompt};
use crate::tools::skills::Skills;
use crate::ui::render;
use crate::ui::words::price;

const MOST_IMAGES: usize = 20;

pub struct Setting {
    pub project: PathBuf,
    /// The user's home directory.
    pub home: PathBuf,
    pub models: Box<dyn Models>,
    pub skills: Option<Skills>,
    /// A file, and what to say after each turn that wrote it.
    pub awaited: Option<(PathBuf, String)>,
}

#[derive(Default)]
pub struct Outcome {
    /// The conversation's id, if there is anything to go on with.
    pub saved: Option<String>,
    pub usage: Usage,
    /// Why the last turn failed, if it did.
    pub failure: Option<engine::Error>,
}

struct Session<'a> {
    link: &'a Link,
    events: Events,
    engine: Engine,
    setting: Setting,
    /// For the next prompt.
    images: Vec<Image>,
    failure: Option<engine::Error>,
}

pub(super) async fn run(
    link: &Link,
    mut jobs: Jobs,
    setting: Setting,
    opening: impl Future<Output = Result<Engine, engine::Error>>,
) -> Result<Outcome, engine::Error> {
    let Some(engine) = link.interrupt().run_until_cancelled(opening).await else { return Ok(Outcome::default()) };
    let mut session = Session { link, events: link.events(), engine: engine?, setting, images: vec![], failure: None };
    loop {
        session.show_status().await;
        link.finish();
        let job = tokio::select! {
            Some(job) = jobs.recv() => job,
            () = link.closed() => break,
        };
        session.perform(job, &link.interrupt()).await.unwrap_or_else(|complaint| link.complain(complaint));
    }
    let Session { engine, failure, .. } = session;
    let conversation = engine.conversation();
    let saved = Some(conversation.id().to_owned()).filter(|id| !id.is_empty() && conversation.model().is_some());
    let outcome = Outcome { saved, usage: engine.usage(), failure };
    engine.close().await;
    Ok(outcome)
}

impl Session<'_> {
    async fn perform(&mut self, job: Job, interrupt: &CancellationToken) -> Result<(), String> {
        let provider = self.engine.model().provider().to_owned();
        let said = match job {
            Job::Prompt(text) => return self.turn(text, interrupt).await,
            Job::Model(None) | Job::Provider(None) => self.model(),
            Job::Model(Some(id)) => self.switch(&provider, Some(&id))?,
            Job::Provider(Some(words)) => match words.split_once(' ') {
                Some((provider, model)) => self.switch(provider, Some(model.trim()))?,
                None => self.switch(&words, None)?,
            },
            Job::Models => return self.offer(&provider, interrupt).await,
            Job::Compact if self.engine.conversation().history().messages().len() < 2 => {
                "There is nothing to compact.".into()
            }
            Job::Compact => {
                self.engine.compact(interrupt).await.map_err(|error| error.to_string())?;
                format!("Compacted to about {} tokens.", HumanCount(self.engine.conversation().tokens()))
            }
            Job::Image(_) if self.images.len() >= MOST_IMAGES => {
                return Err(format!("a message takes at most {MOST_IMAGES} images"));
            }
            Job::Image(source) => {
                let loading = image::load(&source, &self.setting.project, &self.setting.home);
                self.images.push(unless_stopped(interrupt, loading).await?);
                format!("{source} goes with your next message.")
            }
            Job::Session => self.whereabouts(),
            Job::Usage => self.usage(),
            Job::Skills => match &self.setting.skills {
                Some(skills) => {
                    Vec::from_iter(skills.list().map(|(name, about)| format!("{name}: {about}"))).join("\n")
                }
                None => "A conversation without tools has no skills.".into(),
            },
        };
        self.events.info(said);
        Ok(())
    }

    async fn turn(&mut self, text: String, interrupt: &CancellationToken) -> Result<(), String> {
        let before = self.awaited();
        self.events.emit(Event::Prompt { text: text.clone() });
        self.failure = self.engine.prompt(Prompt { text, images: take(&mut self.images) }, interrupt).await.err();
        let outcome = match &self.failure {
            None => "finished",
            Some(engine::Error::Interrupted) => {
                self.events.warn("Stopped.");
                "cancelled"
            }
            Some(error) => {
                self.link.complain(error.to_string());
                "failed"
            }
        };
        if let Some((_, news)) = &self.setting.awaited
            && self.awaited().is_some_and(|now| Some(now) != before)
        {
            self.events.info(news);
        }
        self.link.publish(json!({"type": "turn_ended", "outcome": outcome}));
        Ok(())
    }

    async fn offer(&self, provider: &str, interrupt: &CancellationToken) -> Result<(), String> {
        let Catalog { models, problem, .. } = unless_stopped(interrupt, self.setting.models.list(provider)).await?;
        if models.is_empty() {
            return Err(problem.unwrap_or_else(|| format!("{provider} lists no models; name one with /model ID")));
        }
        problem.into_iter().for_each(|problem| self.events.warn(format!("This is aidd's own list, because {problem}")));
        let offer = |model: &catalog::Offer| {
            let prices = model.input.map(price).zip(model.output.map(price));
            let prices = prices.map(|(input, output)| format!("{input} in, {output} out per million"));
            let about = Vec::from_iter(model.tiers.iter().copied().chain(prices.as_deref())).join(" · ");
            Offer { id: self.link.label(&model.id), about }
        };
        self.link.send(Update::Offers(models.iter().map(offer).collect()));
        Ok(())
    }

    fn awaited(&self) -> Stamp {
        files::stamp(&self.setting.awaited.as_ref()?.0)
    }

    fn switch(&mut self, provider: &str, model: Option<&str>) -> Result<String, String> {
        self.engine.switch(self.setting.models.connect(provider, model)?);
        Ok(self.model())
    }

    fn model(&self) -> String {
        format!("The model is {}, from {}.", self.engine.model().id(), self.engine.model().provider())
    }

    fn whereabouts(&self) -> String {
        match self.engine.conversation().id() {
            "" => "This conversation is not being saved.".into(),
            id => {
                let file = Store::of(&self.setting.project).path(id);
                format!(
                    "Conversation {id} is saved in {}\nGo on with it later: aidd chat --resume {id}",
                    file.display()
                )
            }
        }
    }

    fn usage(&self) -> String {
        let window = self.engine.model().context_window().map(|tokens| format!(" of {}", HumanCount(tokens)));
        let (used, held) = (render::usage(&self.engine.usage()), HumanCount(self.engine.conversation().tokens()));
        format!("Since this chat opened: {used}\nContext: about {held}{} tokens", window.unwrap_or_default())
    }

    async fn show_status(&self) {
        let Setting { project, home, .. } = &self.setting;
        let branch = Git::new(project).ask(&["branch", "--show-current"]).await.ok().flatten();
        let directory = match project.strip_prefix(home) {
            Ok(inner) => format!("~/{}", inner.display()).trim_end_matches('/').into(),
            Err(_) => project.display().to_string(),
        };
        let model = self.engine.model();
        let [provider, model, directory, branch] =
            [model.provider(), model.id(), &directory, &branch.unwrap_or_default()].map(|it| self.link.label(it));
        self.link.send(Update::Status(Status { provider, model, directory, branch }));
    }
}

async fn unless_stopped<T>(
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    stop.run_until_cancelled(work).await.unwrap_or_else(|| Err(engine::Error::Interrupted.to_string()))
}
