//! The results of `deja stats`. These structs are its JSON output, so their keys must not change.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;

use super::cost::CostReport;
use super::recall::RecallStats;
use crate::model::TokenUsage;

/// The statistics of the sessions that pass a filter.
#[derive(Default, Serialize)]
pub struct Stats {
    /// The number of sessions. Subagents are included only if the filter includes them.
    pub total_sessions: usize,
    /// The number of messages, including those of subagents.
    pub total_messages: usize,
    pub subagent_sessions: usize,
    /// The number of this machine's sessions that their agent no longer has.
    pub archive_only: usize,
    pub from_other_machines: usize,
    pub tokens: TokenUsage,
    pub cost: CostReport,
    pub date_range: DateRange,
    #[serde(rename = "harnesses")]
    pub agents: Vec<BreakdownRow>,
    pub models: Vec<BreakdownRow>,
    /// Every project. Like the agents and the models, they are sorted by number of sessions.
    pub top_projects: Vec<BreakdownRow>,
    /// Every month that has activity, oldest first.
    pub monthly: Vec<BreakdownRow>,
    /// The number of messages on each day that has any.
    pub daily: BTreeMap<Date, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busiest_day: Option<BusiestDay>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_session: Option<LongestSession>,
    /// The files that were edited most often.
    pub top_files: Vec<EditedFile>,
    pub redactions: RedactionStats,
    pub recall: RecallStats,
}

/// The number of sessions, messages and tokens in some group of sessions.
#[derive(Clone, Copy, Default, Serialize)]
pub struct UsageTotals {
    pub sessions: usize,
    pub messages: usize,
    pub tokens: TokenUsage,
}

impl UsageTotals {
    pub(super) fn add(&mut self, other: Self) {
        self.sessions += other.sessions;
        self.messages += other.messages;
        self.tokens = self.tokens.combine(other.tokens, u64::saturating_add);
    }
}

/// The property by which a breakdown groups the sessions.
#[derive(Clone, Copy, PartialEq)]
pub enum Dimension {
    Agent,
    Model,
    Project,
    Month,
}

impl Dimension {
    /// Returns the JSON key under which a row's name is written.
    fn json_key(self) -> &'static str {
        match self {
            Self::Agent => "harness",
            Self::Model => "model",
            Self::Project => "project",
            Self::Month => "month",
        }
    }
}

/// The usage of one agent, model, project or month.
pub struct BreakdownRow {
    pub dimension: Dimension,
    /// The agent's id, the model's or project's name, or the month as `2026-03`.
    pub name: String,
    pub usage: UsageTotals,
}

impl Serialize for BreakdownRow {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(self.dimension.json_key(), &self.name)?;
        map.serialize_entry("sessions", &self.usage.sessions)?;
        // Agents do not say which model wrote a message.
        if self.dimension != Dimension::Model {
            map.serialize_entry("messages", &self.usage.messages)?;
        }
        map.serialize_entry("tokens", &self.usage.tokens)?;
        map.end()
    }
}

/// A file, with the number of edits to it and of sessions that made them.
#[derive(Serialize)]
pub struct EditedFile {
    pub project: String,
    pub path: String,
    pub edits: usize,
    pub sessions: usize,
}

/// The number of secrets that were redacted, by kind of secret.
#[derive(Default, Serialize)]
pub struct RedactionStats {
    pub total: usize,
    pub by_kind: BTreeMap<String, usize>,
    /// The counts by agent id, and then by kind.
    #[serde(rename = "by_harness")]
    pub by_agent: BTreeMap<String, BTreeMap<String, usize>>,
}

/// The first and last days that have messages.
#[derive(Default, Serialize)]
pub struct DateRange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Date>,
}

/// The day with the most messages.
#[derive(Serialize)]
pub struct BusiestDay {
    pub date: Date,
    pub messages: usize,
}

/// The session with the most messages.
#[derive(Serialize)]
pub struct LongestSession {
    pub id: String,
    #[serde(rename = "harness")]
    pub agent: String,
    pub project: String,
    pub title: String,
    pub messages: usize,
}
