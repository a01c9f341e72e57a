//! `catalog.git`: the records that span projects.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::git::{Entry, Repo};
use super::{Archive, Lock, checked_root, commit_changes, layout, to_json};
use crate::model::ProjectId;

/// For each project that the user has placed: the one it belongs to, or none if it stands alone.
pub type Merges = BTreeMap<ProjectId, Option<ProjectId>>;

/// Undoing a merge is a record too, so that the later word can win between machines.
#[derive(Serialize, Deserialize)]
struct Merge {
    into: Option<ProjectId>,
    time: Timestamp,
}

impl Archive {
    pub(super) fn catalog_path(&self) -> PathBuf {
        self.root.join("catalog.git")
    }

    pub fn merges(&self) -> Result<Merges> {
        let path = self.catalog_path();
        let Some(tip) = Repo::tip(&path)? else {
            return Ok(Merges::new());
        };
        let repo = Repo::open(&path)?;
        let mut merges = Merges::new();
        for (name, entry) in repo.tree(checked_root(&repo, tip)?.get("merges"))?.0 {
            let merge: Merge = serde_json::from_slice(&repo.read(entry.oid())?)
                .with_context(|| format!("merges/{name} in {} is not valid", path.display()))?;
            merges.insert(ProjectId(layout::unescape(&name)), merge.into);
        }
        Ok(merges)
    }

    pub fn record_merges(&self, lock: &Lock, merges: Merges, message: &str) -> Result<()> {
        let spool = self.spool(lock)?;
        let mut objects = spool.objects();
        let mut changes = Vec::new();
        for (id, into) in merges {
            let time = Timestamp::now();
            let record = objects.add_file(&to_json(&Merge { into, time })?)?;
            let path = format!("merges/{}", layout::escape(&id.0));
            changes.push((path, Entry::File(record)));
        }
        commit_changes(&self.catalog_path(), &changes, objects, message).map(drop)
    }
}
