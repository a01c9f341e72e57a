//! The server's addresses: reading their parameters, and writing links. All are relative.

use std::collections::HashMap;

use crate::history::{History, SessionFilter};
use crate::index::SessionRow;
use crate::util::dates;
use crate::view::{ListingEntry, MessagePosition};

#[derive(Default)]
pub struct QueryParams(HashMap<String, String>);

impl QueryParams {
    pub fn parse(query: &str) -> Self {
        Self(
            form_urlencoded::parse(query.as_bytes())
                .into_owned()
                .collect(),
        )
    }

    /// A form sends its empty fields too, which count as missing.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|v| !v.is_empty())
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.parse().ok()
    }

    /// In an address, turns and messages count from 1.
    pub fn message_position(&self) -> Option<MessagePosition> {
        Some(MessagePosition {
            turn: self.number("turn")?.checked_sub(1)?,
            message: self.number("message").unwrap_or(1).checked_sub(1)?,
        })
    }

    pub fn filter(&self, history: &History) -> SessionFilter {
        let text = |name| self.get(name).map(str::to_owned);
        let role = self.get("role");
        SessionFilter {
            projects: self.get("project").map(|id| history.projects_named(id)),
            agent: text("agent"),
            machine: text("machine"),
            file: text("file"),
            role: role.and_then(|role| clap::ValueEnum::from_str(role, true).ok()),
            since: self
                .get("since")
                .and_then(|text| dates::parse_since(text).ok()),
            until: self
                .get("until")
                .and_then(|text| dates::parse_until(text).ok()),
            include_subagents: self.get("subagents").is_some(),
            ..SessionFilter::default()
        }
    }
}

pub fn url_with_query(path: &str, params: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", query.extend_pairs(params).finish())
}

pub fn session_url(row: &SessionRow) -> String {
    url_with_query("session", &[("id", &row.key.to_string())])
}

/// `turn` counts from 1.
pub fn turn_url(row: &SessionRow, turn: usize) -> String {
    format!("{}&turn={turn}#turn-{turn}", session_url(row))
}

/// Opens a session at a step, with the words that matched marked.
pub fn search_hit_url(entry: &ListingEntry, place: MessagePosition) -> String {
    let words = Vec::from_iter(entry.matched_words()).join(" ");
    let (turn, message) = (
        (place.turn + 1).to_string(),
        (place.message + 1).to_string(),
    );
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

pub fn project_id<'h>(history: &'h History, row: &SessionRow) -> &'h str {
    &history.index.table.project(history.project_of(row)).id.0
}
