//! What the sandbox hides, opens and takes out of the environment on this machine.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::ToolSettings;
use crate::config::{Home, credentials, secrets};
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

impl ToolSettings {
    pub fn profile(&self, home: &Home) -> Profile {
        let cargo = moved("CARGO_HOME").unwrap_or_else(|| home.user.join(".cargo"));
        let cargo_locks = [".package-cache", ".package-cache-mutate"].map(|lock| cargo.join(lock));

        // The file of keys may be a link that leads out of its folder.
        let mut hidden = vec![home.config.clone(), credentials::path(home), cargo.join("credentials.toml")];
        hidden.extend(HIDDEN.split_whitespace().map(|path| home.user.join(path)));
        hidden.extend(HIDDEN_BY_VARIABLE.split_whitespace().filter_map(moved).filter(|path| !path.starts_with("/dev")));
        hidden.extend(self.sandbox_hide.iter().cloned());

        let removed =
            env::vars_os().filter(|(name, value)| self.removes(&name.to_string_lossy(), &value.to_string_lossy()));
        let mut removed_variables: Vec<_> = removed.map(|(name, _)| name).collect();
        let set_variables = self.renumber_git_settings(&mut removed_variables);
        Profile {
            sandbox: self.sandbox.unwrap_or(true),
            removed_variables,
            set_variables,
            hidden,
            read_only: vec![home.state.clone(), home.user.clone()],
            readable: vec![home.config.join("skills")],
            writable: self.sandbox_write.iter().cloned().chain(cargo_locks).collect(),
            caches: caches(&home.user),
        }
    }

    fn removes(&self, variable: &str, value: &str) -> bool {
        // The agent's socket signs with the keys in ~/.ssh.
        let is_secret = variable == "SSH_AUTH_SOCK" || secrets::secret_in(variable, value).is_some();
        is_secret && !self.pass_env.iter().any(|passed| passed == variable)
    }

    /// git refuses to run with a gap in its `GIT_CONFIG_KEY_n` and `GIT_CONFIG_VALUE_n`. If a pair holds a secret, this
    /// adds them all to `removed`, and returns the others under new numbers.
    fn renumber_git_settings(&self, removed: &mut Vec<OsString>) -> Vec<(String, String)> {
        let names = |number: usize| ["KEY", "VALUE"].map(|part| format!("GIT_CONFIG_{part}_{number}"));
        let count = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        let (mut all, mut kept) = (Vec::new(), Vec::new());
        for [key_name, value_name] in (0..count).map(names) {
            let (Ok(key), Ok(value)) = (env::var(&key_name), env::var(&value_name)) else { break };
            let is_header = key.to_lowercase().ends_with(".extraheader");
            if !(is_header || self.removes(&key_name, &key) || self.removes(&value_name, &value)) {
                kept.extend(names(kept.len() / 2).into_iter().zip([key, value]));
            }
            all.extend([key_name, value_name]);
        }
        if kept.len() == all.len() {
            return Vec::new();
        }
        removed.extend(all.into_iter().map(OsString::from));
        kept.push(("GIT_CONFIG_COUNT".into(), (kept.len() / 2).to_string()));
        kept
    }
}

/// Each cache, with the program that it belongs to.
fn caches(home: &Path) -> Vec<(&'static str, PathBuf)> {
    let named = CACHE_VARIABLES.into_iter().filter_map(|(program, variable)| Some((program, moved(variable)?)));
    let mut caches = Vec::from_iter(named);
    for (program, variable, usual, parts) in CACHES {
        let folder = moved(variable).unwrap_or_else(|| home.join(usual));
        caches.extend(parts.split(' ').map(|part| (program, folder.join(part).components().collect())));
    }
    caches
}

/// The path to which a variable moves something.
fn moved(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}
