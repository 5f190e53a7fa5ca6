//! Compares and edits trees. Each operation touches only the folders on the way to a change.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::folder::{Folder, Row};
use super::{Change, Entry, Error, Git, Oid};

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
        let folders = [self.folder(from)?, self.folder(to)?];
        let [old, new] = folders.each_ref().map(Folder::rows);
        let changed = old.iter().filter(|(name, row)| new.get(*name) != Some(row));
        for (name, _) in changed.chain(new.iter().filter(|(name, _)| !old.contains_key(*name))) {
            let (path, sides) = (path.join(super::path(name)), [&old, &new].map(|rows| rows.get(name)?.entry()));
            self.diff_below(&path, subtree(sides[0].as_ref()), subtree(sides[1].as_ref()), changes)?;
            let [from, to] = sides.map(|entry| entry.filter(|entry| !entry.is_tree()));
            changes.extend((from != to).then_some(Change { path, from, to }));
        }
        Ok(())
    }

    /// What `tree` holds at each of `paths`, and at the folders on the way to them.
    pub fn entries(&self, tree: &Oid, paths: &[&Path]) -> Result<HashMap<PathBuf, Entry>, Error> {
        let mut found = HashMap::new();
        let mut pending = vec![(PathBuf::new(), tree.clone(), Vec::from_iter(paths.iter().map(|&path| (path, ()))))];
        while let Some((path, tree, wanted)) = pending.pop().filter(|(.., wanted)| !wanted.is_empty()) {
            let folder = self.folder(Some(&tree))?;
            let rows = folder.rows();
            for (name, (_, below)) in by_name(wanted) {
                let Some(entry) = rows.get(name).and_then(Row::entry) else { continue };
                let path = path.join(super::path(name));
                if entry.is_tree() && !below.is_empty() {
                    pending.push((path.clone(), entry.oid.clone(), below));
                }
                found.insert(path, entry);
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
        self.store_folder(&self.edit(Some(base), edits)?)
    }

    pub fn empty_tree(&self) -> Result<Oid, Error> {
        self.store_folder(&[])
    }

    fn edit(&self, tree: Option<&Oid>, edits: Below<Option<&Entry>>) -> Result<Vec<u8>, Error> {
        let folder = self.folder(tree)?;
        let (rows, mut edited) = (folder.rows(), BTreeMap::new());
        for (name, (own, below)) in by_name(edits) {
            let mut entry = rows.get(name).and_then(Row::entry);
            if !below.is_empty() {
                let inner = self.edit(subtree(entry.as_ref()), below)?;
                entry = match inner.is_empty() {
                    true => entry.filter(|entry| !entry.is_tree()),
                    false => Some(Entry::tree(self.store_folder(&inner)?)),
                };
            }
            // Removing a file leaves the folder that has taken its place.
            let entry = match own {
                Some(Some(file)) => Some(file.clone()),
                Some(None) => entry.filter(Entry::is_tree),
                None => entry,
            };
            edited.insert(name, entry);
        }
        Ok(folder.with(&edited))
    }

    fn folder(&self, tree: Option<&Oid>) -> Result<Folder, Error> {
        let Some(tree) = tree else { return Ok(Folder::default()) };
        Ok(Folder { bytes: self.read(&format!("{tree}^{{tree}}"))?, id_length: tree.as_str().len() / 2 })
    }
}

fn subtree(entry: Option<&Entry>) -> Option<&Oid> {
    entry.filter(|entry| entry.is_tree()).map(|entry| &entry.oid)
}

/// Groups items by the first part of their path: the last one for that name itself, and those below it.
fn by_name<T>(items: Below<'_, T>) -> BTreeMap<&[u8], (Option<T>, Below<'_, T>)> {
    let mut groups = BTreeMap::<_, (_, Vec<_>)>::new();
    for (path, item) in items {
        let mut parts = path.iter();
        let (own, below) = groups.entry(parts.next().unwrap_or_default().as_bytes()).or_default();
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
    use proptest::test_runner::TestRunner;

    /// Paths from few names, so that files and folders keep taking each other's place.
    fn files() -> impl Strategy<Value = Vec<(String, usize)>> {
        prop::collection::vec(("(a|b|a\\.c)(/(a|b|a\\.c)){0,2}", 0..2usize), 0..8)
    }

    #[test]
    fn diffs_and_edits_agree_with_gits_index() {
        ["--object-format=sha1", "--object-format=sha256"].into_iter().for_each(compare_with_git);
    }

    fn compare_with_git(format: &str) {
        let dir = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let git = Git::new(dir.path());
        runtime.block_on(git.run(&["init", "-q", format])).unwrap();
        let blobs = [b"1", b"2"].map(|bytes| Entry::file(git.store(bytes).unwrap()));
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
        let config = ProptestConfig { cases: 40, ..crate::mutations::seeded() };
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
