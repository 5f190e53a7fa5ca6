//! What the model is told about each tool. Every byte here is sent with every request.

use serde_json::{Map, Value, json};

use super::skills::Skills;
use crate::llm::Tool;

pub fn built_in(skills: &Skills) -> Vec<Tool> {
    let (text, number, flag) = (json!({"type": "string"}), json!({"type": "integer"}), json!({"type": "boolean"}));
    let texts = json!({"type": "array", "items": text});
    let numbers = json!({"type": "array", "items": number});
    let one_of = |names: &[&str]| json!({"type": "string", "enum": names});
    vec![
        spec(
            "bash",
            "Run a command in a fresh shell in the project, with stdin closed. After timeout seconds (120), or at \
             once with background, it goes on as a task. With python, command is Python code.",
            &[("command", &text)],
            &[("timeout", &number), ("background", &flag), ("python", &flag)],
        ),
        spec(
            "read_file",
            "Read a text file (limit lines from line offset, numbered), an image or a folder's listing.",
            &[("path", &text)],
            &[("offset", &number), ("limit", &number)],
        ),
        spec(
            "write_file",
            "Create or replace a file, making its folders.",
            &[("path", &text), ("content", &text)],
            &[],
        ),
        spec(
            "edit_file",
            "Replace old_text, which must match exactly and only once unless replace_all. \
             Or give line instead, to insert new_text before that line.",
            &[("path", &text), ("new_text", &text)],
            &[("old_text", &text), ("replace_all", &flag), ("line", &number)],
        ),
        spec(
            "glob",
            "List files matching a pattern such as src/**/*.rs, except ignored ones.",
            &[("pattern", &text)],
            &[("path", &text)],
        ),
        spec(
            "grep",
            "Search files for a regex, except ignored ones. glob filters the files; context adds lines around matches.",
            &[("pattern", &text)],
            &[("path", &text), ("glob", &text), ("ignore_case", &flag), ("context", &number), ("files_only", &flag)],
        ),
        spec(
            "git",
            "Show git status, or the diff of the working tree from HEAD.",
            &[("action", &one_of(&["status", "diff"]))],
            &[("path", &text)],
        ),
        spec(
            "task",
            "Background tasks: list them, get one's status and new output (after up to wait seconds for its end), \
             or stop it.",
            &[("action", &one_of(&["list", "output", "stop"]))],
            &[("id", &number), ("wait", &number)],
        ),
        spec(
            "todo",
            "Your checklist for long work: add items, mark numbers done. Returns the list.",
            &[],
            &[("add", &texts), ("done", &numbers)],
        ),
        spec(
            "redirect",
            "Call another tool and save its whole output to path instead of reading it.",
            &[("tool", &text), ("arguments", &json!({"type": "object"})), ("path", &text)],
            &[],
        ),
        spec("compact", "Replace the conversation so far with a summary, to free context.", &[], &[]),
        spec(
            "skill",
            &format!(
                "Load a skill's instructions when its subject comes up, or one of its files.{}",
                skills.catalogue()
            ),
            &[("name", &text)],
            &[("file", &text)],
        ),
    ]
}

fn spec(name: &str, description: &str, required: &[(&str, &Value)], optional: &[(&str, &Value)]) -> Tool {
    let properties: Map<_, _> =
        required.iter().chain(optional).map(|&(name, kind)| (name.into(), kind.clone())).collect();
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = required.iter().map(|&(name, _)| name).collect();
    }
    Tool { name: name.to_owned(), description: description.to_owned(), schema }
}

/// A reminder of a tool's arguments, for a model that got them wrong.
pub fn usage(spec: &Tool) -> String {
    let required = spec.schema["required"].as_array();
    let describe = |(name, property): (&String, &Value)| {
        let is_required = required.is_some_and(|all| all.iter().any(|required| required == name));
        let kind = property["type"].as_str().unwrap_or("any");
        format!("{name} ({kind}{})", if is_required { ", required" } else { "" })
    };
    let all: Vec<_> = spec.schema["properties"].as_object().into_iter().flatten().map(describe).collect();
    format!("{} takes: {}.", spec.name, all.join(", "))
}
