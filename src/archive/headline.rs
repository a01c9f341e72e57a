//! Makes a new headline for a copy whose first prompt a purge has changed or removed.

use anyhow::Result;

use super::layout::Turn;
use super::stored_session::StoredSession;
use crate::model::{Message, Role, Session};
use crate::redact::Redactor;
use crate::util::text;

/// Makes a headline from the first prompt in `turns`, preferring one that is not inherited.
pub(super) fn recompute_headline(
    stored: &StoredSession,
    turns: &[Turn],
    redactor: &Redactor,
) -> Result<Option<String>> {
    let own_turns = turns.iter().filter(|turn| !turn.flags.is_inherited);
    for turn in own_turns.chain(turns) {
        let messages = stored.turn_messages(turn)?;
        if let Some(Message { text, .. }) =
            messages.iter().find(|message| message.role == Role::User)
        {
            let prompt = redactor.redact_str(text);
            return Ok(Some(text::prompt_headline(
                &text::strip_recall_blocks(&prompt),
                Session::MAX_TITLE_LENGTH,
            )));
        }
    }
    Ok(None)
}
