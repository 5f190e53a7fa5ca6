//! Settings of the built-in agent's tools: rules, the sandbox, skills and MCP servers.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Error, Home, Layer, credentials, secrets};
use crate::files::below_home;
use crate::process::sandbox::Profile;

/// Credentials, relative to the home directory.
const HIDDEN: &str = ".ssh .gnupg .aws .azure .kube .oci .netrc .pgpass .pypirc .git-credentials .password-store \
    .vault-token .s3cfg .boto .terraformrc .terraform.d/credentials.tfrc.json .docker/config.json \
    .cargo/credentials .cargo/credentials.toml .config/aidd .config/gcloud .config/gh .config/glab-cli .config/doctl \
    .config/hcloud .config/rclone .config/git/credentials .local/share/keyrings .claude/.credentials.json \
    .claude.json .codex/auth.json .gemini/oauth_creds.json .local/share/opencode/auth.json .local/share/kilo/auth.json";

/// Variables that move credentials elsewhere.
const HIDDEN_BY_VARIABLE: &str = "AWS_SHARED_CREDENTIALS_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR \
    CLOUDSDK_CONFIG GH_CONFIG_DIR GNUPGHOME GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG";

/// A program, the variable that moves its folder, the folder's usual place, and the caches in it (`.` is all of it).
/// No folder of programs on `PATH` belongs here, and no configuration.
const CACHES: [(&str, &str, &str, &str); 17] = [
    ("cargo", "CARGO_HOME", ".cargo", "registry git"),
    ("npm", "npm_config_cache", ".npm", "."),
    ("npm", "XDG_CACHE_HOME", ".cache", "node-gyp"),
    ("yarn", "XDG_CACHE_HOME", ".cache", "yarn"),
    ("yarn", "YARN_GLOBAL_FOLDER", ".yarn/berry", "cache metadata index"),
    ("pnpm", "XDG_CACHE_HOME", ".cache", "pnpm"),
    ("pnpm", "PNPM_HOME", ".local/share/pnpm", "store"),
    ("bun", "BUN_INSTALL", ".bun", "install/cache"),
    ("deno", "DENO_DIR", ".cache/deno", "."),
    ("python3", "XDG_CACHE_HOME", ".cache", "pip"),
    ("uv", "XDG_CACHE_HOME", ".cache", "uv"),
    ("poetry", "XDG_CACHE_HOME", ".cache", "pypoetry/cache pypoetry/artifacts"),
    ("go", "GOPATH", "go", "pkg"),
    ("go", "XDG_CACHE_HOME", ".cache", "go-build"),
    ("mvn", "MAVEN_USER_HOME", ".m2", "repository"),
    ("gradle", "GRADLE_USER_HOME", ".gradle", "caches daemon native .tmp"),
    ("dotnet", "NUGET_PACKAGES", ".nuget/packages", "."),
];

/// Variables that name a cache or a build folder outright, and their programs.
const CACHE_VARIABLES: [(&str, &str); 7] = [
    ("cargo", "CARGO_TARGET_DIR"),
    ("cargo", "CARGO_BUILD_BUILD_DIR"),
    ("npm", "NPM_CONFIG_CACHE"),
    ("python3", "PIP_CACHE_DIR"),
    ("uv", "UV_CACHE_DIR"),
    ("go", "GOCACHE"),
    ("go", "GOMODCACHE"),
];

/// The tool keys of one `config.toml`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ToolSettings {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub pass_env: Vec<String>,
    pub sandbox: Option<bool>,
    pub sandbox_write: Vec<PathBuf>,
    pub sandbox_hide: Vec<PathBuf>,
    pub skills_directories: Vec<PathBuf>,
    pub mcp_servers: BTreeMap<String, McpEntry>,
}

