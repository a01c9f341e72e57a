//! Figures in words, the same in the terminal and on the page.

use std::cmp::Reverse;

use indicatif::{DecimalBytes, HumanCount};

use super::{BreakdownRow, RecallStats, RedactionStats, Stats};
use crate::model::TokenUsage;
use crate::util::dates;
use crate::util::text::pluralize;
use crate::view::agent_name;

/// `12,345`.
pub fn format_exact(number: usize) -> String {
    HumanCount(number as u64).to_string()
}

/// `987`, `12.3k`, `456M`.
pub fn format_compact(number: u64) -> String {
    let mut scaled = number as f64;
    for unit in ["", "k", "M", "B"] {
        match scaled {
            ..99.95 if !unit.is_empty() => return format!("{scaled:.1}{unit}"),
            ..999.5 => return format!("{scaled:.0}{unit}"),
            _ => scaled /= 1000.0,
        }
    }
    format!("{scaled:.1}T")
}

/// Tokens that the model read afresh, wrote, and read from its cache.
pub fn format_token_columns(used: TokenUsage) -> [String; 3] {
    let fresh = used.input.saturating_add(used.cache_write);
    [fresh, used.output, used.cache_read].map(format_compact)
}

impl BreakdownRow {
    pub fn label(&self) -> &str {
        match self.dimension {
            "harness" => agent_name(&self.name),
            _ => &self.name,
        }
    }
}

impl Stats {
    /// Each breakdown with its heading, most telling row first.
    pub fn breakdowns(&self) -> [(&'static str, Vec<&BreakdownRow>); 4] {
        [
            ("Agent", self.agents.iter().collect()),
            ("Model", self.models.iter().collect()),
            ("Project", self.top_projects.iter().collect()),
            ("Month", self.monthly.iter().rev().collect()),
        ]
    }

    pub fn headline(&self) -> String {
        let plural = |number, noun| {
            let s = if number == 1 { "" } else { "s" };
            format!("{} {noun}{s}", format_exact(number))
        };
        let parts = [
            plural(self.total_sessions, "session"),
            plural(self.total_messages, "message"),
            plural(self.top_projects.len(), "project"),
            plural(self.daily.len(), "active day"),
        ];
        parts.join(" · ")
    }

    pub fn archive_summary(&self) -> String {
        let mut words = match self.archive_only {
            0 => "The agents still have all of this machine's sessions.".to_owned(),
            1 => "1 session now exists only in the archive.".to_owned(),
            many => format!(
                "{} sessions now exist only in the archive.",
                format_exact(many)
            ),
        };
        if self.from_other_machines > 0 {
            words += &format!(
                " {} came from elsewhere.",
                format_exact(self.from_other_machines)
            );
        }
        words
    }
}

impl RecallStats {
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
    pub fn kinds_by_frequency(&self) -> Vec<(&str, usize)> {
        let mut kinds: Vec<_> = self.by_kind.iter().map(|(k, n)| (k.as_str(), *n)).collect();
        kinds.sort_by_key(|(_, count)| Reverse(*count));
        kinds
    }

    pub fn summary(&self) -> String {
        let kinds = self.kinds_by_frequency();
        let named = kinds.iter().take(4).map(|(kind, n)| format!("{kind} ×{n}"));
        let more = (kinds.len() > 4).then(|| pluralize(kinds.len() - 4, "more kind"));
        let kinds = named.chain(more).collect::<Vec<_>>().join(", ");
        match self.total {
            0 => "No secret was found in these sessions.".to_owned(),
            total => format!("{} replaced: {kinds}.", pluralize(total, "secret")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rough_number_never_needs_four_digits() {
        let spelt = [0, 999, 1000, 99_949, 99_950, 999_500, 2_500_000_000].map(format_compact);
        let expected = ["0", "999", "1.0k", "99.9k", "100k", "1.0M", "2.5B"];
        assert_eq!(spelt, expected);
    }
}
