//! One machine's branch as it was fetched: its manifest and its listing.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::key::SyncKey;
use super::listing::Listing;
use super::sealed::Parcel;
use super::{plain, sealed};
use crate::archive::{FORMAT_VERSION, Oid, Repo};
use crate::model::{UnknownFields, is_default};

/// The one file that is never encrypted.
pub const HEADER: &str = "deja.json";

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// The id of the key that it is encrypted with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
}

impl Header {
    pub fn read(repo: &Repo, commit: Oid) -> Result<Self> {
        let file = repo.read_tree(repo.root_tree_id(commit)?)?.get(HEADER);
        let bytes = repo.read(file.with_context(|| format!("it has no {HEADER}"))?)?;
        serde_json::from_slice(&bytes).with_context(|| format!("its {HEADER} is not valid"))
    }

    pub fn for_key(key: Option<&SyncKey>) -> Self {
        Self {
            format: FORMAT_VERSION,
            key: key.map(SyncKey::id),
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub machine: String,
    pub name: String,
    /// When the machine last pushed.
    pub time: Timestamp,
    /// Raised whenever the branch is replaced by one without history, which any machine may do.
    pub epoch: u64,
    /// Raised by each push of the machine itself, which also draws a new `token`.
    pub sequence: u64,
    pub token: String,
    /// The scrub rules that every commit of the branch obeys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scrubs: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parcels: Vec<Parcel>,
    /// The bytes in earlier commits that the tip no longer needs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waste: u64,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Default)]
pub struct Branch {
    /// None for one that is not on the remote yet.
    pub commit: Option<Oid>,
    pub manifest: Manifest,
    pub listing: Listing,
    /// What each parcel changed. One that cannot be read changed nothing.
    pub lists: Vec<Listing>,
    pub problems: Vec<String>,
    /// It holds what it should not, or is damaged, and must be written anew.
    pub replace: bool,
}

impl Branch {
    pub fn read(repo: &Repo, machine: &str, commit: Oid, key: Option<&SyncKey>) -> Result<Self> {
        match (Header::read(repo, commit)?.key, key) {
            (Some(theirs), Some(key)) => {
                ensure!(theirs == key.id(), "it is encrypted with another key")
            }
            (None, Some(_)) => bail!("it is not encrypted"),
            (Some(_), None) => bail!("it is encrypted"),
            (None, None) => {}
        }
        let root = repo.root_tree_id(commit)?;
        let branch = match key {
            Some(key) => sealed::read(repo, root, key)?,
            None => plain::read(repo, root)?,
        };
        ensure!(
            branch.manifest.machine == machine,
            "it is a copy of another machine's"
        );
        Ok(Self {
            commit: Some(commit),
            ..branch
        })
    }

    pub fn mark(&self) -> (u64, u64) {
        (self.manifest.epoch, self.manifest.sequence)
    }
}
