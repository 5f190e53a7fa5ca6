//! `aidd chat`: one engine behind a [`Link`], which a screen or a line mode, and any websocket clients, look through.

mod commands;
mod entries;
mod image;
mod line;
mod link;
mod listen;
mod screen;
mod session;
mod simple;
mod theme;

use std::io;

use futures_util::future::LocalBoxFuture;

pub use link::{Ends, Link};
pub use listen::listen;
pub use session::{Outcome, Setting};
pub use theme::Theme;

use crate::engine::{self, Engine};
use crate::llm::Model;
use crate::llm::catalog::Catalog;

/// Where `/model`, `/models` and `/provider` find models. Errors are for the user.
pub trait Models {
    /// Without `model`, the provider's usual one.
    fn connect(&self, provider: &str, model: Option<&str>) -> Result<Box<dyn Model>, String>;

    fn list<'a>(&'a self, provider: &'a str) -> LocalBoxFuture<'a, Result<Catalog, String>>;
}

/// A model that can be chosen.
struct Offer {
    id: String,
    /// Its tier and prices.
    about: String,
}

#[derive(Clone, Debug, Default)]
struct Status {
    provider: String,
    model: String,
    directory: String,
    branch: String,
}

#[derive(Clone, Copy)]
pub enum View {
    Screen(Theme),
    Lines,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error("the chat cannot go on: {0}")]
    Terminal(#[from] io::Error),
}

/// Chats until the user leaves or the link is closed. The view is up while the engine opens, since that can ask.
pub async fn run(
    ends: Ends,
    view: View,
    setting: Setting,
    opening: impl Future<Output = Result<Engine, engine::Error>>,
    first: Option<String>,
) -> Result<Outcome, Error> {
    let Ends { link, updates, jobs } = ends;
    let showing = async {
        let shown = match view {
            View::Screen(theme) => screen::run(&link, updates, theme, first).await,
            View::Lines => simple::run(&link, updates, first).await,
        };
        link.close();
        shown
    };
    let working = async {
        let outcome = session::run(&link, jobs, setting, opening).await;
        link.close();
        outcome
    };
    match tokio::join!(showing, working) {
        (Err(error), _) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        (_, outcome) => Ok(outcome?),
    }
}
