//! Validates the fields that both import formats have: a session's key and a time.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::model::SessionKey;

const MAX_AGENT_BYTES: usize = 40;
const MAX_IMPORTED_ID_BYTES: usize = 200;

/// Trims and validates an agent's name and a session id. The agent need not be one that deja knows.
pub fn parse_session_key(agent: &str, id: &str) -> Result<SessionKey> {
    let agent = agent.trim().to_ascii_lowercase();
    let has_valid_characters = agent
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    ensure!(
        has_valid_characters && (1..=MAX_AGENT_BYTES).contains(&agent.len()),
        "`harness` must be up to {MAX_AGENT_BYTES} letters, digits, `-` and `_`"
    );
    let id = id.trim();
    let is_valid_id =
        (1..=MAX_IMPORTED_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control);
    ensure!(
        is_valid_id,
        "the id must be one line of 1 to {MAX_IMPORTED_ID_BYTES} bytes"
    );
    Ok(SessionKey::new(agent, id))
}

/// Parses a time given as text or as a number. Text without an offset is in UTC.
///
/// A time up to the Unix epoch counts as absent, because Go writes the year 1 for no time.
pub fn parse_time(value: &serde_json::Value) -> Result<Option<Timestamp>> {
    let parsed = match value {
        serde_json::Value::Null => return Ok(None),
        serde_json::Value::String(text) => crate::util::dates::parse_timestamp(text).ok(),
        number => crate::agents::LenientTime::parse_value(number),
    };
    let parsed =
        parsed.with_context(|| format!("{value} is not a time such as 2026-03-01T09:00:00Z"))?;
    Ok(Some(parsed).filter(|time| *time > Timestamp::UNIX_EPOCH))
}
