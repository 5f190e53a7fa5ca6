//! Asks an installed CLI for its version, and finds whose account it would bill. No model is asked anything.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use super::json::text;
use super::{Cli, Task};
use crate::config::credentials::Key;
use crate::config::{self, Home};
use crate::files;
use crate::process::last_words;
use crate::text::{plain, tail};

const PATIENCE: Duration = Duration::from_secs(30);
const MOST_OUTPUT: usize = 64 << 10;
const NO_CODEX_LOGIN: &str = "Not logged in";

#[derive(Debug, PartialEq)]
pub enum Account {
    Billed(String),
    /// Another is set up too, which the user may expect to be the one.
    Instead {
        billed: String,
        fix: String,
    },
    Missing {
        cause: String,
        fix: String,
    },
    Unknown(String),
}

pub struct Installation {
    pub program: PathBuf,
    /// Or why the program does not work.
    pub version: Result<String, String>,
    pub account: Account,
}

/// `None` if `cli` is not on `PATH`.
pub async fn examine(cli: Cli, home: &Home, project: &Path) -> Option<Installation> {
    let program = cli.find().ok()?;
    let account = async {
        let account = match cli {
            Cli::ClaudeCode => claude(&program).await,
            Cli::Codex => match codex_provider(home) {
                Some(account) => Ok(account),
                None => ask(Command::new(&program), &["login", "status"]).await.map(|(_, said)| codex(&said)),
            },
            Cli::Gemini => Ok(gemini(home, project)),
            _ => ask(Command::new(&program), &["auth", "list"]).await.map(|(_, said)| opencode(&said)),
        };
        account.unwrap_or_else(Account::Unknown)
    };
    let (version, account) = tokio::join!(version(&program), account);
    Some(Installation { program, version, account })
}

async fn version(program: &Path) -> Result<String, String> {
    let (succeeded, said) = ask(Command::new(program), &["--version"]).await?;
    let number = said.split_whitespace().find(|word| word.contains('.') && word.starts_with(char::is_numeric));
    match succeeded {
        true => Ok(number.unwrap_or("of an unknown version").to_owned()),
        false => Err(format!("`--version` failed: {}", tail(said.trim(), 200))),
    }
}

/// Whether the program succeeded, and what it printed. It runs in an empty folder, since some write where they start.
async fn ask(mut command: Command, arguments: &[&str]) -> Result<(bool, String), String> {
    let run = async {
        let folder = tempfile::tempdir()?;
        command.args(arguments).current_dir(&folder).env("PWD", folder.path()).stdin(Stdio::null());
        last_words(command, MOST_OUTPUT).await.map(|(status, said)| (status.success(), plain(&said).into_owned()))
    };
    let late = |_| format!("`{}` gave no answer in {} seconds", arguments.join(" "), PATIENCE.as_secs());
    tokio::time::timeout(PATIENCE, run).await.map_err(late)?.map_err(|error| format!("it cannot be started: {error}"))
}

/// A key in the environment wins over a subscription, and only an interactive session asks first.
async fn claude(program: &Path) -> Result<Account, String> {
    const VARIABLES: [&str; 2] = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"];
    let status = async |without: &[&str]| {
        let mut command = Command::new(program);
        without.iter().for_each(|name| _ = command.env_remove(name));
        // A version without this command would take its words for a prompt, but refuses the flag.
        let (_, said) = ask(command, &["auth", "status", "--json"]).await?;
        let first = |at: usize| serde_json::Deserializer::from_str(&said[at..]).into_iter::<Value>().next()?.ok();
        said.find('{').and_then(first).ok_or_else(|| "`claude auth status` does not say".to_owned())
    };
    let subscription = |status: &Value| {
        let owner = status["email"].as_str().map(|email| format!(" of {email}")).unwrap_or_default();
        let is_used = status["authMethod"] == "claude.ai" && status["apiKeySource"].is_null();
        is_used.then(|| format!("the Claude subscription{owner} ({})", text(&status["subscriptionType"])))
    };
    let now = status(&[]).await?;
    let in_variable = VARIABLES.into_iter().find_map(|name| Some((name, key_in(name)?)));
    Ok(match (subscription(&now), in_variable, now["apiKeySource"].as_str()) {
        _ if now["loggedIn"] != true => missing(Cli::ClaudeCode),
        _ if now["authMethod"] == "third_party" => {
            Account::Billed(format!("your {} account", text(&now["apiProvider"])))
        }
        (Some(subscription), ..) => Account::Billed(subscription),
        (_, Some((name, key)), _) => match subscription(&status(&VARIABLES).await?) {
            Some(subscription) => Account::Instead {
                billed: format!("{key}, not {subscription}"),
                fix: format!("to use the subscription, unset {name}; `aidd auth setup` stores a key for aidd alone"),
            },
            None => Account::Billed(key),
        },
        (.., Some(source)) => Account::Billed(format!("the API key from {source}")),
        _ => Account::Billed("the owner of the token that it is given, as in CLAUDE_CODE_OAUTH_TOKEN".into()),
    })
}

