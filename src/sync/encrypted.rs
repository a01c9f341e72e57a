//! Reads and writes an encrypted branch, which is a signed manifest and the bundles that it names.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};

use super::branch::{BranchHeader, BranchManifest, HEADER_FILE, MachineBranch};
use super::bundle::{Bundle, bundle_file_name, bundle_file_path};
use super::key::SyncKey;
use super::listing::{Listing, ListingEntry};
use super::quarantine::Quarantine;
use crate::archive::{
    ObjectSpool, Oid, Repo, StagedObjects, TreeEntry, compress, decompress, to_pretty_json,
};
use crate::util::progress::Progress;

/// This file holds a signature in hex, a newline and the manifest's JSON, compressed and encrypted.
const MANIFEST_FILE: &str = "manifest.age";
const SIGNATURE_HEX_DIGITS: usize = 64;

/// A bundle ends with the session that takes it past this size, which limits what one damaged file
/// can cost.
const TARGET_BUNDLE_BYTES: u64 = 8 << 20;
/// A pack is split into files of this size. Git hosts warn of files over 50 MB, and refuse those
/// over 100 MB.
const MAX_PACK_FILE_BYTES: u64 = 32 << 20;

/// A bundle up to this size is always small enough to be merged with others.
const SMALL_BUNDLE_BYTES: u64 = 256 << 10;
/// How many mergeable bundles gather before they are merged.
const MIN_BUNDLES_TO_MERGE: usize = 32;

/// Wasted space up to this size never causes a compaction.
const TOLERATED_WASTE_BYTES: u64 = 16 << 20;
/// A branch may have this many bundles, plus one for every [`BYTES_PER_EXTRA_BUNDLE`] of content.
const TOLERATED_BUNDLES: u64 = 128;
const BYTES_PER_EXTRA_BUNDLE: u64 = 2 << 20;

/// Reads the manifest and the listings of the branch whose root tree is `root`. The packs stay
/// encrypted until they are needed.
pub fn read_encrypted_branch(repo: &Repo, root: Oid, key: &SyncKey) -> Result<MachineBranch> {
    let manifest = read_manifest(repo, root, key)
        .with_context(|| format!("{MANIFEST_FILE} has been tampered with"))?;
    let mut branch = MachineBranch::default();
    for bundle in &manifest.bundles {
        let listing = bundle
            .read_listing(repo, root, key)
            .unwrap_or_else(|error| {
                branch.problems.push(format!("{error:#}"));
                Listing::new()
            });
        branch.listing.extend(listing.clone());
        branch.bundle_listings.push(listing);
    }
    Ok(MachineBranch { manifest, ..branch })
}

/// Decrypts the manifest and checks its signature.
fn read_manifest(repo: &Repo, root: Oid, key: &SyncKey) -> Result<BranchManifest> {
    let file = repo.read_tree(root)?.get(MANIFEST_FILE);
    let encrypted = repo.read(file.context("it is missing")?)?;
    let signed = decompress(&key.decrypt(&encrypted)?)?;
    let (signature_line, json) = signed
        .split_at_checked(SIGNATURE_HEX_DIGITS + 1)
        .context("it is cut short")?;
    let signature = blake3::Hash::from_hex(&signature_line[..SIGNATURE_HEX_DIGITS])?;
    ensure!(signature == key.sign(json), "its signature is wrong");
    Ok(serde_json::from_slice(json)?)
}

/// Returns how many of the oldest bundles the next commit keeps. It merges the rest.
///
/// Going back from the newest, a bundle is mergeable if it is small or at most twice the size of
/// all those after it. Large bundles are therefore seldom sent again.
pub fn count_bundles_to_keep(manifest: &BranchManifest) -> usize {
    let (mut mergeable_count, mut mergeable_bytes) = (0, 0);
    for bundle in manifest.bundles.iter().rev() {
        let limit = (2 * mergeable_bytes).clamp(SMALL_BUNDLE_BYTES, TARGET_BUNDLE_BYTES / 2);
        if bundle.bytes > limit {
            break;
        }
        mergeable_count += 1;
        mergeable_bytes += bundle.bytes;
    }
    if mergeable_count >= MIN_BUNDLES_TO_MERGE {
        manifest.bundles.len() - mergeable_count
    } else {
        manifest.bundles.len()
    }
}

/// Returns whether earlier commits and unmerged small bundles cost more than sending the whole
/// branch again would.
pub fn needs_compaction(manifest: &BranchManifest) -> bool {
    let live_bytes: u64 = manifest.bundles.iter().map(|bundle| bundle.bytes).sum();
    let max_bundles = TOLERATED_BUNDLES + live_bytes / BYTES_PER_EXTRA_BUNDLE;
    manifest.wasted_bytes > live_bytes.max(TOLERATED_WASTE_BYTES)
        || manifest.bundles.len() as u64 > max_bundles
}

/// Builds the root tree of an encrypted branch's next commit.
pub struct EncryptedTreeWriter<'a, 's> {
    pub key: &'a SyncKey,
    /// The sessions' objects are read through this, whether they are archived or were fetched.
    pub quarantine: &'a Quarantine<'a>,
    pub spool: &'s ObjectSpool,
    /// Receives the encrypted files and the trees of the new commit.
    pub objects: &'a mut StagedObjects<'s>,
    /// The files to add to the tree so far, and with `None` those to delete. It starts empty.
    pub tree_edits: Vec<(String, Option<TreeEntry>)>,
    pub progress: &'a dyn Progress,
}

