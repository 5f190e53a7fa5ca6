//! The signals that ask aidd to end.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::event::Events;
use crate::process::{self, Cancel};

/// The requests to end that do not come from the keyboard.
pub struct Termination {
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Termination {
    pub fn listen() -> io::Result<Self> {
        // Under `nohup`, a closed terminal is no reason to stop.
        let hangup = if process::ignores_hangup() { None } else { Some(signal(SignalKind::hangup())?) };
        Ok(Self { terminate: signal(SignalKind::terminate())?, hangup })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {}
        }
    }
}

/// The first signal, Ctrl-C included, ends agents cleanly, and the second kills them.
pub fn cancel_on_signals(events: &Events) -> io::Result<Cancel> {
    let (mut interrupt, mut termination) = (signal(SignalKind::interrupt())?, Termination::listen()?);
    let (cancel, events) = (Cancel::default(), events.clone());
    let stages = [
        (cancel.soft.clone(), "Stopping; the work is kept. Press Ctrl-C again to kill the agent."),
        (cancel.hard.clone(), "Killing."),
    ];
    tokio::spawn(async move {
        for (token, text) in stages {
            tokio::select! {
                _ = interrupt.recv() => {}
                () = termination.next() => {}
            }
            events.info(text);
            token.cancel();
        }
    });
    Ok(cancel)
}
