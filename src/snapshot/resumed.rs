//! Logs whose first turns are not to be archived from them: deja wrote those itself when it rebuilt
//! the session, or a fork inherited them from a session that is forgotten.

use std::collections::BTreeMap;

use anyhow::Result;

use super::facts::Facts;
use super::merge::Fresh;
use crate::archive::{Rebuilt, Stored, Turn};
use crate::model::Session;

/// How many messages a log has under each turn's key.
#[derive(Default)]
pub struct Outline {
    pub all: BTreeMap<String, usize>,
    pub inherited: BTreeMap<String, usize>,
}

impl Outline {
    pub fn of(turns: &[Fresh]) -> Self {
        let mut outline = Self::default();
        for Fresh { turn, .. } in turns {
            *outline.all.entry(turn.key.clone()).or_default() += turn.messages();
            if turn.flags.inherited {
                *outline.inherited.entry(turn.key.clone()).or_default() += turn.messages();
            }
        }
        outline
    }
}

pub struct Resumed<'a> {
    rebuilt: Option<(&'a Stored, Rebuilt)>,
    severed: Option<&'a BTreeMap<String, usize>>,
}

impl<'a> Resumed<'a> {
    pub fn new(
        stored: Option<&'a Stored>,
        severed: Option<&'a BTreeMap<String, usize>>,
    ) -> Result<Self> {
        let rebuilt = stored.map(Stored::rebuilt).transpose()?.flatten();
        Ok(Self {
            rebuilt: stored.zip(rebuilt),
            severed,
        })
    }

    /// How many archived turns come before the log's own.
    pub fn base(&self) -> usize {
        self.rebuilt.as_ref().map_or(0, |(_, rebuilt)| rebuilt.base)
    }

    pub fn is_severed(&self) -> bool {
        self.severed.is_some()
    }

    pub fn skip(&self) -> BTreeMap<String, usize> {
        let written = self
            .rebuilt
            .iter()
            .flat_map(|(_, rebuilt)| &rebuilt.written);
        let all = self.severed.into_iter().flatten().chain(written);
        all.map(|(key, messages)| (key.clone(), *messages))
            .collect()
    }

    /// The turns before the log's own. The user may have undone some in the agent since.
    pub fn first_turns(&self, read: &[Fresh]) -> Result<Vec<Turn>> {
        let Some((stored, rebuilt)) = &self.rebuilt else {
            return Ok(Vec::new());
        };
        let written = read
            .iter()
            .map(|fresh| &fresh.turn)
            .filter(|turn| rebuilt.written.contains_key(&turn.key));
        let undone: BTreeMap<_, _> = written.map(|turn| (&turn.key, turn.flags.undone)).collect();
        let mut turns = stored.turns()?;
        turns.truncate(rebuilt.base);
        for turn in turns.iter_mut().filter(|turn| !turn.flags.superseded) {
            turn.flags.undone = undone.get(&turn.key).copied().unwrap_or(turn.flags.undone);
        }
        Ok(turns)
    }

    pub fn update(
        &self,
        session: &mut Session,
        facts: Facts,
        is_new: bool,
        source_lost_turns: bool,
    ) {
        match &self.rebuilt {
            None => facts.update(session, is_new, source_lost_turns),
            Some((_, rebuilt)) => {
                session.tokens.clear();
                facts.update(session, false, true);
                for (model, tokens) in &rebuilt.tokens {
                    let total = session.tokens.entry(model.clone()).or_default();
                    *total = total.zip(*tokens, u64::saturating_add);
                }
            }
        }
        if self.is_severed() {
            // Agents name a fork after its parent.
            session.title = None;
        }
    }
}
