//! Really deleting: afterwards the repository holds one commit and no other object.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::{BRANCH, Oid, Repo, StagedObjects, TreeEntry, write_repo_file};
use crate::util::files;

/// Present from before the branch moves until the old objects are gone.
const PURGE_MARKER: &str = "purging";

impl Repo {
    /// The caller holds the archive's lock.
    pub fn replace_history(&self, objects: StagedObjects, root: Oid, message: &str) -> Result<()> {
        write_repo_file(&self.path, PURGE_MARKER, "")?;
        let commit = self.commit_onto(None, objects, root, message)?;
        let prune = || Self::open(&self.path)?.prune_all_but(commit);
        prune().with_context(|| format!("cannot purge {}", self.path.display()))?;
        files::remove_if_exists(&self.path.join(PURGE_MARKER))
    }

    pub fn has_unfinished_purge(&self) -> bool {
        self.path.join(PURGE_MARKER).exists()
    }

    fn prune_all_but(&self, commit: Oid) -> Result<()> {
        let (mut wanted, mut folders) =
            (BTreeSet::from([commit]), vec![self.root_tree_id(commit)?]);
        while let Some(folder) = folders.pop() {
            if wanted.insert(folder) {
                for entry in self.read_tree(folder)?.0.into_values() {
                    match entry {
                        TreeEntry::Folder(oid) => folders.push(oid),
                        TreeEntry::File(oid) => drop(wanted.insert(oid)),
                    }
                }
            }
        }
        let pack = self.write_pack_of(wanted)?;

        // A repository that git has cloned or worked on has other refs, logs and loose objects.
        for name in ["packed-refs", "logs", "FETCH_HEAD", "ORIG_HEAD"] {
            files::remove_if_exists(&self.path.join(name))?;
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
            false => files::remove_if_exists(path)?,
        }
    }
    Ok(())
}
