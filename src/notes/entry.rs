//! Describes one change to a note, and defines the ids and tags of notes.

use jiff::Timestamp;

use crate::model::{NoteState, OWN_AGENT, ProjectId, SessionKey, normalize_tag};

/// The agent under which notes are archived.
pub const NOTE_AGENT: &str = OWN_AGENT;
const MAX_TAGS: usize = 8;
const ID_HEX_DIGITS: usize = 16;

/// A new note, or an update to an existing one. It becomes one turn of the note's session.
pub struct NoteEntry {
    pub note_id: String,
    /// The project for a new note. An existing note stays where it is.
    pub project: ProjectId,
    pub time: Timestamp,
    pub text: String,
    pub tags: Vec<String>,
    pub state: NoteState,
    /// The session that the note was made from, if any.
    pub promoted_from: Option<SessionKey>,
    /// The note's title from now on. A new note without one gets the start of its text.
    pub title: Option<String>,
}

/// Returns the id of a note that was not made from a session.
pub fn standalone_note_id(time: Timestamp, text: &str) -> String {
    note_id_from_seed(&format!("{time}\n{text}"))
}

/// Returns the id of the note made from a session. Promoting it again updates the same note.
pub fn promoted_note_id(session: &SessionKey) -> String {
    note_id_from_seed(&session.to_string())
}

fn note_id_from_seed(seed: &str) -> String {
    format!(
        "note_{}",
        &blake3::hash(seed.as_bytes()).to_hex()[..ID_HEX_DIGITS]
    )
}

/// Returns the first few distinct tags, in lower case and without a leading `#`.
pub fn normalize_tags(tags: &[String]) -> Vec<String> {
    let mut normalized = Vec::new();
    for tag in tags {
        let tag = normalize_tag(tag);
        if !tag.is_empty() && !normalized.contains(&tag) && normalized.len() < MAX_TAGS {
            normalized.push(tag);
        }
    }
    normalized
}
