//! Reads and writes objects through long-lived git processes, since starting git costs more than either.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;

use super::{Entry, Error, Git, Oid};
use crate::files;
use crate::process::Server;

const READ: &[&str] = &["cat-file", "--batch"];
const MEASURE: &[&str] = &["cat-file", "--batch-check"];
/// `mktree` would look up every row's object.
const WRITE_TREE: &[&str] = &["hash-object", "-w", "-t", "tree", "--literally", "--no-filters", "--stdin-paths"];
const WRITE_BLOB: &[&str] = &["hash-object", "-w", "--no-filters", "--stdin-paths"];

/// By their arguments. Each is started when it is first asked.
pub(super) type Servers = RefCell<HashMap<&'static [&'static str], Server>>;

impl Git {
    /// The content of a regular file's entry; `None` for anything else.
    pub fn content(&self, entry: Option<&Entry>) -> Result<Option<Vec<u8>>, Error> {
        entry.filter(|entry| entry.is_file()).map(|entry| self.read(entry.oid.as_str())).transpose()
    }

    /// Whether any of `entries` is a file that is too large to be read and compared.
    pub fn any_is_large<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Result<bool, Error> {
        for entry in entries.into_iter().filter(|entry| entry.is_file()) {
            if self.serve(MEASURE, |server| size_of(server, entry.oid.as_str()))? as u64 > files::MAX_FILE_BYTES {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn has(&self, object: &Oid) -> bool {
        self.serve(MEASURE, |server| size_of(server, object.as_str())).is_ok()
    }

    /// Stores `bytes` as they are.
    pub fn store(&self, bytes: &[u8]) -> Result<Oid, Error> {
        self.write(WRITE_BLOB, bytes)
    }

    pub(super) fn store_folder(&self, bytes: &[u8]) -> Result<Oid, Error> {
        self.write(WRITE_TREE, bytes)
    }

    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        self.serve(READ, |server| {
            let mut bytes = vec![0; size_of(server, name)? + 1];
            server.answers.read_exact(&mut bytes)?;
            bytes.pop();
            Ok(bytes)
        })
    }

    fn write(&self, arguments: &'static [&str], bytes: &[u8]) -> Result<Oid, Error> {
        let file = tempfile::NamedTempFile::with_prefix(files::TEMP_PREFIX)
            .and_then(|mut file| file.write_all(bytes).map(|()| file))
            .map_err(files::failed("write to", &std::env::temp_dir()))?;
        let request = [file.path().as_os_str().as_bytes(), b"\n"].concat();
        self.serve(arguments, |server| server.ask(&request).map(|oid| Oid::new(&oid)))
    }

    /// A server that has failed is replaced at the next request.
    fn serve<T>(
        &self,
        arguments: &'static [&str],
        talk: impl FnOnce(&mut Server) -> io::Result<T>,
    ) -> Result<T, Error> {
        let running = self.servers.borrow_mut().remove(arguments);
        let mut server = running.map_or_else(|| self.start(arguments), Ok)?;
        let failed = |error: io::Error| Error::Failed {
            command: arguments[0].into(),
            dir: self.dir.clone(),
            message: error.to_string(),
        };
        let answer = talk(&mut server).map_err(failed)?;
        self.servers.borrow_mut().insert(arguments, server);
        Ok(answer)
    }

    fn start(&self, arguments: &[&str]) -> Result<Server, Error> {
        self.enforce_guard()?;
        let mut command = self.command(arguments);
        // Unset, this would leave it to git whether an answer is sent at once.
        command.env("GIT_FLUSH", "1");
        Server::start(command).map_err(Error::Start)
    }
}

/// `cat-file` starts each answer with `ID TYPE SIZE`.
fn size_of(server: &mut Server, name: &str) -> io::Result<usize> {
    let head = server.ask(format!("{name}\n").as_bytes())?;
    head.rsplit(' ').next().and_then(|size| size.parse().ok()).ok_or_else(|| io::Error::other(head))
}
