//! Works out which messages a copy of a session has from a forgotten one, and removes them.

use anyhow::Result;

use super::draft::SessionDraft;
use super::layout::{Turn, TurnPart};
use super::message_fingerprints::SessionFingerprints;
use super::removal_rules::RemovalRules;
use super::stored_session::StoredSession;
use crate::model::{Role, Session, SessionKey};
use crate::redact::Redactor;
use crate::util::text;

/// What one copy of a session loses because another session is forgotten.
pub struct Detachment {
    /// The session that the user forgot.
    pub cause: SessionKey,
    /// For each turn, the number of its leading messages that must go.
    pub removed_counts: Vec<usize>,
}

/// The first part of a turn, if only some of its messages must go.
pub(super) struct PartlyRemovedPart {
    /// The turn's position among the turns that remain.
    turn: usize,
    part: TurnPart,
    removed_count: usize,
}

impl Detachment {
    /// Returns `None` if the session neither descends from a forgotten one nor has its messages.
    pub fn find(
        stored: &StoredSession,
        session: &Session,
        rules: &RemovalRules,
    ) -> Result<Option<Self>> {
        let tombstone_cause = rules.tombstone_for(session).map(|(_, cause)| cause);
        if tombstone_cause.is_none() && !rules.forgotten_turns.has_messages() {
            return Ok(None);
        }
        let turns = match stored.turns() {
            // Damage in an unrelated session must not stop a purge.
            Err(_) if tombstone_cause.is_none() => return Ok(None),
            other => other?,
        };
        let fingerprints = SessionFingerprints::of_turns(stored, &turns);
        let copies = rules.forgotten_turns.find_in(&fingerprints);
        let origin = copies.as_ref().map(|copies| copies.origin.clone());
        let Some(cause) = tombstone_cause.or(origin) else {
            return Ok(None);
        };
        let mut removed_counts = Vec::from_iter(turns.iter().map(Turn::inherited_message_count));
        let copied_counts = copies.into_iter().flat_map(|copies| copies.counts);
        for (removed, copied) in removed_counts.iter_mut().zip(copied_counts) {
            *removed = copied.max(*removed);
        }
        Ok(Some(Self {
            cause,
            removed_counts,
        }))
    }

    /// Removes whole turns and parts, the title and the native files. It returns the parts that
    /// still start with messages that must go, for [`trim_parts`].
    pub(super) fn apply(
        &self,
        stored: &StoredSession,
        session: &mut Session,
        turns: &mut Vec<Turn>,
        redactor: &Redactor,
        draft: &mut SessionDraft,
    ) -> Result<Vec<PartlyRemovedPart>> {
        if self.removed_counts.iter().any(|count| *count > 0) {
            session.headline = self.first_own_headline(stored, turns, redactor)?;
        }
        // The agent's own files begin with the inherited turns, and a fork's title is its parent's.
        draft.remove_native_files();
        session.title = None;
        session.link_to_parent(&self.cause);

        let mut partly_removed = Vec::new();
        let all_turns = std::mem::take(turns);
        for (mut turn, mut removed_count) in all_turns.into_iter().zip(self.removed_counts.clone())
        {
            while let Some(first) = turn.parts.first()
                && let Some(rest) = removed_count.checked_sub(first.message_count as usize)
            {
                turn.parts.remove(0);
                removed_count = rest;
            }
            let Some(&part) = turn.parts.first() else {
                continue;
            };
            if removed_count > 0 {
                partly_removed.push(PartlyRemovedPart {
                    turn: turns.len(),
                    part,
                    removed_count,
                });
            }
            turn.copied_messages = 0;
            turns.push(turn);
        }
        Ok(partly_removed)
    }

    /// Counts how many of the first `count` turns remain.
    pub(super) fn count_remaining(&self, turns: &[Turn], count: usize) -> usize {
        let leading = turns.iter().zip(&self.removed_counts).take(count);
        leading
            .filter(|(turn, removed)| **removed < turn.message_count())
            .count()
    }

    fn first_own_headline(
        &self,
        stored: &StoredSession,
        turns: &[Turn],
        redactor: &Redactor,
    ) -> Result<Option<String>> {
        for (turn, &removed_count) in turns.iter().zip(&self.removed_counts) {
            if removed_count >= turn.message_count() {
                continue;
            }
            let mut own_messages = stored.turn_messages(turn)?.into_iter().skip(removed_count);
            if let Some(prompt) = own_messages.find(|message| message.role == Role::User) {
                let prompt = redactor.redact_str(&prompt.text);
                let prompt = text::strip_recall_blocks(&prompt);
                let headline = text::prompt_headline(&prompt, Session::MAX_TITLE_LENGTH);
                return Ok(Some(headline));
            }
        }
        Ok(None)
    }
}

/// Replaces each of these parts by a new object without its leading messages. This must come last,
/// because the new objects cannot be read before they are committed.
pub(super) fn trim_parts(
    stored: &StoredSession,
    partly_removed: &[PartlyRemovedPart],
    turns: &mut [Turn],
    redactor: &Redactor,
    draft: &mut SessionDraft,
) -> Result<()> {
    for cut in partly_removed {
        let lines = stored.read_content(cut.part.content)?;
        let lines = lines.split_inclusive(|byte| *byte == b'\n');
        let own_lines = Vec::from_iter(lines.skip(cut.removed_count));
        turns[cut.turn].parts[0] = TurnPart {
            content: draft.add_content(&redactor.redact_json(&own_lines.concat()))?,
            message_count: own_lines.len().try_into()?,
        };
    }
    Ok(())
}
