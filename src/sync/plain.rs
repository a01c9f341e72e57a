//! Reads and writes a branch that is not encrypted. Its git tree is the listing itself, so stock
//! git and zstd can read it.

use std::collections::HashSet;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::branch::{BranchHeader, BranchManifest, HEADER_FILE, MachineBranch};
use super::listing::{Listing, ListingEntry, split_project_path};
use super::quarantine::Quarantine;
use crate::archive::{Oid, Repo, StagedObjects, TreeEntry, is_safe_name, to_pretty_json};

const MANIFEST_FILE: &str = "manifest.json";
/// A JSON record larger than this is refused.
const MAX_RECORD_BYTES: usize = 1 << 20;

/// Reads the branch whose root tree is `root`. An invalid entry is left out and noted as a problem.
pub fn read_plain_branch(repo: &Repo, root: Oid) -> Result<MachineBranch> {
    let mut branch = MachineBranch::default();
    for (path, tree_entry) in repo.list_files(root, &is_session_folder)? {
        let entry = match tree_entry {
            _ if !path.split('/').all(is_safe_name) => Err(anyhow!("deja writes no such name")),
            TreeEntry::Folder(tree) => Ok(ListingEntry::Tree(tree)),
            TreeEntry::File(file) => read_record(repo, file).map(ListingEntry::Text),
        };
        match entry {
            Ok(entry) => drop(branch.listing.insert(path, entry)),
            Err(error) => branch.problems.push(format!("{path}: {error:#}")),
        }
    }
    branch.listing.remove(HEADER_FILE);
    let Some(ListingEntry::Text(manifest)) = branch.listing.remove(MANIFEST_FILE) else {
        bail!("it has no {MANIFEST_FILE}");
    };
    branch.manifest = serde_json::from_str(&manifest)
        .with_context(|| format!("its {MANIFEST_FILE} is not valid"))?;
    Ok(branch)
}

/// Returns whether `path` has the form `projects/<id>/sessions/<agent>/<hash prefix>/<session>`.
fn is_session_folder(path: &str) -> bool {
    split_project_path(path)
        .is_some_and(|(_, rest)| rest.starts_with("sessions/") && rest.matches('/').count() == 3)
}

fn read_record(repo: &Repo, file: Oid) -> Result<String> {
    let bytes = repo.read(file)?;
    ensure!(
        bytes.len() <= MAX_RECORD_BYTES,
        "it is larger than {} MiB",
        MAX_RECORD_BYTES >> 20
    );
    Ok(String::from_utf8(bytes)?)
}

/// Returns the root tree of the branch's next commit, and adds what it needs to `objects`.
///
/// Only what differs from `old_listing` is written. Without a `parent_tree`, everything is.
pub fn write_plain_tree(
    repo: &Repo,
    parent_tree: Option<Oid>,
    old_listing: &Listing,
    new_listing: &Listing,
    manifest: &BranchManifest,
    quarantine: &Quarantine,
    objects: &mut StagedObjects,
) -> Result<Oid> {
    let header = to_pretty_json(&BranchHeader::new(None))?;
    let manifest = to_pretty_json(manifest)?;
    let metadata_files = Listing::from([
        (HEADER_FILE.to_owned(), ListingEntry::Text(header)),
        (MANIFEST_FILE.to_owned(), ListingEntry::Text(manifest)),
    ]);
    let mut edits = Vec::new();
    let mut copied_trees = HashSet::new();
    for (path, entry) in new_listing.iter().chain(&metadata_files) {
        let old_entry = old_listing.get(path).filter(|_| parent_tree.is_some());
        if old_entry == Some(entry) {
            continue;
        }
        let tree_entry = match entry {
            ListingEntry::Text(text) => TreeEntry::File(objects.add_file(text.as_bytes())?),
            ListingEntry::Tree(tree) => {
                if copied_trees.insert(*tree) {
                    let old_tree = old_entry.and_then(ListingEntry::tree);
                    quarantine.copy_session(path, *tree, old_tree, objects)?;
                }
                TreeEntry::Folder(*tree)
            }
        };
        edits.push((path.as_str(), Some(tree_entry)));
    }
    repo.edit_tree(parent_tree, edits, objects)
}
