//! Joining packs. No object is ever dropped, so a reader that is under way loses nothing.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gix::objs::CommitRefIter;
use gix::odb::pack::data::entry::Header;

use super::pack::{self, PackWriter, TEMP_PACK_PREFIX};
use super::{Oid, Repo, SHA1, TreeEntry, delta, staging};
use crate::util::files;

/// Every read opens each pack's index, so they must stay few.
const MAX_PACKS: usize = 24;
const MAX_DELTA_DEPTH: u32 = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum RepackMode {
    All,
    /// Once packs pile up, joins the small ones: each byte is rewritten only a few times, ever.
    IfNeeded,
}

impl Repo {
    /// The caller holds the archive's lock.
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
        let sized = packs.into_iter().map(|p| Ok((p.metadata()?.len(), p)));
        let mut sized = sized.collect::<Result<Vec<_>>>()?;
        sized.sort();
        let mut smaller: u64 = sized.iter().map(|(size, _)| size).sum();
        while let Some((largest, _)) = sized.last() {
            smaller -= largest;
            if *largest <= 2 * smaller || sized.len() <= MAX_PACKS / 2 {
                break;
            }
            sized.pop();
        }
        Ok(sized.into_iter().map(|(_, path)| path).collect())
    }

    fn join_packs(&self, packs: &[PathBuf]) -> Result<()> {
        let mut waiting = BTreeSet::new();
        for path in packs {
            let index = gix::odb::pack::index::File::at(path.with_extension("idx"), SHA1)?;
            waiting.extend(index.iter().map(|entry| entry.oid));
        }
        let joined = self.write_pack_of(waiting)?;
        files::remove_if_exists(&self.pack_dir().join("multi-pack-index"))?;
        for path in packs.iter().filter(|path| **path != joined) {
            for extension in ["idx", "pack", "rev", "bitmap"] {
                files::remove_if_exists(&path.with_extension(extension))?;
            }
        }
        Ok(())
    }

    pub(super) fn write_pack_of(&self, waiting: BTreeSet<Oid>) -> Result<PathBuf> {
        let mut joiner = Repacker {
            repo: self,
            pack: PackWriter::new(&self.pack_dir(), waiting.len())?,
            unwritten: waiting,
            written: HashMap::new(),
        };
        joiner.add_history()?;
        while let Some(&oid) = joiner.unwritten.first() {
            joiner.add_object(oid, None)?;
        }
        joiner.pack.finish()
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

struct Repacker<'a> {
    repo: &'a Repo,
    pack: PackWriter,
    unwritten: BTreeSet<Oid>,
    /// Each object's offset and delta depth.
    written: HashMap<Oid, (u64, u32)>,
}

impl Repacker<'_> {
    /// Newest first, so that the tip is stored whole and each older version as a delta.
    fn add_history(&mut self) -> Result<()> {
        let (mut next, mut newer_root) = (Repo::tip(&self.repo.path)?, None);
        while let Some(commit) = next.filter(|commit| self.unwritten.contains(commit)) {
            self.add_object(commit, None)?;
            let root = self.repo.root_tree_id(commit)?;
            self.add_tree(root, newer_root)?;
            newer_root = Some(root);
            let bytes = self.repo.read(commit)?;
            next = CommitRefIter::from_bytes(&bytes, SHA1).parent_ids().next();
        }
        Ok(())
    }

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

    /// Returns whether the object was still waiting.
    fn add_object(&mut self, oid: Oid, base: Option<Oid>) -> Result<bool> {
        if !self.unwritten.remove(&oid) {
            return Ok(false);
        }
        let (kind, bytes) = self.repo.read_object(oid)?;
        // The new pack's checksum would hide damage from then on.
        let intact = gix::objs::compute_hash(SHA1, kind, &bytes)? == oid;
        ensure!(intact, "object {oid} is damaged");

        let offset = self.pack.offset();
        let mut entry = None;
        if let Some(base) = base
            && let Some(&(base_offset, depth)) = self.written.get(&base)
            && depth < MAX_DELTA_DEPTH
            && let Some(delta) = delta::encode_delta(&self.repo.read(base)?, &bytes)
        {
            let base_distance = offset - base_offset;
            let header = Header::OfsDelta { base_distance };
            entry = Some((pack::encode_pack_entry(header, &delta)?, depth + 1));
        }
        let (entry, depth) = match entry {
            Some(delta) => delta,
            None => (
                pack::encode_pack_entry(staging::pack_entry_header(kind), &bytes)?,
                0,
            ),
        };
        self.pack.add_entry(oid, &entry)?;
        self.written.insert(oid, (offset, depth));
        Ok(true)
    }
}
