//! Finds the sessions behind one figure of the statistics.

use std::collections::HashSet;
use std::fmt;

use anyhow::Result;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rayon::prelude::*;

use super::collect::{Population, month_of, start_day};
use super::session::SessionStats;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::SessionKey;

/// Stands between the project's name and the path in [`Figure::Edits`].
const PATH_SEPARATOR: &str = ": ";

/// A figure whose sessions no [`SessionFilter`] selects. It is written as `kind:subject`.
#[derive(Clone, PartialEq)]
pub enum Figure {
    /// The sessions that their agent no longer has.
    ArchiveOnly,
    /// The sessions of the project that is shown under this name.
    Project(String),
    Model(String),
    /// The sessions that started in a month such as `2026-03`.
    Month(String),
    /// The messages of a day.
    Day(Date),
    /// The edits of a file, which is given as `project: path`.
    Edits(String),
    ModelCost(String),
    ProjectCost(String),
    DayCost(Date),
}

impl Figure {
    pub fn edits(project: &str, path: &str) -> Self {
        Self::Edits(format!("{project}{PATH_SEPARATOR}{path}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (kind, subject) = text.split_once(':').unwrap_or((text, ""));
        let name = subject.to_owned();
        Some(match kind {
            "archive-only" => Self::ArchiveOnly,
            "project" => Self::Project(name),
            "model" => Self::Model(name),
            "month" => Self::Month(name),
            "day" => Self::Day(subject.parse().ok()?),
            "edits" => Self::Edits(name),
            "model-cost" => Self::ModelCost(name),
            "project-cost" => Self::ProjectCost(name),
            "day-cost" => Self::DayCost(subject.parse().ok()?),
            _ => return None,
        })
    }

    /// Says what the figure's sessions have in common.
    pub fn describe(&self) -> String {
        match self {
            Self::ArchiveOnly => "Only in the archive".to_owned(),
            Self::Project(name) => format!("In {name}"),
            Self::Model(name) | Self::ModelCost(name) => format!("Used {name}"),
            Self::Month(month) => format!("Started in {month}"),
            Self::Day(day) => format!("Has messages on {day}"),
            Self::Edits(file) => format!("Edited {file}"),
            Self::ProjectCost(name) => format!("Used tokens in {name}"),
            Self::DayCost(day) => format!("Used tokens on {day}"),
        }
    }

    /// Returns the sessions that this figure counts in the statistics for `filter`. Figures of
    /// messages, edits and cost count subagents too.
    pub fn sessions(
        &self,
        history: &History,
        filter: &SessionFilter,
    ) -> Result<HashSet<SessionKey>> {
        let population = Population::new(history, filter)?;
        let zone = TimeZone::system();
        let is_member = |row: &SessionRow| {
            let is_counted = population.is_counted(row);
            let project = history.project_name(row);
            // The statistics count a session that cannot be read as empty.
            let read = || SessionStats::read(history, row, filter, &zone).unwrap_or_default();
            match self {
                Self::ArchiveOnly => population.is_archive_only(history, row),
                Self::Project(name) => is_counted && project == name,
                Self::Model(name) => is_counted && read().tokens.contains_key(name),
                Self::Month(month) => {
                    is_counted && month_of(start_day(row, filter, &zone)) == *month
                }
                Self::Day(day) => read().messages_by_day.contains_key(day),
                Self::Edits(file) => (file.strip_prefix(project))
                    .and_then(|rest| rest.strip_prefix(PATH_SEPARATOR))
                    .is_some_and(|path| read().edits_by_path.contains_key(path)),
                Self::ModelCost(name) => read().tokens.contains_key(name),
                Self::ProjectCost(name) => project == name && !read().tokens.is_empty(),
                Self::DayCost(day) => read().tokens.values().any(|days| days.contains_key(day)),
            }
        };
        let members = population.rows.par_iter().filter(|row| is_member(row));
        Ok(members.map(|row| row.key.clone()).collect())
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ArchiveOnly => write!(f, "archive-only"),
            Self::Project(name) => write!(f, "project:{name}"),
            Self::Model(name) => write!(f, "model:{name}"),
            Self::Month(month) => write!(f, "month:{month}"),
            Self::Day(day) => write!(f, "day:{day}"),
            Self::Edits(file) => write!(f, "edits:{file}"),
            Self::ModelCost(name) => write!(f, "model-cost:{name}"),
            Self::ProjectCost(name) => write!(f, "project-cost:{name}"),
            Self::DayCost(day) => write!(f, "day-cost:{day}"),
        }
    }
}
