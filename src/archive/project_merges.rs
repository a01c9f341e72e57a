//! The catalog records that say which projects the user has merged or split.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::catalog::{CatalogRecords, parse_record};
use super::layout::{escape_name, to_pretty_json, unescape_name};
use super::root::{Archive, ArchiveLock};
use crate::model::ProjectId;

/// Maps each project that the user has merged to the project that it is now part of, and each one
/// that the user has split off to `None`.
pub type ProjectMerges = BTreeMap<ProjectId, Option<ProjectId>>;

pub(super) const MERGES_FOLDER: &str = "merges";

/// The record `merges/<project id>`. A split is recorded too, so that the later decision can win
/// between machines.
#[derive(Serialize, Deserialize)]
pub(super) struct MergeRecord {
    into: Option<ProjectId>,
    pub time: Timestamp,
}

impl Archive {
    /// Reads all merges and splits from the catalog.
    pub fn project_merges(&self) -> Result<ProjectMerges> {
        let mut merges = ProjectMerges::new();
        for (path, text) in self.catalog_records(|folder| folder == MERGES_FOLDER)? {
            let id = ProjectId(unescape_name(&path[MERGES_FOLDER.len() + 1..]));
            let record: MergeRecord = parse_record(&path, &text)?;
            merges.insert(id, record.into);
        }
        Ok(merges)
    }

    /// Records merges and splits in the catalog, with the current time.
    pub fn commit_project_merges(
        &self,
        lock: &ArchiveLock,
        merges: ProjectMerges,
        message: &str,
    ) -> Result<()> {
        let mut records = CatalogRecords::new();
        for (id, into) in merges {
            let path = format!("{MERGES_FOLDER}/{}", escape_name(&id.0));
            let time = Timestamp::now();
            records.insert(path, to_pretty_json(&MergeRecord { into, time })?);
        }
        self.commit_catalog_records(lock, &records, message)
    }
}
