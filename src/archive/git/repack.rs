//! Joining packs. No object is ever dropped, so a reader that is under way loses nothing.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gix::objs::CommitRefIter;
use gix::odb::pack::data::entry::Header;

use super::pack::{self, PackWriter, TEMP_PREFIX};
use super::{Entry, Oid, Repo, SHA1, delta, staging};
use crate::util::files;

/// Every read opens each pack's index, so they must stay few.
const MAX_PACKS: usize = 24;
const MAX_DELTA_DEPTH: u32 = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Repack {
    All,
    /// Once packs pile up, joins the small ones: each byte is rewritten only a few times, ever.
    IfNeeded,
}

impl Repo {
    /// The caller holds the archive's lock.
    pub fn repack(&self, mode: Repack) -> Result<()> {
        let run = || {
            let packs = self.packs_to_join(mode)?;
            if packs.len() > 1 {
                self.join(&packs)?;
            }
            self.remove_leftovers()
        };
        run().with_context(|| format!("cannot repack {}", self.path.display()))
    }

    fn packs_to_join(&self, mode: Repack) -> Result<Vec<PathBuf>> {
        let packs = self.packs()?;
        if mode == Repack::All {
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

    fn join(&self, packs: &[PathBuf]) -> Result<()> {
        let mut waiting = BTreeSet::new();
        for path in packs {
            let index = gix::odb::pack::index::File::at(path.with_extension("idx"), SHA1)?;
            waiting.extend(index.iter().map(|entry| entry.oid));
        }
        let joined = self.pack_of(waiting)?;
        files::remove(&self.pack_dir().join("multi-pack-index"))?;
        for path in packs.iter().filter(|path| **path != joined) {
            for extension in ["idx", "pack", "rev", "bitmap"] {
                files::remove(&path.with_extension(extension))?;
            }
        }
        Ok(())
    }

    pub(super) fn pack_of(&self, waiting: BTreeSet<Oid>) -> Result<PathBuf> {
        let mut joiner = Joiner {
            repo: self,
            pack: PackWriter::new(&self.pack_dir(), waiting.len())?,
            waiting,
            written: HashMap::new(),
        };
        joiner.add_history()?;
        while let Some(&oid) = joiner.waiting.first() {
            joiner.add(oid, None)?;
        }
        joiner.pack.finish()
    }

    /// Removes the unfinished packs of a snapshot that was killed.
    fn remove_leftovers(&self) -> Result<()> {
        for entry in fs::read_dir(self.pack_dir())? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(TEMP_PREFIX) {
                files::remove(&entry.path())?;
            }
        }
        Ok(())
    }
}

struct Joiner<'a> {
    repo: &'a Repo,
    pack: PackWriter,
    waiting: BTreeSet<Oid>,
    /// Each object's offset and delta depth.
    written: HashMap<Oid, (u64, u32)>,
}

impl Joiner<'_> {
    /// Newest first, so that the tip is stored whole and each older version as a delta.
    fn add_history(&mut self) -> Result<()> {
        let (mut next, mut newer_root) = (Repo::tip(&self.repo.path)?, None);
        while let Some(commit) = next.filter(|commit| self.waiting.contains(commit)) {
            self.add(commit, None)?;
            let root = self.repo.root(commit)?;
            self.add_tree(root, newer_root)?;
            newer_root = Some(root);
            let bytes = self.repo.read(commit)?;
            next = CommitRefIter::from_bytes(&bytes, SHA1).parent_ids().next();
        }
        Ok(())
    }

    fn add_tree(&mut self, oid: Oid, newer: Option<Oid>) -> Result<()> {
        if !self.add(oid, newer)? {
            return Ok(());
        }
        let newer = self.repo.tree(newer)?;
        for (name, entry) in self.repo.tree(oid)?.0 {
            match (entry, newer.0.get(&name)) {
                (Entry::Folder(oid), Some(Entry::Folder(base))) => self.add_tree(oid, Some(*base)),
                (Entry::Folder(oid), _) => self.add_tree(oid, None),
                (Entry::File(oid), Some(Entry::File(base))) => self.add(oid, Some(*base)).map(drop),
                (Entry::File(oid), _) => self.add(oid, None).map(drop),
            }?;
        }
        Ok(())
    }

    /// Returns whether the object was still waiting.
    fn add(&mut self, oid: Oid, base: Option<Oid>) -> Result<bool> {
        if !self.waiting.remove(&oid) {
            return Ok(false);
        }
        let (kind, bytes) = self.repo.object(oid)?;
        // The new pack's checksum would hide damage from then on.
        let intact = gix::objs::compute_hash(SHA1, kind, &bytes)? == oid;
        ensure!(intact, "object {oid} is damaged");

        let offset = self.pack.offset();
        let mut entry = None;
        if let Some(base) = base
            && let Some(&(base_offset, depth)) = self.written.get(&base)
            && depth < MAX_DELTA_DEPTH
            && let Some(delta) = delta::encode(&self.repo.read(base)?, &bytes)
        {
            let base_distance = offset - base_offset;
            let header = Header::OfsDelta { base_distance };
            entry = Some((pack::encode(header, &delta)?, depth + 1));
        }
        let (entry, depth) = match entry {
            Some(delta) => delta,
            None => (pack::encode(staging::header(kind), &bytes)?, 0),
        };
        self.pack.add(oid, &entry)?;
        self.written.insert(oid, (offset, depth));
        Ok(true)
    }
}
