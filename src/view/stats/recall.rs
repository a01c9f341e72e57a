//! What recall has cost, from the journal of what deja gave to agents.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::recall::journal;
use crate::util::env::Env;

#[derive(Default, Serialize)]
pub struct RecallStats {
    /// Answers that an agent or its user asked for.
    pub recalls_served: usize,
    /// Text that a hook added unasked.
    pub injections: usize,
    /// Of both together.
    pub bytes: usize,
    pub injected_bytes: usize,
    /// How many different sessions were cited, and how many of them more than once.
    pub recall_sessions: usize,
    pub reused_twice: usize,
    /// The oldest entry counted. The journal does not reach back for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

impl RecallStats {
    pub fn read_since(env: &Env, start: Option<Timestamp>) -> Result<Self> {
        let mut entries = journal::latest_entries(env, usize::MAX)?;
        entries.retain(|entry| start.is_none_or(|start| entry.time >= start));
        let (mut recall, mut cited) = (Self::default(), HashMap::<_, usize>::new());
        for entry in &entries {
            recall.bytes += entry.bytes;
            if entry.kind.starts_with("hook") {
                recall.injections += 1;
                recall.injected_bytes += entry.bytes;
            } else {
                recall.recalls_served += 1;
            }
            for session in &entry.cited {
                *cited.entry(session).or_default() += 1;
            }
        }
        Ok(Self {
            recall_sessions: cited.len(),
            reused_twice: cited.values().filter(|times| **times > 1).count(),
            since: entries.iter().map(|entry| entry.time).min(),
            ..recall
        })
    }
}
