//! Formats the results of `blame`, `files`, `fix` and `how` as recall for an agent.

use anyhow::Result;

use super::builder::{
    HOOK_BUDGET, HOOK_HINT, MIN_RESULT_BYTES, RESULTS_BUDGET, RecallBuilder, RecallText,
};
use super::citation::citation;
use crate::answers::{Answer, past_fixes};
use crate::history::{History, SessionFilter};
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
) -> Option<RecallText> {
    let mut builder = RecallBuilder::new(
        RESULTS_BUDGET,
        "For more, use mode show with an id and a turn.",
    );
    for caveat in caveats.iter().take(MAX_CAVEATS) {
        builder.add_line(caveat);
    }
    add_answers(&mut builder, history, answers);
    builder.finish()
}

/// Returns what fixed the error in `output` before, if the same error was seen to be fixed.
pub fn known_fix(
    history: &History,
    output: &str,
    filter: &SessionFilter,
) -> Result<Option<RecallText>> {
    let (limit, strict) = (1, true);
    let fixes = past_fixes(history, output, filter, limit, strict)?;
    let mut builder = RecallBuilder::new(HOOK_BUDGET, HOOK_HINT);
    builder.add_line("This error has been fixed before:");
    add_answers(&mut builder, history, &fixes);
    Ok(builder.finish())
}

fn add_answers(builder: &mut RecallBuilder, history: &History, answers: &[Answer]) {
    let bytes_per_answer = (builder.remaining_bytes() / answers.len().max(1)).max(MIN_RESULT_BYTES);
    for answer in answers {
        builder.add_cited(
            answer.row,
            &format_answer(history, answer, bytes_per_answer),
        );
    }
}

fn format_answer(history: &History, answer: &Answer, budget: usize) -> String {
    let turn = answer
        .turn
        .map(|turn| format!(" turn {turn}"))
        .unwrap_or_default();
    let mut text = format!(
        "{}{turn}: {}",
        citation(history, answer.row),
        answer.headline
    );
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
