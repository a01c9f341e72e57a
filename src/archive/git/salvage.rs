//! Replacing a damaged repository's objects with intact ones, from wherever those are found.

use std::collections::HashSet;
use std::fs;

use anyhow::Result;
use gix::objs::Kind;

use super::{BRANCH, Oid, Repo, SHA1, StagedObjects, Tree, TreeEntry, write_repo_file};
use crate::util::files;
use crate::util::panic::catch_panic;

/// Repositories that may have an object. None is trusted: each object must match its name.
pub struct DonorRepos(pub Vec<Repo>);

impl DonorRepos {
    fn find_object(&self, oid: Oid) -> Option<(Kind, Vec<u8>)> {
        let is_intact = |(kind, bytes): &(Kind, Vec<u8>)| {
            gix::objs::compute_hash(SHA1, *kind, bytes).is_ok_and(|hash| hash == oid)
        };
        self.0
            .iter()
            .filter_map(|repo| catch_panic(|| repo.read_object(oid)).ok())
            .find(is_intact)
    }

    pub fn find_file(&self, oid: Oid) -> Option<Vec<u8>> {
        self.find_object(oid).map(|(_, bytes)| bytes)
    }

    pub fn find_tree(&self, oid: Oid) -> Option<Tree> {
        let (_, bytes) = self
            .find_object(oid)
            .filter(|(kind, _)| *kind == Kind::Tree)?;
        Tree::parse(&bytes).ok()
    }

    pub fn find_root_tree_id(&self, commit: Oid) -> Option<Oid> {
        gix::objs::CommitRefIter::from_bytes(&self.find_file(commit)?, SHA1)
            .tree_id()
            .ok()
    }

    pub fn has_complete(&self, entry: TreeEntry) -> bool {
        match entry {
            TreeEntry::File(oid) => self.find_object(oid).is_some(),
            TreeEntry::Folder(oid) => self
                .find_tree(oid)
                .is_some_and(|t| t.0.into_values().all(|e| self.has_complete(e))),
        }
    }

    /// Adds all that can be found of a folder or a file.
    pub fn copy_into(
        &self,
        entry: TreeEntry,
        to: &mut StagedObjects,
        seen: &mut HashSet<Oid>,
    ) -> Result<()> {
        let Some((kind, bytes)) = seen
            .insert(entry.oid())
            .then(|| self.find_object(entry.oid()))
            .flatten()
        else {
            return Ok(());
        };
        to.add_object(kind, &bytes)?;
        let below = if kind == Kind::Tree {
            Tree::parse(&bytes)?
        } else {
            Tree::default()
        };
        below
            .0
            .into_values()
            .try_for_each(|entry| self.copy_into(entry, to, seen))
    }
}

impl Repo {
    /// Every object in its packs, whether anything leads to it or not.
    pub fn packed_object_ids(&self) -> Result<Vec<Oid>> {
        let mut all = Vec::new();
        for pack in self.pack_paths()? {
            if let Ok(index) = gix::odb::pack::index::File::at(pack.with_extension("idx"), SHA1) {
                all.extend(index.iter().map(|entry| entry.oid));
            }
        }
        Ok(all)
    }

    /// Has git index each intact pack whose index is not.
    pub fn repair_pack_indexes(&self) -> Result<()> {
        let stop = std::sync::atomic::AtomicBool::new(false);
        for pack in self.pack_paths()? {
            let (index, new) = (pack.with_extension("idx"), pack.with_extension("new"));
            let opened = gix::odb::pack::index::File::at(&index, SHA1);
            if opened.is_ok_and(|file| {
                file.verify_checksum(&mut gix::progress::Discard, &stop)
                    .is_ok()
            }) {
                continue;
            }
            let mut git = std::process::Command::new("git");
            git.args(["-c", "pack.writeReverseIndex=false", "index-pack", "-o"])
                .arg(&new)
                .arg(&pack);
            if git
                .current_dir(&self.path)
                .output()
                .is_ok_and(|output| output.status.success())
            {
                fs::rename(&new, &index)?;
            }
        }
        Ok(())
    }

    /// Makes `objects` the whole repository. With `keep_old`, its packs stay on disk under
    /// a name that git ignores. The caller holds the archive's lock.
    pub fn replace_all_objects(
        &self,
        mut objects: StagedObjects,
        root: Oid,
        message: &str,
        keep_old: bool,
    ) -> Result<()> {
        let old = self.pack_paths()?;
        let commit = objects.add_commit(root, None, message)?;
        let new = objects.write_all_as_pack(self)?;
        write_repo_file(&self.path, BRANCH, &format!("{commit}\n"))?;
        for pack in old.iter().filter(|pack| **pack != new) {
            files::remove_if_exists(&pack.with_extension("idx"))?;
            match keep_old && pack.exists() {
                true => fs::rename(pack, pack.with_extension("damaged"))?,
                false => files::remove_if_exists(pack)?,
            }
        }
        Ok(())
    }
}
