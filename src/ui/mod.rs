//! Views of the event stream and of the backlog.

pub mod chat;
pub mod exec;
pub mod feature_list;
pub mod notify;
pub mod preview;
pub mod report;
pub mod web;

mod columns;
mod console;
mod live;
mod output;
pub mod render;
mod run_log;
mod scrub;
mod shelter;
mod transcript;
mod words;

pub use columns::columns;
pub use console::{defuse, print_json};
pub use output::{Options, Output};
pub use scrub::scrub;
pub use transcript::{claim_iteration, last_iteration, transcript_path};
