//! Where real agent CLIs run: namespaces with no network but loopback, an empty home, dummy keys and a scripted model.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use super::model::Model;
use super::{Ran, World};

/// The folder that `.ci/install-clis` prints.
pub const CLIS: &str = "AIDD_TEST_CLIS";
const INSIDE: &str = "AIDD_TEST_ISOLATED";

/// A command that runs this program again, as the first process of new network and process namespaces.
/// `None` once it is there.
pub fn isolate() -> Option<Command> {
    if env::var_os(INSIDE).is_some() {
        assert_eq!(std::process::id(), 1, "not in a process namespace");
        let interfaces_up = Ran::of(Command::new("ip").args(["-o", "link", "show", "up"])).exits(0).stdout;
        assert_eq!(interfaces_up, "", "not in a new network namespace");
        Ran::of(Command::new("ip").args(["link", "set", "lo", "up"])).exits(0);
        return None;
    }
    let clis = env::var_os(CLIS).expect("set AIDD_TEST_CLIS to the folder that .ci/install-clis prints");
    let mut again = Command::new("unshare");
    again.env_clear().env("PATH", env::var("PATH").unwrap() + ":/usr/sbin:/sbin");
    again.env(CLIS, fs::canonicalize(clis).unwrap()).env(INSIDE, "1");
    again.args((!nix::unistd::geteuid().is_root()).then_some("--map-root-user"));
    again.args(["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]).arg(env::current_exe().unwrap());
    Some(again)
}

/// All that lives in the namespace besides this program.
pub fn other_pids() -> impl Iterator<Item = u32> {
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| pid != 1)
}

/// Puts the CLIs on the world's `PATH`.
pub fn provide_clis(world: &World) {
    assert!(env::var_os(INSIDE).is_some(), "real CLIs run only in a namespace");
    let clis = PathBuf::from(env::var_os(CLIS).unwrap());
    for program in ["claude", "codex", "gemini", "kilo", "opencode", "pi", "node"] {
        std::os::unix::fs::symlink(clis.join(program), world.bin.join(program)).unwrap();
    }
}

/// Writes the settings that some CLIs take only from files.
pub fn configure(world: &World, model: &Model) {
    let url = format!("{}/v1", model.url);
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
    let pi = json!({"api": "openai-completions", "apiKey": "dummy", "baseUrl": url, "models": [{"id": "coder"}]});
    for (path, settings) in [
        (".codex/config.toml", codex.to_string()),
        (".gemini/settings.json", json!({"privacy": {"usageStatisticsEnabled": false}}).to_string()),
        (".pi/agent/models.json", json!({"providers": {"scripted": pi}}).to_string()),
    ] {
        world.write(world.home.join(path), settings);
    }
}

/// Sends whichever CLI `command` starts to `model`, and keeps it from downloading anything.
pub fn aim(command: &mut Command, model: &Model) {
    command.envs(model.env()).env("SHELL", "/bin/bash").env("npm_config_offline", "true").env("PI_OFFLINE", "1");
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").env("KILO_TELEMETRY_LEVEL", "off");
    command.env("GOOGLE_GEMINI_BASE_URL", &model.url).env("GEMINI_API_KEY", "dummy-gemini-key");
    let provider = json!({
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": format!("{}/v1", model.url), "apiKey": "dummy"},
        "models": {"coder": {"limit": {"context": 500_000, "output": 4000}}},
    });
    let config = json!({"enabled_providers": ["scripted"], "provider": {"scripted": provider}});
    for prefix in ["OPENCODE", "KILO"] {
        command.env(format!("{prefix}_CONFIG_CONTENT"), config.to_string());
        for download in ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"] {
            command.env(format!("{prefix}_DISABLE_{download}"), "1");
        }
    }
}