impl ToolSettings {
    /// The user's settings, with `~` and relative paths resolved.
    pub fn of_user(layer: &Layer, home: &Home) -> Result<Self, Error> {
        let mut settings: Self = layer.parse()?;
        let Self { sandbox_write, sandbox_hide, skills_directories, .. } = &mut settings;
        for path in [sandbox_write, sandbox_hide, skills_directories].into_iter().flatten() {
            *path = path.to_str().and_then(below_home).map_or_else(|| home.config.join(&path), |it| home.user.join(it));
        }
        Ok(settings)
    }

    /// A repository's settings without those that it has no say in, and the names of the keys that were dropped.
    pub fn of_project(layer: &Layer) -> Result<(Self, Vec<String>), Error> {
        let all: Self = layer.parse()?;
        let users_only = [
            ("allow", !all.allow.is_empty()),
            ("pass_env", !all.pass_env.is_empty()),
            ("sandbox", all.sandbox == Some(false)),
            ("sandbox_write", !all.sandbox_write.is_empty()),
            ("sandbox_hide", !all.sandbox_hide.is_empty()),
            ("skills_directories", !all.skills_directories.is_empty()),
        ];
        let (remote, mcp_servers): (BTreeMap<_, _>, _) =
            all.mcp_servers.into_iter().partition(|(_, server)| server.url.is_some());
        let dropped = users_only.into_iter().filter(|&(_, is_set)| is_set).map(|(key, _)| key.to_owned());
        let dropped = dropped.chain(remote.keys().map(|name| format!("mcp_servers.{name}"))).collect();
        Ok((Self { deny: all.deny, mcp_servers, ..Self::default() }, dropped))
    }

    /// The sandbox that these settings describe on this machine.
    pub fn profile(&self, home: &Home) -> Profile {
        let moved = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let mut caches: Vec<_> =
            CACHE_VARIABLES.into_iter().filter_map(|(program, name)| Some((program, moved(name)?))).collect();
        for (program, variable, usual, parts) in CACHES {
            let folder = moved(variable).unwrap_or_else(|| home.user.join(usual));
            caches.extend(parts.split(' ').map(|part| (program, folder.join(part).components().collect())));
        }
        let cargo = moved("CARGO_HOME").unwrap_or_else(|| home.user.join(".cargo"));
        let cargo_locks = [".package-cache", ".package-cache-mutate"].map(|lock| cargo.join(lock));

        // The file of keys may be a link that leads out of its folder.
        let mut hidden = vec![home.config.clone(), credentials::path(home), cargo.join("credentials.toml")];
        hidden.extend(HIDDEN.split_whitespace().map(|path| home.user.join(path)));
        hidden.extend(HIDDEN_BY_VARIABLE.split_whitespace().filter_map(moved).filter(|path| !path.starts_with("/dev")));
        hidden.extend(self.sandbox_hide.iter().cloned());

        let is_removed = |name: &str, value: &str| {
            // The agent's socket signs with the keys in ~/.ssh.
            (name == "SSH_AUTH_SOCK" || secrets::secret_in(name, value).is_some())
                && !self.pass_env.iter().any(|passed| passed == name)
        };
        let removed =
            env::vars_os().filter(|(name, value)| is_removed(&name.to_string_lossy(), &value.to_string_lossy()));
        let mut removed_variables: Vec<_> = removed.map(|(name, _)| name).collect();
        let set_variables = renumber_git_settings(&mut removed_variables, is_removed);
        Profile {
            sandbox: self.sandbox.unwrap_or(true),
            removed_variables,
            set_variables,
            hidden,
            read_only: vec![home.state.clone(), home.user.clone()],
            readable: vec![home.config.join("skills")],
            writable: self.sandbox_write.iter().cloned().chain(cargo_locks).collect(),
            caches,
        }
    }
}

