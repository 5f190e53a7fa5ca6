//! Where a real CLI runs: namespaces with no network but loopback, an empty home, dummy keys and a scripted model.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use aidd::backend::Cli;
use serde_json::json;

use crate::support::model::{Model, Reply, Request};
use crate::support::{Ran, World};

const CLIS: &str = "AIDD_TEST_CLIS";
const INSIDE: &str = "AIDD_TEST_ISOLATED";

/// Runs the test `name` again as the first process of new network and process namespaces, and there calls `test`.
pub fn isolated(name: &str, test: impl FnOnce()) {
    if env::var_os(INSIDE).is_none() {
        let clis = env::var_os(CLIS).expect("set AIDD_TEST_CLIS to the folder that .ci/install-clis prints");
        let mut again = Command::new("unshare");
        again.env_clear().env("PATH", env::var("PATH").unwrap() + ":/usr/sbin:/sbin");
        again.env(CLIS, fs::canonicalize(clis).unwrap()).env(INSIDE, "1");
        again.args((!nix::unistd::geteuid().is_root()).then_some("--map-root-user"));
        again.args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]).arg(env::current_exe().unwrap());
        again.args(["--ignored", "--exact", name.split_once("::").unwrap().1]);
        Ran::of(&mut again).exits(0).says("1 passed");
        return;
    }
    assert_eq!(std::process::id(), 1, "not in a process namespace");
    let interfaces_up = Ran::of(Command::new("ip").args(["-o", "link", "show", "up"])).exits(0).stdout;
    assert_eq!(interfaces_up, "", "not in a new network namespace");
    Ran::of(Command::new("ip").args(["link", "set", "lo", "up"])).exits(0);
    test();
    assert_eq!(other_processes(), [""; 0], "processes survived");
}

/// The command lines of all that lives in the namespace besides the test.
pub fn other_processes() -> Vec<String> {
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
    let lines = pids.filter(|&pid| pid != 1).filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).ok());
    lines.filter(|line| !line.is_empty()).map(|line| line.replace('\0', " ")).collect()
}

pub struct Stage {
    pub world: World,
    pub model: Model,
    cli: Cli,
}

impl Stage {
    /// `script` sees the agent's own requests, not those for titles and the like.
    pub fn new(cli: Cli, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let model = Model::start(move |request| if request.has_shell() { script(request) } else { Reply::text("ok") });
        let world = World::new();
        let clis = PathBuf::from(env::var_os(CLIS).unwrap());
        for program in ["claude", "codex", "gemini", "kilo", "opencode", "node"] {
            std::os::unix::fs::symlink(clis.join(program), world.bin.join(program)).unwrap();
        }
        let stage = Self { world, model, cli };
        stage.configure();
        stage
    }

    pub fn write_at_home(&self, path: impl AsRef<Path>, content: impl ToString) {
        self.world.write(self.world.home.join(path), content.to_string());
    }

    fn configure(&self) {
        let url = format!("{}/v1", self.model.url);
        let codex = toml::toml! {
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics = { enabled = false }
            features = { plugins = false, apps = false }
            [model_providers.scripted]
            name = "scripted"
            base_url = (url.as_str())
            env_key = "OPENAI_API_KEY"
            wire_api = "responses"
        };
        self.write_at_home(".codex/config.toml", codex);
        self.write_at_home(".gemini/settings.json", json!({"privacy": {"usageStatisticsEnabled": false}}));
    }

    /// aidd with this CLI and its model. The wall only keeps a broken test from hanging.
    pub fn aidd(&self, arguments: &[&str]) -> Command {
        let model = match self.cli {
            Cli::ClaudeCode => "sonnet",
            Cli::Gemini => "gemini-2.5-pro",
            Cli::Codex => "coder",
            _ => "scripted/coder",
        };
        let mut aidd = self.world.aidd(&["--cli", self.cli.name(), "--model", model, "--timeout", "340", "--json"]);
        aidd.args(arguments).envs(self.model.env()).env("SHELL", "/bin/bash").env("npm_config_offline", "true");
        aidd.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("KILO_TELEMETRY_LEVEL", "off");
        aidd.env("GOOGLE_GEMINI_BASE_URL", &self.model.url).env("GEMINI_API_KEY", "dummy-gemini-key");
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": format!("{}/v1", self.model.url), "apiKey": "dummy"},
            "models": {"coder": {"limit": {"context": 500_000, "output": 4000}}},
        });
        let config = json!({"enabled_providers": ["scripted"], "provider": {"scripted": provider}});
        for prefix in ["OPENCODE", "KILO"] {
            aidd.env(format!("{prefix}_CONFIG_CONTENT"), config.to_string());
            for download in ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"] {
                aidd.env(format!("{prefix}_DISABLE_{download}"), "1");
            }
        }
        aidd
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.aidd(arguments))
    }

    /// Commits a backlog of one feature, `job`, that is verified by a file named `done`.
    pub fn with_one_feature(self) -> Self {
        self.world.add_feature(json!({"id": "job", "title": "Make the file", "verify": "test -f done"}));
        self.world.commit();
        self
    }
}
