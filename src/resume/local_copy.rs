//! Finds the archived copies of a session that were written on this machine.

use std::path::PathBuf;

use anyhow::{Context, Result};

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
