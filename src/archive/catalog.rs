//! `catalog.git`: the records that span projects, and which of two versions of one counts.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::git::{Oid, Repo, TreeEntry, is_safe_name};
use super::rules::{self, Tombstone};
use super::{Archive, ArchiveLock, commit_changes, layout, read_checked_root, to_pretty_json};
use crate::model::ProjectId;
use crate::redact::ScrubFingerprint;

/// JSON texts by path.
pub type CatalogRecords = BTreeMap<String, String>;

/// For each project that the user has placed: the one it belongs to, or none if it stands alone.
pub type ProjectMerges = BTreeMap<ProjectId, Option<ProjectId>>;

const MERGES_FOLDER: &str = "merges";

/// Undoing a merge is a record too, so that the later word can win between machines.
#[derive(Serialize, Deserialize)]
struct MergeRecord {
    into: Option<ProjectId>,
    time: Timestamp,
}

impl Archive {
    pub(super) fn catalog_path(&self) -> PathBuf {
        self.root.join("catalog.git")
    }

    pub fn catalog_tip(&self) -> Result<Option<Oid>> {
        Repo::tip(&self.catalog_path())
    }

    /// The records in the top folders that are wanted.
    pub fn catalog_records(&self, wanted: impl Fn(&str) -> bool) -> Result<CatalogRecords> {
        let mut records = CatalogRecords::new();
        let Some(tip) = self.catalog_tip()? else {
            return Ok(records);
        };
        let repo = Repo::open(&self.catalog_path())?;
        // Sessions that were forgotten together share one text.
        let mut texts = HashMap::new();
        for (top, folder) in read_checked_root(&repo, tip)?
            .folders()
            .filter(|(top, _)| wanted(top))
        {
            for (path, entry) in repo.list_files(folder, &|_| false)? {
                let oid = entry.oid();
                if let std::collections::hash_map::Entry::Vacant(slot) = texts.entry(oid) {
                    slot.insert(String::from_utf8(repo.read(oid)?)?);
                }
                records.insert(format!("{top}/{path}"), texts[&oid].clone());
            }
        }
        Ok(records)
    }

    pub fn commit_catalog_records(
        &self,
        lock: &ArchiveLock,
        records: &CatalogRecords,
        message: &str,
    ) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let spool = self.new_spool(lock)?;
        let mut objects = spool.new_staging();
        let mut changes = Vec::new();
        for (path, text) in records {
            changes.push((
                path.clone(),
                TreeEntry::File(objects.add_file(text.as_bytes())?),
            ));
        }
        commit_changes(&self.catalog_path(), &changes, objects, message).map(drop)
    }

    pub fn project_merges(&self) -> Result<ProjectMerges> {
        let mut merges = ProjectMerges::new();
        for (path, text) in self.catalog_records(|top| top == MERGES_FOLDER)? {
            let id = ProjectId(layout::unescape_name(&path[MERGES_FOLDER.len() + 1..]));
            merges.insert(id, parse_record::<MergeRecord>(&path, &text)?.into);
        }
        Ok(merges)
    }

    pub fn commit_project_merges(
        &self,
        lock: &ArchiveLock,
        merges: ProjectMerges,
        message: &str,
    ) -> Result<()> {
        let mut records = CatalogRecords::new();
        for (id, into) in merges {
            let time = Timestamp::now();
            records.insert(
                format!("{MERGES_FOLDER}/{}", layout::escape_name(&id.0)),
                to_pretty_json(&MergeRecord { into, time })?,
            );
        }
        self.commit_catalog_records(lock, &records, message)
    }
}

pub(super) fn parse_record<T: DeserializeOwned>(path: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).with_context(|| format!("the catalog's {path} is not valid"))
}

/// Whether another machine's record replaces ours. Fails if it is no valid record.
pub fn record_supersedes(path: &str, theirs: &str, ours: Option<&str>) -> Result<bool> {
    let names: Vec<_> = path.split('/').collect();
    let well_named = names.iter().all(|name| is_safe_name(name)) && path.len() < 8192;
    let rank = |text: &str| -> Result<(i128, u8)> {
        Ok(match names[..] {
            [MERGES_FOLDER, _] => (
                parse_record::<MergeRecord>(path, text)?
                    .time
                    .as_nanosecond(),
                0,
            ),
            [rules::TOMBSTONES_FOLDER, _, _, _] => {
                parse_record::<Tombstone>(path, text)?.precedence()
            }
            [rules::SCRUBS_FOLDER, _] => {
                parse_record::<ScrubFingerprint>(path, text).map(|_| (0, 0))?
            }
            [
                MERGES_FOLDER | rules::TOMBSTONES_FOLDER | rules::SCRUBS_FOLDER | "format",
                ..,
            ]
            | [_] => {
                anyhow::bail!("{path} is no place for a record")
            }
            _ => (0, 0),
        })
    };
    ensure!(well_named, "{path:?} is no place for a record");
    // The text breaks ties, so that all machines choose alike. A scrub rule is never replaced.
    let theirs = (rank(theirs)?, theirs);
    Ok(match ours {
        Some(ours) => names[0] != rules::SCRUBS_FOLDER && theirs > (rank(ours)?, ours),
        None => true,
    })
}

#[cfg(test)]
mod tests {
    use super::record_supersedes;

    #[test]
    fn the_higher_counter_wins_and_a_tie_forgets() {
        let stone = |counter: u32, state: &str| {
            format!(r#"{{"counter":{counter},"state":"{state}","time":"2026-01-01T00:00:00Z"}}"#)
        };
        let wins = |theirs: String, ours: String| {
            record_supersedes("tombstones/kimi/00/s", &theirs, Some(&ours)).unwrap()
        };
        assert!(wins(stone(2, "lifted"), stone(1, "forgotten")));
        assert!(wins(stone(2, "forgotten"), stone(2, "lifted")));
        assert!(!wins(stone(2, "lifted"), stone(2, "forgotten")));
        assert!(!wins(stone(1, "forgotten"), stone(2, "lifted")));
        for path in ["format", "merges", "tombstones/kimi", "later/../x"] {
            assert!(
                record_supersedes(path, &stone(1, "lifted"), None).is_err(),
                "{path}"
            );
        }
    }
}