impl<'s> EncryptedTreeWriter<'_, 's> {
    /// Returns a root tree that holds `listing`, and updates the bundles in `manifest` to match.
    ///
    /// `parent_tree` is `None` when the branch is replaced. `kept_listings` are the listings of the
    /// oldest bundles, which stay as they are.
    pub fn write_tree(
        mut self,
        repo: &Repo,
        parent_tree: Option<Oid>,
        kept_listings: &[Listing],
        manifest: &mut BranchManifest,
        listing: &Listing,
    ) -> Result<Oid> {
        let dropped_bundles = manifest.bundles.split_off(kept_listings.len());
        if parent_tree.is_some() {
            for bundle in dropped_bundles {
                manifest.wasted_bytes += bundle.bytes;
                self.delete_bundle(bundle);
            }
        }
        let new_bundles = self.add_changes(kept_listings, listing)?;
        manifest.bundles.extend(new_bundles);
        self.add_manifest(manifest)?;
        let header = to_pretty_json(&BranchHeader::new(Some(self.key)))?;
        self.add_file(HEADER_FILE.to_owned(), header.as_bytes())?;
        let edits = self
            .tree_edits
            .iter()
            .map(|(path, entry)| (path.as_str(), *entry))
            .collect();
        repo.edit_tree(parent_tree, edits, self.objects)
    }

    fn delete_bundle(&mut self, bundle: Bundle) {
        for name in bundle.pack_files.into_iter().chain([bundle.listing_file]) {
            self.tree_edits.push((bundle_file_path(&name), None));
        }
    }

    /// Packs every entry of `listing` that the kept bundles lack into new bundles.
    fn add_changes(&mut self, kept_listings: &[Listing], listing: &Listing) -> Result<Vec<Bundle>> {
        let kept: HashMap<_, _> = kept_listings.iter().flatten().collect();
        let changes: Vec<_> = listing
            .iter()
            .filter(|(path, entry)| kept.get(path) != Some(entry))
            .collect();
        self.progress.start("Sealing", changes.len() as u64);
        let mut bundles = Vec::new();
        let mut bundle_listing = Listing::new();
        let mut pack = self.spool.new_staging();
        for (position, &(path, entry)) in changes.iter().enumerate() {
            if let ListingEntry::Tree(tree) = entry {
                let kept_tree = kept.get(path).and_then(|entry| entry.tree());
                self.quarantine
                    .copy_session(path, *tree, kept_tree, &mut pack)?;
            }
            bundle_listing.insert(path.clone(), entry.clone());
            let is_last = position + 1 == changes.len();
            if pack.size_in_bytes() >= TARGET_BUNDLE_BYTES || is_last {
                let full_pack = std::mem::replace(&mut pack, self.spool.new_staging());
                bundles.push(self.add_bundle(&bundle_listing, full_pack)?);
                bundle_listing.clear();
            }
            self.progress.advance(1);
        }
        Ok(bundles)
    }

    /// Encrypts a listing and the pack of its objects, and adds their files to the tree.
    fn add_bundle(&mut self, listing: &Listing, objects: StagedObjects) -> Result<Bundle> {
        let bytes = objects.size_in_bytes();
        // An empty repository lacks every object, so the pack written to it has them all.
        let temp_dir = tempfile::tempdir_in(self.quarantine.path())?;
        let empty_repo = Repo::open_or_create(temp_dir.path())?;
        let mut pack_files = Vec::new();
        if let Some(pack_path) = objects.write_missing_as_pack(&empty_repo)? {
            let mut pack = File::open(pack_path)?;
            let mut part = Vec::new();
            while (&mut pack)
                .take(MAX_PACK_FILE_BYTES)
                .read_to_end(&mut part)?
                > 0
            {
                pack_files.push(self.add_bundle_file(&std::mem::take(&mut part))?);
            }
        }
        Ok(Bundle {
            listing_file: self.add_bundle_file(&compress(&serde_json::to_vec(listing)?)?)?,
            pack_files,
            bytes,
        })
    }

    /// Encrypts `plaintext`, adds it to the tree, and returns its name.
    fn add_bundle_file(&mut self, plaintext: &[u8]) -> Result<String> {
        let encrypted = self.key.encrypt(plaintext)?;
        let name = bundle_file_name(&encrypted);
        self.add_file(bundle_file_path(&name), &encrypted)?;
        Ok(name)
    }

    /// Signs and encrypts the manifest, and adds it to the tree.
    fn add_manifest(&mut self, manifest: &BranchManifest) -> Result<()> {
        let json = serde_json::to_string(manifest)?;
        let signed = format!("{}\n{json}", self.key.sign(json.as_bytes()));
        let encrypted = self.key.encrypt(&compress(signed.as_bytes())?)?;
        self.add_file(MANIFEST_FILE.to_owned(), &encrypted)
    }

    fn add_file(&mut self, path: String, bytes: &[u8]) -> Result<()> {
        let file = TreeEntry::File(self.objects.add_file(bytes)?);
        self.tree_edits.push((path, Some(file)));
        Ok(())
    }
}
