//! What the driver is told: the flags and settings, with their defaults filled in.

use std::sync::Arc;
use std::time::Duration;

use super::Loop;
use crate::backend::Timeouts;
use crate::cli::Error;
use crate::cli::agents::Hiring;
use crate::cli::settings::{Settings, Span};
use crate::config::Home;
use crate::config::environment::withhold_push_secrets;
use crate::config::secrets::Secrets;
use crate::driver::{self, Agents, Limits, Options, Push, Request};
use crate::layout::ITERATIONS;
use crate::ui;

impl Loop {
    /// Everything but the agents. It takes the secrets for pushing out of the environment.
    pub(super) fn options(&self, hiring: &Hiring, secrets: Arc<Secrets>) -> Result<Options, Error> {
        let Hiring { settings, home, layers, project, .. } = *hiring;
        let pushes = settings.push == Some(true);
        let push = Push { timeout: time_or(settings.push_timeout, 300), secrets: withhold_push_secrets(pushes) };
        Ok(Options {
            request: self.request(home)?,
            spec: self.spec.clone(),
            filter: self.selection(),
            retry: self.retry.clone(),
            approve: self.approve.clone(),
            limits: limits(settings),
            timeouts: timeouts(settings),
            agents: Agents::default(),
            jobs: settings.jobs.unwrap_or(1),
            isolate: settings.isolate == Some(true),
            branch: settings.branch.clone(),
            push: pushes.then_some(push),
            review_all: settings.review == Some(true),
            shared: settings.shared_directories(home)?,
            claim_iteration: Box::new(ui::iteration_claimer(project.join(ITERATIONS))),
            user_config: layers.user.clone(),
            project: project.to_owned(),
            home: home.clone(),
            secrets,
        })
    }

    fn request(&self, home: &Home) -> Result<Request, Error> {
        Ok(match self.prompt.as_deref().map(str::trim) {
            Some("") => return Err(Error::usage("--prompt is empty; say what to do")),
            Some(text) => Request::Directive(text.to_owned()),
            None if self.audit_all || !self.audit.is_empty() => {
                Request::Audits(driver::choose_audits(&home.config, &self.audit).map_err(Error::from_driver)?)
            }
            None if self.todo => Request::Todos,
            None if self.validate => Request::Validate,
            None => Request::Backlog,
        })
    }
}

fn limits(settings: &Settings) -> Limits {
    Limits {
        iterations: settings.max_iterations,
        attempts: settings.max_attempts.unwrap_or(3),
        dollars: settings.max_cost,
        tokens: settings.max_tokens,
        time: settings.max_time.map(|span| span.0),
        aborts: settings.quit_on_abort.filter(|&count| count > 0),
        continue_on_timeout: settings.continue_on_timeout == Some(true),
    }
}

fn timeouts(settings: &Settings) -> Timeouts {
    Timeouts {
        wall: time_or(settings.timeout, 600),
        wall_is_hard: settings.timeout.is_some(),
        idle: time_or(settings.idle_timeout, 360),
        nudge: time_or(settings.idle_nudge_timeout, 180),
    }
}

fn time_or(span: Option<Span>, seconds: u64) -> Duration {
    span.map_or(Duration::from_secs(seconds), |span| span.0)
}
