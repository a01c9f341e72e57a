//! Sources for the sessions whose files are gone, made of the records that the archive has kept.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use anyhow::Result;

use super::batch::UNREAD_PREFIX;
use super::state::ReadState;
use crate::agents::{self, Extent, Source};
use crate::app::App;
use crate::archive::{Archive, Oid};
use crate::model::{ProjectId, SessionKey};

/// For this machine's copies only: each copy is written by one machine.
pub fn sources_from_archive(
    deja: &App,
    state: &ReadState,
    present: &[Source],
    failures: &mut Vec<String>,
) -> Vec<Source> {
    let present: HashSet<_> = present.iter().map(Source::key).collect();
    let mut sources = Vec::new();
    for (native, (project, tree)) in &state.sessions {
        let unread = native.id.strip_prefix(UNREAD_PREFIX);
        let key = SessionKey::new(&native.agent, unread.unwrap_or(&native.id));
        let is_outdated = unread.is_some() && state.sessions.contains_key(&key);
        if is_outdated || present.contains(&key) || deja.exclusions.is_agent_excluded(&key.agent) {
            continue;
        }
        match source_from_archive(deja, &key, project, *tree) {
            Ok(source) => sources.extend(source),
            Err(error) => failures.push(format!("cannot read {key} again: {error:#}")),
        }
    }
    sources
}

fn source_from_archive(
    deja: &App,
    key: &SessionKey,
    project: &ProjectId,
    tree: Oid,
) -> Result<Option<Source>> {
    // Notes, and imports from tools that have no reader.
    let Ok(harness) = agents::find(&key.agent) else {
        return Ok(None);
    };
    let stored = deja.archive.open_session(project, tree)?;
    let (log, names) = (stored.session()?.path.into(), stored.native_file_names()?);
    let source = Source {
        harness,
        id: key.id.clone(),
        log,
        extent: Extent::Whole,
        size: 0,
        stamp: 0,
        archived_records: None,
    };
    let extracted = Source {
        extent: Extent::Extracted,
        ..source.clone()
    };
    let Some(source) = [extracted, source]
        .into_iter()
        .find(|s| names.contains(&s.native_name()))
    else {
        return Ok(None);
    };
    let pieces = stored.native_chunks(&source.native_name())?;
    let (root, project) = (deja.env.data_dir(), project.clone());
    let size = pieces.last().map_or(0, |piece| piece.end_offset);
    let join = move || {
        let stored = Archive::new(root.clone()).open_session(&project, tree)?;
        let mut records = agents::new_extract();
        for piece in &pieces {
            records.write_all(&stored.read_content(piece.content)?)?;
        }
        Ok(records)
    };
    Ok(Some(Source {
        size,
        archived_records: Some(Arc::new(join)),
        ..source
    }))
}
