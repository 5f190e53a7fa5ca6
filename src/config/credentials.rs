//! API keys: from the environment, or from `credentials.toml` in `AIDD_HOME`.

use std::collections::BTreeMap;
use std::fmt;

use super::{Error, Home, Layer};

/// A key, and where it came from.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    pub secret: String,
    /// A variable's name or a file's path, for messages.
    pub source: String,
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key in {}", self.source)
    }
}

/// The stored keys, by the name of their provider.
pub fn stored(home: &Home) -> Result<BTreeMap<String, Key>, Error> {
    let file = Layer::read(home.config.join("credentials.toml"))?;
    // The parser's own message would quote the line, key and all.
    let unreadable =
        |_| Error::Invalid { path: file.path.clone(), message: "each line must be PROVIDER = \"KEY\"".into() };
    let keys: BTreeMap<String, String> = file.parse().map_err(unreadable)?;
    let key = |secret: &str| Key { secret: secret.trim().into(), source: file.path.display().to_string() };
    Ok(keys.iter().map(|(provider, secret)| (provider.to_lowercase(), key(secret))).collect())
}
