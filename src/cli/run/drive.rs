//! One run: its views are set up, the driver is called, and its end is told.

use std::sync::Arc;

use super::Loop;
use crate::cli::agents::Hiring;
use crate::cli::signals::cancel_on_signals;
use crate::cli::{Error, debug_log, exit};
use crate::config::Home;
use crate::config::secrets::Secrets;
use crate::driver::{self, Agents, Options};
use crate::event::{Event, Summary};
use crate::layout::ITERATIONS;
use crate::ui::notify::Notifier;
use crate::ui::{self, Output};

impl Loop {
    /// Runs the loop with the agents that `hire` gives.
    pub async fn drive(&self, home: Home, hire: impl FnOnce(&Hiring) -> Result<Agents, Error>) -> Result<u8, Error> {
        let (home, project) = (&home, &self.project()?);
        let layers = &driver::config_layers(home, project).map_err(Error::from_driver)?;
        let (settings, warnings) = self.settings.with_implied_agent(&self.engine)?.over(layers)?;
        let secrets = Arc::new(Secrets::from_env());
        let output = Output::new(ui::Options {
            json: self.json,
            clean: settings.no_clean != Some(true),
            secrets: secrets.clone(),
            iterations: project.join(ITERATIONS),
            state: driver::state_dir(home, project),
            jobs: settings.jobs.unwrap_or(1),
        });
        let events = &output.events();
        warnings.into_iter().for_each(|warning| events.warn(warning));

        let hiring = Hiring { settings: &settings, engine: &self.engine, home, layers, project, events };
        let mut options = self.options(&hiring, secrets.clone())?;
        // What is wrong with the request is said before what is wrong with the machine.
        driver::check_request(&options).map_err(Error::from_driver)?;
        options.agents = if self.validate { hiring.checks_only() } else { hire(&hiring) }?;
        if self.dry_run {
            ui::preview::print(driver::preview(&options).map_err(Error::from_driver)?.as_ref(), self.json)?;
            return Ok(exit::OK);
        }

        debug_log::start(home, secrets.clone());
        let notifier = |script| Notifier::start(script, project.display().to_string(), secrets, events.clone());
        run_to_its_end(options, &output, settings.notify_command.map(notifier)).await
    }
}

/// The run's log and the notifier hear of its end even if that is an error.
async fn run_to_its_end(options: Options, output: &Output, notifier: Option<Notifier>) -> Result<u8, Error> {
    let events = output.events();
    let watched = notifier.as_ref().map_or_else(|| events.clone(), |notifier| notifier.watching(&events));
    let (summary, result) = match driver::run(options, watched, cancel_on_signals(&events)?).await {
        Ok((end, summary)) => {
            let exit_code = exit::of_run(&end);
            let summary = Summary { exit_code, ..summary };
            events.emit(Event::RunEnded(summary.clone()));
            (summary, Ok(exit_code))
        }
        Err(error) => {
            let error = Error::from_driver(error);
            let summary = Summary { exit_code: error.code, reason: error.message.clone(), ..Summary::default() };
            output.record_failure(summary.clone());
            (summary, Err(error))
        }
    };
    if let Some(notifier) = notifier {
        notifier.finish(summary).await;
    }
    result
}
