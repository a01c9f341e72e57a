//! Bundles, the units in which an encrypted branch stores its content.
//!
//! A bundle is a listing of the paths that changed and a git pack of the objects that they newly
//! need. It is not a `git bundle`. The stored format and deja's messages call it a parcel.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::key::SyncKey;
use super::listing::Listing;
use crate::archive::{Oid, Repo, decompress};

/// The folder of a branch that holds the files of its bundles.
const BUNDLE_FOLDER: &str = "parcels";

/// How many hex digits of its hash name a file.
const FILE_NAME_DIGITS: usize = 32;

/// One bundle's entry in the manifest, the signed list of a branch's bundles. It names the bundle's
/// encrypted files by their hashes, so the manifest's signature covers them too.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bundle {
    /// The name of the file that holds the listing.
    #[serde(rename = "list")]
    pub listing_file: String,
    /// The names of the files that, decrypted and concatenated, are the git pack.
    #[serde(rename = "pack", default, skip_serializing_if = "Vec::is_empty")]
    pub pack_files: Vec<String>,
    /// The size of the objects in the pack.
    pub bytes: u64,
}

impl Bundle {
    /// Decrypts the listing of the paths that the bundle changed. `root` is the branch's root tree.
    pub fn read_listing(&self, repo: &Repo, root: Oid, key: &SyncKey) -> Result<Listing> {
        let compressed = key.decrypt(&read_bundle_file(repo, root, &self.listing_file)?)?;
        Ok(serde_json::from_slice(&decompress(&compressed)?)?)
    }

    /// Checks that the pack's files exist and match their hashes, without decrypting them.
    pub fn verify_pack(&self, repo: &Repo, root: Oid) -> Result<()> {
        for name in &self.pack_files {
            read_bundle_file(repo, root, name)?;
        }
        Ok(())
    }

    /// Decrypts the pack, one file at a time.
    pub fn decrypt_pack<'a>(
        &'a self,
        repo: &'a Repo,
        root: Oid,
        key: &'a SyncKey,
    ) -> impl Iterator<Item = Result<Vec<u8>>> + 'a {
        self.pack_files
            .iter()
            .map(move |name| key.decrypt(&read_bundle_file(repo, root, name)?))
    }
}

/// Returns the name that a bundle's file with this content must have.
pub fn bundle_file_name(encrypted: &[u8]) -> String {
    blake3::hash(encrypted).to_hex()[..FILE_NAME_DIGITS].to_owned()
}

/// Returns the path within the branch of the bundle file with this name.
pub fn bundle_file_path(name: &str) -> String {
    format!("{BUNDLE_FOLDER}/{name}.age")
}

/// Reads a bundle's file without decrypting it, and checks it against its name.
fn read_bundle_file(repo: &Repo, root: Oid, name: &str) -> Result<Vec<u8>> {
    let folder = repo.read_tree(repo.read_tree(root)?.get(BUNDLE_FOLDER))?;
    let file = folder
        .get(&format!("{name}.age"))
        .with_context(|| format!("{} is missing", bundle_file_path(name)))?;
    let encrypted = repo.read(file)?;
    ensure!(
        bundle_file_name(&encrypted) == name,
        "{} has been tampered with",
        bundle_file_path(name)
    );
    Ok(encrypted)
}
