//! The values of `--cli`, and where their programs are.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cli {
    Builtin,
    Opencode,
    Kilocode,
    ClaudeCode,
    Codex,
    Gemini,
    Command,
}

impl Cli {
    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin => "builtin",
            Self::Opencode => "opencode",
            Self::Kilocode => "kilocode",
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Command => "command",
        }
    }

    /// Whether its program is on `PATH`. False for `builtin` and `command`, which have none.
    pub fn is_installed(self) -> bool {
        self.find().is_ok()
    }

    pub(super) fn login_remedy(self) -> &'static str {
        match self {
            Self::Opencode => "check the provider's key, or run `opencode auth login`",
            Self::Kilocode => "check the provider's key, or run `kilo auth login`",
            Self::ClaudeCode => "check ANTHROPIC_API_KEY, or run `claude auth login`",
            Self::Codex => "check CODEX_API_KEY or the provider's key, or run `codex login`",
            Self::Gemini => "check GEMINI_API_KEY, or run `gemini` once to log in",
            Self::Builtin | Self::Command => "check the provider's key",
        }
    }

    pub(super) fn find(self) -> Result<PathBuf, Failure> {
        let (programs, package): (&[&str], _) = match self {
            Self::Opencode => (&["opencode"], "opencode-ai"),
            Self::Kilocode => (&["kilo", "kilocode"], "@kilocode/cli"),
            Self::ClaudeCode => (&["claude"], "@anthropic-ai/claude-code"),
            Self::Codex => (&["codex"], "@openai/codex"),
            Self::Gemini => (&["gemini"], "@google/gemini-cli"),
            Self::Builtin | Self::Command => {
                return Err(Failure::Unavailable(format!("--cli {} is not an installed program", self.name())));
            }
        };
        // The agent runs in another directory, where a relative entry of `PATH` would mean something else.
        let found = programs.iter().find_map(|program| std::path::absolute(which::which(program).ok()?).ok());
        found.ok_or_else(|| {
            Failure::Unavailable(format!(
                "`{}` is not on PATH; install it with `npm install -g {package}`, or choose another --cli",
                programs[0]
            ))
        })
    }
}
