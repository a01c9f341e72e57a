//! Answers to the question itself, where a search would only find the conversation.

pub mod blame;
mod files;
mod fix;
mod friction;
mod how;
mod place;
pub mod restore;
mod spots;

pub use files::files_for_topic;
pub use fix::past_fixes;
pub use friction::recurring_errors;
pub use how::working_commands;
pub use place::TargetFile;

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::index::SessionRow;

/// One result. The command line and MCP each lay it out in their own way.
pub struct Answer<'h> {
    pub row: &'h SessionRow,
    /// Counted from 1.
    pub turn: Option<usize>,
    pub time: Option<Timestamp>,
    pub headline: String,
    /// Each with a label, which may be empty.
    pub details: Vec<(&'static str, String)>,
    /// What scripts get.
    pub json_fields: Map<String, Value>,
}

impl<'h> Answer<'h> {
    fn at(spot: &spots::Spot<'h>, head: String, fields: Value) -> Self {
        let mut answer = Self::of(spot.row, head, fields);
        (answer.turn, answer.time) = (
            Some(spot.passage.turn + 1),
            Timestamp::from_second(spot.time).ok(),
        );
        answer
    }

    fn of(row: &'h SessionRow, head: String, fields: Value) -> Self {
        let fields = match fields {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        Self {
            row,
            turn: None,
            time: None,
            headline: head,
            details: Vec::new(),
            json_fields: fields,
        }
    }

    fn with(mut self, label: &'static str, text: String) -> Self {
        self.details
            .extend((!text.is_empty()).then_some((label, text)));
        self
    }
}
