//! Applies a [`SessionFilter`] to the history, in the same way for listing and for search.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Result, bail};
use jiff::SignedDuration;

use super::filter::{RoleFilter, SessionFilter};
use super::sessions::History;
use super::short_ids::matches_id_prefix;
use crate::index::{PerSession, SessionNumber, SessionRow, SessionSummary, TextOrigin};
use crate::model::{NoteState, SessionKey, SessionKind, id_stem};
use crate::util::dates;

impl History<'_> {
    /// Returns the sessions that pass the filter, most recently updated first. Those that a wrong
    /// clock dated in the future come last, so that none passes for the latest work. Memory and
    /// plan files are left out.
    pub fn list(&self, filter: &SessionFilter) -> Result<Vec<&SessionRow>> {
        let rows = self.numbered_list(filter)?;
        Ok(rows.into_iter().map(|(_, row)| row).collect())
    }

    /// Returns the same as [`Self::list`], with each session's number.
    pub fn numbered_list(
        &self,
        filter: &SessionFilter,
    ) -> Result<Vec<(SessionNumber, &SessionRow)>> {
        let mut rows = self.list_with_memory_files(filter)?;
        rows.retain(|(_, row)| !row.is_memory_file());
        Ok(rows)
    }

    /// Returns the same as [`Self::numbered_list`], including the memory and plan files.
    pub fn list_with_memory_files(
        &self,
        filter: &SessionFilter,
    ) -> Result<Vec<(SessionNumber, &SessionRow)>> {
        let passes = self.evaluate_filter(filter)?;
        let table = &self.index.table;
        let mut rows: Vec<_> = table.rows_where(|number, _| passes[number]).collect();
        let latest_plausible = dates::latest_plausible_time();
        rows.sort_by_key(|(_, row)| {
            let is_in_future = row.updated > latest_plausible;
            (is_in_future, Reverse(row.updated), &row.key)
        });
        Ok(rows)
    }

    /// Returns, for each session, whether it is visible and passes the filter.
    pub fn evaluate_filter(&self, filter: &SessionFilter) -> Result<PerSession<bool>> {
        let file_sessions = match &filter.file {
            Some(path) => Some(self.sessions_touching_file(path)?),
            None => None,
        };
        if let Some((since, until)) = filter.since.zip(filter.until)
            && since > until
        {
            bail!("--since is later than --until, so nothing can match");
        }
        let include_subagents = filter.include_subagents
            || self.app.config.include_subagents
            || filter.session.is_some();
        let table = &self.index.table;

        let is_outdated = |number| (self.note_state_of(number)).is_some_and(NoteState::is_outdated);
        let is_in_project = |summary: &SessionSummary| {
            let projects = filter.projects.as_ref();
            projects
                .is_none_or(|projects| projects.contains(&table.project_leader(summary.project())))
        };
        let is_of_agent = |row: &SessionRow| {
            let agent = filter.agent.as_ref();
            agent.is_none_or(|agent| row.key.agent == *agent)
        };
        let is_on_machine = |row: &SessionRow, started| match filter.machine.as_deref() {
            Some("local") => self.app.is_this_machine(&row.machine, started),
            Some(name) => row.machine.eq_ignore_ascii_case(name),
            None => true,
        };
        let touches_file = |number| {
            file_sessions
                .as_ref()
                .is_none_or(|set| set.contains(&number))
        };

        let named_keys = (filter.session.as_deref()).and_then(|typed| self.keys_for_name(typed));
        let is_chosen_session = |row: &SessionRow| match (&named_keys, &filter.session) {
            (Some(keys), _) => keys.contains(&&row.key),
            (None, typed) => typed
                .as_ref()
                .is_none_or(|id| matches_id_prefix(&row.key, id)),
        };
        let is_on_branch = |row: &SessionRow| {
            let branch = filter.branch.as_ref();
            branch.is_none_or(|name| row.branches.contains(name))
        };
        let labelled = self.sessions_with_labels(filter);
        // A subagent is listed for labels of its own even if subagents are not, and otherwise goes
        // with its parent.
        let passes_by_labels_and_kind = |number, summary: &SessionSummary| {
            let is_subagent = summary.is_subagent() && !summary.is_memory_file();
            let Some(labelled) = &labelled else {
                return include_subagents || !is_subagent;
            };
            let has_labelled_parent =
                || (summary.parent()).is_some_and(|parent| labelled.contains(&parent));
            labelled.contains(&number) || is_subagent && include_subagents && has_labelled_parent()
        };

        let mut passes = table.map_summaries(|number, summary| {
            self.is_visible[number]
                && passes_by_labels_and_kind(number, summary)
                && is_in_project(summary)
                && matches_summary(filter, summary)
                && !(filter.exclude_outdated && is_outdated(number))
                && touches_file(number)
        });
        for number in self.sessions_belonging_to(&filter.excluded_ids) {
            passes[number] = false;
        }
        // The remaining conditions need a row, so they are checked only if they are set.
        if filter.agent.is_some() || filter.machine.is_some() {
            let mut row_like = table.context_rows();
            for (number, summary) in table.all_summaries() {
                passes[number] &= row_like(number, &summary)
                    .is_some_and(|row| is_of_agent(row) && is_on_machine(row, summary.started()));
            }
        }
        let is_among_keys = |row: &SessionRow| {
            filter
                .keys
                .as_ref()
                .is_none_or(|keys| keys.contains(&row.key))
        };
        if filter.session.is_some() || filter.branch.is_some() || filter.keys.is_some() {
            for (number, passes) in passes.iter_mut().filter(|(_, passes)| **passes) {
                let row = self.row(number);
                *passes = row.is_some_and(|row| {
                    is_chosen_session(row) && is_on_branch(row) && is_among_keys(row)
                });
            }
        }
        Ok(passes)
    }

    /// Returns the sessions with these ids, together with their subagents and diverged copies.
    fn sessions_belonging_to(&self, native_ids: &[String]) -> Vec<SessionNumber> {
        if native_ids.is_empty() {
            return Vec::new();
        }
        let table = &self.index.table;
        let ids: Vec<_> = native_ids.iter().map(|id| self.archived_id(id)).collect();
        let mut has_same_stem = table.per_session(false);
        for number in ids
            .iter()
            .flat_map(|id| table.split_at_stem(id_stem(id)).equal())
        {
            has_same_stem[number] = true;
        }
        // A running session's subagents can be archived before it is, so orphans are candidates too.
        let candidates = table.rows_where(|number, summary| {
            has_same_stem[number]
                || summary.names_parent()
                    && summary.parent().is_none_or(|parent| has_same_stem[parent])
        });
        candidates
            .filter(|(_, row)| ids.iter().any(|id| belongs_to_session(row, id)))
            .map(|(number, _)| number)
            .collect()
    }

    /// Returns the sessions that `typed` stands for, or `None` if it is not a name.
    fn keys_for_name(&self, typed: &str) -> Option<Vec<&SessionKey>> {
        let rows = self.find_sessions(typed, None);
        let is_name = rows.iter().any(|row| row.labels.has_name(typed));
        is_name.then(|| rows.into_iter().map(|row| &row.key).collect())
    }

    /// Returns the sessions with the filter's star and tags, or `None` if it asks for neither.
    fn sessions_with_labels(&self, filter: &SessionFilter) -> Option<HashSet<SessionNumber>> {
        let has_labels = |(_, row): &(SessionNumber, &SessionRow)| {
            (row.labels.is_starred || !filter.starred)
                && filter.tags.iter().all(|tag| row.labels.has_tag(tag))
        };
        let rows = self
            .rows_where(SessionSummary::has_labels)
            .filter(has_labels);
        (filter.starred || !filter.tags.is_empty())
            .then(|| rows.map(|(number, _)| number).collect())
    }

    fn sessions_touching_file(&self, path: &str) -> Result<HashSet<SessionNumber>> {
        let calls = self.index.reader.find_calls_on_file(path)?;
        Ok(calls.iter().map(|call| call.info.session()).collect())
    }
}

/// Checks the conditions that need nothing but the session's own summary.
fn matches_summary(filter: &SessionFilter, summary: &SessionSummary) -> bool {
    let time = |millisecond: i64| SignedDuration::from_millis(millisecond);
    filter.role.is_none_or(|role| has_role(summary, role))
        && !(filter.exclude_memory_files && summary.is_memory_file())
        && (filter.since).is_none_or(|since| time(summary.updated_ms) >= since.as_duration())
        && (filter.until).is_none_or(|until| time(summary.started_ms) < until.as_duration())
}

fn has_role(summary: &SessionSummary, role: RoleFilter) -> bool {
    TextOrigin::ALL
        .into_iter()
        .any(|origin| summary.has_origin(origin) && role.matches(origin))
}

/// Returns whether `row` is the session with this id, or one of its subagents or diverged copies.
/// A fork with an id of the form `<session>:<subagent>` counts as a subagent.
fn belongs_to_session(row: &SessionRow, id: &str) -> bool {
    let is_dependent = row.kind == SessionKind::Subagent
        || row.key.id.contains(':')
        || row.diverged_copy.is_some();
    row.key.id == id || is_dependent && row.parent.as_deref() == Some(id)
}
