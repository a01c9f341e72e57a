//! Reads the sessions that pass a filter, and adds up their counts into [`Stats`].

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rayon::prelude::*;

use super::cost::{Cost, CostBuilder, SessionCost};
use super::recall::RecallStats;
use super::report::{
    BreakdownRow, BusiestDay, DateRange, Dimension, EditedFile, LongestSession, Stats, UsageTotals,
};
use super::session::SessionStats;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::{SessionKey, SessionKind};
use crate::pricing::PriceTable;
use crate::snapshot::StoreScan;
use crate::util::progress::Progress;

const MAX_TOP_FILES: usize = 20;
/// This bounds the search for the session that started a subagent, in case parents form a loop.
const MAX_SUBAGENT_DEPTH: usize = 16;

/// The sessions that the statistics for a filter are made from.
pub(super) struct Population<'h> {
    /// A subagent's messages and tokens always count, so this includes the subagents.
    pub rows: Vec<&'h SessionRow>,
    counted_keys: HashSet<&'h SessionKey>,
    keys_in_stores: HashSet<SessionKey>,
}

impl<'h> Population<'h> {
    pub fn new(history: &'h History, filter: &SessionFilter) -> Result<Self> {
        let with_subagents = SessionFilter {
            include_subagents: true,
            ..filter.clone()
        };
        let app = history.app;
        let sources = StoreScan::new(app).list_sessions(&app.env, &mut Vec::new())?;
        Ok(Self {
            rows: history.list(&with_subagents)?,
            counted_keys: history
                .list(filter)?
                .into_iter()
                .map(|row| &row.key)
                .collect(),
            keys_in_stores: sources.iter().map(|source| source.key()).collect(),
        })
    }

    /// Returns whether the row counts as a session. A subagent does only if the filter includes it.
    pub fn is_counted(&self, row: &SessionRow) -> bool {
        self.counted_keys.contains(&row.key)
    }

    /// Returns whether the row counts as a session of this machine that its agent no longer has.
    pub fn is_archive_only(&self, history: &History, row: &SessionRow) -> bool {
        self.is_counted(row)
            && history.app.is_this_machine(&row.machine, row.started)
            && !self.keys_in_stores.contains(&row.key)
    }
}

/// Returns the day on which a session counts: when it started, or else when the period did.
pub(super) fn start_day(row: &SessionRow, filter: &SessionFilter, zone: &TimeZone) -> Date {
    let started = row.started.max(filter.since.unwrap_or(row.started));
    zone.to_datetime(started).date()
}

pub(super) fn month_of(day: Date) -> String {
    day.strftime("%Y-%m").to_string()
}

/// Computes the statistics by reading every turn of the sessions that pass `filter`. A session
/// that cannot be read is reported to `progress` and counted as empty.
pub fn collect_stats(
    history: &History,
    filter: &SessionFilter,
    progress: &dyn Progress,
) -> Result<Stats> {
    let population = Population::new(history, filter)?;
    let rows = &population.rows;
    let app = history.app;
    let zone = TimeZone::system();
    progress.start("Counting", rows.len() as u64);
    let read_session = |row: &&SessionRow| {
        let result = SessionStats::read(history, row, filter, &zone);
        progress.advance(1);
        result
    };
    let results: Vec<_> = rows.par_iter().map(read_session).collect();

    let mut builder = StatsBuilder::default();
    let mut costs = CostBuilder::new(PriceTable::new(&app.config.prices.models));
    let rows_by_key = history.rows().map(|(_, row)| (&row.key, row)).collect();
    for (row, result) in rows.iter().copied().zip(results) {
        let is_counted = population.is_counted(row);
        if row.kind == SessionKind::Subagent {
            builder.stats.subagent_sessions += 1;
        }
        if is_counted && !app.is_this_machine(&row.machine, row.started) {
            builder.stats.from_other_machines += 1;
        } else if population.is_archive_only(history, row) {
            builder.stats.archive_only += 1;
        }
        let session = result.unwrap_or_else(|error| {
            progress.warn(&format!("session {}: {error:#}", row.key));
            SessionStats::default()
        });
        let owner = cost_owner(history, row, &rows_by_key);
        costs.add_session(&session, history.project_name(row), owner);
        let started = start_day(row, filter, &zone);
        builder.add_session(row, history.project_name(row), started, is_counted, session);
    }
    builder.stats.recall = RecallStats::read_since(&app.env, filter.since)?;
    builder.stats.cost = costs.finish();
    Ok(builder.finish())
}

/// Returns the entry under which a session's cost is listed. For a subagent, that is the entry of
/// the session that started it.
fn cost_owner<'h>(
    history: &History,
    mut row: &'h SessionRow,
    rows_by_key: &HashMap<&SessionKey, &'h SessionRow>,
) -> SessionCost {
    for _ in 0..MAX_SUBAGENT_DEPTH {
        let parent = row.parent_key().or_else(|| row.key.owning_session());
        match parent.and_then(|key| rows_by_key.get(&key).copied()) {
            Some(parent) if row.kind == SessionKind::Subagent => row = parent,
            _ => break,
        }
    }
    SessionCost {
        id: row.key.id.clone(),
        short_id: history.short_id(row),
        agent: row.key.agent.clone(),
        project: history.project_name(row).to_owned(),
        title: row.title.clone(),
        cost: Cost::default(),
    }
}

