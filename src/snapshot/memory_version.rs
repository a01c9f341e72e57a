//! Reads a memory or plan file, and turns its text into the next turn of the file's session.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::memory_owner::Attribution;
use crate::agents::FoundMemoryFile;
use crate::app::App;
use crate::archive::{
    ObjectSpool, Oid, SessionDraft, StagedObjects, StoredSession, Turn, TurnPart, scrub_metadata,
};
use crate::model::{MemoryFile, MemoryKind, Message, Role, Session, SessionKey, SessionKind};
use crate::project::portable_path;
use crate::redact::{Redactor, without_marker_kinds};
use crate::util::files;
use crate::util::text::to_single_line;

const ID_HEX_DIGITS: usize = 16;

/// What reading a memory or plan file gave.
pub enum MemoryFileContent {
    Text(String),
    /// The file cannot be archived, for this reason.
    Unsupported(String),
}

/// Reads a file, or no more of it than shows that it is too large.
pub fn read_memory_file(path: &Path) -> std::io::Result<MemoryFileContent> {
    let mut bytes = Vec::new();
    let mut file = files::open(path)?.take(MemoryFile::MAX_BYTES + 1);
    if file.read_to_end(&mut bytes)? as u64 > MemoryFile::MAX_BYTES {
        let reason = format!("it is over {} MiB", MemoryFile::MAX_BYTES >> 20);
        return Ok(MemoryFileContent::Unsupported(reason));
    }
    Ok(match String::from_utf8(bytes) {
        Ok(text) => MemoryFileContent::Text(text),
        Err(_) => MemoryFileContent::Unsupported("it is not UTF-8 text".to_owned()),
    })
}

/// Returns a file's text as the archive would hold it.
pub fn redact_memory_text(text: &str, redactor: &Redactor) -> Result<String> {
    let json = serde_json::to_vec(&redactor.redact_str(text))?;
    Ok(serde_json::from_slice(redactor.redact_json(&json).bytes())?)
}

/// Returns whether two redacted texts are the same, whichever rules redacted them.
pub fn is_same_memory_text(a: &str, b: &str) -> bool {
    without_marker_kinds(a.as_bytes()) == without_marker_kinds(b.as_bytes())
}

/// Returns the key of a file's session. It depends only on the path, so that a forgotten file stays
/// forgotten whatever else changes.
pub fn key_of(app: &App, file: &FoundMemoryFile) -> SessionKey {
    let path = portable_path(&app.env, &file.path.to_string_lossy());
    let hash = blake3::hash(path.as_bytes()).to_hex();
    let id = format!("{}_{}", file.location.kind, &hash[..ID_HEX_DIGITS]);
    SessionKey::new(file.agent.id(), id)
}

pub fn modified_time(file: &FoundMemoryFile) -> Option<Timestamp> {
    file.path.metadata().ok()?.modified().ok()?.try_into().ok()
}

/// Returns the metadata of a file that has no versions yet. It is not redacted.
pub fn new_session(app: &App, file: &FoundMemoryFile, owner: &Attribution) -> Session {
    Session {
        // Every release hides a subagent from lists, and forgets it together with its parent.
        kind: SessionKind::Subagent,
        parent: owner.session_ids.first().cloned(),
        directories: owner.directories.clone(),
        path: file.path.to_string_lossy().into_owned(),
        memory_file: Some(MemoryFile {
            kind: file.location.kind,
            scope: owner.scope,
            folder: file.location.folder.to_owned(),
            name: file.name.clone(),
        }),
        ..Session::new(key_of(app, file), app.machine_name(), Timestamp::UNIX_EPOCH)
    }
}

/// Adds the text as a new turn, and returns the session's tree and its objects. It returns `None`
/// if the latest version has the same text, or if a file without versions is blank.
pub fn add_version<'s>(
    mut session: Session,
    previous: Option<&StoredSession>,
    file: &FoundMemoryFile,
    text: &str,
    redactor: &Redactor,
    spool: &'s ObjectSpool,
) -> Result<Option<(Oid, StagedObjects<'s>)>> {
    let text = redact_memory_text(text, redactor)?;
    let turns = previous.map(StoredSession::turns).transpose()?;
    let turns = turns.unwrap_or_default();
    let is_unchanged = match previous.zip(turns.last()) {
        Some((stored, turn)) => {
            let mut messages = stored.turn_messages(turn)?.into_iter();
            messages.any(|message| is_same_memory_text(&message.text, &text))
        }
        None => text.trim().is_empty(),
    };
    if is_unchanged {
        return Ok(None);
    }

    let time = version_time(modified_time(file), session.updated)?;
    if turns.is_empty() {
        session.started = time;
    }
    session.updated = time;
    session.title = Some(title(file, &text, redactor));
    let name = session.memory_file.as_mut().map(|file| &mut file.name);
    let paths = session.directories.iter_mut();
    for path in paths.chain([&mut session.path]).chain(name) {
        *path = redactor.redact_str(path).into_owned();
    }
    scrub_metadata(&mut session, redactor)?;

    let line = serde_json::to_string(&Message::new(Role::Summary, text, Some(time)))? + "\n";
    let mut draft = SessionDraft::new(previous, spool.new_staging())?;
    let turn = Turn {
        key: format!("t{}", time.as_millisecond()),
        reader_version: 1,
        parts: vec![TurnPart {
            content: draft.add_content(&redactor.redact_json(line.as_bytes()))?,
            message_count: 1,
        }],
        flags: Default::default(),
        copied_messages: 0,
        unknown: Default::default(),
    };
    draft.set_turns_from(turns.len(), vec![turn])?;
    draft.set_session(&session)?;
    draft.finish().map(Some)
}

/// Dates a version by the file's modification time. If that is in the future, or an old file was
/// copied back with its time, the version is dated now. It always comes after the previous one.
fn version_time(modified: Option<Timestamp>, previous: Timestamp) -> Result<Timestamp> {
    let now = Timestamp::now();
    let earliest = previous.checked_add(SignedDuration::from_millis(1))?;
    let modified = modified.filter(|time| (earliest..=now).contains(time));
    let time = modified.unwrap_or(now.max(earliest));
    Ok(Timestamp::from_millisecond(time.as_millisecond())?)
}

/// Names the file. A plan's name is often random, so its heading is added.
fn title(file: &FoundMemoryFile, redacted_text: &str, redactor: &Redactor) -> String {
    let name = redactor.redact_str(&file.name);
    let mut lines = redacted_text.trim_start_matches('\u{feff}').lines();
    let heading = lines.find_map(|line| line.strip_prefix("# "));
    let title = match (file.location.kind, heading) {
        (MemoryKind::Memory, _) => format!("Memory file {name}"),
        (MemoryKind::Plan, None) => format!("Plan file {name}"),
        (MemoryKind::Plan, Some(heading)) => format!("Plan file {name}: {heading}"),
    };
    to_single_line(&title, Session::MAX_TITLE_LENGTH)
}
