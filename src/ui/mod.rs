//! Views of the event stream and of the backlog.

pub mod exec;
pub mod feature_list;
