//! Views of the event stream and of the backlog.

pub mod feature_list;
