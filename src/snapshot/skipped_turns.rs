//! Handles logs whose first turns must not be archived from the log. Either deja wrote those turns
//! when it rebuilt the session, or a fork inherited them from a forgotten session.

use std::collections::BTreeMap;

use anyhow::Result;

use super::facts::SessionFacts;
use super::merge::FreshTurn;
use crate::archive::{RebuildInfo, StoredSession, Turn};
use crate::model::Session;

/// The number of messages that a log has under each turn key.
#[derive(Default)]
pub struct TurnMessageCounts {
    pub all: BTreeMap<String, usize>,
    /// The counts for only the turns that a fork inherited.
    pub inherited: BTreeMap<String, usize>,
}

impl TurnMessageCounts {
    pub fn from_turns(turns: &[FreshTurn]) -> Self {
        let mut counts = Self::default();
        for FreshTurn { turn, .. } in turns {
            *counts.all.entry(turn.key.clone()).or_default() += turn.message_count();
            if turn.flags.is_inherited {
                *counts.inherited.entry(turn.key.clone()).or_default() += turn.message_count();
            }
        }
        counts
    }
}

/// The turns at the start of a log that a capture skips. Most logs have none.
pub struct SkippedTurns<'a> {
    /// The archived session and its `rebuilt.json`, if deja wrote the start of the log.
    rebuilt: Option<(&'a StoredSession, RebuildInfo)>,
    /// The message counts of the turns that came from a forgotten session, by turn key.
    inherited: Option<&'a BTreeMap<String, usize>>,
}

impl<'a> SkippedTurns<'a> {
    pub fn new(
        stored: Option<&'a StoredSession>,
        inherited: Option<&'a BTreeMap<String, usize>>,
    ) -> Result<Self> {
        let rebuilt = stored
            .map(StoredSession::rebuild_info)
            .transpose()?
            .flatten();
        Ok(Self {
            rebuilt: stored.zip(rebuilt),
            inherited,
        })
    }

    /// Returns the number of archived turns that come before the log's own turns.
    pub fn base_turn_count(&self) -> usize {
        self.rebuilt
            .as_ref()
            .map_or(0, |(_, rebuilt)| rebuilt.base_turns)
    }

    pub fn is_detached_fork(&self) -> bool {
        self.inherited.is_some()
    }

    /// Returns the number of messages to skip under each turn key.
    pub fn messages_to_skip(&self) -> BTreeMap<String, usize> {
        let written = self
            .rebuilt
            .iter()
            .flat_map(|(_, rebuilt)| &rebuilt.written_messages);
        let all = self.inherited.into_iter().flatten().chain(written);
        all.map(|(key, messages)| (key.clone(), *messages))
            .collect()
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
        if self.is_detached_fork() {
            // Agents name a fork after its parent.
            session.title = None;
        }
    }
}
