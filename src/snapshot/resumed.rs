//! Logs whose first turns are not to be archived from them: deja wrote those itself when it rebuilt
//! the session, or a fork inherited them from a session that is forgotten.

use std::collections::BTreeMap;

use anyhow::Result;

use super::facts::SessionFacts;
use super::merge::FreshTurn;
use crate::archive::{RebuildInfo, StoredSession, Turn};
use crate::model::Session;

/// How many messages a log has under each turn's key.
#[derive(Default)]
pub struct TurnMessageCounts {
    pub all: BTreeMap<String, usize>,
    pub inherited: BTreeMap<String, usize>,
}

impl TurnMessageCounts {
    pub fn from_turns(turns: &[FreshTurn]) -> Self {
        let mut outline = Self::default();
        for FreshTurn { turn, .. } in turns {
            *outline.all.entry(turn.key.clone()).or_default() += turn.message_count();
            if turn.flags.is_inherited {
                *outline.inherited.entry(turn.key.clone()).or_default() += turn.message_count();
            }
        }
        outline
    }
}

pub struct SkippedTurns<'a> {
    rebuilt: Option<(&'a StoredSession, RebuildInfo)>,
    inherited: Option<&'a BTreeMap<String, usize>>,
}

impl<'a> SkippedTurns<'a> {
    pub fn new(
        stored: Option<&'a StoredSession>,
        severed: Option<&'a BTreeMap<String, usize>>,
    ) -> Result<Self> {
        let rebuilt = stored
            .map(StoredSession::rebuild_info)
            .transpose()?
            .flatten();
        Ok(Self {
            rebuilt: stored.zip(rebuilt),
            inherited: severed,
        })
    }

    /// How many archived turns come before the log's own.
    pub fn base_turn_count(&self) -> usize {
        self.rebuilt
            .as_ref()
            .map_or(0, |(_, rebuilt)| rebuilt.base_turns)
    }

    pub fn is_detached_fork(&self) -> bool {
        self.inherited.is_some()
    }

    pub fn messages_to_skip(&self) -> BTreeMap<String, usize> {
        let written = self
            .rebuilt
            .iter()
            .flat_map(|(_, rebuilt)| &rebuilt.written_messages);
        let all = self.inherited.into_iter().flatten().chain(written);
        all.map(|(key, messages)| (key.clone(), *messages))
            .collect()
    }

    /// The turns before the log's own. The user may have undone some in the agent since.
    pub fn base_turns(&self, read: &[FreshTurn]) -> Result<Vec<Turn>> {
        let Some((stored, rebuilt)) = &self.rebuilt else {
            return Ok(Vec::new());
        };
        let written = read
            .iter()
            .map(|fresh| &fresh.turn)
            .filter(|turn| rebuilt.written_messages.contains_key(&turn.key));
        let undone: BTreeMap<_, _> = written
            .map(|turn| (&turn.key, turn.flags.is_undone))
            .collect();
        let mut turns = stored.turns()?;
        turns.truncate(rebuilt.base_turns);
        for turn in turns.iter_mut().filter(|turn| !turn.flags.is_superseded) {
            turn.flags.is_undone = undone
                .get(&turn.key)
                .copied()
                .unwrap_or(turn.flags.is_undone);
        }
        Ok(turns)
    }

    pub fn update_session(
        &self,
        session: &mut Session,
        facts: SessionFacts,
        is_new: bool,
        source_lost_turns: bool,
    ) {
        match &self.rebuilt {
            None => facts.apply_to(session, is_new, source_lost_turns),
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
