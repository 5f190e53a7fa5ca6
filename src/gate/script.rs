//! The shell that runs a check, and what is put before the check so that runners name all their tests.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::{files, process};

/// The shell's `$0`, which starts its own messages and tells them from those of scripts that it runs.
pub const SHELL_NAME: &str = "aidd-check";

/// The user's own options come later, and so win.
const PYTEST: &str =
    r#"export PYTEST_ADDOPTS="-v -rfEp --maxfail=0 --continue-on-collection-errors ${PYTEST_ADDOPTS-}"; "#;
/// Unlike `-v`, this leaves `go build` and `go run` quiet.
const GO: &str = r#"export GOFLAGS="-test.v=true $(go env GOFLAGS 2>/dev/null)"; "#;
/// Cargo has no variable for this.
const CARGO: &str = concat!(
    r#"cargo() { case "${1-} ${2-}" in "#,
    r#""test "*) shift; set -- test --no-fail-fast "$@";; "#,
    r#""nextest run") shift 2; set -- nextest run --no-fail-fast "$@";; "#,
    r#"esac; command cargo "$@"; }; "#,
);

pub fn shell(options: &str, script: &str) -> Command {
    let mut command = Command::new(process::bash());
    command.args([options, script, SHELL_NAME]).stdin(Stdio::null());
    command
}

/// The script for a check. One that reads or redirects output is left as it is, because it may rely on its form.
pub fn for_check(command: &str, dir: &Path) -> String {
    if command.replace("||", "").replace("2>&1", "").contains(['|', '>', '`']) || command.contains("$(") {
        return command.to_owned();
    }
    let runs = |program: &str| command.split([' ', ';', '&', '(', '\n']).any(|word| word == program);
    // Many Makefiles hand `$(GOFLAGS)` to `go build`, which would refuse a test's flag.
    let ignores_flags =
        || matches!(files::read_text(&dir.join("Makefile")), Ok(Some(text)) if !text.contains("GOFLAGS"));
    let go = command.contains("go test") || (runs("make") && dir.join("go.mod").exists() && ignores_flags());
    let cargo = runs("cargo") && !command.contains("fail-fast") && !command.contains("--max-fail");
    format!("{PYTEST}{}{}\n{command}", if go { GO } else { "" }, if cargo { CARGO } else { "" })
}
