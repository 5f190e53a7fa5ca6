//! Finds, without running a check, what would make it unrunnable.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::script::{self, SHELL_NAME};
use super::unrunnable;
use crate::policy::Script;
use crate::process;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("it is a sentence, not a shell command")]
    Sentence,
    #[error("it is not valid shell")]
    Syntax,
    #[error("`{0}` is not installed on this machine")]
    Missing(String),
}

/// Remembers which programs the shell can find, since a backlog names the same few again and again.
pub struct Foresight<'a> {
    dir: &'a Path,
    found: HashMap<String, bool>,
}

impl<'a> Foresight<'a> {
    pub fn new(dir: &'a Path) -> Self {
        Self { dir, found: HashMap::new() }
    }

    /// A program that a script or a Makefile calls is not seen.
    pub async fn obstacle(&mut self, command: &str) -> io::Result<Option<Obstacle>> {
        let parsed = Script::parse(command);
        if unrunnable::is_sentence(command) {
            return Ok(Some(Obstacle::Sentence));
        }
        if command.contains('\0') || parsed.is_broken && !succeeds(script::shell("-n", "/dev/stdin"), command).await? {
            return Ok(Some(Obstacle::Syntax));
        }
        // Such a command may well do without a program that it names.
        if ["command -v", "which ", "() {", "(){", "function "].iter().any(|sign| command.contains(sign)) {
            return Ok(None);
        }
        for program in parsed.commands.iter().filter_map(|words| words.first()) {
            let is_literal = program.chars().all(|c| c.is_alphanumeric() || "/._+-".contains(c));
            if is_literal && !program.is_empty() && !self.is_found(program).await? {
                let complaint = format!("{SHELL_NAME}: {program}: command not found");
                if let Some(tool) = unrunnable::missing_tool(&complaint, command, self.dir) {
                    return Ok(Some(Obstacle::Missing(tool.into())));
                }
            }
        }
        Ok(None)
    }

    async fn is_found(&mut self, program: &str) -> io::Result<bool> {
        if !self.found.contains_key(program) {
            let mut ask = script::shell("-c", r#"command -v -- "$1""#);
            ask.arg(program);
            let is_found =
                if program.contains('/') { self.dir.join(program).exists() } else { succeeds(ask, "").await? };
            self.found.insert(program.into(), is_found);
        }
        Ok(self.found[program])
    }
}

async fn succeeds(shell: std::process::Command, input: &str) -> io::Result<bool> {
    Ok(process::output(shell, input.as_bytes()).await?.status.success())
}
