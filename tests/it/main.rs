//! Tests of the `aidd` binary, with real git and real processes.

mod backlog;
mod support;
mod tools;
