//! Implements `remember` and `promote`, the two ways to save a note.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::entry::{NOTE_AGENT, NoteEntry, normalize_tags, promoted_note_id, standalone_note_id};
use super::writer::NoteWriter;
use crate::app::App;
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{NoteState, Project, ProjectId, SessionKey};
use crate::privacy::Purpose;
use crate::project::{self, ProjectIdentity};
use crate::recall;
use crate::util::progress::Progress;

const MAX_NOTE_BYTES: usize = 64 << 10;

/// Saves a new note in the named project, or else in the current directory's. Returns the note's
/// key and that project.
pub fn remember(
    history: &History,
    text: &str,
    project: Option<&str>,
    tags: &[String],
    progress: &dyn Progress,
) -> Result<(SessionKey, Project)> {
    ensure!(!text.trim().is_empty(), "the note is empty");
    let time = Timestamp::now();
    save_entry(history.app, progress, |writer| {
        Ok(NoteEntry {
            note_id: standalone_note_id(time, text),
            project: resolve_project(history, project, &mut writer.projects)?,
            time,
            text: text.trim().to_owned(),
            tags: normalize_tags(tags),
            state: NoteState::Accepted,
            promoted_from: None,
            title: None,
        })
    })
}

/// Returns the project that a name or a directory refers to, adding it to `known` if it is new.
fn resolve_project(
    history: &History,
    name: Option<&str>,
    known: &mut BTreeMap<ProjectId, Project>,
) -> Result<ProjectId> {
    let env = &history.app.env;
    let directory = match name {
        Some(name) if !history.projects_named(name).is_empty() => {
            let number = history.find_project(name)?;
            return Ok(history.index.table.project(number).id.clone());
        }
        Some(path) if path.starts_with(['.', '/', '~']) => env.absolute_path(path.as_ref()),
        Some(name) => return Ok(project::find_or_create_by_name(known, name)),
        None => env.cwd.clone(),
    };
    let directory = directory.to_string_lossy();
    let identity = ProjectIdentity::of_directory(env, &directory, false);
    // An excluded project is refused later, by its name. This is for a folder within a project.
    let is_excluded = |path| {
        history
            .app
            .exclusions
            .excludes_directory(Purpose::Local, path)
    };
    ensure!(
        !is_excluded(&directory) || is_excluded(&identity.path),
        "the folder {directory} is excluded, so the note was not saved"
    );
    Ok(identity.find_or_create_project(known))
}

/// Makes a note from a session, or changes the state of an existing note. A new note without
/// `text` gets the session's goal and last reply. Returns the note's key and the text saved.
pub fn promote(
    history: &History,
    row: &SessionRow,
    state: NoteState,
    text: Option<&str>,
    tags: &[String],
    progress: &dyn Progress,
) -> Result<(SessionKey, String)> {
    let key = row.archived_key();
    let is_note = row.note_state.is_some();
    let note_id = if is_note {
        key.id.clone()
    } else {
        promoted_note_id(&key)
    };
    let is_new = !is_note && !history.has_session(&SessionKey::new(NOTE_AGENT, &note_id));
    let text = match text.map(str::trim).filter(|text| !text.is_empty()) {
        Some(text) => text.to_owned(),
        None if is_new => recall::session_conclusion(history, row)?,
        None => format!("Marked {state}."),
    };
    let entry = NoteEntry {
        note_id,
        project: history.index.table.project(row.project).id.clone(),
        time: Timestamp::now(),
        text: text.clone(),
        tags: normalize_tags(tags),
        state,
        promoted_from: (!is_note).then_some(key),
        title: (!is_note).then(|| row.title.clone()),
    };
    let (note_key, _) = save_entry(history.app, progress, |_| Ok(entry))?;
    Ok((note_key, text))
}

/// Writes one entry and updates the index. `build_entry` runs under the archive's lock, so that it
/// can add a project to the writer.
fn save_entry(
    app: &App,
    progress: &dyn Progress,
    build_entry: impl FnOnce(&mut NoteWriter) -> Result<NoteEntry>,
) -> Result<(SessionKey, Project)> {
    let lock = app.lock(progress)?;
    let mut writer = NoteWriter::open(app)?;
    let entry = build_entry(&mut writer)?;
    ensure!(
        entry.text.len() <= MAX_NOTE_BYTES,
        "a note can have at most {} KiB",
        MAX_NOTE_BYTES >> 10
    );
    let key = SessionKey::new(NOTE_AGENT, &entry.note_id);
    let project = writer
        .projects
        .get(&entry.project)
        .context("its project is gone")?;
    ensure!(
        !app.is_project_excluded(project),
        "the project {} is excluded, so the note was not saved",
        project.name
    );
    ensure!(
        writer.write(&lock, vec![entry])? == 1,
        "this note was forgotten; `deja forget --unforget {}` allows it again",
        key.id
    );
    app.update_index(&lock, false, progress)?;
    Ok((key, project.clone()))
}
