//! Imports the `notes.jsonl` of deja-vu, deja's predecessor. That file is never written.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::entry::{NoteEntry, promoted_note_id, standalone_note_id};
use super::writer::NoteWriter;
use crate::agents;
use crate::app::App;
use crate::archive::{ArchiveLock, Oid};
use crate::model::{NoteState, Project, ProjectId, SessionKey};
use crate::project::find_or_create_by_name;
use crate::util::{dates, files};

/// A note that names no project goes into the project of this name.
const DEFAULT_PROJECT: &str = "notes";

/// One line of deja-vu's notes file. The type's name appears in the message for an invalid line.
#[derive(Deserialize)]
struct Line {
    /// The time at which the note was saved.
    ts: String,
    text: String,
    project: Option<String>,
    tags: Option<Vec<String>>,
    /// The session that the note was made from, as `<agent>:<id>`.
    session: Option<String>,
    state: Option<String>,
    title: Option<String>,
}

/// The state of the file and the archive after the last import. While it stays the same,
/// importing again would change nothing.
#[derive(PartialEq, Serialize, Deserialize)]
struct ImportStamp {
    file_stamp: u64,
    catalog_tip: Option<Oid>,
    projects: Vec<ProjectId>,
}

/// Adds deja-vu's notes to the archive, if they are not there yet. Returns a message for each line
/// that is not a valid note.
pub fn import_legacy_notes(app: &App, lock: &ArchiveLock) -> Result<Vec<String>> {
    let notes_file = app.env.deja_vu_notes_file();
    let stamp_file = app.env.cache_dir().join("notes");
    let mut stamp = ImportStamp {
        file_stamp: notes_file.metadata().as_ref().map_or(0, agents::file_stamp),
        catalog_tip: app.archive.catalog_tip()?,
        projects: app.archive.tips()?.into_keys().collect(),
    };
    let is_file_missing = stamp.file_stamp == 0;
    if is_file_missing || files::load_cache(&stamp_file).as_ref() == Some(&stamp) {
        return Ok(Vec::new());
    }

    let mut writer = NoteWriter::open(app)?;
    let mut entries = Vec::new();
    let mut problems = Vec::new();
    for (number, line) in (1..).zip(files::read_text_or_empty(&notes_file)?.lines()) {
        if line.trim().is_empty() {
            continue;
        }
        match parse_entry(line, &mut writer.projects) {
            Ok(entry) => entries.push(entry),
            Err(error) => problems.push(format!(
                "{}, line {number}: not a note ({error})",
                notes_file.display()
            )),
        }
    }
    writer.write(lock, entries)?;

    // The import may have created projects.
    stamp.projects = app.archive.tips()?.into_keys().collect();
    files::save_cache(&stamp_file, &stamp)?;
    Ok(problems)
}

/// Converts one line into an entry, and adds its project to `projects` if that is new.
fn parse_entry(json: &str, projects: &mut BTreeMap<ProjectId, Project>) -> Result<NoteEntry> {
    let line: Line = serde_json::from_str(json)?;
    let time = dates::parse_timestamp(&line.ts)?;
    ensure!(!line.text.trim().is_empty(), "it has no text");
    let promoted_from = line
        .session
        .as_deref()
        .and_then(|key| key.split_once(':'))
        .map(|(agent, id)| SessionKey::new(agent, id));
    let note_id = match &promoted_from {
        Some(session) => promoted_note_id(session),
        None => standalone_note_id(time, &line.text),
    };
    let project = line.project.filter(|name| !name.trim().is_empty());
    Ok(NoteEntry {
        note_id,
        project: find_or_create_by_name(projects, project.as_deref().unwrap_or(DEFAULT_PROJECT)),
        time,
        text: line.text.trim().to_owned(),
        tags: line.tags.unwrap_or_default(),
        state: line
            .state
            .as_deref()
            .and_then(parse_state)
            .unwrap_or_default(),
        promoted_from,
        title: line.title.filter(|title| !title.is_empty()),
    })
}

fn parse_state(name: &str) -> Option<NoteState> {
    let ignore_case = true;
    <NoteState as clap::ValueEnum>::from_str(name.trim(), ignore_case).ok()
}
