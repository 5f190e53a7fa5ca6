//! API keys: from the environment, or from `credentials.toml` in `AIDD_HOME`.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use toml_edit::DocumentMut;

use super::{Error, Home, Layer, draft};
use crate::files::{self, failed};

/// A key, and where it came from.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    pub secret: String,
    /// A variable's name or a file's path, for messages.
    pub source: String,
}

impl Key {
    /// Enough to tell two keys apart. A short one shows nothing.
    pub fn masked(&self) -> String {
        let end = self.secret.len().checked_sub(4).filter(|&start| start >= 16);
        format!("****{}", end.and_then(|start| self.secret.get(start..)).unwrap_or_default())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key in {}", self.source)
    }
}

pub fn path(home: &Home) -> PathBuf {
    home.config.join("credentials.toml")
}

/// The stored keys, by the name of their provider.
pub fn stored(home: &Home) -> Result<BTreeMap<String, Key>, Error> {
    let file = Layer::read(path(home))?;
    let keys: BTreeMap<String, String> = file.parse().map_err(|_| unreadable(&file))?;
    let key = |secret: &str| Key { secret: secret.trim().into(), source: file.path.display().to_string() };
    let keys = keys.iter().map(|(provider, secret)| (provider.to_lowercase(), key(secret)));
    Ok(keys.filter(|(_, key)| !key.secret.is_empty()).collect())
}

/// Stores the key of `provider`, or removes it. The file's other lines stay.
pub fn set(home: &Home, provider: &str, secret: Option<&str>) -> Result<(), Error> {
    let folder = &home.config;
    fs::create_dir_all(folder).map_err(failed("create", folder))?;
    // So that two at once do not lose each other's key. A file system without locks still gets its key.
    let turn = File::open(folder).map_err(failed("open", folder))?;
    let _ = turn.lock();
    let file = Layer::read(path(home))?;
    let mut keys: DocumentMut = file.text.parse().map_err(|_| unreadable(&file))?;
    keys.retain(|name, _| name.to_lowercase() != provider || (name == provider && secret.is_some()));
    if let Some(secret) = secret {
        draft::put(keys.as_table_mut(), provider, secret);
    }
    Ok(files::write_private(&file.path, keys.to_string())?)
}

/// A complaint, with its remedy, if other users may read the stored keys.
pub fn exposure(home: &Home) -> Option<String> {
    let file = path(home);
    let quoted = shlex::try_quote(file.to_str()?).ok()?;
    let is_open = file.metadata().ok()?.mode() & 0o077 != 0;
    is_open.then(|| format!("{} is open to other users; run `chmod 600 {quoted}`", file.display()))
}

/// The parser's own message would quote the line, key and all.
fn unreadable(file: &Layer) -> Error {
    file.invalid("it holds something other than keys; make each line PROVIDER = \"KEY\"")
}
