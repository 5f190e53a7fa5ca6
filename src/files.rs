//! Reading and decoding files, writing them in one step, and finding where a path leads.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// The largest feature, todo, config or prompt file that aidd reads.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// Starts the name of a file that is being written. One left by a crash is never committed.
pub const TEMP_PREFIX: &str = ".aidd-tmp-";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} is larger than {} MiB; split or shorten it", .0.display(), MAX_FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{} is not UTF-8 text; save it as UTF-8", .0.display())]
    NotText(PathBuf),
}

/// For `map_err`: names the file and what was being done to it.
pub fn failed<'a>(action: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |source| Error::Io { action, path: path.to_owned(), source }
}

/// Reads a file of at most [`MAX_FILE_BYTES`]. A missing file is `None`.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    let file = match File::open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        other => other.map_err(failed("read", path))?,
    };
    read_all(path, file).map(Some)
}

/// Reads an open file of at most [`MAX_FILE_BYTES`]. `path` is for the error.
pub fn read_all(path: &Path, file: impl Read) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(4096);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(failed("read", path))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::TooLarge(path.to_owned()));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and drops the mark. `path` is for the error.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::NotText(path.to_owned())),
    }
}

/// [`read`], then [`decode`].
pub fn read_text(path: &Path) -> Result<Option<String>, Error> {
    read(path)?.map(|bytes| decode(path, &bytes)).transpose()
}

/// Replaces a file in one step, creating its folders. An existing file keeps its mode; a link is written through.
pub fn write_atomic(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    write(path, bytes.as_ref(), false)
}

/// Like [`write_atomic`], for a file that only its owner may read.
pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    write(path, bytes.as_ref(), true)
}

fn write(path: &Path, bytes: &[u8], is_private: bool) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        let target = if path.is_symlink() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
        let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(TEMP_PREFIX)
            .permissions(Permissions::from_mode(if is_private { 0o600 } else { 0o666 }))
            .tempfile_in(folder)?;
        if !is_private && let Ok(old) = fs::metadata(&target) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file_mut().write_all(bytes)?;
        file.persist(&target)?;
        Ok(())
    };
    write().map_err(failed("write", path))
}

/// Removes a file. One that is already gone is no error.
pub fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed("remove", path)(error)),
        _ => Ok(()),
    }
}

/// Copies a file with its mode and time, in one step, creating folders.
pub fn copy(from: &Path, to: &Path) -> Result<(), Error> {
    let copy = || -> io::Result<()> {
        let (mut source, folder) = (File::open(from)?, to.parent().ok_or(io::ErrorKind::IsADirectory)?);
        let metadata = source.metadata()?;
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(folder)?;
        io::copy(&mut source, file.as_file_mut())?;
        file.as_file().set_permissions(metadata.permissions())?;
        file.as_file().set_modified(metadata.modified()?)?;
        file.persist(to)?;
        Ok(())
    };
    copy().map_err(failed("copy a file to", to))
}

/// Makes `to` a copy of `from` unless its size and time say that it is one. If `from` is missing, so will `to` be.
pub fn mirror(from: &Path, to: &Path) -> Result<(), Error> {
    match [from, to].map(|path| stamp(path).map(|(_, length, time)| (length, time))) {
        [source, target] if source == target => Ok(()),
        [None, _] => remove(to),
        _ => copy(from, to),
    }
}

/// Removes whatever keeps `base/path` from being a regular file reached through real folders.
pub fn clear_way_to(base: &Path, path: &Path) -> Result<(), Error> {
    for part in Vec::from_iter(path.ancestors()).into_iter().rev().skip(1) {
        let full = base.join(part);
        match full.symlink_metadata() {
            Ok(found) if found.is_dir() && part == path => {
                fs::remove_dir_all(&full).map_err(failed("remove", &full))?
            }
            Ok(found) if !(found.is_dir() || found.is_file() && part == path) => remove(&full)?,
            _ => {}
        }
    }
    Ok(())
}

/// `path` made absolute with its links followed, even where the end of it does not exist yet. Like the kernel, it gives
/// up after 40 links.
pub fn real_path(path: &Path) -> PathBuf {
    fn follow(mut real: PathBuf, path: &Path, links_left: &mut u8) -> PathBuf {
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                part => {
                    real.push(part);
                    if let (1.., Ok(target)) = (*links_left, fs::read_link(&real)) {
                        *links_left -= 1;
                        real.pop();
                        real = follow(real, &target, links_left);
                    }
                }
            }
        }
        real
    }
    follow(PathBuf::new(), std::path::absolute(path).as_deref().unwrap_or(path), &mut 40)
}

/// `path` with `.` and `..` worked out from its text alone. A relative one may still start with `..`.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() || plain.has_root() => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}

/// The top of the git repository that `path` is in, going by the folders alone.
pub fn repository_top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// The rest of a path that starts with `~`, `$HOME` or `${HOME}`.
pub fn below_home(path: &str) -> Option<&str> {
    let rest = ["~", "$HOME", "${HOME}"].into_iter().find_map(|home| path.strip_prefix(home))?;
    (rest.is_empty() || rest.starts_with('/')).then(|| rest.trim_start_matches('/'))
}

/// Where a path that someone has written leads: from `home` if it is [`below_home`], and otherwise from `base`.
pub fn locate(path: impl AsRef<Path>, base: &Path, home: &Path) -> PathBuf {
    let path = path.as_ref();
    path.to_str().and_then(below_home).map_or_else(|| base.join(path), |rest| home.join(rest))
}

/// The first half of a file's SHA-256, in hexadecimal.
pub fn digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), [0; 32 << 10]);
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hex::encode(&hasher.finalize()[..16]))
}

/// Differs whenever a file has been written or replaced. `None` if it is missing.
pub type Stamp = Option<(u64, u64, SystemTime)>;

pub fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.ino(), metadata.len(), metadata.modified().ok()?))
}

/// The present moment by the file system's coarser clock, less a tick: whatever is written from now on is later.
pub fn clock(scratch: &Path) -> Result<SystemTime, Error> {
    let now = File::create(scratch).and_then(|file| file.metadata()?.modified()).map_err(failed("write", scratch))?;
    Ok(now - Duration::from_nanos(1))
}

/// Whether `path` exists, and was created, written or moved after `time`.
pub fn changed_after(path: &Path, time: SystemTime) -> bool {
    let changed = |it: fs::Metadata| Duration::new(it.ctime().cast_unsigned(), it.ctime_nsec() as u32);
    path.symlink_metadata().is_ok_and(|metadata| SystemTime::UNIX_EPOCH + changed(metadata) > time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_are_dropped() {
        let path = Path::new("f");
        assert_eq!(decode(path, b"\xEF\xBB\xBFa").unwrap(), "a");
        assert_eq!(decode(path, b"\xFF\xFEa\0").unwrap(), "a");
        assert!(matches!(decode(path, b"caf\xE9"), Err(Error::NotText(_))));
    }

    #[test]
    fn a_write_keeps_the_mode_and_the_link() {
        let dir = tempfile::tempdir().unwrap();
        let (file, link) = (dir.path().join("a/file"), dir.path().join("link"));
        write_atomic(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o750)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write_atomic(&link, "new").unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o750);
    }
}
