//! Finds archived memory and plan files, and reads their versions.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use crate::history::{History, SessionFilter, matches_id_prefix};
use crate::index::SessionRow;
use crate::model::MemoryFile;
use crate::redact::redacted_kinds;
use crate::util::text::pluralize;

/// The error for an ambiguous name lists at most this many files.
const MAX_LISTED_CANDIDATES: usize = 10;

/// One machine's history of a memory or plan file.
#[derive(Clone, Copy)]
pub struct ArchivedFile<'h> {
    pub row: &'h SessionRow,
    pub file: &'h MemoryFile,
}

/// The text that a file had at one time.
pub struct FileVersion {
    /// Versions are numbered from 1, oldest first.
    pub number: usize,
    pub time: Timestamp,
    pub text: String,
}

impl FileVersion {
    /// Returns whether the text has a marker in place of a secret.
    pub fn is_redacted(&self) -> bool {
        redacted_kinds(&self.text).next().is_some()
    }
}

impl ArchivedFile<'_> {
    /// Reads the version with this number, or else the latest.
    pub fn version(&self, history: &History, number: Option<usize>) -> Result<FileVersion> {
        let count = self.row.turn_count;
        let number = number.unwrap_or(count);
        if !(1..=count).contains(&number) {
            let (name, versions) = (&self.file.name, pluralize(count, "version"));
            bail!("{name:?} has {versions}, so there is no version {number}");
        }
        let stored = history.open_session(self.row)?;
        let message = stored.turn_messages(&stored.turn(number - 1)?)?.pop();
        let message = message.with_context(|| format!("version {number} has no text"))?;
        Ok(FileVersion {
            number,
            time: message.time.unwrap_or(self.row.updated),
            text: message.text,
        })
    }

    /// Reads the versions one by one, oldest first.
    pub fn versions(&self, history: &History) -> impl Iterator<Item = Result<FileVersion>> {
        (1..=self.row.turn_count).map(move |number| self.version(history, Some(number)))
    }

    /// Returns whether the two are the same file of one project, perhaps on different machines.
    fn is_counterpart_of(&self, other: &Self, history: &History) -> bool {
        self.row.key.agent == other.row.key.agent
            && (&self.file.folder, &self.file.name) == (&other.file.folder, &other.file.name)
            && history.project_of(self.row) == history.project_of(other.row)
    }
}

/// Returns the files that pass the filter, most recently changed first.
pub fn list_files<'h>(
    history: &'h History,
    filter: &SessionFilter,
) -> Result<Vec<ArchivedFile<'h>>> {
    let rows = history.list_with_memory_files(filter)?.into_iter();
    let files = rows.filter_map(|(_, row)| {
        let file = row.memory_file.as_ref()?;
        Some(ArchivedFile { row, file })
    });
    Ok(files.collect())
}

/// Finds a file by its name or its id. A name that several projects have means the current
/// project's file, and of several machines' the most recently changed.
pub fn find_file<'h>(
    history: &'h History,
    filter: &SessionFilter,
    typed: &str,
) -> Result<ArchivedFile<'h>> {
    let (mut found, mut others): (Vec<_>, Vec<_>) = list_files(history, filter)?
        .into_iter()
        .partition(|archived| archived.file.name == typed);
    let is_name = !found.is_empty();
    if is_name {
        let current = history.project_at(&history.app.env.cwd);
        let is_current =
            |archived: &ArchivedFile| Some(history.project_of(archived.row)) == current;
        if found.iter().any(is_current) {
            found.retain(is_current);
        }
    } else {
        others.retain(|archived| matches_id_prefix(&archived.row.key, typed));
        found = others;
    }
    let Some((first, rest)) = found.split_first() else {
        bail!("no memory or plan file has the name or id {typed:?}; `deja memory` lists them");
    };
    if rest
        .iter()
        .all(|other| is_name && other.is_counterpart_of(first, history))
    {
        return Ok(*first);
    }
    let mut message = format!("{typed:?} fits {} files; give one's id:", found.len());
    for ArchivedFile { row, file } in found.iter().take(MAX_LISTED_CANDIDATES) {
        let (id, project) = (history.short_id(row), history.project_name(row));
        message += &format!("\n  {id}  {}  {project}  {}", row.key.agent, file.name);
    }
    bail!(message)
}
