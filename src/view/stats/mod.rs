//! Statistics of the history. The structs here are `deja stats --json`.

mod calendar;
pub mod format_numbers;
mod recall;
mod session;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rayon::prelude::*;
use serde::Serialize;

pub use calendar::ActivityCalendar;
pub use recall::RecallStats;

use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::{SessionKind, TokenUsage};
use crate::snapshot::StoreScan;
use crate::util::progress::Progress;
use session::SessionStats;

const MAX_TOP_FILES: usize = 20;

#[derive(Clone, Copy, Default, Serialize)]
pub struct UsageTotals {
    pub sessions: usize,
    pub messages: usize,
    pub tokens: TokenUsage,
}

impl UsageTotals {
    fn add(&mut self, other: Self) {
        self.sessions += other.sessions;
        self.messages += other.messages;
        self.tokens = self.tokens.combine(other.tokens, u64::saturating_add);
    }
}

/// What one agent, model, project or month accounts for.
pub struct BreakdownRow {
    /// Which of those it is, and the key of its name in JSON.
    dimension: &'static str,
    pub name: String,
    pub usage: UsageTotals,
}

impl Serialize for BreakdownRow {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = to.serialize_map(None)?;
        map.serialize_entry(self.dimension, &self.name)?;
        map.serialize_entry("sessions", &self.usage.sessions)?;
        // Agents do not say which model wrote a message.
        if self.dimension != "model" {
            map.serialize_entry("messages", &self.usage.messages)?;
        }
        map.serialize_entry("tokens", &self.usage.tokens)?;
        map.end()
    }
}

#[derive(Serialize)]
pub struct EditedFile {
    pub project: String,
    pub path: String,
    pub edits: usize,
    pub sessions: usize,
}

#[derive(Default, Serialize)]
pub struct RedactionStats {
    pub total: usize,
    pub by_kind: BTreeMap<String, usize>,
    #[serde(rename = "by_harness")]
    pub by_agent: BTreeMap<String, BTreeMap<String, usize>>,
}

#[derive(Default, Serialize)]
pub struct DateRange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Date>,
}

#[derive(Serialize)]
pub struct BusiestDay {
    pub date: Date,
    pub messages: usize,
}

#[derive(Serialize)]
pub struct LongestSession {
    pub id: String,
    #[serde(rename = "harness")]
    pub agent: String,
    pub project: String,
    pub title: String,
    pub messages: usize,
}

#[derive(Default, Serialize)]
pub struct Stats {
    pub total_sessions: usize,
    pub total_messages: usize,
    pub subagent_sessions: usize,
    /// This machine's sessions that their agent no longer has.
    pub archive_only: usize,
    pub from_other_machines: usize,
    pub tokens: TokenUsage,
    pub date_range: DateRange,
    #[serde(rename = "harnesses")]
    pub agents: Vec<BreakdownRow>,
    pub models: Vec<BreakdownRow>,
    pub top_projects: Vec<BreakdownRow>,
    pub monthly: Vec<BreakdownRow>,
    /// Messages on each day that has any.
    pub daily: BTreeMap<Date, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busiest_day: Option<BusiestDay>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_session: Option<LongestSession>,
    pub top_files: Vec<EditedFile>,
    pub redactions: RedactionStats,
    pub recall: RecallStats,
}

/// Reads every turn of the sessions that pass.
pub fn collect_stats(
    history: &History,
    filter: &SessionFilter,
    progress: &dyn Progress,
) -> Result<Stats> {
    // What a sub-agent did and spent counts, whether or not it is counted as a session.
    let with_subagents = SessionFilter {
        include_subagents: true,
        ..filter.clone()
    };
    let rows = history.list(&with_subagents)?;
    let (deja, zone) = (history.app, TimeZone::system());
    progress.start("Counting", rows.len() as u64);
    let read = |row: &&SessionRow| {
        let facts = SessionStats::read(history, row, filter.role, &zone);
        progress.advance(1);
        facts
    };
    let facts: Vec<_> = rows.par_iter().map(read).collect();

    let counted: HashSet<_> = history.list(filter)?.iter().map(|row| &row.key).collect();
    let sources = StoreScan::new(deja).list_sessions(&deja.env, &mut Vec::new())?;
    let with_agent: HashSet<_> = sources.iter().map(|source| source.key()).collect();
    let (mut sum, machine) = (StatsBuilder::default(), deja.machine_name());
    for (row, facts) in rows.into_iter().zip(facts) {
        let is_counted = counted.contains(&row.key);
        let (stats, is_local) = (&mut sum.stats, row.machine == machine);
        stats.subagent_sessions += usize::from(row.kind == SessionKind::Subagent);
        stats.from_other_machines += usize::from(is_counted && !is_local);
        stats.archive_only += usize::from(is_counted && is_local && !with_agent.contains(&row.key));
        let facts = facts.unwrap_or_else(|error| {
            progress.warn(&format!("session {}: {error:#}", row.key));
            SessionStats::default()
        });
        let started = zone.to_datetime(row.started).date();
        sum.add_session(row, history.project_name(row), started, is_counted, facts);
    }
    sum.stats.recall = RecallStats::read_since(&deja.env, filter.since)?;
    Ok(sum.finish())
}

