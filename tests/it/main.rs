//! Tests of the `aidd` binary, with real git and real processes.

mod backlog;
mod engine;
mod support;
mod tools;