/// git refuses to run with a gap in its `GIT_CONFIG_KEY_n` and `GIT_CONFIG_VALUE_n`. If a pair holds a secret, this adds
/// them all to `removed`, and returns the others under new numbers.
fn renumber_git_settings(
    removed: &mut Vec<OsString>,
    is_removed: impl Fn(&str, &str) -> bool,
) -> Vec<(String, String)> {
    let names = |number: usize| ["KEY", "VALUE"].map(|part| format!("GIT_CONFIG_{part}_{number}"));
    let count = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let pair =
        |[key, value]: [String; 2]| Some([(key.clone(), env::var(key).ok()?), (value.clone(), env::var(value).ok()?)]);
    let all: Vec<_> = (0..count).map(names).map_while(pair).collect();
    let is_secret = |[key, value]: &[(String, String); 2]| {
        is_removed(&key.0, &key.1) || is_removed(&value.0, &value.1) || key.1.to_lowercase().ends_with(".extraheader")
    };
    let kept: Vec<_> = all.iter().filter(|pair| !is_secret(pair)).collect();
    if kept.len() == all.len() {
        return Vec::new();
    }
    removed.extend(all.iter().flatten().map(|(name, _)| name.into()));
    let renumbered = kept
        .iter()
        .enumerate()
        .flat_map(|(number, pair)| names(number).into_iter().zip(pair.iter().map(|(_, text)| text.clone())));
    renumbered.chain([("GIT_CONFIG_COUNT".into(), kept.len().to_string())]).collect()
}

/// An MCP server as users write it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpEntry {
    name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct McpServer {
    pub name: String,
    pub transport: McpTransport,
    /// False for a server that the repository names.
    pub trusted: bool,
}

#[derive(Clone)]
pub enum McpTransport {
    /// The words may still hold `{working_directory}`, which differs from one workspace to the next.
    Stdio {
        words: Vec<String>,
        env: BTreeMap<String, String>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
        legacy_sse: bool,
    },
}

impl McpEntry {
    /// The servers in a value of `--mcp-servers`: one, a list, or the `mcpServers` table that other agents use.
    pub fn parse_json(json: &str) -> Result<Vec<(String, Self)>, String> {
        let mut value: serde_json::Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        if let Some(table) = value.get_mut("mcpServers") {
            let table = BTreeMap::deserialize(table.take()).map_err(|error| error.to_string())?;
            return Ok(table.into_iter().collect());
        }
        let list = if value.is_array() { value } else { vec![value].into() };
        let entries = Vec::<Self>::deserialize(list).map_err(|error| error.to_string())?;
        entries.into_iter().map(|entry| Ok((entry.name.clone().ok_or("a server needs a `name`")?, entry))).collect()
    }

    /// Checks the entry and fills in its placeholders. Only a trusted one can use `${VARIABLE}`.
    pub fn resolve(self, name: String, home: &Path, trusted: bool) -> Result<McpServer, String> {
        let fill = |text: String| {
            let text = text.replace("{home_directory}", &home.to_string_lossy());
            if trusted { with_variables(&text) } else { text }
        };
        let fill_values = |map: BTreeMap<_, _>| map.into_iter().map(|(key, value)| (key, fill(value))).collect();
        let transport = match (self.command, self.url, self.kind.as_deref()) {
            (Some(command), None, None | Some("stdio")) => {
                let words = [command].into_iter().chain(self.args).map(fill).collect();
                McpTransport::Stdio { words, env: fill_values(self.env) }
            }
            (None, Some(url), kind @ (None | Some("http" | "streamable-http" | "sse"))) => McpTransport::Http {
                url: fill(url),
                headers: fill_values(self.headers),
                legacy_sse: kind == Some("sse"),
            },
            _ => {
                return Err(format!(
                    "MCP server `{name}` needs either a `command`, or a `url` of type `http` or `sse`"
                ));
            }
        };
        Ok(McpServer { name, transport, trusted })
    }
}

/// Replaces each `${NAME}` that names a variable which is set.
fn with_variables(text: &str) -> String {
    let mut pieces = text.split("${");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |filled, piece| {
        let known = piece.split_once('}').and_then(|(name, rest)| Some(env::var(name).ok()? + rest));
        filled + &known.unwrap_or_else(|| format!("${{{piece}"))
    })
}
