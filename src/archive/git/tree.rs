//! Reading and rewriting git trees.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gix::objs::tree::EntryKind;
use gix::objs::{Kind, TreeRefIter, WriteTo};

use super::{Oid, Repo, SHA1, StagedObjects};

const MAX_LISTED_ENTRIES: usize = 4_000_000;
const MAX_PATH_BYTES: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeEntry {
    File(Oid),
    Folder(Oid),
}

impl TreeEntry {
    pub fn oid(self) -> Oid {
        match self {
            Self::File(oid) | Self::Folder(oid) => oid,
        }
    }
}

/// One folder, by name.
#[derive(Clone, Debug, Default)]
pub struct Tree(pub BTreeMap<String, TreeEntry>);

impl Tree {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut tree = Self::default();
        for entry in TreeRefIter::from_bytes(bytes, SHA1) {
            let entry = entry?;
            let make = match entry.mode.is_tree() {
                true => TreeEntry::Folder,
                false => TreeEntry::File,
            };
            tree.set(entry.filename.to_string(), make(entry.oid.to_owned()));
        }
        Ok(tree)
    }

    pub fn get(&self, name: &str) -> Option<Oid> {
        self.0.get(name).map(|entry| entry.oid())
    }

    pub fn set(&mut self, name: impl Into<String>, entry: TreeEntry) {
        self.0.insert(name.into(), entry);
    }

    pub fn folders(&self) -> impl DoubleEndedIterator<Item = (&str, Oid)> {
        self.0.iter().filter_map(|(name, entry)| match entry {
            TreeEntry::Folder(oid) => Some((name.as_str(), *oid)),
            TreeEntry::File(_) => None,
        })
    }

    pub fn write(&self, objects: &mut StagedObjects) -> Result<Oid> {
        let entry = |(name, entry): (&String, &TreeEntry)| gix::objs::tree::Entry {
            mode: match entry {
                TreeEntry::File(_) => EntryKind::Blob.into(),
                TreeEntry::Folder(_) => EntryKind::Tree.into(),
            },
            filename: name.as_str().into(),
            oid: entry.oid(),
        };
        ensure!(
            !self.0.contains_key(""),
            "a file in the archive needs a name"
        );
        let mut entries: Vec<_> = self.0.iter().map(entry).collect();
        // Git sorts a folder as if its name ended in a slash.
        entries.sort();
        let mut bytes = Vec::new();
        gix::objs::Tree { entries }.write_to(&mut bytes)?;
        objects.add_object(Kind::Tree, &bytes)
    }
}

impl Repo {
    /// A folder that does not exist reads as empty.
    pub fn read_tree(&self, oid: impl Into<Option<Oid>>) -> Result<Tree> {
        oid.into()
            .map_or_else(|| Ok(Tree::default()), |oid| Tree::parse(&self.read(oid)?))
    }

    /// Every file below a folder by its path. Folders for which `whole` holds are listed as one.
    pub fn list_files(
        &self,
        root: Oid,
        whole: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<(String, TreeEntry)>> {
        let (mut listed, mut folders, mut seen) = (Vec::new(), vec![(String::new(), root)], 0);
        while let Some((start, folder)) = folders.pop() {
            for (name, entry) in self.read_tree(folder)?.0 {
                let path = start.clone() + &name;
                seen += 1;
                ensure!(
                    seen <= MAX_LISTED_ENTRIES,
                    "it holds over {MAX_LISTED_ENTRIES} entries"
                );
                ensure!(
                    path.len() <= MAX_PATH_BYTES,
                    "it holds a path of over {MAX_PATH_BYTES} bytes"
                );
                match entry {
                    TreeEntry::Folder(below) if !whole(&path) => folders.push((path + "/", below)),
                    _ => listed.push((path, entry)),
                }
            }
        }
        Ok(listed)
    }

    /// The tree that results from putting each entry at its `/`-separated path. None removes.
    pub fn edit_tree(
        &self,
        root: Option<Oid>,
        changes: Vec<(&str, Option<TreeEntry>)>,
        objects: &mut StagedObjects,
    ) -> Result<Oid> {
        let mut tree = self.read_tree(root)?;
        let mut below: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (path, entry) in changes {
            match path.split_once('/') {
                Some((folder, rest)) => below.entry(folder).or_default().push((rest, entry)),
                None => drop(match entry {
                    Some(entry) => tree.0.insert(path.to_owned(), entry),
                    None => tree.0.remove(path),
                }),
            }
        }
        for (folder, changes) in below {
            let edited = self.edit_tree(tree.get(folder), changes, objects)?;
            tree.set(folder, TreeEntry::Folder(edited));
            if edited.is_empty_tree() {
                tree.0.remove(folder);
            }
        }
        tree.write(objects)
    }
}
