//! The catalog's record of one run of `deja scrub` or `deja secrets --scrub`.
//!
//! It holds what the scrub rules cannot, because their encoding never changes. A new record also
//! makes every machine search its objects and the remote's again, even if no rule is new.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::is_default;
use crate::redact::{RedactionPatch, ScrubAnchors, ScrubFingerprint, ScrubRule};

pub(super) const SCRUB_RUNS_FOLDER: &str = "scrub-runs";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ScrubRun {
    /// The anchors of each string that the run scrubbed, by the id of its rule.
    #[serde(skip_serializing_if = "is_default")]
    pub anchors: BTreeMap<String, ScrubAnchors>,
    #[serde(skip_serializing_if = "is_default")]
    pub patches: Vec<RedactionPatch>,
}

/// Gives the fingerprints their anchors, and returns them as rules together with the runs' patches.
pub(super) fn combine_rules(
    fingerprints: Vec<ScrubFingerprint>,
    runs: Vec<ScrubRun>,
) -> Vec<ScrubRule> {
    let mut rules = Vec::new();
    let mut anchors_by_id = HashMap::new();
    for run in runs {
        rules.extend(run.patches.into_iter().map(Arc::new).map(ScrubRule::Patch));
        for (id, anchors) in run.anchors {
            // A wrong anchor would hide the string, so a rule gets none if two runs disagree.
            let agreed = anchors_by_id.entry(id).or_insert(Some(anchors));
            *agreed = agreed.filter(|agreed| *agreed == anchors);
        }
    }
    for mut fingerprint in fingerprints {
        fingerprint.anchors = anchors_by_id.remove(&fingerprint.id()).flatten();
        rules.push(ScrubRule::String(fingerprint));
    }
    rules
}
