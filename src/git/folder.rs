//! One folder of a tree, in git's own encoding. A backlog's has thousands of rows, so they are not copied to be read.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::{Entry, Oid};

/// Each row is `MODE NAME`, a zero byte, and an object's id in binary.
#[derive(Default)]
pub(super) struct Folder {
    pub bytes: Vec<u8>,
    pub id_length: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Row<'a> {
    mode: &'a [u8],
    name: &'a [u8],
    id: &'a [u8],
}

impl Folder {
    /// By name.
    pub fn rows(&self) -> BTreeMap<&[u8], Row<'_>> {
        self.in_order().map(|row| (row.name, row)).collect()
    }

    /// The folder with an entry in place of each name in `edits`, or with nothing there.
    pub fn with(&self, edits: &BTreeMap<&[u8], Option<Entry>>) -> Vec<u8> {
        let encoded = edits.iter().filter_map(|(name, entry)| Some((*name, entry.as_ref()?.encoded())));
        let encoded = Vec::from_iter(encoded);
        let mut rows = Vec::from_iter(self.in_order().filter(|row| !edits.contains_key(row.name)));
        rows.extend(encoded.iter().map(|(name, (mode, id))| Row { mode: mode.as_bytes(), name, id }));
        rows.sort_by(Row::order);
        let mut bytes = Vec::with_capacity(self.bytes.len());
        for part in rows.iter().flat_map(|row| [row.mode, b" ", row.name, b"\0", row.id]) {
            bytes.extend_from_slice(part);
        }
        bytes
    }

    fn in_order(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let (mode, after) = split(rest, b' ')?;
            let (name, after) = split(after, 0)?;
            let (id, after) = after.split_at_checked(self.id_length)?;
            rest = after;
            Some(Row { mode, name, id })
        })
    }
}

impl Row<'_> {
    pub fn entry(&self) -> Option<Entry> {
        Entry::parse(str::from_utf8(self.mode).ok()?, Oid::new(&hex::encode(self.id)))
    }

    /// git sorts a folder as if its name ended in a slash.
    fn order(&self, other: &Self) -> Ordering {
        let key = |row: &Self| row.name.iter().chain(row.mode.ends_with(b"40000").then_some(&b'/'));
        key(self).cmp(key(other))
    }
}

fn split(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|&byte| byte == separator).map(|at| (&bytes[..at], &bytes[at + 1..]))
}
