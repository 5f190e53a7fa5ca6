//! Object ids, and the difference between two trees at one path.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Oid(String);

impl Oid {
    pub fn new(hex: &str) -> Self {
        Self(hex.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.0.get(..10).unwrap_or(&self.0)
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a tree holds at a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Entry {
    mode: u32,
    pub oid: Oid,
}

impl Entry {
    pub fn file(oid: Oid) -> Self {
        Self { mode: 0o100644, oid }
    }

    pub(super) fn tree(oid: Oid) -> Self {
        Self { mode: 0o040000, oid }
    }

    pub(super) fn parse(mode: &str, oid: Oid) -> Option<Self> {
        Some(Self { mode: u32::from_str_radix(mode, 8).ok()?, oid })
    }

    /// The mode and the id, as a tree holds them.
    pub(super) fn encoded(&self) -> (String, Vec<u8>) {
        (format!("{:o}", self.mode), hex::decode(self.oid.as_str()).unwrap_or_default())
    }

    pub fn is_file(&self) -> bool {
        self.mode & 0o170000 == 0o100000
    }

    pub fn is_tree(&self) -> bool {
        self.mode == 0o040000
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == 0o160000
    }

    pub fn same_mode(&self, other: &Self) -> bool {
        self.mode == other.mode
    }

    pub fn with_content(&self, oid: Oid) -> Self {
        Self { mode: self.mode, oid }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the top of the repository.
    #[serde(with = "any_path")]
    pub path: PathBuf,
    pub from: Option<Entry>,
    pub to: Option<Entry>,
}

impl Change {
    pub fn reversed(&self) -> Self {
        Self { path: self.path.clone(), from: self.to.clone(), to: self.from.clone() }
    }

    pub fn all_reversed<'a>(changes: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        changes.into_iter().map(Self::reversed).collect()
    }

    pub fn paths(changes: &[Self]) -> HashSet<&Path> {
        changes.iter().map(|change| &*change.path).collect()
    }

    /// The one difference that `earlier` and then `later` add up to, in the order of its paths.
    pub fn combine(earlier: impl IntoIterator<Item = Self>, later: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut all = BTreeMap::<PathBuf, Self>::new();
        for change in earlier.into_iter().chain(later) {
            all.entry(change.path.clone()).and_modify(|known| known.to = change.to.clone()).or_insert(change);
        }
        all.into_values().filter(|change| change.from != change.to).collect()
    }

    /// The input of `update-index -z --index-info` that applies `changes`. Removals come first, to make room.
    pub(super) fn index_info(changes: &[Self]) -> Vec<u8> {
        let removals = changes.iter().filter(|change| change.to.is_none());
        let mut info = Vec::new();
        for change in removals.chain(changes.iter().filter(|change| change.to.is_some())) {
            let (mode, oid) = match (&change.to, &change.from) {
                (Some(to), _) => (to.mode, &to.oid),
                (None, Some(from)) => (0, &from.oid),
                (None, None) => continue,
            };
            info.extend(format!("{mode:o} {oid}\t").bytes());
            info.extend(change.path.as_os_str().as_bytes().iter().chain(&[0]));
        }
        info
    }
}

/// A path as a string, or as bytes where it is not UTF-8.
mod any_path {
    use super::*;

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Form {
        Text(PathBuf),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: serde::Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => to.serialize_str(text),
            None => to.serialize_bytes(path.as_os_str().as_bytes()),
        }
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        Ok(match Form::deserialize(from)? {
            Form::Text(path) => path,
            Form::Bytes(bytes) => crate::git::path(&bytes),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(path: &[u8], from: &str, to: &str) -> Change {
        let entry = |oid: &str| (!oid.is_empty()).then(|| Entry::file(Oid::new(oid)));
        Change { path: crate::git::path(path), from: entry(from), to: entry(to) }
    }

    #[test]
    fn combining_keeps_the_first_origin_and_drops_round_trips() {
        let earlier = [change(b"a", "1", "2"), change(b"b", "", "3")];
        let later = [change(b"a", "2", "4"), change(b"b", "3", ""), change(b"c", "5", "")];
        assert_eq!(Change::combine(earlier, later), [change(b"a", "1", "4"), change(b"c", "5", "")]);
    }

    #[test]
    fn any_path_survives_json() {
        let change = change(b"caf\xE9", "", "1");
        assert_eq!(serde_json::from_str::<Change>(&serde_json::to_string(&change).unwrap()).unwrap(), change);
    }
}
