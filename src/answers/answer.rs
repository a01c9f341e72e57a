//! The result type that `blame`, `files`, `fix`, `friction`, `how` and `restore` share.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::message_finder::MessageHit;
use crate::index::SessionRow;

/// One result. The command line and the MCP server each lay it out in their own way.
pub struct Answer<'h> {
    /// The session that the answer comes from.
    pub row: &'h SessionRow,
    /// The turn's number as users see it, from 1.
    pub turn: Option<usize>,
    pub time: Option<Timestamp>,
    /// For a fix that worked, the offset in the session of the output that shows it.
    pub passed_at: Option<usize>,
    pub headline: String,
    /// The lines below the headline, each as a label and a text. The label may be empty.
    pub details: Vec<(&'static str, String)>,
    /// The answer's own fields in the `--json` output.
    pub json_fields: Map<String, Value>,
}

impl<'h> Answer<'h> {
    /// Creates an answer that points at a message. `json_fields` must be a JSON object.
    pub(super) fn new(source: &MessageHit<'h>, headline: String, json_fields: Value) -> Self {
        Self {
            row: source.row,
            turn: Some(source.position.turn + 1),
            time: Timestamp::from_second(source.time).ok(),
            passed_at: None,
            headline,
            details: Vec::new(),
            json_fields: match json_fields {
                Value::Object(fields) => fields,
                _ => Map::new(),
            },
        }
    }

    /// Adds a line of detail, unless its text is empty.
    pub(super) fn with_detail(mut self, label: &'static str, text: String) -> Self {
        if !text.is_empty() {
            self.details.push((label, text));
        }
        self
    }
}
