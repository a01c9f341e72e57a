//! What one session adds to the statistics.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::history::{History, RoleFilter, Transcript};
use crate::index::{SessionRow, TextOrigin, full_text};
use crate::model::{SessionKind, TokenUsage};
use crate::redact;
use crate::view::TranscriptPart;

#[derive(Default)]
pub struct SessionStats {
    pub tokens_by_model: BTreeMap<String, TokenUsage>,
    /// Messages on each day.
    pub messages_by_day: BTreeMap<Date, usize>,
    /// Edits that succeeded, by path.
    pub edits_by_path: BTreeMap<String, usize>,
    pub redactions_by_kind: BTreeMap<String, usize>,
}

impl SessionStats {
    pub fn read(
        history: &History,
        row: &SessionRow,
        role: Option<RoleFilter>,
        zone: &TimeZone,
    ) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(row)?)?;
        let mut facts = Self {
            tokens_by_model: transcript.stored.session()?.tokens,
            ..Self::default()
        };
        facts
            .tokens_by_model
            .retain(|_, used| *used != TokenUsage::default());
        // Inherited turns are counted with the parent, if there is one to count them with.
        let skips_inherited = row.kind == SessionKind::Subagent || history.has_parent(row);
        let sheets =
            TranscriptPart::all(&transcript).filter(|s| !(s.flags.is_inherited && skips_inherited));
        for sheet in sheets {
            for step in sheet.read_steps(&transcript)? {
                if !step.message.changes.is_empty() && !step.has_failed() {
                    let path = step.subject(&row.directory).into_owned();
                    *facts.edits_by_path.entry(path).or_default() += 1;
                }
                let output = step.output.iter().map(|(_, output)| output);
                for message in output.chain([&step.message]) {
                    if role.is_none_or(|role| role.matches(TextOrigin::of(message))) {
                        let day = zone.to_datetime(message.time.unwrap_or(row.started)).date();
                        *facts.messages_by_day.entry(day).or_default() += 1;
                    }
                    for kind in redact::redacted_kinds(&full_text(message)) {
                        *facts.redactions_by_kind.entry(kind.to_owned()).or_default() += 1;
                    }
                }
            }
        }
        Ok(facts)
    }
}
