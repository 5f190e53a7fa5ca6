//! Reads, compares and edits trees through two long-lived git processes.
//!
//! Starting git costs more than any of these operations, and each touches only the folders on the way to a change.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Change, Entry, Error, Git, Oid};
use crate::process::Server;

#[derive(Default)]
pub(super) struct Servers {
    reader: RefCell<Option<Server>>,
    writer: RefCell<Option<Server>>,
}

/// One folder of a tree, by name.
type Folder = BTreeMap<PathBuf, Entry>;

/// What is wanted below one folder, by the path from there.
type Below<'a, T> = Vec<(&'a Path, T)>;

impl Git {
    /// The changes from one tree or commit to another, file by file.
    pub fn diff(&self, from: &Oid, to: &Oid) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        self.diff_below(Path::new(""), Some(from), Some(to), &mut changes)?;
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(changes)
    }

    /// The files that a tree or commit holds below `folder`, by their path from there.
    pub fn files_below(&self, tree: &Oid, folder: &Path) -> Result<Vec<(PathBuf, Entry)>, Error> {
        let mut files = Vec::new();
        self.diff_below(Path::new(""), None, subtree(self.entries(tree, &[folder])?.get(folder)), &mut files)?;
        Ok(files.into_iter().filter_map(|file| Some((file.path, file.to?))).collect())
    }

    fn diff_below(
        &self,
        path: &Path,
        from: Option<&Oid>,
        to: Option<&Oid>,
        changes: &mut Vec<Change>,
    ) -> Result<(), Error> {
        if from == to {
            return Ok(());
        }
        let (from, to) = (self.folder(from)?, self.folder(to)?);
        for name in from.keys().chain(to.keys().filter(|name| !from.contains_key(*name))) {
            let sides = [from.get(name), to.get(name)];
            if sides[0] != sides[1] {
                let [from, to] = sides.map(subtree);
                self.diff_below(&path.join(name), from, to, changes)?;
                let [from, to] = sides.map(|entry| entry.filter(|entry| !entry.is_tree()).cloned());
                changes.extend((from != to).then(|| Change { path: path.join(name), from, to }));
            }
        }
        Ok(())
    }

    /// What `tree` holds at each of `paths`, and at the folders on the way to them.
    pub fn entries(&self, tree: &Oid, paths: &[&Path]) -> Result<HashMap<PathBuf, Entry>, Error> {
        let mut found = HashMap::new();
        let mut pending = vec![(PathBuf::new(), tree.clone(), Vec::from_iter(paths.iter().map(|&path| (path, ()))))];
        while let Some((path, tree, wanted)) = pending.pop().filter(|(.., wanted)| !wanted.is_empty()) {
            let mut folder = self.folder(Some(&tree))?;
            for (name, (_, below)) in by_name(wanted) {
                let Some(entry) = folder.remove(name) else { continue };
                if entry.is_tree() && !below.is_empty() {
                    pending.push((path.join(name), entry.oid.clone(), below));
                }
                found.insert(path.join(name), entry);
            }
        }
        Ok(found)
    }

    /// The tree that `base` becomes through `changes`.
    pub fn tree_with(&self, base: &Oid, changes: &[Change]) -> Result<Oid, Error> {
        if changes.is_empty() {
            return Ok(base.clone());
        }
        let edits = changes.iter().map(|change| (&*change.path, change.to.as_ref())).collect();
        self.write_folder(&self.edit(Some(base), edits)?)
    }

    pub fn empty_tree(&self) -> Result<Oid, Error> {
        self.write_folder(&Folder::new())
    }

    fn edit(&self, tree: Option<&Oid>, edits: Below<Option<&Entry>>) -> Result<Folder, Error> {
        let mut folder = self.folder(tree)?;
        for (name, (own, below)) in by_name(edits) {
            let mut entry = folder.remove(name);
            if !below.is_empty() {
                let inner = self.edit(subtree(entry.as_ref()), below)?;
                entry = match inner.is_empty() {
                    true => entry.filter(|entry| !entry.is_tree()),
                    false => Some(Entry::tree(self.write_folder(&inner)?)),
                };
            }
            // Removing a file leaves the folder that has taken its place.
            let entry = match own {
                Some(Some(file)) => Some(file.clone()),
                Some(None) => entry.filter(Entry::is_tree),
                None => entry,
            };
            folder.extend(entry.map(|entry| (name.to_owned(), entry)));
        }
        Ok(folder)
    }

    /// The content of a regular file's entry; `None` for anything else.
    pub fn content(&self, entry: Option<&Entry>) -> Result<Option<Vec<u8>>, Error> {
        entry.filter(|entry| entry.is_file()).map(|entry| self.object(entry.oid.as_str())).transpose()
    }

    fn folder(&self, tree: Option<&Oid>) -> Result<Folder, Error> {
        let Some(tree) = tree else { return Ok(Folder::new()) };
        let (bytes, mut folder) = (self.object(&format!("{tree}^{{tree}}"))?, Vec::new());
        // Each entry is `MODE NAME`, a zero byte, and the object's id in binary.
        let mut rest = &bytes[..];
        while let Some((head, after)) = split(rest, 0)
            && let Some(((mode, name), (oid, after))) =
                split(head, b' ').zip(after.split_at_checked(tree.as_str().len() / 2))
        {
            let entry = Entry::parse(&String::from_utf8_lossy(mode), Oid::from_bytes(oid));
            folder.extend(entry.map(|entry| (OsStr::from_bytes(name).into(), entry)));
            rest = after;
        }
        Ok(folder.into_iter().collect())
    }

    fn object(&self, name: &str) -> Result<Vec<u8>, Error> {
        self.serve(&self.servers.reader, &["cat-file", "--batch"], |server| {
            let head = server.ask(format!("{name}\n").as_bytes())?;
            let size = head.rsplit(' ').next().and_then(|size| size.parse::<usize>().ok());
            let mut bytes = vec![0; size.ok_or_else(|| io::Error::other(head))? + 1];
            server.answers.read_exact(&mut bytes)?;
            bytes.pop();
            Ok(bytes)
        })
    }

    fn write_folder(&self, folder: &Folder) -> Result<Oid, Error> {
        let mut request = Vec::new();
        for (name, entry) in folder {
            request.extend(entry.listing().bytes().chain(name.as_os_str().as_bytes().iter().copied()).chain([0]));
        }
        request.push(0);
        let arguments = ["mktree", "--batch", "-z", "--missing"];
        self.serve(&self.servers.writer, &arguments, |server| server.ask(&request).map(|oid| Oid::new(&oid)))
    }

    /// A server that has failed is replaced at the next request.
    fn serve<T>(
        &self,
        slot: &RefCell<Option<Server>>,
        arguments: &[&str],
        talk: impl FnOnce(&mut Server) -> io::Result<T>,
    ) -> Result<T, Error> {
        let mut server = match slot.take() {
            Some(server) => server,
            None => {
                self.guard.as_ref().map(|guard| guard.enforce()).transpose()?;
                let mut command = self.command(arguments);
                // Unset, this would leave it to git whether an answer is sent at once.
                command.env("GIT_FLUSH", "1");
                Server::start(command).map_err(Error::Start)?
            }
        };
        let failed = |error: io::Error| Error::Failed {
            command: arguments[0].into(),
            dir: self.dir.clone(),
            message: error.to_string(),
        };
        let answer = talk(&mut server).map_err(failed)?;
        slot.replace(Some(server));
        Ok(answer)
    }
}

