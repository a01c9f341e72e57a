//! Writes scrub rules to the catalog, and reads them back without its tombstones.

use anyhow::Result;

use super::catalog::CatalogRecords;
use super::layout::to_pretty_json;
use super::removal_rules::{RemovalRules, SCRUBS_FOLDER, is_scrub_folder};
use super::root::{Archive, ArchiveLock};
use super::scrub_run::{SCRUB_RUNS_FOLDER, ScrubRun};
use crate::redact::{RedactionPatch, Redactor, ScrubFingerprint};

impl Archive {
    /// Returns a redactor that applies the scrub rules and no others.
    pub fn scrubber(&self) -> Result<Redactor> {
        let rules = RemovalRules::from_records(&self.catalog_records(is_scrub_folder)?)?;
        Ok(Redactor::new(false).with_scrubs(&rules.scrubs))
    }

    /// Makes lasting rules of these strings and patches. The next purge applies them.
    pub fn record_scrub(
        &self,
        lock: &ArchiveLock,
        strings: &[String],
        patches: Vec<RedactionPatch>,
    ) -> Result<()> {
        let rules = self.removal_rules()?;
        let mut records = CatalogRecords::new();
        let mut run = ScrubRun {
            patches,
            ..ScrubRun::default()
        };
        for string in strings {
            let fingerprint = ScrubFingerprint::from_secret(string)?;
            // A second fingerprint of the same string would reveal more of it.
            let known = rules.fingerprints().filter(|known| known.matches(string));
            let mut ids: Vec<_> = known.map(ScrubFingerprint::id).collect();
            if ids.is_empty() {
                let id = fingerprint.id();
                records.insert(
                    format!("{SCRUBS_FOLDER}/{id}"),
                    to_pretty_json(&fingerprint)?,
                );
                ids.push(id);
            }
            let with_anchors = |id| Some((id, fingerprint.anchors?));
            run.anchors.extend(ids.into_iter().filter_map(with_anchors));
        }
        let path = format!("{SCRUB_RUNS_FOLDER}/{}", uuid::Uuid::new_v4().simple());
        records.insert(path, serde_json::to_string(&run)? + "\n");
        self.commit_catalog_records(lock, &records, "Scrub")
    }
}
