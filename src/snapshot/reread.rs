//! Makes sources from archived native records, so that a newer reader or `--reread` also covers
//! sessions whose files are gone.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;

use super::read_state::{ArchivedCopy, RECORDS_ONLY_PREFIX, ReadState};
use super::reader_upgrade::has_outdated_turns;
use crate::agents::{self, Extent, Source};
use crate::app::App;
use crate::archive::{Archive, Oid};
use crate::model::{ProjectId, SessionKey};

/// Which of the sessions whose files are gone are read again.
#[derive(Clone, Copy, PartialEq)]
pub enum RereadScope {
    All,
    /// Only those that an older version of their reader archived.
    Outdated,
}

/// Returns a source for each archived session that is not among the `present` ones. It covers only
/// this machine's copies, because each copy is written by one machine.
pub fn sources_from_archive(
    app: &App,
    state: &ReadState,
    present: &[Source],
    scope: RereadScope,
    failures: &mut Vec<String>,
) -> Vec<Source> {
    let present: HashSet<_> = present.iter().map(Source::key).collect();
    let mut sources = Vec::new();
    for (native_key, copy) in &state.sessions {
        let records_only_id = native_key.id.strip_prefix(RECORDS_ONLY_PREFIX);
        let key = SessionKey::new(&native_key.agent, records_only_id.unwrap_or(&native_key.id));
        let has_copy_with_turns = records_only_id.is_some() && state.sessions.contains_key(&key);
        if has_copy_with_turns || present.contains(&key) || app.exclusions.excludes_key(&key) {
            continue;
        }
        match source_in_scope(app, &key, copy, scope) {
            Ok(source) => sources.extend(source),
            Err(error) => failures.push(format!("cannot read {key} again: {error:#}")),
        }
    }
    let mut known = present;
    known.extend(sources.iter().map(Source::key));
    let embedded = embedded_sources(&sources, failures).into_iter();
    sources.extend(embedded.filter(|source| known.insert(source.key())));
    sources
}

/// Returns the sessions within these archived logs, which an older reader may not have looked for.
fn embedded_sources(archived: &[Source], failures: &mut Vec<String>) -> Vec<Source> {
    let mut sources = Vec::new();
    for source in archived {
        match source.embedded_in_archived_records() {
            Ok(embedded) => sources.extend(embedded),
            Err(error) => failures.push(format!("cannot read {} again: {error:#}", source.key())),
        }
    }
    sources
}

fn source_in_scope(
    app: &App,
    key: &SessionKey,
    copy: &ArchivedCopy,
    scope: RereadScope,
) -> Result<Option<Source>> {
    let open = || app.archive.open_session(&copy.project, copy.tree);
    if scope == RereadScope::Outdated && !has_outdated_turns(&key.agent, open)? {
        return Ok(None);
    }
    source_from_archive(app, key, &copy.project, copy.tree)
}

/// Returns a source that reads a session's archived log, or `None` if the log is not archived or no
/// reader exists for it.
pub fn source_from_archive(
    app: &App,
    key: &SessionKey,
    project: &ProjectId,
    tree: Oid,
) -> Result<Option<Source>> {
    // Notes, and imports from unknown tools, have no agent to read them.
    let Ok(agent) = agents::find(&key.agent) else {
        return Ok(None);
    };
    let stored = app.archive.open_session(project, tree)?;
    let log = stored.session()?.path.into();
    let names = stored.native_file_names()?;
    let source = Source {
        agent,
        id: key.id.clone(),
        log,
        extent: Extent::Whole,
        size: 0,
        stamp: 0,
        owner: None,
        archived_records: None,
    };
    // The name of the archived file shows whether the session was extracted from a shared file.
    let extracted = Source {
        extent: Extent::Extracted,
        ..source.clone()
    };
    let Some(source) = [extracted, source]
        .into_iter()
        .find(|candidate| names.contains(&candidate.native_name()))
    else {
        return Ok(None);
    };
    let chunks = stored.native_chunks(&source.native_name())?;
    let (archive_root, project) = (app.env.data_dir(), project.clone());
    let size = chunks.last().map_or(0, |chunk| chunk.end_offset);
    let read_records = move || {
        let stored = Archive::new(archive_root.clone()).open_session(&project, tree)?;
        let mut records = agents::new_extract();
        for chunk in &chunks {
            records.write_all(&stored.read_content(chunk.content)?)?;
        }
        Ok(records)
    };
    Ok(Some(Source {
        size,
        archived_records: Some(Arc::new(read_records)),
        ..source
    }))
}