fn subtree(entry: Option<&Entry>) -> Option<&Oid> {
    entry.filter(|entry| entry.is_tree()).map(|entry| &entry.oid)
}

fn split(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    bytes.iter().position(|&byte| byte == separator).map(|at| (&bytes[..at], &bytes[at + 1..]))
}

/// Groups items by the first part of their path: the last one for that name itself, and those below it.
fn by_name<T>(items: Below<'_, T>) -> BTreeMap<&Path, (Option<T>, Below<'_, T>)> {
    let mut groups = BTreeMap::<_, (_, Vec<_>)>::new();
    for (path, item) in items {
        let mut parts = path.iter();
        let (own, below) = groups.entry(Path::new(parts.next().unwrap_or_default())).or_default();
        match parts.as_path() {
            rest if rest.as_os_str().is_empty() => *own = Some(item),
            rest => below.push((rest, item)),
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    /// Paths from few names, so that files and folders keep taking each other's place.
    fn files() -> impl Strategy<Value = Vec<(String, usize)>> {
        prop::collection::vec(("(a|b|a\\.c)(/(a|b|a\\.c)){0,2}", 0..2usize), 0..8)
    }

    #[test]
    fn diffs_and_edits_agree_with_gits_index() {
        let dir = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let git = Git::new(dir.path());
        runtime.block_on(git.run(&["init", "-q"])).unwrap();
        let blobs = [b"1", b"2"].map(|bytes| Entry::file(runtime.block_on(git.store(bytes, None)).unwrap()));
        let build = async |files: Vec<(String, usize)>| {
            let changes = files.into_iter().map(|(path, blob)| Change {
                path: path.into(),
                from: None,
                to: Some(blobs[blob].clone()),
            });
            git.run(&["read-tree", "--empty"]).await.unwrap();
            git.stage(&Vec::from_iter(changes)).await.unwrap();
            git.write_tree().await.unwrap()
        };
        let config = Config { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let check = |(from, to)| {
            let (from, to) = (runtime.block_on(build(from)), runtime.block_on(build(to)));
            let changes = git.diff(&from, &to).unwrap();
            prop_assert_eq!(&git.tree_with(&from, &changes).unwrap(), &to);
            prop_assert_eq!(&git.tree_with(&to, &Change::all_reversed(&changes)).unwrap(), &from);
            let found = git.entries(&to, &Vec::from_iter(changes.iter().map(|change| &*change.path))).unwrap();
            prop_assert!(changes.iter().all(|it| found.get(&it.path).filter(|it| !it.is_tree()) == it.to.as_ref()));
            Ok(())
        };
        TestRunner::new(config).run(&(files(), files()), check).unwrap();
    }
}
