//! Takes variables out of aidd's own environment, and so out of every child's. Call before any thread is started.

#![allow(unsafe_code)]

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use nix::libc;

const PUSH_TOKEN: &str = "AIDD_PUSH_TOKEN";

/// What the credential helpers of `gh` and `glab` read.
const FORGE_TOKENS: [&str; 5] =
    ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN"];

/// What only a fetch or a push may be given.
#[derive(Clone, Default)]
pub struct PushSecrets {
    pub token: Option<String>,
    /// For the user's own credential helper.
    pub variables: Vec<(OsString, OsString)>,
}

/// CI sets a variable to nothing where an input or a secret is missing.
pub fn forget_empty_settings() {
    for (name, _) in env::vars_os().filter(|(name, value)| name.as_bytes().starts_with(b"AIDD_") && value.is_empty()) {
        remove(&name);
    }
}

/// Removes `AIDD_PUSH_TOKEN` and every copy of it and, in a run that pushes, the forges' own tokens.
pub fn withhold_push_secrets(pushes: bool) -> PushSecrets {
    let token = env::var(PUSH_TOKEN).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    let is_withheld = |(name, value): &(OsString, OsString)| {
        let is_copy = token.as_ref().is_some_and(|token| value.to_string_lossy().trim() == token);
        is_copy || pushes && FORGE_TOKENS.iter().any(|forge| name == forge)
    };
    let mut variables: Vec<_> = env::vars_os().filter(is_withheld).collect();
    variables.iter().for_each(|(name, _)| remove(name));
    // This closes aidd's memory to the user's other processes.
    #[cfg(target_os = "linux")]
    if !variables.is_empty() {
        let _ = nix::sys::prctl::set_dumpable(false);
    }
    variables.retain(|_| token.is_none());
    PushSecrets { token, variables }
}

/// `/proc/PID/environ` and `ps e` show the original strings, so the value is also overwritten where it lies.
fn remove(name: &OsStr) {
    let Ok(c_name) = CString::new(name.as_bytes()) else { return };
    // SAFETY: no other thread uses the environment, and its strings are writable and end in a zero.
    unsafe {
        let value = libc::getenv(c_name.as_ptr());
        if !value.is_null() {
            value.write_bytes(0, libc::strlen(value));
        }
        env::remove_var(name);
    }
}
