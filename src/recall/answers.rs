//! Formats the results of `blame`, `files`, `fix` and `how` as recall for an agent.

use anyhow::Result;

use super::builder::{
    HOOK_BUDGET, HOOK_HINT, MIN_RESULT_BYTES, RESULTS_BUDGET, RecallBuilder, RecallText,
};
use super::citation::citation;
use super::hit_quote::{render_lines, setback_lines};
use super::outcome::{Setback, trace_outcome};
use super::recall_log::RecallReason;
use super::setback::SetbackKind;
use super::topic::Topic;
use crate::answers::{Answer, past_fixes};
use crate::history::{History, SessionFilter, Transcript};
use crate::model::NoteState;
use crate::util::text::ellipsize;

const MAX_CAVEATS: usize = 3;
/// Each line of an answer's details gets at least this much room, including its label.
const MIN_DETAIL_BYTES: usize = 60;
const DETAIL_LABEL_BYTES: usize = 12;

/// Formats answers, after the `caveats` that say what is not known. Returns `None` if there are no
/// answers.
pub fn cite_answers(
    history: &History,
    answers: &[Answer],
    caveats: &[String],
) -> Result<Option<RecallText>> {
    let mut builder = RecallBuilder::new(
        RESULTS_BUDGET,
        "For more, use mode show with an id and a turn.",
    );
    for caveat in caveats.iter().take(MAX_CAVEATS) {
        builder.add_line(caveat);
    }
    let bytes_per_answer = (builder.remaining_bytes() / answers.len().max(1)).max(MIN_RESULT_BYTES);
    for answer in answers {
        let setback = find_setback(history, answer)?;
        let text = format_answer(history, answer, setback.as_ref(), bytes_per_answer);
        builder.add_cited(answer.row, &text);
    }
    Ok(builder.finish())
}

/// Returns what fixed the error in `output` before, if the same error was seen to be fixed.
pub fn known_fix(
    history: &History,
    output: &str,
    filter: &SessionFilter,
) -> Result<Option<RecallText>> {
    let (limit, strict) = (1, true);
    let fixes = past_fixes(history, output, filter, limit, strict)?;
    let Some(fix) = fixes.first() else {
        return Ok(None);
    };
    let setback = find_setback(history, fix)?;
    let is_rejected = history.note_state(fix.row) == Some(NoteState::Rejected);
    let mut builder = RecallBuilder::new(HOOK_BUDGET, HOOK_HINT);
    builder.add_line(match setback.is_some() || is_rejected {
        true => "This error has come up before, but what was done then did not stand:",
        false => "This error has been fixed before:",
    });
    let text = format_answer(history, fix, setback.as_ref(), builder.remaining_bytes());
    let reason = RecallReason {
        id: history.short_id(fix.row),
        turn: fix.turn,
        is_same_error: true,
        ..RecallReason::default()
    };
    builder.add_match(fix.row, &text, reason);
    Ok(builder.finish())
}

/// Returns what later took a fix back, if the answer is a fix that worked at first.
fn find_setback(history: &History, answer: &Answer) -> Result<Option<Setback>> {
    let Some(passed_at) = answer.passed_at else {
        return Ok(None);
    };
    let transcript = Transcript::new(history.open_session(answer.row)?)?;
    let mut topic = Topic::new(&answer.headline);
    for (_, detail) in &answer.details {
        topic.add_context(detail);
    }
    let setback = trace_outcome(&transcript, passed_at, &mut topic)?.setback;
    // The command has passed, even if the agent was interrupted afterwards.
    Ok(setback.filter(|setback| setback.kind != SetbackKind::Unfinished))
}

fn format_answer(
    history: &History,
    answer: &Answer,
    setback: Option<&Setback>,
    budget: usize,
) -> String {
    let mut text = citation(history, answer.row);
    text.extend(answer.turn.map(|turn| format!(" turn {turn}")));
    text.extend(setback.map(|setback| format!(", {}", setback.kind.label())));
    text.extend([": ", &answer.headline]);
    // The correction comes before the details, so that it is never what gets cut off.
    if let Some(setback) = setback {
        let lines = setback_lines(setback, answer.turn.unwrap_or_default());
        let room = budget.saturating_sub(text.len()) / 2;
        text += &render_lines(&lines, &Topic::default(), room);
        text += "\n  what had been tried:";
    }
    // The details share the room equally, so that the last, which is the outcome, is not cut off.
    let room = budget.saturating_sub(text.len());
    let bytes_per_detail = (room / answer.details.len().max(1)).max(MIN_DETAIL_BYTES);
    for (label, detail) in &answer.details {
        let colon = if label.is_empty() { "" } else { ": " };
        let detail = ellipsize(detail, bytes_per_detail - DETAIL_LABEL_BYTES);
        text += &format!("\n  {label}{colon}{detail}");
    }
    text
}
