//! Finds the other versions of a session: the forks that earlier resumes made for another agent,
//! and the copies that two machines have continued differently.

use anyhow::Result;

use super::EarlierFork;
use super::rebuild::live_turns;
use super::restore::is_nested_session;
use crate::agents::Agent;
use crate::archive::{SessionCopy, Turn};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::SessionKind;

/// A fork of a session in another agent.
pub struct Fork<'h> {
    pub row: &'h SessionRow,
    own_turns: usize,
    /// The fork began with exactly the turns that the session has now.
    is_up_to_date: bool,
}

impl Fork<'_> {
    pub fn describe(&self, history: &History, is_reused: bool) -> EarlierFork {
        EarlierFork {
            short_id: history.short_id(self.row),
            own_turns: self.own_turns,
            is_reused,
        }
    }
}

/// The forks of one session in one other agent, the most recently made or used first.
pub struct EarlierForks<'h>(Vec<Fork<'h>>);

impl<'h> EarlierForks<'h> {
    /// Finds the forks that `agent` has of the session in `row`, whose turns are in `source`.
    pub fn find(
        history: &'h History,
        row: &SessionRow,
        source: &SessionCopy,
        agent: &Agent,
    ) -> Result<Self> {
        let parent = Some(row.archived_key());
        let mut forks = Vec::new();
        for (_, fork) in history.rows() {
            if fork.kind != SessionKind::Fork
                || fork.key.agent != agent.id()
                || fork.parent_key() != parent
                || is_nested_session(fork)
            {
                continue;
            }
            let turns = history.open_session(fork)?.turns()?;
            let inherited = turns.iter().filter(|turn| turn.flags.is_inherited);
            forks.push(Fork {
                row: fork,
                own_turns: count_own_turns(&turns),
                is_up_to_date: content_hashes(inherited) == content_hashes(live_turns(source)),
            });
        }
        forks.sort_by_key(|fork| std::cmp::Reverse(fork.row.started.max(fork.row.updated)));
        Ok(Self(forks))
    }

    /// Returns the latest fork that has all of the session's turns.
    pub fn up_to_date(&self) -> Option<&Fork<'h>> {
        self.0.iter().find(|fork| fork.is_up_to_date)
    }

    /// Returns the latest fork that has been continued, or else the latest of all.
    pub fn latest(&self) -> Option<&Fork<'h>> {
        let continued = self.0.iter().find(|fork| fork.own_turns > 0);
        continued.or(self.0.first())
    }
}

/// Counts the turns that a fork has not inherited.
pub fn count_own_turns(turns: &[Turn]) -> usize {
    turns.iter().filter(|turn| !turn.flags.is_inherited).count()
}

fn content_hashes<'t>(turns: impl Iterator<Item = &'t Turn>) -> Vec<blake3::Hash> {
    let parts = turns.flat_map(|turn| &turn.parts);
    parts.map(|part| part.content.hash).collect()
}

/// Returns the other versions of a session that was continued differently in several places.
pub fn diverged_versions<'h>(history: &'h History, row: &SessionRow) -> Vec<&'h SessionRow> {
    let key = row.archived_key();
    let rows = history.rows().map(|(_, other)| other);
    rows.filter(|other| other.key != row.key && other.archived_key() == key)
        .collect()
}
