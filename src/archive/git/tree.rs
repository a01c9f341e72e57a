//! Reads, lists and edits git trees.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gix::objs::tree::EntryKind;
use gix::objs::{Kind, TreeRefIter, WriteTo};

use super::Oid;
use super::repo::{Repo, SHA1};
use super::staging::StagedObjects;

/// This limit and the next bound the cost of listing a tree that came from another machine.
const MAX_LISTED_ENTRIES: usize = 4_000_000;
const MAX_PATH_BYTES: usize = 8192;

/// An entry of a git tree, with the id of its blob or tree.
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

/// A git tree in memory: one folder's entries by name.
#[derive(Clone, Debug, Default)]
pub struct Tree(pub BTreeMap<String, TreeEntry>);

impl Tree {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut tree = Self::default();
        for entry in TreeRefIter::from_bytes(bytes, SHA1) {
            let entry = entry?;
            let to_entry = match entry.mode.is_tree() {
                true => TreeEntry::Folder,
                false => TreeEntry::File,
            };
            tree.set(entry.filename.to_string(), to_entry(entry.oid.to_owned()));
        }
        Ok(tree)
    }

    pub fn get(&self, name: &str) -> Option<Oid> {
        self.0.get(name).map(|entry| entry.oid())
    }

    pub fn set(&mut self, name: impl Into<String>, entry: TreeEntry) {
        self.0.insert(name.into(), entry);
    }

    /// Returns the name and id of each subfolder.
    pub fn folders(&self) -> impl DoubleEndedIterator<Item = (&str, Oid)> {
        self.0.iter().filter_map(|(name, entry)| match entry {
            TreeEntry::Folder(oid) => Some((name.as_str(), *oid)),
            TreeEntry::File(_) => None,
        })
    }

    /// Stages this tree as a git object and returns its id.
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
    /// Reads a tree. `None` gives an empty tree, so a missing folder needs no special case.
    pub fn read_tree(&self, oid: impl Into<Option<Oid>>) -> Result<Tree> {
        oid.into()
            .map_or_else(|| Ok(Tree::default()), |oid| Tree::parse(&self.read(oid)?))
    }

    /// Lists every file below `root` with its path. A folder for which `is_leaf_folder` returns
    /// true is listed as one entry, without its contents.
    pub fn list_files(
        &self,
        root: Oid,
        is_leaf_folder: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<(String, TreeEntry)>> {
        let mut listed = Vec::new();
        let mut folders = vec![(String::new(), root)];
        let mut entry_count = 0;
        while let Some((prefix, folder)) = folders.pop() {
            for (name, entry) in self.read_tree(folder)?.0 {
                let path = prefix.clone() + &name;
                entry_count += 1;
                ensure!(
                    entry_count <= MAX_LISTED_ENTRIES,
                    "it holds over {MAX_LISTED_ENTRIES} entries"
                );
                ensure!(
                    path.len() <= MAX_PATH_BYTES,
                    "it holds a path of over {MAX_PATH_BYTES} bytes"
                );
                match entry {
                    TreeEntry::Folder(below) if !is_leaf_folder(&path) => {
                        folders.push((path + "/", below))
                    }
                    _ => listed.push((path, entry)),
                }
            }
        }
        Ok(listed)
    }

    /// Applies `changes` to the tree `root`, stages the new trees and returns the new root's id.
    ///
    /// Each change puts an entry at a `/`-separated path, or removes it if the entry is `None`.
    /// Folders that become empty are removed.
    pub fn edit_tree(
        &self,
        root: Option<Oid>,
        changes: Vec<(&str, Option<TreeEntry>)>,
        objects: &mut StagedObjects,
    ) -> Result<Oid> {
        let mut tree = self.read_tree(root)?;
        let mut changes_by_folder: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (path, entry) in changes {
            if let Some((folder, rest)) = path.split_once('/') {
                changes_by_folder
                    .entry(folder)
                    .or_default()
                    .push((rest, entry));
            } else if let Some(entry) = entry {
                tree.set(path, entry);
            } else {
                tree.0.remove(path);
            }
        }
        for (folder, changes) in changes_by_folder {
            let edited = self.edit_tree(tree.get(folder), changes, objects)?;
            tree.set(folder, TreeEntry::Folder(edited));
            if edited.is_empty_tree() {
                tree.0.remove(folder);
            }
        }
        tree.write(objects)
    }
}
