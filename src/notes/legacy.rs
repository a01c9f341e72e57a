//! Takes in deja-vu's `notes.jsonl`, which is only ever read.

use anyhow::Result;
use serde::Deserialize;

use super::book::{Book, Entry};
use super::{id_from, tidy};
use crate::agents;
use crate::app::App;
use crate::archive::ArchiveLock;
use crate::model::{NoteState, SessionKey};
use crate::util::files;

#[derive(Deserialize)]
struct Line {
    ts: String,
    text: String,
    project: Option<String>,
    tags: Option<Vec<String>>,
    /// `<harness>:<id>`, for a promoted note.
    session: Option<String>,
    state: Option<String>,
    title: Option<String>,
}

/// Returns what was wrong with the lines that it could not take.
pub fn import_legacy_notes(deja: &App, lock: &ArchiveLock) -> Result<Vec<String>> {
    let (file, marker) = (
        deja.env.deja_vu_notes_file(),
        deja.env.cache_dir().join("notes"),
    );
    let now = (
        file.metadata().as_ref().map_or(0, agents::file_stamp),
        deja.archive.catalog_tip()?,
        Vec::from_iter(deja.archive.tips()?.into_keys()),
    );
    if now.0 == 0 || files::load_cache(&marker).as_ref() == Some(&now) {
        return Ok(Vec::new());
    }
    let (mut book, mut entries, mut problems) = (Book::read(deja)?, Vec::new(), Vec::new());
    for (number, line) in (1..)
        .zip(files::read_text_or_empty(&file)?.lines())
        .filter(|(_, line)| !line.trim().is_empty())
    {
        match parse(line, &mut book) {
            Ok(entry) => entries.push(entry),
            Err(error) => problems.push(format!(
                "{}, line {number}: not a note ({error})",
                file.display()
            )),
        }
    }
    book.write(lock, entries)?;
    files::save_cache(
        &marker,
        &(
            now.0,
            now.1,
            Vec::from_iter(deja.archive.tips()?.into_keys()),
        ),
    )?;
    Ok(problems)
}

fn parse(line: &str, book: &mut Book) -> Result<Entry> {
    let Line {
        ts,
        text,
        project,
        tags,
        session,
        state,
        title,
    } = serde_json::from_str(line)?;
    let time = crate::util::dates::parse_timestamp(&ts)?;
    anyhow::ensure!(!text.trim().is_empty(), "it has no text");
    let source = session
        .as_deref()
        .and_then(|key| key.split_once(':'))
        .map(|(harness, id)| SessionKey::new(harness, id));
    let state =
        state.and_then(|state| <NoteState as clap::ValueEnum>::from_str(state.trim(), true).ok());
    Ok(Entry {
        id: id_from(
            &source
                .as_ref()
                .map_or_else(|| format!("{time}\n{text}"), SessionKey::to_string),
        ),
        project: crate::project::find_or_create_by_name(
            &mut book.projects,
            project
                .as_deref()
                .filter(|name| !name.trim().is_empty())
                .unwrap_or("notes"),
        ),
        time,
        text: text.trim().to_owned(),
        tags: tidy(&tags.unwrap_or_default()),
        state: state.unwrap_or_default(),
        source,
        title: title.filter(|title| !title.is_empty()),
    })
}
