//! The flags that speak to a run in another process.

use std::path::Path;

use super::Loop;
use crate::cli::Error;
use crate::driver;
use crate::driver::control::{self, Message};
use crate::ui::print::say;

impl Loop {
    /// Passes on what is meant for a run in progress. False if it is for a new run to do.
    pub(super) async fn steer(&self, project: &Path, state: &Path) -> Result<bool, Error> {
        let mut is_heard = false;
        for message in Message::reopenings(&self.retry, &self.approve) {
            is_heard = control::send(state, &message).map_err(Error::from_driver)?;
        }
        let message = if self.stop { Some(Message::Stop) } else { self.nudge.clone().map(Message::Nudge) };
        match message {
            Some(message) => match driver::deliver(project, state, &message).await {
                Err(driver::Error::Refused(_)) if self.stop => say("No aidd is running in this project."),
                delivered => say(&delivered.map_err(Error::from_driver)?),
            },
            None if is_heard => say("Passed on to the running aidd."),
            None => return Ok(false),
        }
        Ok(true)
    }
}
