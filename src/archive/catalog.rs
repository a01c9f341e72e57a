//! `catalog.git`: the records that span projects, and which of two versions of one counts.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::git::{Entry, Oid, Repo, is_plain_name};
use super::rules::{self, Tombstone};
use super::{Archive, Lock, checked_root, commit_changes, layout, to_json};
use crate::model::ProjectId;
use crate::redact::Fingerprint;

/// JSON texts by path.
pub type Records = BTreeMap<String, String>;

/// For each project that the user has placed: the one it belongs to, or none if it stands alone.
pub type Merges = BTreeMap<ProjectId, Option<ProjectId>>;

const MERGES: &str = "merges";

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

    pub fn catalog_tip(&self) -> Result<Option<Oid>> {
        Repo::tip(&self.catalog_path())
    }

    /// The records in the top folders that are wanted.
    pub fn records(&self, wanted: impl Fn(&str) -> bool) -> Result<Records> {
        let mut records = Records::new();
        let Some(tip) = self.catalog_tip()? else {
            return Ok(records);
        };
        let repo = Repo::open(&self.catalog_path())?;
        // Sessions that were forgotten together share one text.
        let mut texts = HashMap::new();
        for (top, folder) in checked_root(&repo, tip)?
            .folders()
            .filter(|(top, _)| wanted(top))
        {
            for (path, entry) in repo.list(folder, &|_| false)? {
                let oid = entry.oid();
                if let std::collections::hash_map::Entry::Vacant(slot) = texts.entry(oid) {
                    slot.insert(String::from_utf8(repo.read(oid)?)?);
                }
                records.insert(format!("{top}/{path}"), texts[&oid].clone());
            }
        }
        Ok(records)
    }

    pub fn record(&self, lock: &Lock, records: &Records, message: &str) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let spool = self.spool(lock)?;
        let mut objects = spool.objects();
        let mut changes = Vec::new();
        for (path, text) in records {
            changes.push((
                path.clone(),
                Entry::File(objects.add_file(text.as_bytes())?),
            ));
        }
        commit_changes(&self.catalog_path(), &changes, objects, message).map(drop)
    }

    pub fn merges(&self) -> Result<Merges> {
        let mut merges = Merges::new();
        for (path, text) in self.records(|top| top == MERGES)? {
            let id = ProjectId(layout::unescape(&path[MERGES.len() + 1..]));
            merges.insert(id, parse::<Merge>(&path, &text)?.into);
        }
        Ok(merges)
    }

    pub fn record_merges(&self, lock: &Lock, merges: Merges, message: &str) -> Result<()> {
        let mut records = Records::new();
        for (id, into) in merges {
            let time = Timestamp::now();
            records.insert(
                format!("{MERGES}/{}", layout::escape(&id.0)),
                to_json(&Merge { into, time })?,
            );
        }
        self.record(lock, &records, message)
    }
}

pub(super) fn parse<T: DeserializeOwned>(path: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).with_context(|| format!("the catalog's {path} is not valid"))
}

/// Whether another machine's record replaces ours. Fails if it is no valid record.
pub fn supersedes(path: &str, theirs: &str, ours: Option<&str>) -> Result<bool> {
    let names: Vec<_> = path.split('/').collect();
    let well_named = names.iter().all(|name| is_plain_name(name)) && path.len() < 8192;
    let rank = |text: &str| -> Result<(i128, u8)> {
        Ok(match names[..] {
            [MERGES, _] => (parse::<Merge>(path, text)?.time.as_nanosecond(), 0),
            [rules::TOMBSTONES, _, _, _] => parse::<Tombstone>(path, text)?.rank(),
            [rules::SCRUBS, _] => parse::<Fingerprint>(path, text).map(|_| (0, 0))?,
            [MERGES | rules::TOMBSTONES | rules::SCRUBS | "format", ..] | [_] => {
                anyhow::bail!("{path} is no place for a record")
            }
            _ => (0, 0),
        })
    };
    ensure!(well_named, "{path:?} is no place for a record");
    // The text breaks ties, so that all machines choose alike. A scrub rule is never replaced.
    let theirs = (rank(theirs)?, theirs);
    Ok(match ours {
        Some(ours) => names[0] != rules::SCRUBS && theirs > (rank(ours)?, ours),
        None => true,
    })
}

#[cfg(test)]
mod tests {
    use super::supersedes;

    #[test]
    fn the_higher_counter_wins_and_a_tie_forgets() {
        let stone = |counter: u32, state: &str| {
            format!(r#"{{"counter":{counter},"state":"{state}","time":"2026-01-01T00:00:00Z"}}"#)
        };
        let wins = |theirs: String, ours: String| {
            supersedes("tombstones/kimi/00/s", &theirs, Some(&ours)).unwrap()
        };
        assert!(wins(stone(2, "lifted"), stone(1, "forgotten")));
        assert!(wins(stone(2, "forgotten"), stone(2, "lifted")));
        assert!(!wins(stone(2, "lifted"), stone(2, "forgotten")));
        assert!(!wins(stone(1, "forgotten"), stone(2, "lifted")));
        for path in ["format", "merges", "tombstones/kimi", "later/../x"] {
            assert!(
                supersedes(path, &stone(1, "lifted"), None).is_err(),
                "{path}"
            );
        }
    }
}
