//! Handles logs whose first turns are not their own. They are skipped if deja wrote them when it
//! rebuilt the session, or if a fork has them from a forgotten session. Other copies are marked.

use std::collections::BTreeMap;

use anyhow::Result;

use super::facts::SessionFacts;
use super::merge::FreshTurn;
use crate::archive::{RebuildInfo, RemovalRules, SessionFingerprints, StoredSession, Turn};
use crate::model::{Session, SessionKey};

/// The number of messages that a log has under each turn key.
#[derive(Default)]
pub struct TurnMessageCounts {
    pub all: BTreeMap<String, usize>,
    /// The counts for only the messages that are marked as coming from a parent.
    inherited: BTreeMap<String, usize>,
    /// The messages that have the fingerprints of forgotten ones.
    forgotten: ParentMessages,
}

/// The messages in a log that came from another session.
#[derive(Clone, Default)]
pub struct ParentMessages {
    /// That session, if the catalog names it.
    pub origin: Option<SessionKey>,
    /// The number of leading messages under each turn key.
    counts: BTreeMap<String, usize>,
}

impl ParentMessages {
    fn include(&mut self, turn_key: &str, count: usize) {
        let known = self.counts.entry(turn_key.to_owned()).or_default();
        *known = count.max(*known);
    }

    /// Finds the forgotten messages among those that were read.
    pub fn forgotten_in(fingerprints: &SessionFingerprints, rules: &RemovalRules) -> Self {
        let mut found = Self::default();
        if let Some(copies) = rules.forgotten_turns.find_in(fingerprints) {
            found.origin = Some(copies.origin.clone());
            for (turn, count) in fingerprints.turns.iter().zip(copies.counts) {
                *found.counts.entry(turn.key.clone()).or_default() += count;
            }
        }
        found
    }
}

impl TurnMessageCounts {
    pub fn new(turns: &[FreshTurn], forgotten: ParentMessages) -> Self {
        let mut counts = Self {
            forgotten,
            ..Self::default()
        };
        for FreshTurn { turn, .. } in turns {
            *counts.all.entry(turn.key.clone()).or_default() += turn.message_count();
            if let count @ 1.. = turn.inherited_message_count() {
                *counts.inherited.entry(turn.key.clone()).or_default() += count;
            }
        }
        counts
    }

    /// Returns the messages that the log of the session `log` must lose if it is detached. They have
    /// an origin if the catalog recognises any of them as forgotten.
    pub fn messages_to_remove(&self, log: &SessionKey, rules: &RemovalRules) -> ParentMessages {
        let mut messages = self.forgotten.clone();
        for (key, count) in &self.inherited {
            messages.include(key, *count);
        }
        for key in self.all.keys() {
            let removed = rules.forgotten_turns.removed_turn(log, key);
            if let Some(removed) = removed.filter(|removed| removed.is_forgotten) {
                messages.include(key, removed.message_count);
                messages.origin.get_or_insert_with(|| removed.cause.clone());
            }
        }
        messages
    }

    /// Returns the unmarked messages that a forget removed from this log before it was undone.
    pub fn restored_messages(&self, log: &SessionKey, rules: &RemovalRules) -> ParentMessages {
        let mut messages = ParentMessages::default();
        for (key, &count) in &self.all {
            let marked_count = self.inherited.get(key).copied().unwrap_or(0);
            if let Some(removed) = rules.forgotten_turns.removed_turn(log, key)
                && removed.message_count.min(count) > marked_count
            {
                messages.include(key, removed.message_count);
                messages.origin.get_or_insert_with(|| removed.cause.clone());
            }
        }
        messages
    }
}

