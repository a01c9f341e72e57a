//! The server's addresses: reading their parameters, and writing links. All are relative.

use std::collections::HashMap;

use crate::history::{Filter, History};
use crate::index::Row;
use crate::util::dates;
use crate::view::{Entry, Place};

#[derive(Default)]
pub struct Params(HashMap<String, String>);

impl Params {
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
    pub fn place(&self) -> Option<Place> {
        Some(Place {
            turn: self.number("turn")?.checked_sub(1)?,
            message: self.number("message").unwrap_or(1).checked_sub(1)?,
        })
    }

    pub fn filter(&self, history: &History) -> Filter {
        let text = |name| self.get(name).map(str::to_owned);
        let role = self.get("role");
        Filter {
            projects: self.get("project").map(|id| history.projects_named(id)),
            harness: text("agent"),
            machine: text("machine"),
            file: text("file"),
            role: role.and_then(|role| clap::ValueEnum::from_str(role, true).ok()),
            since: self.get("since").and_then(|text| dates::since(text).ok()),
            until: self.get("until").and_then(|text| dates::until(text).ok()),
            subagents: self.get("subagents").is_some(),
            ..Filter::default()
        }
    }
}

pub fn to(path: &str, params: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", query.extend_pairs(params).finish())
}

pub fn session(row: &Row) -> String {
    to("session", &[("id", &row.key.to_string())])
}

/// `turn` counts from 1.
pub fn turn(row: &Row, turn: usize) -> String {
    format!("{}&turn={turn}#turn-{turn}", session(row))
}

/// Opens a session at a step, with the words that matched marked.
pub fn found(entry: &Entry, place: Place) -> String {
    let words = Vec::from_iter(entry.words()).join(" ");
    let (turn, message) = (
        (place.turn + 1).to_string(),
        (place.message + 1).to_string(),
    );
    let id = entry.row.key.to_string();
    to(
        "session",
        &[
            ("id", &id),
            ("turn", &turn),
            ("message", &message),
            ("mark", &words),
        ],
    )
}

pub fn project_id<'h>(history: &'h History, row: &Row) -> &'h str {
    &history.index.table.project(history.project_of(row)).id.0
}
