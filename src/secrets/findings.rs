//! Counts the secrets in archived sessions, and applies today's rules to those that are not
//! redacted yet.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::scrub::{ensure_exclusions_survive, record_and_purge};
use super::streamed::mask_streamed_secrets;
use crate::app::App;
use crate::archive::{CopyPart, StoredSession};
use crate::forget::PurgeReport;
use crate::model::{LabelChange, SessionKey};
use crate::redact::{Inspection, RedactionPatch, Redactor, redacted_kinds};
use crate::util::progress::Progress;

/// The kind under which the fragments of a streamed secret are listed until they are masked.
const STREAMED_KIND: &str = "streamed";

/// How often secrets of one kind occur.
#[derive(Clone, Copy, Default, Serialize)]
pub struct SecretCounts {
    /// The number of markers in the turns.
    pub turns: usize,
    /// The number of markers in the native records.
    pub native: usize,
    /// The number of places that today's rules would redact, but that still hold their secret.
    pub unredacted: usize,
}

impl SecretCounts {
    /// Combines two counts field by field, for example with `usize::max`.
    pub fn combine(self, other: Self, operation: fn(usize, usize) -> usize) -> Self {
        Self {
            turns: operation(self.turns, other.turns),
            native: operation(self.native, other.native),
            unredacted: operation(self.unredacted, other.unredacted),
        }
    }
}

/// The secrets in some of the archive's sessions.
#[derive(Default)]
pub struct Findings {
    /// The counts by kind, for each session that has any.
    pub sessions: BTreeMap<SessionKey, BTreeMap<String, SecretCounts>>,
    /// An error for each project or session that could not be searched.
    pub problems: Vec<String>,
    remedies: Remedies,
}

impl Findings {
    /// Returns the sessions that still hold a secret.
    pub fn unredacted_sessions(&self) -> BTreeSet<&SessionKey> {
        let sessions = self.sessions.iter();
        let unredacted =
            sessions.filter(|(_, kinds)| kinds.values().any(|counts| counts.unredacted > 0));
        unredacted.map(|(key, _)| key).collect()
    }

    /// Returns how many different secrets [`redact_findings`] would scrub from all sessions.
    pub fn distinctive_count(&self) -> usize {
        self.remedies.distinctive_values.len()
    }
}

/// What it takes to remove the unredacted secrets.
#[derive(Default)]
struct Remedies {
    patches: HashSet<RedactionPatch>,
    distinctive_values: BTreeSet<String>,
}

/// The secrets in one copy of a session.
#[derive(Default)]
struct CopyFindings {
    kinds: BTreeMap<String, SecretCounts>,
    remedies: Remedies,
}

impl CopyFindings {
    fn of(agent_id: &str, stored: &StoredSession, redactor: &Redactor) -> Result<Self> {
        let mut findings = Self::default();
        let masked_chunks = mask_streamed_secrets(agent_id, stored, redactor)?;
        stored.for_each_file(|file| {
            if file.part != CopyPart::Metadata {
                findings.count_markers(&file.content, file.part);
                // A chunk that is to be masked gets its other patch afterwards.
                let masked = masked_chunks.get(&blake3::hash(&file.content));
                let content = masked.map_or(&file.content, |chunk| &chunk.content);
                findings.add_unredacted(redactor.inspect_object(content));
            }
        })?;
        for chunk in masked_chunks.into_values() {
            findings
                .kinds
                .entry(STREAMED_KIND.to_owned())
                .or_default()
                .unredacted += 1;
            findings.remedies.patches.insert(chunk.patch);
        }
        let session = stored.session()?;
        let tags = session.note.into_iter().flat_map(|note| note.tags);
        let labels = [session.title, session.headline].into_iter().flatten();
        for text in labels
            .chain(tags)
            .chain(session.labels.into_iter().flat_map(LabelChange::into_texts))
            .chain(session.branches)
            .chain(session.directories)
        {
            findings.add_unredacted(redactor.inspect_text(&text));
        }
        Ok(findings)
    }

    fn count_markers(&mut self, content: &[u8], part: CopyPart) {
        for kind in redacted_kinds(&String::from_utf8_lossy(content)) {
            let counts = self.kinds.entry(kind.to_owned()).or_default();
            match part {
                CopyPart::Turns => counts.turns += 1,
                _ => counts.native += 1,
            }
        }
    }

    fn add_unredacted(&mut self, inspection: Inspection) {
        self.remedies.patches.extend(inspection.patch);
        for secret in inspection.secrets {
            self.kinds
                .entry(secret.kind.to_owned())
                .or_default()
                .unredacted += 1;
            self.remedies
                .distinctive_values
                .extend(secret.distinctive_value);
        }
    }
}

/// Searches every copy of the wanted sessions. The rules apply even if redaction is turned off.
pub fn find_secrets(app: &App, is_wanted: impl Fn(&SessionKey) -> bool) -> Result<Findings> {
    let redactor = Redactor::new(true).with_custom_rules(app.config.custom_redaction.rules()?);
    let survey = app.archive.survey_copies(is_wanted, |location, stored| {
        CopyFindings::of(&location.key.agent, stored, &redactor)
    })?;
    let mut findings = Findings {
        problems: survey.problems,
        ..Findings::default()
    };
    for (key, copy) in survey.copies {
        for (kind, counts) in copy.kinds {
            // The copies of a session mostly hold the same turns, so their counts are not added.
            let kinds = findings.sessions.entry(key.clone()).or_default();
            let known = kinds.entry(kind).or_default();
            *known = known.combine(counts, usize::max);
        }
        findings.remedies.patches.extend(copy.remedies.patches);
        findings
            .remedies
            .distinctive_values
            .extend(copy.remedies.distinctive_values);
    }
    Ok(findings)
}

/// Redacts each secret where it was found, and scrubs the distinctive ones from everywhere else.
/// Returns the purge's report, and what the same sessions hold afterwards.
pub fn redact_findings(
    app: &App,
    findings: &Findings,
    progress: &dyn Progress,
) -> Result<(PurgeReport, Findings)> {
    let values = Vec::from_iter(findings.remedies.distinctive_values.iter().cloned());
    let patches = Vec::from_iter(findings.remedies.patches.iter().cloned());
    let lock = app.lock(progress)?;
    ensure_exclusions_survive(app, &values, &patches)?;
    let purge = record_and_purge(app, &lock, &values, patches, progress)?;
    let sessions = findings.unredacted_sessions();
    Ok((purge, find_secrets(app, |key| sessions.contains(key))?))
}
