//! Implements `promote`, which makes a note from a turn of a session or changes a note's state.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::entry::{NOTE_AGENT, NoteEntry, promoted_note_id};
use super::save::save_entries;
use crate::history::History;
use crate::index::SessionRow;
use crate::labels::{LabelEdit, edit_labels};
use crate::model::{NoteState, SessionKey};
use crate::recall::{Conclusion, ConclusionFinder, TurnChoice, state_change_text};
use crate::util::progress::Progress;

/// What the user has asked `promote` to save.
#[derive(Default)]
pub struct Promotion<'a> {
    pub state: NoteState,
    /// The user's own words for the note.
    pub text: Option<&'a str>,
    pub turn: Option<TurnChoice<'a>>,
    pub tags: &'a [String],
}

/// What `promote` has saved.
pub struct PromotedNote {
    pub key: SessionKey,
    pub title: String,
    pub text: String,
    /// The turn that deja chose by itself, if the session has others that the user may have meant.
    pub guessed_turn: Option<usize>,
}

/// Makes a note from a session, or updates the note that `row` is or already has.
pub fn promote(
    history: &History,
    row: &SessionRow,
    promotion: &Promotion,
    progress: &dyn Progress,
) -> Result<PromotedNote> {
    let key = row.archived_key();
    let is_note = row.note_state.is_some();
    ensure!(
        !is_note || promotion.turn.is_none(),
        "that is a note; to choose a turn, give the ID of the session"
    );
    let note_id = if is_note {
        key.id.clone()
    } else {
        promoted_note_id(&key)
    };
    let is_new = !is_note && !history.has_session(&SessionKey::new(NOTE_AGENT, &note_id));
    let own_text = promotion
        .text
        .map(str::trim)
        .filter(|text| !text.is_empty());
    let conclusion = match is_new || promotion.turn.is_some() {
        true => choose_conclusion(history, row, promotion, own_text)?,
        false => None,
    };

    let mut texts = Vec::from_iter(
        conclusion
            .as_ref()
            .map(|conclusion| conclusion.text.clone()),
    );
    texts.extend(own_text.map(str::to_owned));
    if texts.is_empty() {
        texts.push(state_change_text(promotion.state));
    }
    let is_guess = promotion.turn.is_none() && row.turn_count > 1;
    let title = match &conclusion {
        Some(conclusion) if conclusion.turn > 1 || !is_new => conclusion.title.clone(),
        _ => row.title.clone(),
    };
    let now = Timestamp::now();
    let entries = (0..).zip(&texts).map(|(position, text)| NoteEntry {
        note_id: note_id.clone(),
        project: history.index.table.project(row.project).id.clone(),
        // An entry's time is its key, so each needs its own.
        time: now + SignedDuration::from_micros(position),
        text: text.clone(),
        tags: promotion.tags.to_vec(),
        state: promotion.state,
        promoted_from: (!is_note).then(|| key.clone()),
        title: (is_new || conclusion.is_some()).then(|| title.clone()),
    });
    let (note_key, _) = save_entries(history.app, progress, |_| Ok(entries.collect()))?;
    // An earlier `deja untag` would hide a tag that only the note's own record has.
    let was_labelled = history.index.table.last_label_time(&note_key).is_some();
    if was_labelled && !promotion.tags.is_empty() {
        let keys = [note_key.clone()];
        edit_labels(
            history.app,
            &keys,
            LabelEdit::AddTags(promotion.tags),
            progress,
        )?;
    }
    Ok(PromotedNote {
        key: note_key,
        title,
        text: texts.join("\n\n"),
        guessed_turn: conclusion
            .filter(|_| is_guess)
            .map(|conclusion| conclusion.turn),
    })
}

/// Returns the conclusion to save, or `None` if the note is to have only the user's own words.
fn choose_conclusion(
    history: &History,
    row: &SessionRow,
    promotion: &Promotion,
    own_text: Option<&str>,
) -> Result<Option<Conclusion>> {
    let finder = ConclusionFinder::new(history, row)?;
    let is_rejection = promotion.state == NoteState::Rejected;
    let turn = match (promotion.turn, own_text) {
        (Some(choice), _) => Some(finder.chosen_turn(choice)?),
        (None, None) => Some(finder.main_turn()?),
        // The reason for a rejection is of little use without what it rejects.
        (None, Some(reason)) if is_rejection => match finder.turns_with_requests()?[..] {
            [only] => Some(only),
            _ => finder.turn_about(reason)?,
        },
        (None, Some(_)) => None,
    };
    turn.map(|turn| finder.conclusion(turn, is_rejection))
        .transpose()
}
