//! Builds the overview of a project that an agent is given when a session starts.

use anyhow::Result;

use super::builder::{OVERVIEW_BUDGET, RecallBuilder, RecallText};
use super::citation::citation;
use super::digest_sections::describe_open_item;
use super::note_quote::quote_note;
use super::pinned_notes::add_pinned_notes;
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::model::NoteState;
use crate::outline::{Decision, DecisionKind, OpenKind, Outline, descriptive_title};
use crate::util::text::{cut_at_sentence, pluralize};

const HINT: &str =
    "Search them with the deja tool or `deja search <words>` before solving something anew.";
const MAX_NOTES: usize = 4;
const MAX_SESSIONS: usize = 5;
/// Only this many of the latest sessions are listed with more than their title.
const MAX_DETAILED_SESSIONS: usize = 2;
const NOTE_BYTES: usize = 240;
const TITLE_BYTES: usize = 110;
const DETAIL_BYTES: usize = 160;
/// Details are read from only this much of a session's end, so a long session costs no more.
const RECENT_PARTS: usize = 6;

/// Lists the pinned notes, the latest other notes and the latest sessions that pass the filter.
/// Returns `None` if there are none.
pub fn project_overview(history: &History, filter: &SessionFilter) -> Result<Option<RecallText>> {
    let (mut notes, sessions): (Vec<_>, Vec<_>) = history
        .list(filter)?
        .into_iter()
        .partition(|row| row.note_state.is_some());
    notes.retain(|note| !note.note_state.is_some_and(NoteState::is_outdated));
    let (pinned, unpinned): (Vec<_>, Vec<_>) =
        notes.into_iter().partition(|note| note.labels.is_pinned);

    let mut builder = RecallBuilder::new(OVERVIEW_BUDGET, HINT);
    // A pinned note that does not fit whole still has the first claim to an excerpt.
    let too_long = add_pinned_notes(&mut builder, history, &pinned)?;
    for note in too_long.into_iter().chain(unpinned).take(MAX_NOTES) {
        builder.add_cited(note, &quote_note(history, note, NOTE_BYTES)?);
    }
    if !sessions.is_empty() {
        builder.add_line(&format!(
            "This project has {}. The latest:",
            pluralize(sessions.len(), "earlier session")
        ));
    }
    for (position, row) in sessions.iter().take(MAX_SESSIONS).enumerate() {
        let title = descriptive_title(history, row, TITLE_BYTES)?;
        let mut text = format!("{} {title}", citation(history, row));
        if !builder.fits(&text, 0) {
            break;
        }
        if position < MAX_DETAILED_SESSIONS {
            for detail in recent_details(history, row, &title)? {
                let longer = format!("{text}\n  {detail}");
                if builder.fits(&longer, 0) {
                    text = longer;
                }
            }
        }
        builder.add_cited(row, &text);
    }
    Ok(builder.finish())
}

/// Returns the pinned notes that [`project_overview`] cannot quote whole.
pub fn pinned_notes_without_room<'h>(
    history: &'h History,
    filter: &SessionFilter,
) -> Result<Vec<&'h SessionRow>> {
    let mut pinned = history.list(filter)?;
    pinned.retain(|row| {
        row.labels.is_pinned && row.note_state.is_some_and(|state| !state.is_outdated())
    });
    let mut builder = RecallBuilder::new(OVERVIEW_BUDGET, HINT);
    add_pinned_notes(&mut builder, history, &pinned)
}

/// Returns a few lines on the end of a session, the most important first.
fn recent_details(history: &History, row: &SessionRow, title: &str) -> Result<Vec<String>> {
    let outline = Outline::read_end(history, row, RECENT_PARTS)?;
    let mut details = Vec::new();
    let change = outline.goal_change();
    if let Some(request) = change.and_then(|turn| turn.request.as_ref()) {
        let goal = request.headline(TITLE_BYTES);
        details.extend((goal != title).then(|| format!("new goal: {goal}")));
    }
    let (tasks, others): (Vec<_>, Vec<_>) = outline
        .open_items()
        .into_iter()
        .partition(|item| matches!(item.kind, OpenKind::StartedTask | OpenKind::PendingTask));
    if let Some(item) = others.first() {
        let text = describe_open_item(item);
        details.push(format!("open: {}", cut_at_sentence(&text, DETAIL_BYTES)));
    }
    let tasks = Vec::from_iter(tasks.iter().map(|task| task.text.as_str()));
    details.extend(list_on_one_line("to do", &tasks, "; "));
    let decisions = outline.decisions();
    let is_users_own_words = |decision: &&Decision| {
        decision.kind == DecisionKind::Instruction
            && decision.turn > 1
            && decision.text.len() <= DETAIL_BYTES
            && change.is_none_or(|turn| turn.number != decision.turn)
    };
    if let Some(decision) = decisions.iter().rfind(is_users_own_words) {
        details.push(format!("the user said: {}", decision.text));
    }
    details.extend(list_on_one_line("changed", &outline.changed_files(), ", "));
    Ok(details)
}

/// Lists the first entries that fit on a line, and counts the others.
fn list_on_one_line(label: &str, entries: &[&str], separator: &str) -> Option<String> {
    let mut line = cut_at_sentence(entries.first()?, DETAIL_BYTES).into_owned();
    for (position, entry) in entries.iter().enumerate().skip(1) {
        if line.len() + entry.len() > DETAIL_BYTES {
            line += &format!(" and {} more", entries.len() - position);
            break;
        }
        line.extend([separator, entry]);
    }
    Some(format!("{label}: {line}"))
}
