//! Notes. Each is archived as a session of the agent `deja`, so it syncs, is searched and can be
//! forgotten like any other. Every change to one is a further turn.

mod book;
mod legacy;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use book::{Book, Entry};
pub use legacy::import_legacy_notes;

use crate::history::History;
use crate::index::SessionRow;
use crate::model::{NoteState, Project, SessionKey};
use crate::project::{self, ProjectIdentity};
use crate::recall;
use crate::util::progress::Progress;

pub const NOTE_AGENT: &str = "deja";
const MAX_TEXT: usize = 64 << 10;
const MAX_TAGS: usize = 8;

fn id_from(seed: &str) -> String {
    format!("note_{}", &blake3::hash(seed.as_bytes()).to_hex()[..16])
}

fn tidy(tags: &[String]) -> Vec<String> {
    let mut tidy = Vec::new();
    for tag in tags
        .iter()
        .map(|tag| tag.trim().trim_start_matches('#').to_lowercase())
    {
        tidy.extend(
            (!tag.is_empty() && !tidy.contains(&tag) && tidy.len() < MAX_TAGS).then_some(tag),
        );
    }
    tidy
}

/// Saves a note in the named project, or else the current one. Returns its key and that project.
pub fn remember(
    history: &History,
    text: &str,
    project: Option<&str>,
    tags: &[String],
    progress: &dyn Progress,
) -> Result<(SessionKey, Project)> {
    ensure!(!text.trim().is_empty(), "the note is empty");
    let (env, time) = (&history.app.env, Timestamp::now());
    save(history, progress, |book| {
        let project = match project {
            Some(name)
                if history.projects_named(name).is_empty()
                    && !name.starts_with(['.', '/', '~']) =>
            {
                project::find_or_create_by_name(&mut book.projects, name)
            }
            Some(name) if !history.projects_named(name).is_empty() => history
                .index
                .table
                .project(history.find_project(name)?)
                .id
                .clone(),
            other => {
                let directory =
                    other.map_or(env.cwd.clone(), |path| env.absolute_path(path.as_ref()));
                ProjectIdentity::of_directory(env, &directory.to_string_lossy(), false)
                    .find_or_create_project(&mut book.projects)
            }
        };
        let id = id_from(&format!("{time}\n{text}"));
        Ok(Entry {
            id,
            project,
            time,
            text: text.trim().to_owned(),
            tags: tidy(tags),
            state: NoteState::Accepted,
            source: None,
            title: None,
        })
    })
}

/// Makes a note of a session, or marks a note. Without `text`, the session's own conclusion is taken.
pub fn promote(
    history: &History,
    row: &SessionRow,
    state: NoteState,
    text: Option<&str>,
    tags: &[String],
    progress: &dyn Progress,
) -> Result<(SessionKey, String)> {
    let (key, is_note) = (row.archived_key(), row.note_state.is_some());
    let id = if is_note {
        key.id.clone()
    } else {
        id_from(&key.to_string())
    };
    let is_new = !history.has_session(&SessionKey::new(NOTE_AGENT, &id));
    let text = match text.map(str::trim).filter(|text| !text.is_empty()) {
        Some(text) => text.to_owned(),
        None if is_new && !is_note => recall::session_conclusion(history, row)?,
        None => format!("Marked {state}."),
    };
    let entry = Entry {
        id,
        project: history.index.table.project(row.project).id.clone(),
        time: Timestamp::now(),
        text: text.clone(),
        tags: tidy(tags),
        state,
        source: (!is_note).then_some(key),
        title: (!is_note).then(|| row.title.clone()),
    };
    Ok((save(history, progress, |_| Ok(entry))?.0, text))
}

fn save(
    history: &History,
    progress: &dyn Progress,
    make: impl FnOnce(&mut Book) -> Result<Entry>,
) -> Result<(SessionKey, Project)> {
    let deja = history.app;
    let lock = deja.lock(progress)?;
    let mut book = Book::read(deja)?;
    let entry = make(&mut book)?;
    ensure!(
        entry.text.len() <= MAX_TEXT,
        "a note can have at most {} KiB",
        MAX_TEXT >> 10
    );
    let (key, project) = (
        SessionKey::new(NOTE_AGENT, &entry.id),
        book.projects
            .get(&entry.project)
            .context("its project is gone")?
            .clone(),
    );
    ensure!(
        !deja.is_project_excluded(&project),
        "the project {} is excluded, so the note was not saved",
        project.name
    );
    ensure!(
        book.write(&lock, vec![entry])? == 1,
        "this note was forgotten; `deja forget --unforget {}` allows it again",
        key.id
    );
    deja.update_index(&lock, false, progress)?;
    Ok((key, project))
}
