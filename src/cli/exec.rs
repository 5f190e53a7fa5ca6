//! `aidd exec`: one turn of the built-in agent.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Instant;

use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::conversation::ConversationFlags;
use super::settings::{Settings, Span};
use super::signals::cancel_on_signals;
use super::{Error, exit, metering};
use crate::config::{Home, Layers};
use crate::engine::{self, Engine, Store};
use crate::event::{Event, Events, Summary};
use crate::text::one_line;
use crate::ui::print;
use crate::{files, llm, ui};

#[derive(clap::Args)]
pub struct Exec {
    /// What to do; `-` reads it from stdin
    prompt: Option<String>,
    /// Add stdin to the prompt
    #[arg(value_name = "-", value_parser = ["-"], hide_possible_values = true)]
    stdin: Option<String>,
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
        let project = self.conversation.project.existing()?;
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
        let flags = Settings { max_cost, max_tokens, max_time, ..Settings::default() };
        let (settings, warnings) = flags.for_conversation(&layers)?;

        let view = ui::exec::View::new(self.json, !self.conversation.engine.no_stream);
        let signalled = cancel_on_signals(&view.events())?;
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
            Err(error) => (exit::of_turn(error), error.to_string()),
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
        let given = self.prompt.as_deref().or(self.conversation.resumes().then_some("Go on."));
        let text = match given {
            Some("-") => read_stdin()?,
            Some(text) if self.stdin.is_some() => format!("{text}\n\n{}", read_stdin()?),
            Some(text) => {
                // Reading unasked would hang on an idle pipe, and eat the lines of a `while read` loop.
                if may_have_input() {
                    print::warn("stdin is not read; put `-` after the prompt to add it, or use </dev/null");
                }
                text.to_owned()
            }
            None if io::stdin().is_terminal() => String::new(),
            None => read_stdin()?,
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
        metering::check_client(&prepared.model, settings, home)?;
        Ok(prepared.open().await?)
    }

    fn list(&self, store: &Store) -> Result<u8, Error> {
        let line = |listed: &engine::Listed| match self.json {
            true => format!("{}\n", serde_json::json!(listed)),
            false => format!("{}  {}\n", one_line(&listed.id), one_line(&listed.title)),
        };
        print::result(String::from_iter(store.list().iter().map(line)))?;
        Ok(exit::OK)
    }
}

fn read_stdin() -> Result<String, Error> {
    let name = Path::new("the prompt");
    files::read_all(name, io::stdin()).and_then(|bytes| files::decode(name, &bytes)).map_err(Error::usage)
}

/// Whether stdin is a pipe, a socket or a file with something in it, as opposed to a terminal or `/dev/null`.
fn may_have_input() -> bool {
    let found = io::stdin().as_fd().try_clone_to_owned().and_then(|stdin| File::from(stdin).metadata());
    found.is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_socket() || (it.is_file() && it.len() > 0))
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
