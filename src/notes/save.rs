//! Implements `remember`, and the saving that it shares with `promote`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::entry::{NOTE_AGENT, NoteEntry, standalone_note_id};
use super::writer::NoteWriter;
use crate::app::App;
use crate::history::History;
use crate::model::{NoteState, Project, ProjectId, SessionKey};
use crate::privacy::Purpose;
use crate::project::{self, ProjectIdentity};
use crate::util::platform;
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
    save_entries(history.app, progress, |writer| {
        Ok(vec![NoteEntry {
            note_id: standalone_note_id(time, text),
            project: resolve_project(history, project, &mut writer.projects)?,
            time,
            text: text.trim().to_owned(),
            tags: tags.to_vec(),
            state: NoteState::Accepted,
            promoted_from: None,
            title: None,
        }])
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
        Some(path) if platform::is_written_as_path(path) => env.absolute_path(path.as_ref()),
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

/// Writes entries of one note and updates the index. `build_entries` runs under the archive's
/// lock, so that it can add a project to the writer.
pub(super) fn save_entries(
    app: &App,
    progress: &dyn Progress,
    build_entries: impl FnOnce(&mut NoteWriter) -> Result<Vec<NoteEntry>>,
) -> Result<(SessionKey, Project)> {
    let lock = app.lock(progress)?;
    let mut writer = NoteWriter::open(app)?;
    let entries = build_entries(&mut writer)?;
    let entry = entries.first().context("the note is empty")?;
    ensure!(
        entries
            .iter()
            .all(|entry| entry.text.len() <= MAX_NOTE_BYTES),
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
        writer.write(&lock, entries)? == 1,
        "this note was forgotten; `deja forget --unforget {}` allows it again",
        key.id
    );
    app.update_index(&lock, false, progress)?;
    Ok((key, project.clone()))
}
