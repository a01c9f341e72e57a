//! Reads one session and counts its messages, tokens, edits and redactions.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::history::{History, SessionFilter, Transcript};
use crate::index::{SessionRow, TextOrigin, full_text};
use crate::model::{SessionKind, TokenUsage};
use crate::redact;
use crate::view::TranscriptPart;

/// The counts that one session contributes to the statistics.
#[derive(Default)]
pub struct SessionStats {
    /// Token usage by model name, and then by day.
    pub tokens: BTreeMap<String, BTreeMap<Date, TokenUsage>>,
    /// The tokens written to the one-hour cache, by model name and day.
    one_hour_cache: BTreeMap<(String, Date), u64>,
    pub messages_by_day: BTreeMap<Date, usize>,
    /// The number of successful edits of each file.
    pub edits_by_path: BTreeMap<String, usize>,
    pub redactions_by_kind: BTreeMap<String, usize>,
}

impl SessionStats {
    /// Returns how many of a model's cache writes on a day went to the one-hour cache.
    pub fn cache_write_1h(&self, model: &str, day: Date) -> u64 {
        let key = (model.to_owned(), day);
        self.one_hour_cache.get(&key).copied().unwrap_or(0)
    }

    /// Reads the session from the archive. Only what happened in the filter's period counts, and its
    /// role limits which messages are counted per day. `zone` decides where a day ends.
    pub fn read(
        history: &History,
        row: &SessionRow,
        filter: &SessionFilter,
        zone: &TimeZone,
    ) -> Result<Self> {
        let transcript = Transcript::new(history.open_session(row)?)?;
        let mut stats = Self::default();
        let session = transcript.stored.session()?;
        for (model, slot_start, tokens) in session.one_hour_cache.slots() {
            // The usage of the first slot counts at the session's start, which is within that slot.
            let time = slot_start.max(session.started);
            if filter.includes_time(time) {
                let key = (model.to_owned(), zone.to_datetime(time).date());
                let total = stats.one_hour_cache.entry(key).or_default();
                *total = total.saturating_add(tokens.cache_write);
            }
        }
        for (model, time, tokens) in session.timed_usage() {
            if filter.includes_time(time) {
                let days = stats.tokens.entry(model.to_owned()).or_default();
                let total = days.entry(zone.to_datetime(time).date()).or_default();
                *total = total.combine(tokens, u64::saturating_add);
            }
        }
        // A message without a time is given that of the one before it.
        let mut time = row.started;
        // Inherited turns are counted with the parent, if there is one to count them with.
        let skips_inherited = row.kind == SessionKind::Subagent || history.has_parent(row);
        let parts = TranscriptPart::all(&transcript)
            .filter(|part| !(part.flags.is_inherited && skips_inherited));
        for part in parts {
            let copied_count = transcript.turns[part.start.turn].copied_messages;
            for step in part.read_steps()? {
                time = step.message.time.unwrap_or(time);
                let is_copy = skips_inherited && step.position.message < copied_count;
                if is_copy || !filter.includes_time(time) {
                    continue;
                }
                if !step.message.changes.is_empty() && !step.has_failed() {
                    let path = step.subject(&row.directory).into_owned();
                    *stats.edits_by_path.entry(path).or_default() += 1;
                }
                let output = step.output.iter().map(|output| &output.message);
                for message in output.chain([&step.message]) {
                    if filter
                        .role
                        .is_none_or(|role| role.matches(TextOrigin::of(message)))
                    {
                        let day = zone.to_datetime(time).date();
                        *stats.messages_by_day.entry(day).or_default() += 1;
                    }
                    for kind in redact::redacted_kinds(&full_text(message)) {
                        *stats.redactions_by_kind.entry(kind.to_owned()).or_default() += 1;
                    }
                }
            }
        }
        Ok(stats)
    }
}
