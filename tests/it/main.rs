//! Tests of the `aidd` binary, with real git and real processes.

mod support;
mod tools;