/// What a capture does with the messages that came from another session.
#[derive(Clone, Copy)]
pub enum ParentMessageUse<'a> {
    /// They are left out, because that session is forgotten.
    Skip(&'a ParentMessages),
    /// They are archived as inherited.
    Mark(&'a ParentMessages),
}

/// The turns at the start of a log that a capture skips. Most logs have none.
pub struct SkippedTurns<'a> {
    /// The archived session and its `rebuilt.json`, if deja wrote the start of the log.
    rebuilt: Option<(&'a StoredSession, RebuildInfo)>,
    parent_messages: Option<ParentMessageUse<'a>>,
}

impl<'a> SkippedTurns<'a> {
    pub fn new(
        stored: Option<&'a StoredSession>,
        parent_messages: Option<ParentMessageUse<'a>>,
    ) -> Result<Self> {
        let rebuilt = stored
            .map(StoredSession::rebuild_info)
            .transpose()?
            .flatten();
        Ok(Self {
            rebuilt: stored.zip(rebuilt),
            parent_messages,
        })
    }

    /// Returns the number of archived turns that come before the log's own turns.
    pub fn base_turn_count(&self) -> usize {
        self.rebuilt
            .as_ref()
            .map_or(0, |(_, rebuilt)| rebuilt.base_turns)
    }

    pub fn is_detached_fork(&self) -> bool {
        matches!(self.parent_messages, Some(ParentMessageUse::Skip(_)))
    }

    /// Returns the number of messages to skip under each turn key.
    pub fn messages_to_skip(&self) -> BTreeMap<String, usize> {
        let mut skipped = match self.parent_messages {
            Some(ParentMessageUse::Skip(messages)) => messages.clone(),
            _ => ParentMessages::default(),
        };
        if !self.restores_written_turns() {
            self.include_written(&mut skipped);
        }
        skipped.counts
    }

    /// Returns the number of messages to mark as copies under each turn key. `archived` holds the
    /// turns that are about to be read again.
    pub fn messages_to_mark(&self, archived: &[Turn]) -> BTreeMap<String, usize> {
        let mut marked = ParentMessages::default();
        for turn in archived {
            if turn.copied_messages > 0 && !turn.flags.is_superseded {
                *marked.counts.entry(turn.key.clone()).or_default() += turn.copied_messages;
            }
        }
        if let Some(ParentMessageUse::Mark(messages)) = self.parent_messages {
            for (key, count) in &messages.counts {
                marked.include(key, *count);
            }
        }
        if self.restores_written_turns() {
            self.include_written(&mut marked);
        }
        marked.counts
    }

    /// Returns whether the turns that deja wrote must be read from the log, because a forget that
    /// no longer applies removed the base turns.
    fn restores_written_turns(&self) -> bool {
        self.base_turn_count() == 0 && !self.is_detached_fork()
    }

    fn include_written(&self, messages: &mut ParentMessages) {
        if let Some((_, rebuilt)) = &self.rebuilt {
            for (key, count) in &rebuilt.written_messages {
                messages.include(key, *count);
            }
        }
    }

    /// Returns the archived turns that the session was rebuilt from. Their undone flags are taken
    /// from the log, because the user may have undone some in the agent since.
    pub fn base_turns(&self, fresh_turns: &[FreshTurn]) -> Result<Vec<Turn>> {
        let Some((stored, rebuilt)) = &self.rebuilt else {
            return Ok(Vec::new());
        };
        let written = fresh_turns
            .iter()
            .map(|fresh| &fresh.turn)
            .filter(|turn| rebuilt.written_messages.contains_key(&turn.key));
        let undone: BTreeMap<_, _> = written
            .map(|turn| (&turn.key, turn.flags.is_undone))
            .collect();
        let mut turns = stored.turns()?;
        turns.truncate(rebuilt.base_turns);
        for turn in turns.iter_mut().filter(|turn| !turn.flags.is_superseded) {
            if let Some(&is_undone) = undone.get(&turn.key) {
                turn.flags.is_undone = is_undone;
            }
        }
        Ok(turns)
    }

    /// Applies `facts` to the session. A rebuilt session keeps the headline, start time and token
    /// usage of its base turns.
    pub fn update_session(
        &self,
        session: &mut Session,
        facts: SessionFacts,
        is_new: bool,
        has_lost_turns: bool,
    ) {
        match &self.rebuilt {
            None => facts.apply_to(session, is_new, has_lost_turns),
            Some((_, rebuilt)) => {
                session.tokens.clear();
                facts.apply_to(session, false, true);
                for (model, tokens) in &rebuilt.tokens {
                    let total = session.tokens.entry(model.clone()).or_default();
                    *total = total.combine(*tokens, u64::saturating_add);
                }
            }
        }
        if let Some(ParentMessageUse::Skip(messages) | ParentMessageUse::Mark(messages)) =
            self.parent_messages
            && let Some(origin) = &messages.origin
        {
            session.link_to_parent(origin);
        }
        if self.is_detached_fork() {
            // Agents name a fork after its parent.
            session.title = None;
        }
    }
}
