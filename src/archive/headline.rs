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
    for part in own_turns.chain(turns).flat_map(|turn| &turn.parts) {
        // The part is redacted as a whole, because a patch fits only the whole object.
        let plain = stored.read_content(part.content)?;
        let redacted = redactor.redact_json(&plain);
        for message in serde_json::Deserializer::from_slice(redacted.bytes()).into_iter() {
            let Message { role, text, .. } = message?;
            if role == Role::User {
                let prompt = text::strip_recall_blocks(&text);
                return Ok(Some(text::prompt_headline(
                    &prompt,
                    Session::MAX_TITLE_LENGTH,
                )));
            }
        }
    }
    Ok(None)
}
