//! Finds the archived copies of a session that were written on this machine, and checks which
//! of them can be resumed or replaced.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::ResumeOptions;
use crate::archive::{CopyLocation, SessionCopy, StoredSession};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::ProjectId;

/// A copy of a session that was archived from a log on this machine, rather than received by sync.
pub struct LocalCopy {
    pub project: ProjectId,
    pub location: CopyLocation,
    pub content: SessionCopy,
    /// The working directory in which the agent knows this copy.
    pub directory: PathBuf,
}

impl LocalCopy {
    /// Returns the id under which the agent knows this copy, which a rebuild may have changed.
    pub fn native_id(&self) -> String {
        self.location.native_key().id
    }
}

/// Opens this machine's copies of the session, in every project that has one.
pub fn local_copies(history: &History, row: &SessionRow) -> Result<Vec<LocalCopy>> {
    let (table, archive) = (&history.index.table, &history.app.archive);
    let key = row.archived_key();
    let mut project_numbers: Vec<_> = table
        .copies_of(&key)
        .iter()
        .map(|copy| copy.project)
        .chain([row.project])
        .collect();
    project_numbers.sort_unstable();
    project_numbers.dedup();

    let mut copies = Vec::new();
    for number in project_numbers {
        let project = &table.project(number).id;
        let tip = table.indexed_tips().get(project).cloned();
        let tip = tip
            .context("its project is gone")?
            .map_err(anyhow::Error::msg)?;
        for (location, tree) in archive.project_contents(project, tip)?.sessions {
            if location.key == key && location.machine.is_none() {
                let content = SessionCopy::open(archive.open_session(project, tree)?, tree)?;
                copies.push(LocalCopy {
                    project: project.clone(),
                    location,
                    directory: working_directory(&content.stored)?.into(),
                    content,
                });
            }
        }
    }
    Ok(copies)
}

/// Returns the directory that the copy was rebuilt for, or else the one in which it started.
fn working_directory(stored: &StoredSession) -> Result<String> {
    if let Some(rebuild_info) = stored.rebuild_info()? {
        return Ok(rebuild_info.directory);
    }
    let directories = stored.session()?.directories;
    Ok(directories.into_iter().next().unwrap_or_default())
}

/// Returns the local copies that could be resumed as they are: they have every turn of the listed
/// copy, their directory exists, and they fit any directory and token limit that was requested.
pub fn usable_copies<'a>(
    copies: &'a [LocalCopy],
    listed_copy: &SessionCopy,
    options: ResumeOptions,
) -> Result<Vec<&'a LocalCopy>> {
    let mut usable = Vec::new();
    for copy in copies {
        let is_requested = options.directory.is_none_or(|requested| {
            requested.canonicalize().ok() == copy.directory.canonicalize().ok()
        });
        let earlier_limit = copy
            .content
            .stored
            .rebuild_info()?
            .and_then(|info| info.max_tokens);
        let limits = earlier_limit.zip(options.max_tokens);
        if is_requested
            && limits.is_none_or(|(earlier, requested)| earlier == requested)
            && copy.directory.is_dir()
            && copy.content.contains_all_turns_of(listed_copy)?
        {
            usable.push(copy);
        }
    }
    Ok(usable)
}

/// Returns whether a rebuilt log under the session's original id could replace the archive's local
/// copy with that id. That copy must be in the same project, and must lose no turn.
pub fn can_replace_original(
    history: &History,
    row: &SessionRow,
    copies: &[LocalCopy],
    listed_copy: &SessionCopy,
) -> Result<bool> {
    let project = &history.index.table.project(row.project).id;
    let mut can_replace = true;
    for copy in copies
        .iter()
        .filter(|copy| copy.location.native_id.is_none())
    {
        can_replace &=
            listed_copy.contains_all_turns_of(&copy.content)? && copy.project == *project;
    }
    Ok(can_replace)
}
