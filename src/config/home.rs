//! The user's own directories.

use std::env;
use std::path::PathBuf;

use super::Error;

#[derive(Clone, Debug)]
pub struct Home {
    /// `AIDD_HOME`: configuration, credentials, skills and overridden assets.
    pub config: PathBuf,
    /// Journals and the debug log: outside every project, so that nothing done to a project reaches them.
    pub state: PathBuf,
    /// The user's home directory.
    pub user: PathBuf,
}

impl Home {
    pub fn from_env() -> Result<Self, Error> {
        let dir = |name| env::var_os(name).and_then(|value| std::path::absolute(value).ok());
        let chosen = dir("AIDD_HOME");
        let user = env::home_dir().or_else(|| chosen.clone()).ok_or(Error::NoHome)?;
        let state = dir("XDG_STATE_HOME").unwrap_or_else(|| user.join(".local/state")).join("aidd");
        Ok(Self { config: chosen.unwrap_or_else(|| user.join(".config/aidd")), state, user })
    }
}
