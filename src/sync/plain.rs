//! A branch that is not encrypted: its tree is the listing, and stock git and zstd read it.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::branch::{Branch, HEADER, Header, Manifest};
use super::listing::{Item, Listing, in_project};
use super::quarantine::Quarantine;
use crate::archive::{Oid, Repo, StagedObjects, TreeEntry, is_safe_name, to_pretty_json};

const MANIFEST: &str = "manifest.json";
const MAX_RECORD: usize = 1 << 20;

pub fn read(repo: &Repo, root: Oid) -> Result<Branch> {
    let is_session = |path: &str| {
        in_project(path).is_some_and(|(_, rest)| {
            rest.starts_with("sessions/") && rest.matches('/').count() == 3
        })
    };
    let text = |oid| {
        let bytes = repo.read(oid)?;
        ensure!(
            bytes.len() <= MAX_RECORD,
            "it is larger than {} MiB",
            MAX_RECORD >> 20
        );
        Ok(String::from_utf8(bytes)?)
    };
    let mut branch = Branch::default();
    for (path, entry) in repo.list_files(root, &is_session)? {
        let item = match entry {
            _ if !path.split('/').all(is_safe_name) => {
                Err(anyhow::anyhow!("deja writes no such name"))
            }
            TreeEntry::Folder(tree) => Ok(Item::Tree(tree)),
            TreeEntry::File(file) => text(file).map(Item::Text),
        };
        match item {
            Ok(item) => drop(branch.listing.insert(path, item)),
            Err(error) => branch.problems.push(format!("{path}: {error:#}")),
        }
    }
    branch.listing.remove(HEADER);
    let Some(Item::Text(manifest)) = branch.listing.remove(MANIFEST) else {
        anyhow::bail!("it has no {MANIFEST}");
    };
    branch.manifest =
        serde_json::from_str(&manifest).with_context(|| format!("its {MANIFEST} is not valid"))?;
    Ok(branch)
}

/// The tree of the branch's next commit. Without `onto`, it is made from nothing.
pub fn write(
    repo: &Repo,
    onto: Option<Oid>,
    old: &Listing,
    (manifest, new): (&Manifest, &Listing),
    from: &Quarantine,
    objects: &mut StagedObjects,
) -> Result<Oid> {
    let own = [
        (HEADER, to_pretty_json(&Header::for_key(None))?),
        (MANIFEST, to_pretty_json(manifest)?),
    ];
    let own: Listing = own
        .map(|(path, text)| (path.to_owned(), Item::Text(text)))
        .into();
    let (mut changes, mut seen) = (Vec::new(), HashSet::new());
    for (path, item) in new.iter().chain(&own) {
        let before = old.get(path).filter(|_| onto.is_some());
        let entry = match item {
            _ if before == Some(item) => continue,
            Item::Text(text) => TreeEntry::File(objects.add_file(text.as_bytes())?),
            Item::Tree(tree) => {
                if seen.insert(*tree) {
                    from.copy(path, *tree, before.and_then(Item::tree), objects)?;
                }
                TreeEntry::Folder(*tree)
            }
        };
        changes.push((path.as_str(), Some(entry)));
    }
    repo.edit_tree(onto, changes, objects)
}
