//! Answers and notes as cited text for an agent.

use anyhow::Result;

use super::{PROMPT_BUDGET, RecallBuilder, RecallText, SEARCH_BUDGET, citation};
use crate::answers::{self, Answer};
use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::util::text::{ellipsize, to_single_line};

/// `notes` say what is not known.
pub fn cite_answers(history: &History, found: &[Answer], notes: &[String]) -> Option<RecallText> {
    let mut block = RecallBuilder::new(
        SEARCH_BUDGET,
        "For more, use mode show with an id and a turn.",
    );
    for note in notes.iter().take(3) {
        block.line(note);
    }
    fill(block, history, found)
}

/// What made this very error go away before, if that was seen to work.
pub fn known_fix(
    history: &History,
    output: &str,
    filter: &SessionFilter,
) -> Result<Option<RecallText>> {
    let mut block = RecallBuilder::new(PROMPT_BUDGET, "More: `deja show <id> --turn <n>`.");
    block.line("This error has been fixed before:");
    Ok(fill(
        block,
        history,
        &answers::past_fixes(history, output, filter, 1, true)?,
    ))
}

fn fill(mut block: RecallBuilder, history: &History, found: &[Answer]) -> Option<RecallText> {
    let share = (block.room() / found.len().max(1)).max(400);
    for answer in found {
        let turn = answer
            .turn
            .map(|turn| format!(" turn {turn}"))
            .unwrap_or_default();
        let mut text = format!(
            "{}{turn}: {}",
            citation(history, answer.row),
            answer.headline
        );
        // Each gets its part, so that the last, which is the outcome, is never the one to be cut.
        let each = (share.saturating_sub(text.len()) / answer.details.len().max(1)).max(60);
        for (label, detail) in &answer.details {
            let colon = if label.is_empty() { "" } else { ": " };
            text += &format!("\n  {label}{colon}{}", ellipsize(detail, each - 12));
        }
        block.cite(answer.row, &text);
    }
    block.finish()
}

/// A note's text, and the latest word on it.
pub fn note(history: &History, row: &SessionRow, budget: usize) -> Result<String> {
    let stored = history.open_session(row)?;
    let turns = stored.turns()?;
    let ends: Vec<_> = turns
        .first()
        .into_iter()
        .chain(turns.iter().skip(1).last())
        .collect();
    let mut text = citation(history, row);
    let each = budget.saturating_sub(text.len() + 12) / ends.len().max(1);
    for (lead, turn) in [" ", "\n  later: "].into_iter().zip(ends) {
        text.extend(
            stored
                .turn_messages(turn)?
                .first()
                .map(|message| format!("{lead}{}", to_single_line(&message.text, each))),
        );
    }
    Ok(text)
}
