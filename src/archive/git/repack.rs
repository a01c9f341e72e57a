//! Joins several packs into one. No object is dropped, so a concurrent reader loses nothing.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gix::objs::CommitRefIter;
use gix::odb::pack::data::entry::Header;

use super::Oid;
use super::delta::encode_delta;
use super::pack::{PackWriter, TEMP_PACK_PREFIX, encode_pack_entry, pack_entry_header};
use super::repo::{Repo, SHA1};
use super::tree::TreeEntry;
use crate::util::files;

/// Every read opens each pack's index, so the number of packs must stay small.
const MAX_PACKS: usize = 24;
/// A chain of deltas is never longer than this, which bounds the cost of reading an object.
const MAX_DELTA_DEPTH: u32 = 50;

/// Which packs a repack joins.
#[derive(Clone, Copy, PartialEq)]
pub enum RepackMode {
    All,
    /// Joins the small packs once there are too many, so each byte is rewritten only a few times.
    IfNeeded,
}

impl Repo {
    /// Joins packs and removes unfinished ones. The caller must hold the archive's lock.
    pub fn repack(&self, mode: RepackMode) -> Result<()> {
        let run = || {
            let packs = self.packs_to_join(mode)?;
            if packs.len() > 1 {
                self.join_packs(&packs)?;
            }
            self.remove_unfinished_packs()
        };
        run().with_context(|| format!("cannot repack {}", self.path.display()))
    }

    fn packs_to_join(&self, mode: RepackMode) -> Result<Vec<PathBuf>> {
        let packs = self.pack_paths()?;
        if mode == RepackMode::All {
            return Ok(packs);
        }
        if packs.len() <= MAX_PACKS {
            return Ok(Vec::new());
        }
        let by_size = packs.into_iter().map(|p| Ok((p.metadata()?.len(), p)));
        let mut by_size = by_size.collect::<Result<Vec<_>>>()?;
        by_size.sort();
        let mut smaller_bytes: u64 = by_size.iter().map(|(size, _)| size).sum();
        // Leave out the largest pack while it is over twice the size of all smaller ones together.
        while let Some((largest, _)) = by_size.last() {
            smaller_bytes -= largest;
            if *largest <= 2 * smaller_bytes || by_size.len() <= MAX_PACKS / 2 {
                break;
            }
            by_size.pop();
        }
        Ok(by_size.into_iter().map(|(_, path)| path).collect())
    }

    /// Replaces `packs` with one pack that holds all their objects.
    fn join_packs(&self, packs: &[PathBuf]) -> Result<()> {
        let mut object_ids = BTreeSet::new();
        for path in packs {
            let index = gix::odb::pack::index::File::at(path.with_extension("idx"), SHA1)?;
            object_ids.extend(index.iter().map(|entry| entry.oid));
        }
        let joined = self.write_pack_of(object_ids)?;
        files::remove_if_exists(&self.pack_dir().join("multi-pack-index"))?;
        for path in packs.iter().filter(|path| **path != joined) {
            for extension in ["idx", "pack", "rev", "bitmap"] {
                files::remove_if_exists(&path.with_extension(extension))?;
            }
        }
        Ok(())
    }

    /// Writes these objects to a new pack, with older versions as deltas, and returns its path.
    pub(super) fn write_pack_of(&self, object_ids: BTreeSet<Oid>) -> Result<PathBuf> {
        let mut repacker = Repacker {
            repo: self,
            pack: PackWriter::new(&self.pack_dir(), object_ids.len())?,
            unwritten: object_ids,
            written: HashMap::new(),
        };
        repacker.add_history()?;
        while let Some(&oid) = repacker.unwritten.first() {
            repacker.add_object(oid, None)?;
        }
        repacker.pack.finish()
    }

    /// Removes the unfinished packs of a snapshot that was killed.
    fn remove_unfinished_packs(&self) -> Result<()> {
        for entry in fs::read_dir(self.pack_dir())? {
            let entry = entry?;
            if entry
                .file_name()
                .to_string_lossy()
                .starts_with(TEMP_PACK_PREFIX)
            {
                files::remove_if_exists(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// The position of an object in the new pack.
struct WrittenObject {
    offset: u64,
    /// The number of deltas between this object and a whole one.
    delta_depth: u32,
}

/// Copies objects into a new pack.
struct Repacker<'a> {
    repo: &'a Repo,
    pack: PackWriter,
    unwritten: BTreeSet<Oid>,
    written: HashMap<Oid, WrittenObject>,
}

impl Repacker<'_> {
    /// Adds the commits, newest first, so that the tip is stored whole and older versions as
    /// deltas.
    fn add_history(&mut self) -> Result<()> {
        let (mut next_commit, mut newer_root) = (Repo::tip(&self.repo.path)?, None);
        while let Some(commit) = next_commit.filter(|commit| self.unwritten.contains(commit)) {
            self.add_object(commit, None)?;
            let root = self.repo.root_tree_id(commit)?;
            self.add_tree(root, newer_root)?;
            newer_root = Some(root);
            let bytes = self.repo.read(commit)?;
            next_commit = CommitRefIter::from_bytes(&bytes, SHA1).parent_ids().next();
        }
        Ok(())
    }

    /// Adds a tree and its contents. The entries of `newer`, its next version, are the bases for
    /// deltas.
    fn add_tree(&mut self, oid: Oid, newer: Option<Oid>) -> Result<()> {
        if !self.add_object(oid, newer)? {
            return Ok(());
        }
        let newer = self.repo.read_tree(newer)?;
        for (name, entry) in self.repo.read_tree(oid)?.0 {
            match (entry, newer.0.get(&name)) {
                (TreeEntry::Folder(oid), Some(TreeEntry::Folder(base))) => {
                    self.add_tree(oid, Some(*base))
                }
                (TreeEntry::Folder(oid), _) => self.add_tree(oid, None),
                (TreeEntry::File(oid), Some(TreeEntry::File(base))) => {
                    self.add_object(oid, Some(*base)).map(drop)
                }
                (TreeEntry::File(oid), _) => self.add_object(oid, None).map(drop),
            }?;
        }
        Ok(())
    }

    /// Adds an object, as a delta against `base` if that is worthwhile. It returns false if the
    /// object is already written or does not belong in this pack.
    fn add_object(&mut self, oid: Oid, base: Option<Oid>) -> Result<bool> {
        if !self.unwritten.remove(&oid) {
            return Ok(false);
        }
        let (kind, bytes) = self.repo.read_object(oid)?;
        // Copying a damaged object would hide the damage behind the new pack's valid checksum.
        let is_intact = gix::objs::compute_hash(SHA1, kind, &bytes)? == oid;
        ensure!(is_intact, "object {oid} is damaged");

        let offset = self.pack.offset();
        let (entry, delta_depth) = if let Some(base) = base
            && let Some(written_base) = self.written.get(&base)
            && written_base.delta_depth < MAX_DELTA_DEPTH
            && let Some(delta) = encode_delta(&self.repo.read(base)?, &bytes)
        {
            let base_distance = offset - written_base.offset;
            let entry = encode_pack_entry(Header::OfsDelta { base_distance }, &delta)?;
            (entry, written_base.delta_depth + 1)
        } else {
            (encode_pack_entry(pack_entry_header(kind), &bytes)?, 0)
        };
        self.pack.add_entry(oid, &entry)?;
        self.written.insert(
            oid,
            WrittenObject {
                offset,
                delta_depth,
            },
        );
        Ok(true)
    }
}
