//! The headings and sentences that describe the statistics, in the terminal and on the web page.

use std::cmp::Reverse;

use indicatif::DecimalBytes;

use super::format_numbers::{format_count, format_exact};
use super::recall::RecallStats;
use super::report::{BreakdownRow, Dimension, RedactionStats, Stats};
use crate::util::dates;
use crate::util::text::pluralize;
use crate::view::agent_name;

/// The summary of redactions names this many kinds of secret, and only counts the others.
const MAX_NAMED_KINDS: usize = 4;

impl BreakdownRow {
    /// Returns the name to display, which for an agent is its full name in place of its id.
    pub fn label(&self) -> &str {
        match self.dimension {
            Dimension::Agent => agent_name(&self.name),
            _ => &self.name,
        }
    }
}

impl Stats {
    /// Returns each table's heading and rows, with the busiest row or the latest month first.
    pub fn breakdowns(&self) -> [(&'static str, Vec<&BreakdownRow>); 4] {
        [
            ("Agent", self.agents.iter().collect()),
            ("Model", self.models.iter().collect()),
            ("Project", self.top_projects.iter().collect()),
            ("Month", self.monthly.iter().rev().collect()),
        ]
    }

    /// Summarises the totals in one line.
    pub fn headline(&self) -> String {
        let parts = [
            format_count(self.total_sessions, "session"),
            format_count(self.total_messages, "message"),
            format_count(self.top_projects.len(), "project"),
            format_count(self.daily.len(), "active day"),
        ];
        parts.join(" · ")
    }

    /// Says how many sessions exist only in the archive, and how many came from other machines.
    pub fn archive_summary(&self) -> String {
        let mut summary = match self.archive_only {
            0 => "The agents still have all of this machine's sessions.".to_owned(),
            1 => "1 session now exists only in the archive.".to_owned(),
            many => format!(
                "{} sessions now exist only in the archive.",
                format_exact(many)
            ),
        };
        if self.from_other_machines > 0 {
            summary += &format!(
                " {} came from elsewhere.",
                format_exact(self.from_other_machines)
            );
        }
        summary
    }
}

impl RecallStats {
    /// Says how much text deja has given to agents.
    pub fn summary(&self) -> String {
        let Some(since) = self.since else {
            return "deja has given nothing to an agent yet.".to_owned();
        };
        format!(
            "{} given to agents since {}: {} in {} by hooks, {} in {} on request.",
            DecimalBytes(self.bytes as u64),
            dates::format_date(since),
            DecimalBytes(self.injected_bytes as u64),
            pluralize(self.injections, "recall"),
            DecimalBytes((self.bytes - self.injected_bytes) as u64),
            pluralize(self.recalls_served, "answer"),
        )
    }
}

impl RedactionStats {
    /// Returns each kind of secret with its count, most frequent first.
    pub fn kinds_by_frequency(&self) -> Vec<(&str, usize)> {
        let mut kinds: Vec<_> = self
            .by_kind
            .iter()
            .map(|(kind, count)| (kind.as_str(), *count))
            .collect();
        kinds.sort_by_key(|(_, count)| Reverse(*count));
        kinds
    }

    /// Says how many secrets were redacted, and names the most frequent kinds.
    pub fn summary(&self) -> String {
        let kinds = self.kinds_by_frequency();
        let named = kinds
            .iter()
            .take(MAX_NAMED_KINDS)
            .map(|(kind, count)| format!("{kind} ×{count}"));
        let unnamed = kinds.len().saturating_sub(MAX_NAMED_KINDS);
        let more = (unnamed > 0).then(|| pluralize(unnamed, "more kind"));
        let kinds = named.chain(more).collect::<Vec<_>>().join(", ");
        match self.total {
            0 => "No secret was found in these sessions.".to_owned(),
            total => format!("{} replaced: {kinds}.", pluralize(total, "secret")),
        }
    }
}