/// The running totals, while sessions are being added.
#[derive(Default)]
struct StatsBuilder {
    /// The result so far. [`Self::finish`] fills in the rest from the other fields.
    stats: Stats,
    total: UsageTotals,
    agents: Breakdown,
    models: Breakdown,
    projects: Breakdown,
    months: Breakdown,
    /// The edits of each file, by project name and path.
    files: BTreeMap<(String, String), EditCounts>,
}

/// The number of edits to one file, and of the sessions that made them.
#[derive(Default)]
struct EditCounts {
    edits: usize,
    sessions: usize,
}

impl StatsBuilder {
    /// Adds one session. If `is_counted` is false, its activity is added but the number of sessions
    /// stays the same.
    fn add_session(
        &mut self,
        row: &SessionRow,
        project: &str,
        started: Date,
        is_counted: bool,
        session: SessionStats,
    ) {
        let usage = self.add_by_model_and_date(&session, started, is_counted);
        self.agents.add(&row.key.agent, usage);
        self.projects.add(project, usage);
        self.total.add(usage);
        self.add_edits(project, session.edits_by_path);
        self.add_redactions(&row.key.agent, session.redactions_by_kind);

        let longest = self.stats.longest_session.as_ref();
        if is_counted && longest.is_none_or(|longest| usage.messages > longest.messages) {
            self.stats.longest_session = Some(LongestSession {
                id: row.key.id.clone(),
                agent: row.key.agent.clone(),
                project: project.to_owned(),
                title: row.title.clone(),
                messages: usage.messages,
            });
        }
    }

    /// Adds a session to the totals of its models, months and days, and returns its own totals.
    fn add_by_model_and_date(
        &mut self,
        session: &SessionStats,
        started: Date,
        is_counted: bool,
    ) -> UsageTotals {
        let mut usage = UsageTotals {
            sessions: usize::from(is_counted),
            ..UsageTotals::default()
        };
        // The session counts in the month when it started, and messages and tokens in their own.
        let session_only = usage;
        self.months.add(&month_of(started), session_only);
        for (model, days) in &session.tokens {
            self.models.add(model, session_only);
            for (&day, &tokens) in days {
                let day_usage = UsageTotals {
                    tokens,
                    ..UsageTotals::default()
                };
                self.models.add(model, day_usage);
                self.months.add(&month_of(day), day_usage);
                usage.add(day_usage);
            }
        }
        for (&day, &messages) in &session.messages_by_day {
            let day_usage = UsageTotals {
                messages,
                ..UsageTotals::default()
            };
            self.months.add(&month_of(day), day_usage);
            *self.stats.daily.entry(day).or_default() += messages;
            usage.messages += messages;
        }
        usage
    }

    fn add_edits(&mut self, project: &str, edits_by_path: BTreeMap<String, usize>) {
        for (path, edits) in edits_by_path {
            let counts = self.files.entry((project.to_owned(), path)).or_default();
            counts.edits += edits;
            counts.sessions += 1;
        }
    }

    fn add_redactions(&mut self, agent: &str, counts_by_kind: BTreeMap<String, usize>) {
        let redactions = &mut self.stats.redactions;
        for (kind, count) in counts_by_kind {
            redactions.total += count;
            let agent_counts = redactions.by_agent.entry(agent.to_owned()).or_default();
            *agent_counts.entry(kind.clone()).or_default() += count;
            *redactions.by_kind.entry(kind).or_default() += count;
        }
    }

    fn finish(self) -> Stats {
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
            agents: self.agents.into_ranked_rows(Dimension::Agent),
            models: self.models.into_ranked_rows(Dimension::Model),
            top_projects: self.projects.into_ranked_rows(Dimension::Project),
            monthly: self.months.into_rows(Dimension::Month),
            busiest_day: busiest.map(|(&date, &messages)| BusiestDay { date, messages }),
            top_files: most_edited_files(self.files),
            ..self.stats
        }
    }
}

fn most_edited_files(files: BTreeMap<(String, String), EditCounts>) -> Vec<EditedFile> {
    let mut files: Vec<_> = files
        .into_iter()
        .map(
            |((project, path), EditCounts { edits, sessions })| EditedFile {
                project,
                path,
                edits,
                sessions,
            },
        )
        .collect();
    files.sort_by_key(|file| Reverse(file.edits));
    files.truncate(MAX_TOP_FILES);
    files
}

/// Usage totals by the name of an agent, a model, a project or a month.
#[derive(Default)]
struct Breakdown(BTreeMap<String, UsageTotals>);

impl Breakdown {
    fn add(&mut self, name: &str, usage: UsageTotals) {
        self.0.entry(name.to_owned()).or_default().add(usage);
    }

    /// Returns the rows in order of name.
    fn into_rows(self, dimension: Dimension) -> Vec<BreakdownRow> {
        let to_row = |(name, usage)| BreakdownRow {
            dimension,
            name,
            usage,
        };
        self.0.into_iter().map(to_row).collect()
    }

    /// Returns the rows with the most sessions first. Output tokens break a tie.
    fn into_ranked_rows(self, dimension: Dimension) -> Vec<BreakdownRow> {
        let mut rows = self.into_rows(dimension);
        rows.sort_by_key(|row| Reverse((row.usage.sessions, row.usage.tokens.output)));
        rows
    }
}
