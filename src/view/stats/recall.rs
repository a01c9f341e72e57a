//! Totals the text that deja has given to agents, from the recall log.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::recall::recall_log;
use crate::util::env::Env;

/// The `recall` object of `deja stats --json`.
#[derive(Default, Serialize)]
pub struct RecallStats {
    /// The number of answers that an agent or its user asked for.
    pub recalls_served: usize,
    /// The number of times that a hook added text without being asked.
    pub injections: usize,
    /// The size of all answers and injections together.
    pub bytes: usize,
    /// The size of the injections alone.
    pub injected_bytes: usize,
    /// The number of different sessions that were cited.
    pub recall_sessions: usize,
    /// The number of sessions that were cited more than once.
    pub reused_twice: usize,
    /// The time of the oldest entry counted. The recall log keeps only its latest entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

impl RecallStats {
    /// Totals the entries of the recall log from `start` on, or all of them.
    pub fn read_since(env: &Env, start: Option<Timestamp>) -> Result<Self> {
        let mut entries = recall_log::latest_entries(env, usize::MAX)?;
        entries.retain(|entry| start.is_none_or(|start| entry.time >= start));
        let (mut stats, mut citations_by_session) = (Self::default(), HashMap::<_, usize>::new());
        for entry in &entries {
            stats.bytes += entry.bytes;
            if entry.is_automatic() {
                stats.injections += 1;
                stats.injected_bytes += entry.bytes;
            } else {
                stats.recalls_served += 1;
            }
            for session in &entry.cited {
                *citations_by_session.entry(session).or_default() += 1;
            }
        }
        Ok(Self {
            recall_sessions: citations_by_session.len(),
            reused_twice: citations_by_session
                .values()
                .filter(|times| **times > 1)
                .count(),
            since: entries.iter().map(|entry| entry.time).min(),
            ..stats
        })
    }
}
