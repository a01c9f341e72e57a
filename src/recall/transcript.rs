//! Formats a session's messages as recall, one page at a time.

use anyhow::{Context, Result};

use super::builder::{PAGE_FOOTER_BYTES, RecallBuilder, RecallText, SESSION_BUDGET};
use super::citation::{TITLE_BYTES, citation_with_title};
use crate::history::{History, Transcript};
use crate::index::SessionRow;
use crate::model::{Message, Role};
use crate::util::text::{ellipsize, pluralize, strip_recall_blocks, truncate_bytes};

// Each message is cut to one of these lengths.
const CONVERSATION_MESSAGE_BYTES: usize = 3000;
const TOOL_MESSAGE_BYTES: usize = 300;
const TOOL_NAME_BYTES: usize = 80;

/// Returns as many messages as fit, and says how to get the next page. The page starts at `turn`,
/// which counts from 1, or without one at the message `offset`.
pub fn transcript_page(
    history: &History,
    row: &SessionRow,
    turn: Option<usize>,
    offset: usize,
) -> Result<RecallText> {
    let transcript = Transcript::new(history.open_session(row)?)?;
    let first_offset = turn.map_or(offset, |turn| transcript.offset_of_turn(turn));
    let total = transcript.message_count();
    let mut builder = RecallBuilder::new(SESSION_BUDGET, "");
    builder.add_cited(row, &citation_with_title(history, row, TITLE_BYTES));

    let mut next_offset = first_offset;
    let mut current_turn = None;
    transcript.for_each_message(first_offset..total, |entry| {
        let mut text = format_message(&entry.message);
        if current_turn != Some(entry.turn) {
            current_turn = Some(entry.turn);
            let undone = if entry.flags.is_undone {
                " (undone)"
            } else {
                ""
            };
            text = format!("-- turn {}{undone}\n{text}", entry.turn);
        }
        // The first message is cut to fit if necessary, so that paging always makes progress.
        let is_first = next_offset == first_offset;
        let is_added =
            (builder.fits(&text, PAGE_FOOTER_BYTES) || is_first) && builder.add_line(&text);
        if is_added {
            next_offset = entry.offset + 1;
        }
        Ok(is_added)
    })?;

    let footer = if next_offset < total {
        let remaining = pluralize(total - next_offset, "message");
        format!("{remaining} more; offset {next_offset} gives the next.")
    } else {
        format!(
            "End of the session, which has {}.",
            pluralize(total, "message")
        )
    };
    builder.add_line(&footer);
    builder.finish().context("the session has nothing to show")
}

fn format_message(message: &Message) -> String {
    let tool = message.tool.as_deref().unwrap_or("tool");
    let (label, max_bytes) = match message.role {
        Role::User => ("user", CONVERSATION_MESSAGE_BYTES),
        Role::Assistant => ("assistant", CONVERSATION_MESSAGE_BYTES),
        Role::Summary => ("summary", CONVERSATION_MESSAGE_BYTES),
        Role::ToolCall => (truncate_bytes(tool, TOOL_NAME_BYTES), TOOL_MESSAGE_BYTES),
        Role::ToolOutput if message.is_error => ("error", TOOL_MESSAGE_BYTES),
        Role::ToolOutput => ("output", TOOL_MESSAGE_BYTES),
    };
    let text = strip_recall_blocks(&message.text);
    format!("{label}: {}", ellipsize(text.trim(), max_bytes))
}