#[derive(Default)]
struct StatsBuilder {
    stats: Stats,
    total: UsageTotals,
    agents: BTreeMap<String, UsageTotals>,
    models: BTreeMap<String, UsageTotals>,
    projects: BTreeMap<String, UsageTotals>,
    months: BTreeMap<String, UsageTotals>,
    /// Edits and sessions, by project and path.
    files: BTreeMap<(String, String), (usize, usize)>,
}

impl StatsBuilder {
    fn add_session(
        &mut self,
        row: &SessionRow,
        project: &str,
        started: Date,
        is_counted: bool,
        facts: SessionStats,
    ) {
        let add = |shares: &mut BTreeMap<String, UsageTotals>, name: &str, usage| {
            shares.entry(name.to_owned()).or_default().add(usage);
        };
        let month = |day: Date| day.strftime("%Y-%m").to_string();
        let (stats, sessions) = (&mut self.stats, usize::from(is_counted));
        let mut usage = UsageTotals {
            sessions,
            ..UsageTotals::default()
        };
        for (model, tokens) in facts.tokens_by_model {
            add(&mut self.models, &model, UsageTotals { tokens, ..usage });
            usage.tokens = usage.tokens.combine(tokens, u64::saturating_add);
        }
        add(&mut self.months, &month(started), usage);
        for (day, messages) in facts.messages_by_day {
            let of_day = UsageTotals {
                messages,
                ..UsageTotals::default()
            };
            add(&mut self.months, &month(day), of_day);
            *stats.daily.entry(day).or_default() += messages;
            usage.messages += messages;
        }
        add(&mut self.agents, &row.key.agent, usage);
        add(&mut self.projects, project, usage);
        self.total.add(usage);

        for (path, edits) in facts.edits_by_path {
            let file = self.files.entry((project.to_owned(), path)).or_default();
            *file = (file.0 + edits, file.1 + 1);
        }
        let redactions = &mut stats.redactions;
        for (kind, count) in facts.redactions_by_kind {
            redactions.total += count;
            let of_harness = redactions.by_agent.entry(row.key.agent.clone());
            *of_harness.or_default().entry(kind.clone()).or_default() += count;
            *redactions.by_kind.entry(kind).or_default() += count;
        }
        let longest = stats.longest_session.as_ref();
        if is_counted && longest.is_none_or(|longest| usage.messages > longest.messages) {
            stats.longest_session = Some(LongestSession {
                id: row.key.id.clone(),
                agent: row.key.agent.clone(),
                project: project.to_owned(),
                title: row.title.clone(),
                messages: usage.messages,
            });
        }
    }

    fn finish(self) -> Stats {
        let shares = |by, all: BTreeMap<String, UsageTotals>| -> Vec<BreakdownRow> {
            let share = |(name, usage)| BreakdownRow {
                dimension: by,
                name,
                usage,
            };
            all.into_iter().map(share).collect()
        };
        let ranked = |by, all| {
            let mut shares = shares(by, all);
            shares.sort_by_key(|share| Reverse((share.usage.sessions, share.usage.tokens.output)));
            shares
        };
        let file = |((project, path), (edits, sessions))| EditedFile {
            project,
            path,
            edits,
            sessions,
        };
        let mut top_files: Vec<_> = self.files.into_iter().map(file).collect();
        top_files.sort_by_key(|file| Reverse(file.edits));
        top_files.truncate(MAX_TOP_FILES);
        let daily = &self.stats.daily;
        let busiest = daily.iter().max_by_key(|(_, messages)| **messages);
        Stats {
            total_sessions: self.total.sessions,
            total_messages: self.total.messages,
            tokens: self.total.tokens,
            date_range: DateRange {
                start: daily.keys().next().copied(),
                end: daily.keys().next_back().copied(),
            },
            agents: ranked("harness", self.agents),
            models: ranked("model", self.models),
            top_projects: ranked("project", self.projects),
            monthly: shares("month", self.months),
            busiest_day: busiest.map(|(&date, &messages)| BusiestDay { date, messages }),
            top_files,
            ..self.stats
        }
    }
}
