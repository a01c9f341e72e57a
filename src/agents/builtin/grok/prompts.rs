//! Finds the user's words in the text that Grok Build sends to the model.

use crate::agents::kit::{markup, speaker};

/// Starts a message that the user sent in the middle of a turn.
const INTERJECTION_NOTE: &str = "The user sent a message while you were working:\n";
/// Starts the first prompt after the user cancelled a turn.
const INTERRUPTION_NOTE: &str = "The user interrupted the previous turn:\n";
/// The elements in which Grok Build describes the environment.
const CONTEXT_TAGS: &[&str] = &["user_info", "git_status", "project_layout", "rules"];

pub fn is_interjection(text: &str) -> bool {
    text.starts_with(INTERJECTION_NOTE)
}

/// Returns what the user typed, which is empty if Grok Build wrote all of the text.
pub fn typed_part(text: &str) -> &str {
    let without_note = [INTERJECTION_NOTE, INTERRUPTION_NOTE]
        .into_iter()
        .find_map(|note| text.strip_prefix(note));
    let text = speaker::without_attached(without_note.unwrap_or(text));
    let text = speaker::without_attached(markup::trim_elements(text, CONTEXT_TAGS));
    let query = text
        .strip_prefix("<user_query>")
        .and_then(|rest| rest.rsplit_once("</user_query>"));
    speaker::typed_part(query.map_or(text, |(query, _)| query.trim()))
}
