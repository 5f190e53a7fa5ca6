//! `aidd` without a subcommand: the loop, and the flags that look at a project or speak to its run.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::agents::Hiring;
use super::engine::EngineFlags;
use super::settings::{Settings, Span};
use super::{Error, auth, backlog, exit, logs};
use crate::backend::{Cli, Ending, Failure, Timeouts};
use crate::backlog::Filter;
use crate::config::environment::{PushSecrets, withhold_push_secrets};
use crate::config::secrets::Secrets;
use crate::config::{Home, Layers};
use crate::driver::control::{self, Message};
use crate::driver::{self, Agents, End, Limits, Options, Push, Request};
use crate::event::{Event, Events, Summary};
use crate::files::real_path;
use crate::layout::ITERATIONS;
use crate::process::Cancel;
use crate::ui;
use crate::ui::notify::Notifier;
use crate::workspace::shared::Shared;

#[derive(clap::Args, Default)]
#[command(group(clap::ArgGroup::new("job").multiple(false)))]
pub struct Loop {
    /// The project; a new one is created [default: .]
    #[arg(long, value_name = "DIR")]
    pub project_dir: Option<PathBuf>,
    /// What to build. A new project needs one; a changed one is planned again
    #[arg(long, value_name = "FILE")]
    pub spec: Option<PathBuf>,
    /// Do this one piece of work instead of the backlog
    #[arg(long, value_name = "TEXT", group = "job", conflicts_with_all = ["spec", "feature", "filter_by"])]
    pub prompt: Option<String>,
    /// Work on the open items of todo.md instead of the features
    #[arg(long, group = "job", conflicts_with_all = ["feature", "filter_by"])]
    pub todo: bool,
    /// Change nothing, and file findings as features: security, performance, tests, code-quality, or your own
    #[arg(long, value_name = "NAME", value_delimiter = ',', group = "job")]
    #[arg(conflicts_with_all = ["spec", "feature", "filter_by"])]
    pub audit: Vec<String>,
    /// Run every audit
    #[arg(long, group = "job", conflicts_with_all = ["spec", "feature", "filter_by"])]
    pub audit_all: bool,
    /// Only this feature
    #[arg(long, value_name = "ID")]
    pub feature: Option<String>,
    /// Only features whose FIELD has the value of --filter
    #[arg(long, value_name = "FIELD", requires = "filter")]
    pub filter_by: Option<String>,
    /// See --filter-by
    #[arg(long, value_name = "VALUE", requires = "filter_by")]
    pub filter: Option<String>,
    /// Reopen a blocked feature, or `all`, and run
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub retry: Vec<String>,
    /// Accept a feature that waits for approval, or `all`, and run
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub approve: Vec<String>,

    /// Show the backlog's progress
    #[arg(long, visible_alias = "status", group = "job", help_heading = "Without an agent")]
    pub feature_list: bool,
    /// With --feature-list: follow a run until it ends
    #[arg(long, requires = "feature_list", help_heading = "Without an agent")]
    pub watch: bool,
    /// Look for faults in the feature files
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub check_features: bool,
    /// Run the checks and every finished feature's verify, and reopen the features that fail
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub validate: bool,
    /// Sync the features with .automaker, both ways
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub sync: bool,
    /// Show the next step, its command and its prompt, and write nothing
    #[arg(long, conflicts_with_all = ["sync", "stop", "nudge", "retry", "approve"], help_heading = "Without an agent")]
    pub dry_run: bool,
    /// Tell the project's run to finish its iteration and exit
    #[arg(long, group = "job", help_heading = "Without an agent")]
    pub stop: bool,
    /// Say this to the project's running agents
    #[arg(long, value_name = "TEXT", group = "job", help_heading = "Without an agent")]
    pub nudge: Option<String>,

    #[command(flatten)]
    pub settings: Settings,
    /// Print JSON: a run's events, one to a line
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub engine: EngineFlags,
}

impl Loop {
    pub async fn run(self) -> Result<u8, Error> {
        let project = self.project()?;
        if self.watch {
            return super::watch::run(&project, &self.selection(), self.json).await;
        } else if self.feature_list {
            return backlog::feature_list(&project, &self.selection(), self.json).await;
        } else if self.check_features {
            return backlog::check_features(&project, self.json);
        } else if self.sync {
            let _lock = driver::lock_project(&project).await.map_err(from_driver)?;
            return backlog::sync(&project, self.json);
        }
        let home = Home::from_env()?;
        if let Some(code) = self.speak_to_run(&driver::state_dir(&home, &project))? {
            return Ok(code);
        }
        if !(self.dry_run || self.validate || self.json) {
            auth::offer(&self.flags()?, &self.engine, &project).await?;
        }
        self.drive(home, |hiring| match hiring.agents() {
            Err(error) if self.dry_run && error.code != exit::USAGE => {
                hiring.events.warn(error.message);
                Ok(Agents::default())
            }
            agents => agents,
        })
        .await
    }

