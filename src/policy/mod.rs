//! Decides whether a tool call is allowed, denied or put to the user.
