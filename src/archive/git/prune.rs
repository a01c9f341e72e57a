//! Really deleting: afterwards the repository holds one commit and no other object.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{BRANCH, Entry, Objects, Oid, Repo, write_durably};
use crate::util::files;

/// Present from before the branch moves until the old objects are gone.
const MARKER: &str = "purging";

impl Repo {
    /// The caller holds the archive's lock.
    pub fn replace_history(&self, objects: Objects, root: Oid, message: &str) -> Result<()> {
        write_durably(&self.path, MARKER, "")?;
        let commit = self.commit_onto(None, objects, root, message)?;
        let prune = || Self::open(&self.path)?.keep_only(commit);
        prune().with_context(|| format!("cannot purge {}", self.path.display()))?;
        files::remove(&self.path.join(MARKER))
    }

    pub fn was_interrupted_in_purge(&self) -> bool {
        self.path.join(MARKER).exists()
    }

    fn keep_only(&self, commit: Oid) -> Result<()> {
        let (mut wanted, mut folders) = (BTreeSet::from([commit]), vec![self.root(commit)?]);
        while let Some(folder) = folders.pop() {
            if wanted.insert(folder) {
                for entry in self.tree(folder)?.0.into_values() {
                    match entry {
                        Entry::Folder(oid) => folders.push(oid),
                        Entry::File(oid) => drop(wanted.insert(oid)),
                    }
                }
            }
        }
        let pack = self.pack_of(wanted)?;

        // A repository that git has cloned or worked on has other refs, logs and loose objects.
        for name in ["packed-refs", "logs", "FETCH_HEAD", "ORIG_HEAD"] {
            files::remove(&self.path.join(name))?;
        }
        remove_all_but(&self.path.join("refs"), &[&self.path.join(BRANCH)])?;
        remove_all_but(
            &self.path.join("objects"),
            &[&pack, &pack.with_extension("idx")],
        )
    }
}

fn remove_all_but(folder: &Path, kept: &[&Path]) -> Result<()> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        paths.push(entry?.path());
    }
    // By name, a pack's index goes before the pack, so that no index is left naming a lost one.
    paths.sort();
    for path in paths.iter().filter(|path| !kept.contains(&path.as_path())) {
        match kept.iter().any(|file| file.starts_with(path)) {
            true => remove_all_but(path, kept)?,
            false => files::remove(path)?,
        }
    }
    Ok(())
}
