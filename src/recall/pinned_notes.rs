//! Puts the pinned notes at the top of a project's overview, and says which of them do not fit.

use anyhow::Result;

use super::builder::RecallBuilder;
use super::note_quote::quote_note;
use crate::history::History;
use crate::index::SessionRow;
use crate::util::text::pluralize;

/// This much room is kept for the line about the notes that do not fit.
const OVERFLOW_LINE_BYTES: usize = 200;
/// No quote is shorter, because each starts with a citation.
const MIN_QUOTE_BYTES: usize = 40;
const MAX_LISTED_IDS: usize = 8;
/// A quote with this budget is either whole or too long for any overview.
const WHOLE_NOTE_BYTES: usize = 16 << 10;

/// Adds each pinned note that fits whole. Returns the others, after naming them in one line.
pub(super) fn add_pinned_notes<'h>(
    builder: &mut RecallBuilder,
    history: &History,
    pinned: &[&'h SessionRow],
) -> Result<Vec<&'h SessionRow>> {
    let mut left_out = Vec::new();
    for (position, &note) in pinned.iter().enumerate() {
        let may_overflow = !left_out.is_empty() || position + 1 < pinned.len();
        let reserve = if may_overflow { OVERFLOW_LINE_BYTES } else { 0 };
        // Once the overview is full, the remaining notes are not even read.
        let quote = (builder.remaining_bytes() > reserve + MIN_QUOTE_BYTES)
            .then(|| quote_note(history, note, WHOLE_NOTE_BYTES))
            .transpose()?;
        match quote {
            Some(quote) if builder.fits(&quote, reserve) => builder.add_cited(note, &quote),
            _ => left_out.push(note),
        }
    }
    if !left_out.is_empty() {
        let listed = left_out.iter().take(MAX_LISTED_IDS);
        let ids: Vec<_> = listed.map(|note| history.short_id(note)).collect();
        builder.add_line(&format!(
            "{} did not fit in full. `deja pin --list` lists all, and `deja show <id>` reads one: {}",
            pluralize(left_out.len(), "pinned note"),
            ids.join(", ")
        ));
    }
    Ok(left_out)
}