/// The provider in Codex's config, unless that is OpenAI with its login.
fn codex_provider(home: &Home) -> Option<Account> {
    let folder = config::variable("CODEX_HOME").map_or_else(|| home.user.join(".codex"), PathBuf::from);
    let settings: Value = toml::from_str(&files::read_text(&folder.join("config.toml")).ok()??).ok()?;
    let of_profile = settings["profiles"][text(&settings["profile"])]["model_provider"].as_str();
    let name = of_profile.or(settings["model_provider"].as_str()).filter(|name| *name != "openai")?;
    let provider = Some(&settings["model_providers"][name]).filter(|it| it["requires_openai_auth"] != true)?;
    Some(match provider["env_key"].as_str().map(|variable| (variable, key_in(variable))) {
        None => Account::Billed(format!("its provider `{name}`")),
        Some((_, Some(key))) => Account::Billed(format!("{key}, at its provider `{name}`")),
        Some((variable, None)) => {
            Account::Missing { cause: format!("its provider `{name}` has no key"), fix: format!("set {variable}") }
        }
    })
}

/// The variable with a key for Codex. A key that goes with another endpoint is not for OpenAI to see.
fn codex_variable() -> Option<&'static str> {
    let is_set = |name: &&str| config::variable(name).is_some();
    let general = (!is_set(&"OPENAI_BASE_URL")).then_some("OPENAI_API_KEY");
    ["CODEX_API_KEY"].into_iter().chain(general).find(is_set)
}

/// The key in the environment, if Codex has no login. Its app-server reads no such variable itself.
pub(super) async fn key_for_codex(program: &Path, task: &Task) -> Option<String> {
    let key = config::variable(codex_variable()?)?;
    let mut command = Command::new(program);
    command.envs(task.env.iter().cloned());
    let (_, said) = ask(command, &["login", "status"]).await.ok()?;
    said.contains(NO_CODEX_LOGIN).then(|| key.trim().to_owned())
}

/// What `codex login` stored wins over a key in the environment.
fn codex(said: &str) -> Account {
    let variable = codex_variable();
    let billed = match said {
        _ if said.contains("using ChatGPT") => "your ChatGPT plan",
        _ if said.contains("API key") => "the API key that `codex login` stored",
        _ if said.contains(NO_CODEX_LOGIN) => {
            return variable.and_then(key_in).map_or_else(|| missing(Cli::Codex), Account::Billed);
        }
        _ => return Account::Unknown("`codex login status` does not say".into()),
    };
    Account::Billed(variable.map_or(billed.into(), |name| format!("{billed}, not the key in {name}")))
}

/// The method in its settings decides. Without one, it takes an API key.
fn gemini(home: &Home, project: &Path) -> Account {
    let own = config::variable("GEMINI_CLI_HOME").map_or_else(|| home.user.clone(), PathBuf::from);
    let read = |path: PathBuf| files::read_text(&path).ok().flatten();
    // The settings may hold comments, which JSON parsers refuse.
    let selected = Regex::new(r#"(?m)^[^/\n]*"selectedType"\s*:\s*"([^"]+)""#).expect("the pattern is valid");
    let mut settings = [project, &own].into_iter().filter_map(|folder| read(folder.join(".gemini/settings.json")));
    let method = settings.find_map(|settings| Some(selected.captures(&settings)?[1].to_owned()));
    let in_file = || {
        let mut files = project.ancestors().chain([&*own]).flat_map(|it| [it.join(".gemini/.env"), it.join(".env")]);
        let file = files.find(|file| file.is_file())?;
        read(file.clone())?.contains("GEMINI_API_KEY").then(|| format!("the key in {}", file.display()))
    };
    match (method.as_deref(), key_in("GEMINI_API_KEY").or_else(in_file)) {
        (None | Some("gemini-api-key"), Some(key)) => Account::Billed(key),
        (None, None) => missing(Cli::Gemini),
        (Some("gemini-api-key"), None) => Account::Unknown("it needs a key, and may have stored one itself".into()),
        (Some(method), key) => {
            let account = if method == "oauth-personal" { "Google" } else { method };
            let unused = key.map(|key| format!(", not {key}")).unwrap_or_default();
            Account::Billed(format!("your {account} account{unused}"))
        }
    }
}

/// Each provider has a line that ends in a kind of login or in a variable. A login wins, and comes first.
fn opencode(said: &str) -> Account {
    let mut accounts: Vec<(&str, &str)> = Vec::new();
    for (provider, how) in said.lines().filter_map(|line| line.strip_prefix('●')?.trim().rsplit_once(' ')) {
        if accounts.iter().all(|(listed, _)| *listed != provider) {
            accounts.push((provider, how));
        }
    }
    let described = accounts.iter().map(|(provider, how)| match *how {
        "oauth" => format!("{provider} by its login"),
        "api" => format!("{provider} by the key that it stored"),
        variable => format!("{provider} by {variable}"),
    });
    match Vec::from_iter(described).join(", ") {
        all if all.is_empty() => Account::Unknown("it lists no login or key, so its own config decides".into()),
        all => Account::Billed(format!("the model's provider: {all}")),
    }
}

fn key_in(variable: &str) -> Option<String> {
    let secret = config::variable(variable)?;
    Some(format!("the key {} in {variable}", Key { secret, source: variable.into() }.masked()))
}

fn missing(cli: Cli) -> Account {
    Account::Missing { cause: "it has no login and no key".into(), fix: cli.login_remedy().into() }
}
