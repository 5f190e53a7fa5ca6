//! Runs the shell steps of `action.yml` as GitHub's runner would.

use std::collections::HashMap;

use serde_json::Value;

use crate::support::forge::TOKEN;
use crate::support::{Ran, World};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Job {
    pub has_failed: bool,
    pub log: String,
    pub summary: String,
    /// What expressions can name, such as `steps.report.outputs.folder`.
    pub context: HashMap<String, String>,
}

impl Job {
    pub fn run(origin: &World, night: &World, inputs: &[(&str, &str)]) -> Self {
        assert!(night.provide("jq"), "jq is missing");
        let gh = format!("{ROOT}/tests/it/real_nights/gh");
        for (program, name) in [(env!("CARGO_BIN_EXE_aidd"), "aidd"), (&gh, "gh")] {
            std::os::unix::fs::symlink(program, night.bin.join(name)).unwrap();
        }
        let action: Value = serde_saphyr::from_str(include_str!("../../../action.yml")).unwrap();
        let context = [("github.token", TOKEN), ("github.ref_name", "main")].map(|(k, v)| (k.into(), v.into())).into();
        let mut job = Self { has_failed: false, log: String::new(), summary: String::new(), context };
        for (name, input) in action["inputs"].as_object().unwrap() {
            let given = inputs.iter().find(|(given, _)| given == name).map(|(_, value)| value.to_string());
            job.context.insert(format!("inputs.{name}"), given.unwrap_or_else(|| job.evaluate(&input["default"])));
        }
        for step in action["runs"]["steps"].as_array().unwrap() {
            if step["run"].is_string() && job.is_due(step) {
                job.step(origin, night, step);
            }
        }
        job.summary = std::fs::read_to_string(night.scratch.join("summary")).unwrap_or_default();
        job
    }

    fn evaluate(&self, value: &Value) -> String {
        let text = value.as_str().unwrap();
        let name = text.strip_prefix("${{ ").and_then(|rest| rest.strip_suffix(" }}"));
        name.map_or(text, |name| &self.context[name]).to_owned()
    }

    fn is_due(&self, step: &Value) -> bool {
        let Some(condition) = step["if"].as_str() else { return !self.has_failed };
        let outcome = condition.strip_prefix("always() && ").unwrap().strip_suffix(" == 'success'").unwrap();
        self.context.get(outcome).is_some_and(|outcome| outcome == "success")
    }

    fn step(&mut self, origin: &World, night: &World, step: &Value) {
        let (script, outputs) = (step["run"].as_str().unwrap(), night.scratch.join("outputs"));
        assert!(!script.contains("${{"), "an expression would become shell code: {script}");
        night.write(&outputs, "");
        let mut command = night.command("bash");
        command.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script]);
        command.envs([("GITHUB_ACTION_PATH", ROOT), ("GITHUB_ACTIONS", "true"), ("GITHUB_REPOSITORY", "team/shop")]);
        command.env("GITHUB_SERVER_URL", "https://forge.test").env("FORGE", &origin.scratch);
        command.env("RUNNER_TEMP", &night.home).env("GITHUB_OUTPUT", &outputs);
        command.env("GITHUB_STEP_SUMMARY", night.scratch.join("summary"));
        command.envs(step["env"].as_object().unwrap().iter().map(|(name, value)| (name, self.evaluate(value))));

        let (ran, id) = (Ran::of(&mut command), step["id"].as_str().unwrap_or_default());
        self.log += &ran.text();
        self.has_failed |= ran.code != Some(0);
        let outcome = if ran.code == Some(0) { "success" } else { "failure" };
        self.context.insert(format!("steps.{id}.outcome"), outcome.into());
        for (name, value) in night.read(&outputs).lines().filter_map(|line| line.split_once('=')) {
            self.context.insert(format!("steps.{id}.outputs.{name}"), value.into());
        }
    }
}
