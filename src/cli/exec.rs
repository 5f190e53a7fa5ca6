//! `aidd exec`: one turn of the built-in agent.

use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;
use std::time::Instant;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::conversation::{ConversationFlags, exit_code};
use super::run::on_signals;
use super::settings::{Settings, Span};
use super::{Error, exit};
use crate::backend::Cli;
use crate::config::{Home, Layers};
use crate::engine::{self, Engine, Store};
use crate::event::{Event, Events, Summary};
use crate::llm::{self, Model};
use crate::{files, ui};

#[derive(clap::Args)]
pub struct Exec {
    /// What to do; `-` reads it from stdin
    prompt: Option<String>,
    /// Print events as JSON lines instead of the answer
    #[arg(long)]
    json: bool,
    /// List this project's conversations, latest first
    #[arg(long, conflicts_with_all = ["prompt", "latest", "resume"])]
    list: bool,
    /// Stop once this many dollars are spent
    #[arg(long, env = "AIDD_MAX_COST", value_name = "DOLLARS")]
    max_cost: Option<f64>,
    /// Stop once this many tokens are used
    #[arg(long, env = "AIDD_MAX_TOKENS", value_name = "N")]
    max_tokens: Option<u64>,
    /// Stop after this long: seconds, or such as 90m
    #[arg(long, env = "AIDD_MAX_TIME", value_name = "TIME")]
    max_time: Option<Span>,
    #[command(flatten)]
    conversation: ConversationFlags,
}

impl Exec {
    pub async fn run(self) -> Result<u8, Error> {
        let started = Instant::now();
        let project = self.conversation.project()?;
        if self.list {
            return self.list(&Store::of(&project));
        }
        let text = self.text()?;
        if !self.json {
            self.conversation.offer_setup(&project).await?;
        }
        let home = Home::from_env()?;
        let layers = Layers::read(&home, &project).map_err(Error::usage)?;
        let Self { max_cost, max_tokens, max_time, .. } = self;
        let flags = Settings { cli: Some(Cli::Builtin), max_cost, max_tokens, max_time, ..Settings::default() };
        let (settings, warnings) = flags.over(&layers)?;

        let view = ui::exec::View::new(self.json, !self.conversation.engine.no_stream);
        let signalled = on_signals(&view.events())?;
        let stop = signalled.soft.child_token();
        let events = limited(&view.events(), &settings, &stop);
        warnings.into_iter().for_each(|warning| events.warn(warning));
        let opening = signalled.soft.run_until_cancelled(self.open(&home, &layers, &settings, &project, &events));
        let mut engine = opening.await.ok_or_else(|| Error::new(exit::TIMEOUT, "interrupted"))??;

        let id = engine.conversation().id().to_owned();
        events.emit(Event::RunStarted {
            run: id.clone(),
            project: project.display().to_string(),
            cli: "builtin".into(),
        });
        events.emit(Event::Prompt { text: text.clone() });
        let reply = engine.prompt(text.into(), &stop).await;
        let usage = engine.usage();
        signalled.hard.run_until_cancelled(engine.close()).await;

        let go_on = format!("go on with `aidd exec --resume {id}`");
        let (exit_code, reason) = match &reply {
            Ok(_) => (exit::OK, "Finished.".to_owned()),
            Err(engine::Error::Interrupted) if !signalled.soft.is_cancelled() => {
                events.warn(format!("Stopped at the limit; {go_on}."));
                (exit::OK, "Stopped at the limit.".to_owned())
            }
            Err(engine::Error::Interrupted) => (exit::TIMEOUT, format!("interrupted; {go_on}")),
            Err(engine::Error::Model(llm::Error::Limited { message, resets_at })) => {
                let when = resets_at.map_or("later".into(), |time| time.format("after %F %T UTC").to_string());
                (exit::USAGE_LIMIT, format!("{message}; {when}, {go_on}"))
            }
            Err(error) => (exit_code(error), error.to_string()),
        };
        if let Ok(reply) = &reply {
            view.answer(reply)?;
        }
        let seconds = started.elapsed().as_secs_f64();
        let summary =
            Summary { reason: reason.clone(), exit_code, iterations: 1, seconds, usage, ..Summary::default() };
        events.emit(Event::RunEnded(summary));
        if exit_code == exit::OK { Ok(exit_code) } else { Err(Error::new(exit_code, reason)) }
    }

    fn text(&self) -> Result<String, Error> {
        let text = match self.prompt.as_deref() {
            Some("-") => read_stdin()?,
            Some(text) => text.to_owned(),
            None if self.conversation.resumes() => "Go on.".into(),
            None if !io::stdin().is_terminal() => read_stdin()?,
            None => String::new(),
        };
        if text.trim().is_empty() {
            return Err(Error::usage(
                "the prompt is empty; run `aidd exec \"PROMPT\"`, or `aidd exec -` to read stdin",
            ));
        }
        Ok(text)
    }

    /// Writes nothing until every argument has been found good.
    async fn open(
        &self,
        home: &Home,
        layers: &Layers,
        settings: &Settings,
        project: &Path,
        events: &Events,
    ) -> Result<Engine, Error> {
        let (prepared, _) = self.conversation.prepare(home, layers, project, settings.model.as_deref(), events)?;
        if settings.max_cost.is_some() && !prepared.model.is_priced() {
            let (id, file) = (prepared.model.id(), home.config.join("prices.toml"));
            let remedy = format!("add it to {}, or use --max-tokens", file.display());
            return Err(Error::usage(format!("--max-cost needs the price of {id}; {remedy}")));
        }
        Ok(prepared.open().await?)
    }

    fn list(&self, store: &Store) -> Result<u8, Error> {
        let line = |listed: &engine::Listed| match self.json {
            true => format!("{}\n", serde_json::json!(listed)),
            false => anstream::adapter::strip_str(&format!("{}  {}\n", listed.id, listed.title)).to_string(),
        };
        let _ = io::stdout().write_all(String::from_iter(store.list().iter().map(line)).as_bytes());
        Ok(exit::OK)
    }
}

fn read_stdin() -> Result<String, Error> {
    let mut bytes = Vec::new();
    io::stdin().take(files::MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > files::MAX_FILE_BYTES {
        return Err(Error::usage(files::Error::TooLarge("the prompt".into())));
    }
    files::decode(Path::new("the prompt"), &bytes).map_err(Error::usage)
}

/// Cancels `stop` when a limit is reached.
fn limited(events: &Events, settings: &Settings, stop: &CancellationToken) -> Events {
    if let Some(Span(time)) = settings.max_time {
        let stop = stop.clone();
        tokio::spawn(tokio::time::sleep(time).map(move |()| stop.cancel()));
    }
    let (dollars, tokens) = (settings.max_cost.unwrap_or(f64::INFINITY), settings.max_tokens.unwrap_or(u64::MAX));
    let stop = stop.clone();
    events.tap(move |event| {
        if matches!(event, Event::Usage(used) if used.cost.dollars >= dollars || used.tokens.total() >= tokens) {
            stop.cancel();
        }
    })
}