    fn project(&self) -> Result<PathBuf, Error> {
        let project = real_path(&std::path::absolute(self.project_dir.as_deref().unwrap_or(Path::new(".")))?);
        match project.exists() && !project.is_dir() {
            true => Err(Error::usage(format!("{} is not a directory; check --project-dir", project.display()))),
            false => Ok(project),
        }
    }

    fn selection(&self) -> Filter {
        Filter { id: self.feature.clone(), field: self.filter_by.clone().zip(self.filter.clone()) }
    }

    /// Passes on what is meant for a run in progress. `None` if it is for a new run to do.
    fn speak_to_run(&self, state: &Path) -> Result<Option<u8>, Error> {
        let mut messages = Vec::from_iter(self.stop.then_some(Message::Stop));
        messages.extend(self.nudge.clone().map(Message::Nudge));
        messages.extend(self.retry.iter().cloned().map(Message::Retry));
        messages.extend(self.approve.iter().cloned().map(Message::Approve));
        let mut is_heard = false;
        for message in &messages {
            is_heard = control::send(state, message).map_err(from_driver)?;
        }
        let said = match is_heard {
            true if self.stop => "aidd will stop when the work in hand is finished.",
            true => "Passed on to the running aidd.",
            false if self.stop => "No aidd is running in this project.",
            false if self.nudge.is_some() => {
                return Err(Error::new(exit::GENERAL, "no aidd is running in this project"));
            }
            false => return Ok(None),
        };
        let _ = writeln!(std::io::stdout(), "{said}");
        Ok(Some(exit::OK))
    }

    /// Runs the loop with the agents that `hire` gives.
    pub async fn drive(&self, home: Home, hire: impl FnOnce(&Hiring) -> Result<Agents, Error>) -> Result<u8, Error> {
        let project = self.project()?;
        let layers = driver::config_layers(&home, &project).map_err(from_driver)?;
        let (settings, warnings) = self.flags()?.over(&layers)?;
        let (secrets, iterations) = (Arc::new(Secrets::from_env()), project.join(ITERATIONS));
        let push_secrets = withhold_push_secrets(settings.push);
        let output = ui::Output::new(ui::Options {
            json: self.json,
            clean: !settings.no_clean,
            secrets: secrets.clone(),
            iterations,
            state: driver::state_dir(&home, &project),
            jobs: settings.jobs.unwrap_or(1),
        });
        let events = output.events();
        warnings.into_iter().for_each(|warning| events.warn(warning));
        let hiring = Hiring {
            settings: &settings,
            engine: &self.engine,
            home: &home,
            layers: &layers,
            project: &project,
            events: &events,
        };
        let mut options =
            self.options(&settings, project.clone(), home.clone(), &layers, secrets.clone(), push_secrets)?;
        // What is wrong with the request is said before what is wrong with the machine.
        driver::check_request(&options).map_err(from_driver)?;
        options.agents = if self.validate { hiring.checks_only() } else { hire(&hiring) }?;
        if self.dry_run {
            ui::preview::print(driver::preview(&options).map_err(from_driver)?.as_ref(), self.json);
            return Ok(exit::OK);
        }
        logs::start_debug_log(&home, secrets.clone());
        let notifier = settings
            .notify_command
            .map(|script| Notifier::start(script, project.display().to_string(), secrets, events.clone()));
        let watched = notifier.as_ref().map_or_else(|| events.clone(), |notifier| notifier.watching(&events));
        let ran = driver::run(options, watched, on_signals(&events)?).await.map_err(from_driver);
        let summary = match &ran {
            Ok((end, summary)) => Summary { exit_code: exit_code(end), ..summary.clone() },
            Err(error) => Summary { exit_code: error.code, reason: error.message.clone(), ..Summary::default() },
        };
        let ran = ran.map(|_| summary.exit_code).inspect(|_| events.emit(Event::RunEnded(summary.clone())));
        let ran = ran.inspect_err(|_| output.record_failure(summary.clone()));
        if let Some(notifier) = notifier {
            notifier.finish(summary).await;
        }
        ran
    }

    /// The settings from flags and the environment, with the agent that other flags imply.
    pub fn flags(&self) -> Result<Settings, Error> {
        let mut settings = self.settings.clone();
        let may_use_builtin = settings.fallback.is_some() || settings.review_cli.is_some();
        match settings.cli {
            None if self.engine.implies_builtin() => settings.cli = Some(Cli::Builtin),
            None if settings.agent_command.is_some() && !may_use_builtin => settings.cli = Some(Cli::Command),
            Some(cli) if cli != Cli::Builtin && self.engine.implies_builtin() && !may_use_builtin => {
                return Err(Error::usage(format!(
                    "--provider and --base-url are for --cli builtin, not {}",
                    cli.name()
                )));
            }
            _ => {}
        }
        Ok(settings)
    }

