//! Parses the server's query parameters, and builds its links. Links are relative, so that they
//! keep the secret token at the start of the path.

use std::collections::HashMap;

use crate::history::History;
use crate::index::{MessagePosition, SessionRow};
use crate::model::SessionKey;
use crate::view::ListingEntry;

/// The decoded parameters of a request's query string.
#[derive(Default)]
pub struct QueryParams(HashMap<String, String>);

impl QueryParams {
    pub fn parse(query: &str) -> Self {
        let mut params = HashMap::<String, String>::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
            // Of two fields with one name, the one that is filled in counts.
            if !value.is_empty() || !params.contains_key(&name) {
                params.insert(name, value);
            }
        }
        Self(params)
    }

    /// Returns whether the parameter is present, even if it is empty.
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Returns a parameter. An empty one counts as missing, because a form sends its empty fields
    /// too.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok()
    }

    /// Reads the `turn` and `message` parameters, which count from 1 in a URL.
    pub fn message_position(&self) -> Option<MessagePosition> {
        Some(MessagePosition {
            turn: self.number("turn")?.checked_sub(1)?,
            message: self.number("message").unwrap_or(1).checked_sub(1)?,
        })
    }
}

pub fn url_with_query(path: &str, params: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", query.extend_pairs(params).finish())
}

pub fn session_url(row: &SessionRow) -> String {
    session_url_of(&row.key)
}

pub fn session_url_of(key: &SessionKey) -> String {
    url_with_query("session", &[("id", &key.to_string())])
}

/// Links to the page of a session that has the message at `position`.
pub fn message_url(row: &SessionRow, position: MessagePosition) -> String {
    let (turn, message) = (position.turn + 1, position.message + 1);
    format!("{}&turn={turn}&message={message}", session_url(row))
}

/// Links to a turn of a session. `turn` counts from 1.
pub fn turn_url(row: &SessionRow, turn: usize) -> String {
    format!("{}&turn={turn}#turn-{turn}", session_url(row))
}

/// Links to a step of a session, with the words that matched highlighted.
pub fn search_hit_url(entry: &ListingEntry, position: MessagePosition) -> String {
    let words = Vec::from_iter(entry.matched_words()).join(" ");
    let turn = (position.turn + 1).to_string();
    let message = (position.message + 1).to_string();
    let id = entry.row.key.to_string();
    url_with_query(
        "session",
        &[
            ("id", &id),
            ("turn", &turn),
            ("message", &message),
            ("mark", &words),
        ],
    )
}

/// Returns the value of the `project` parameter that selects a session's project.
pub fn project_id<'h>(history: &'h History, row: &SessionRow) -> &'h str {
    &history.index.table.project(history.project_of(row)).id.0
}
