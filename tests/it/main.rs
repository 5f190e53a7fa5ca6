//! Tests of the `aidd` binary, with real git and real processes.

mod auth;
mod backends;
mod backlog;
mod chat;
mod command_line;
mod doctor;
mod driver;
mod engine;
mod fuzz;
mod layers;
mod limits;
mod manuals;
mod models;
mod output;
mod real_browser;
mod real_clis;
mod real_llama;
mod real_mcp;
mod real_nights;
mod real_sandbox;
mod report;
mod serve;
mod support;
mod tools;
mod web_chat;
