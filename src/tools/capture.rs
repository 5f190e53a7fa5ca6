//! Bounds output as it arrives: the start and the end stay in memory, and the whole goes to a file.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::process::sandbox::Confinement;

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Older files are removed when a new one finds them larger than this in all.
const MAX_KEPT_BYTES: u64 = 192 << 20;
const MAX_KEPT_FILES: usize = 256;

/// The files of saved output. They lie in the confinement's private folder: outside the project, readable by the tools.
pub struct Spills {
    confinement: Confinement,
    kept: Mutex<VecDeque<PathBuf>>,
}

impl Spills {
    pub fn new(confinement: Confinement) -> Self {
        Self { confinement, kept: Mutex::default() }
    }

    fn create(&self) -> io::Result<(File, PathBuf)> {
        let mut kept = self.kept.lock();
        let size = |path: &PathBuf| fs::metadata(path).map_or(0, |file| file.len());
        while kept.len() >= MAX_KEPT_FILES || kept.iter().map(size).sum::<u64>() > MAX_KEPT_BYTES {
            let _ = kept.pop_front().map(fs::remove_file);
        }
        let (file, path) =
            tempfile::Builder::new().prefix("output-").tempfile_in(self.confinement.temp_dir()?)?.keep()?;
        kept.push_back(path.clone());
        Ok((file, path))
    }
}

pub struct Capture {
    limit: usize,
    spills: Arc<Spills>,
    /// At most a third of the limit; the end of an output matters more.
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    spill: Option<io::Result<(File, PathBuf)>>,
}

impl Capture {
    pub fn new(limit: usize, spills: Arc<Spills>) -> Self {
        Self { limit, spills, head: Vec::new(), tail: VecDeque::new(), total: 0, spill: None }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.spill.is_none() && self.total + bytes.len() as u64 > self.limit as u64 {
            self.spill = Some(self.spills.create());
            self.save(&[&self.head[..], self.tail.as_slices().0, self.tail.as_slices().1].concat());
        }
        self.save(&bytes[..bytes.len().min(MAX_FILE_BYTES.saturating_sub(self.total) as usize)]);
        self.total += bytes.len() as u64;

        let (head, rest) = bytes.split_at(bytes.len().min(self.limit / 3 - self.head.len()));
        self.head.extend(head);
        let room = self.limit - self.limit / 3;
        let rest = &rest[rest.len().saturating_sub(room)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(room));
        self.tail.extend(rest);
    }

    fn save(&mut self, bytes: &[u8]) {
        if let Some(Ok((file, _))) = &mut self.spill
            && let Err(error) = file.write_all(bytes)
        {
            self.spill = Some(Err(error));
        }
    }

    /// What has arrived since the last call, as text.
    pub fn take(&mut self) -> String {
        let Self { mut head, mut tail, total, spill, .. } =
            std::mem::replace(self, Self::new(self.limit, self.spills.clone()));
        let whereabouts = match spill {
            None => {
                head.extend(tail);
                return readable(&head);
            }
            Some(Ok((_, path))) if total <= MAX_FILE_BYTES => format!("All of it is in {}", path.display()),
            Some(Ok((_, path))) => format!("The first {} MiB are in {}", MAX_FILE_BYTES >> 20, path.display()),
            Some(Err(error)) => format!("It could not be saved: {error}"),
        };
        let left_out = total - (head.len() + tail.len()) as u64;
        let (head, tail) = (readable(&head), readable(tail.make_contiguous()));
        format!("{head}\n[{left_out} of {total} bytes are left out here. {whereabouts}]\n{tail}")
    }
}

/// Text without colour codes or other control characters, and never longer than `bytes`.
fn readable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend((!chunk.invalid().is_empty()).then_some('?'));
    }
    // Line by line, so that an escape sequence that never ends hides no more than its own line.
    text.split_inclusive('\n').flat_map(anstream::adapter::strip_str).collect()
}
