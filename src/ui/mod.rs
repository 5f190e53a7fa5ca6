//! Views of the event stream and of the backlog.

pub mod chat;
pub mod exec;
pub mod feature_list;
pub mod notify;
pub mod preview;
pub mod print;
pub mod render;
pub mod report;
pub mod web;
pub mod words;

mod columns;
mod console;
mod live;
mod output;
mod run_log;
mod scrub;
mod shelter;
mod transcript;

pub use columns::columns;
pub use console::defuse;
pub use output::{Options, Output};
pub use transcript::{iteration_claimer, last_iteration, transcript_path};
