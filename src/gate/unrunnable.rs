//! Tells a check that cannot run on this machine from one that fails because the project is not built yet.

use std::path::Path;

use super::report::Report;
use super::script::SHELL_NAME;
use crate::files;

/// Programs that no project builds for itself, so their absence is the machine's fault wherever they are called.
const TOOLCHAINS: &str = "bash bun bundle cargo cc clang cmake curl deno docker dotnet g++ gcc go gradle java javac jq \
    make mvn node npm npx perl php pnpm poetry python python3 ruby rustc uv yarn";

const MANIFESTS: [&str; 3] = ["Cargo.toml", "package.json", "pyproject.toml"];

/// Why a red check cannot run, if that is so.
pub fn reason(report: &Report, dir: &Path) -> Option<String> {
    let Report { command, output, .. } = report;
    if is_sentence(command) {
        return Some("this is a sentence, not a shell command".to_owned());
    }
    // Once tests run, a missing program is their failure, unless the command itself calls it.
    let ran_tests = report.names().next().is_some();
    let mut lines = output.lines().filter(|line| !ran_tests || line.starts_with(SHELL_NAME));
    let tool = lines.find_map(|line| missing_tool(line, command, dir))?;
    Some(format!("`{tool}` is not installed on this machine"))
}

/// Whether a check failed at once, for want of a script, a program or a manifest that the project has yet to get.
pub fn is_not_there_yet(output: &str) -> bool {
    const NO_MANIFEST: [&str; 5] = [
        "could not find `Cargo.toml`",
        "go.mod file not found",
        "code ENOENT",
        "Missing script: ",
        "no makefile found",
    ];
    let first = output.lines().next().unwrap_or_default();
    let speaker = first.split(':').next().and_then(|speaker| speaker.rsplit('/').next()).unwrap_or_default();
    let is_launcher = [SHELL_NAME, "sh", "bash"].contains(&speaker) || speaker.starts_with("python");
    (is_launcher && (first.contains("No such file") || first.ends_with(": not found")))
        || (first.contains("No rule to make target") && !first.contains("needed by"))
        || NO_MANIFEST.iter().any(|sign| first.contains(sign))
}

/// Whether it is worth asking the shell about the command's syntax.
pub fn hints_at_syntax(output: &str) -> bool {
    let is_hint = |line: &str| line.contains("yntax error") || line.contains("unexpected");
    output.lines().any(|line| line.starts_with(SHELL_NAME) && is_hint(line))
}

/// Catches those that start with a real program, such as "make sure that it works".
pub fn is_sentence(command: &str) -> bool {
    const GLUE: [&str; 11] = ["the", "that", "is", "are", "should", "must", "sure", "and", "with", "when", "whether"];
    let words: Vec<_> = command.split_whitespace().map(|word| word.trim_end_matches(['.', ','])).collect();
    let is_prose = |word: &&str| word.chars().all(char::is_alphanumeric);
    words.len() >= 4 && words.iter().all(is_prose) && words[1..].iter().any(|word| GLUE.contains(word))
}

pub fn missing_tool<'a>(line: &'a str, command: &str, dir: &Path) -> Option<&'a str> {
    if let Some(subcommand) = line.strip_prefix("error: no such command: ") {
        return Some(subcommand.trim_matches('`'));
    }
    if line.ends_with(": No module named pytest") {
        return Some("pytest");
    }
    let endings = [": command not found", ": not found", ": No such file or directory"];
    let (speaker, tool) = endings.iter().find_map(|ending| line.strip_suffix(ending))?.rsplit_once(": ")?;
    let tool = tool.trim_matches(['\'', '‘', '’']);
    // The third ending is also what a missing input file gives.
    let is_program = line.ends_with("found");
    let is_launcher = ["make", "env", "/usr/bin/env", "timeout"].iter().any(|name| speaker.starts_with(name));
    if TOOLCHAINS.split_whitespace().any(|known| known == tool) {
        return (is_program || is_launcher).then_some(tool);
    }
    let is_ours = speaker.starts_with(SHELL_NAME);
    if tool.contains('/') {
        let is_of_system = ["/usr/", "/bin/", "/opt/"].iter().any(|root| tool.starts_with(root));
        return (is_ours && is_of_system && !Path::new(tool).starts_with(dir)).then_some(tool);
    }
    (is_ours && is_program && !may_come_from_project(tool, command, dir)).then_some(tool)
}

/// A function of a sourced file, a program on a `PATH` of the check's own, or one that a manifest declares.
fn may_come_from_project(tool: &str, command: &str, dir: &Path) -> bool {
    let extends_shell = command.contains("PATH=")
        || command
            .split([';', '&', '(', '{', '\n'])
            .any(|part| matches!(part.split_whitespace().next(), Some("." | "source")));
    let installs = command.contains(" install ");
    let declares = |manifest: &&str| {
        let text = files::read_text(&dir.join(manifest)).ok().flatten().unwrap_or_default();
        let mut entries = text.split(['\n', '{', ',']).filter_map(|entry| entry.split_once(['=', ':']));
        entries.any(|(key, value)| {
            let [key, value] = [key, value].map(|text| text.trim_matches([' ', '\t', '\r', '"', '\'', '}']));
            // A dependency has a version where a program has its source.
            (key == "name" && value == tool) || (key == tool && value.contains(char::is_alphabetic))
        })
    };
    extends_shell || installs || dir.ends_with(tool) || MANIFESTS.iter().any(declares)
}
