//! Formats references to sessions, and quotations of search hits and notes.

use anyhow::Result;
use jiff::tz::TimeZone;

use crate::archive::{StoredSession, Turn};
use crate::history::History;
use crate::index::SessionRow;
use crate::model::{NoteState, Role};
use crate::search::SearchHit;
use crate::util::text::{ellipsize, strip_recall_blocks, to_single_line};

const PROJECT_NAME_BYTES: usize = 30;
/// A session's title is cut to this length, unless there is reason to show more.
pub const TITLE_BYTES: usize = 100;
// These parts of a budget are set aside for labels such as "turn 3:" and "later:".
const HIT_LABEL_BYTES: usize = 50;
const NOTE_LABEL_BYTES: usize = 12;

/// Returns a reference such as `[661f0781 note 2026-03-10 shop]`, whose id `deja show` accepts.
/// For a session that is not a note, the second word is its agent.
pub fn citation(history: &History, row: &SessionRow) -> String {
    let id = history.short_id(row);
    let kind = if row.note_state.is_some() {
        "note"
    } else {
        &row.key.agent
    };
    let date = row.updated.to_zoned_datetime(TimeZone::system()).date();
    let project = ellipsize(history.project_name(row), PROJECT_NAME_BYTES);
    let state = match history.note_state(row) {
        None | Some(NoteState::Accepted) => String::new(),
        Some(state) => format!(", marked {state} by the user"),
    };
    format!("[{id} {kind} {date} {project}{state}]")
}

pub fn citation_with_title(history: &History, row: &SessionRow, title_bytes: usize) -> String {
    format!(
        "{} {}",
        citation(history, row),
        to_single_line(&row.title, title_bytes)
    )
}

/// Quotes a search hit in about `budget` bytes: the passage that matched, and the last reply of
/// its turn, which is usually the answer.
pub fn quote_hit(history: &History, hit: &SearchHit, budget: usize) -> Result<String> {
    if hit.row.note_state.is_some() {
        return quote_note(history, hit.row, budget);
    }
    let mut text = citation_with_title(history, hit.row, TITLE_BYTES);
    let Some(snippet) = hit.snippets.first() else {
        return Ok(text);
    };
    let stored = history.open_session(hit.row)?;
    let turn = stored.turn(snippet.position.turn)?;
    let room = budget.saturating_sub(text.len() + HIT_LABEL_BYTES);
    let reply = to_single_line(&strip_recall_blocks(&last_reply(&stored, &turn)?), room);

    let excerpt = snippet.text.trim_matches('…');
    let is_shown_elsewhere =
        reply.contains(excerpt) || hit.row.title.contains(excerpt) && excerpt.len() <= TITLE_BYTES;
    let passage = if is_shown_elsewhere {
        ""
    } else {
        &snippet.text
    };
    let passage = ellipsize(passage, if reply.is_empty() { room } else { room / 2 });
    let undone = if turn.flags.is_undone {
        ", later undone"
    } else {
        ""
    };
    text += &format!("\n  turn {}{undone}: {passage}", snippet.position.turn + 1);
    if !reply.is_empty() {
        if !passage.is_empty() {
            text += "\n  outcome: ";
        }
        text += &ellipsize(&reply, room.saturating_sub(passage.len()));
    }
    Ok(text)
}

/// Returns the assistant's last message in the turn's last part, or nothing if there is none.
fn last_reply(stored: &StoredSession, turn: &Turn) -> Result<String> {
    let Some(last_part) = turn.parts.last() else {
        return Ok(String::new());
    };
    let reply = stored
        .part_messages(last_part)?
        .into_iter()
        .rfind(|message| message.role == Role::Assistant && !message.is_error);
    Ok(reply.map(|reply| reply.text).unwrap_or_default())
}

/// Quotes a note in about `budget` bytes: its original text, and its latest update if it has one.
pub fn quote_note(history: &History, row: &SessionRow, budget: usize) -> Result<String> {
    let stored = history.open_session(row)?;
    let turns = stored.turns()?;
    let quoted_turns = match &turns[..] {
        [] => vec![],
        [original] => vec![(" ", original)],
        [original, .., latest] => vec![(" ", original), ("\n  later: ", latest)],
    };
    let mut text = citation(history, row);
    let bytes_per_turn =
        budget.saturating_sub(text.len() + NOTE_LABEL_BYTES) / quoted_turns.len().max(1);
    for (label, turn) in quoted_turns {
        if let Some(message) = stored.turn_messages(turn)?.first() {
            text.extend([label, &to_single_line(&message.text, bytes_per_turn)]);
        }
    }
    Ok(text)
}
