//! Views of the event stream and of the backlog.