    fn options(
        &self,
        settings: &Settings,
        project: PathBuf,
        home: Home,
        layers: &Layers,
        secrets: Arc<Secrets>,
        push_secrets: PushSecrets,
    ) -> Result<Options, Error> {
        let request = match self.prompt.as_deref().map(str::trim) {
            Some("") => return Err(Error::usage("--prompt is empty; say what to do")),
            Some(text) => Request::Directive(text.to_owned()),
            None if self.audit_all || !self.audit.is_empty() => {
                Request::Audits(driver::choose_audits(&home.config, &self.audit).map_err(from_driver)?)
            }
            None if self.todo => Request::Todos,
            None if self.validate => Request::Validate,
            None => Request::Backlog,
        };
        let time = |span: Option<Span>, default| span.map_or(Duration::from_secs(default), |span| span.0);
        let iterations = project.join(ITERATIONS);
        let is_first = std::cell::Cell::new(true);
        Ok(Options {
            request,
            spec: self.spec.clone(),
            filter: self.selection(),
            retry: self.retry.clone(),
            approve: self.approve.clone(),
            limits: Limits {
                iterations: settings.max_iterations,
                attempts: settings.max_attempts.unwrap_or(3),
                dollars: settings.max_cost,
                tokens: settings.max_tokens,
                time: settings.max_time.map(|span| span.0),
                aborts: settings.quit_on_abort.filter(|&count| count > 0),
                continue_on_timeout: settings.continue_on_timeout,
            },
            timeouts: Timeouts {
                wall: time(settings.timeout, 600),
                wall_is_hard: settings.timeout.is_some(),
                idle: time(settings.idle_timeout, 360),
                nudge: time(settings.idle_nudge_timeout, 180),
            },
            agents: Agents::default(),
            jobs: settings.jobs.unwrap_or(1),
            isolate: settings.isolate,
            branch: settings.branch.clone(),
            push: settings.push.then(|| Push { timeout: time(settings.push_timeout, 300), secrets: push_secrets }),
            review_all: settings.review,
            shared: shared_directories(settings, &home)?,
            claim_iteration: Box::new(move |at_least| {
                let on_disk = if is_first.replace(false) { ui::last_iteration(&iterations)? } else { None };
                ui::claim_iteration(&iterations, at_least.max(on_disk.unwrap_or(0) + 1))
            }),
            user_config: layers.user.clone(),
            project,
            home,
            secrets,
        })
    }
}

pub fn shared_directories(settings: &Settings, home: &Home) -> Result<Option<Shared>, Error> {
    let beside = std::env::current_exe().ok().map(|program| program.with_file_name("copydirs.txt"));
    let usual = [home.config.join("copydirs.txt")].into_iter().chain(beside).find(|list| list.is_file());
    settings.copydirs.clone().or(usual).map(|list| Shared::read(&list, &home.user)).transpose().map_err(Error::usage)
}

/// The first signal ends agents cleanly, and the second kills them.
pub fn on_signals(events: &Events) -> Result<Cancel, Error> {
    let (cancel, events) = (Cancel::default(), events.clone());
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Under `nohup`, a closed terminal is no reason to stop.
    let mut hangup = (!crate::process::ignores_hangup()).then(|| signal(SignalKind::hangup())).transpose()?;
    let told = cancel.clone();
    tokio::spawn(async move {
        let stages =
            [(told.soft, "Stopping; the work is kept. Press Ctrl-C again to kill the agent."), (told.hard, "Killing.")];
        for (token, text) in stages {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                Some(()) = async { hangup.as_mut()?.recv().await } => {}
            }
            events.info(text);
            token.cancel();
        }
    });
    Ok(cancel)
}

fn exit_code(end: &End) -> u8 {
    match end {
        End::Finished(_) | End::Limit(_) => exit::OK,
        End::Broken(_) => exit::GENERAL,
        End::Stuck(_) => exit::STUCK,
        End::Outlasted(_) => exit::USAGE_LIMIT,
        End::Interrupted => exit::TIMEOUT,
        End::Failed(ending, _) => match ending {
            Ending::Failed(Failure::Unavailable(_) | Failure::NoReply) => exit::NO_ASSISTANT,
            Ending::Failed(Failure::Permanent(_) | Failure::Outage(_) | Failure::Provider(_)) => exit::PROVIDER,
            Ending::Failed(Failure::Limited { .. }) => exit::USAGE_LIMIT,
            Ending::Failed(Failure::Exited { .. }) | Ending::Replied(_) => exit::GENERAL,
            Ending::Failed(Failure::Signalled(_)) | Ending::TimedOut | Ending::Cancelled => exit::TIMEOUT,
            Ending::Idle => exit::IDLE,
        },
    }
}

pub(super) fn from_driver(error: driver::Error) -> Error {
    match error {
        driver::Error::Usage(_) | driver::Error::Config(_) => Error::usage(error),
        _ => error.into(),
    }
}
