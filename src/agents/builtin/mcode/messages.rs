//! Reconstructs turns from a MiniMax Code session's database row and its messages.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::api::{Event, Reader};
use crate::agents::builtin::pi;
use crate::agents::kit::content::{Content, TextBlock};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, speaker};
use crate::model::{Role, SessionKind};

/// The elements that MiniMax Code adds around what the user typed.
const INJECTED_TAGS: &[&str] = &[
    "system-reminder",
    "agent-context",
    "media-output-reminder",
    "async-audit",
];

/// One line of the extract: the session's row, or a message with its id.
#[derive(Deserialize)]
struct RowOrMessage<'a> {
    row: Option<Value>,
    message_id: Option<String>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

/// The fields of a message that MiniMax Code adds to pi's format, or uses differently.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MiniMaxMessage {
    role: String,
    timestamp: LenientTime,
    content: Content<TextBlock>,
    summary: String,
    /// Marks a summary in the older form, which has the user's role.
    archon_compaction: Option<IgnoredAny>,
    /// Where the typed text is among the injected text.
    canonical_text_range: Option<Utf16Range>,
}

/// A range of a text, counted in UTF-16 code units.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Utf16Range {
    start_offset: usize,
    end_offset: usize,
}

/// Reads prompts and summaries itself, and leaves the other messages to pi's reader.
#[derive(Default)]
pub struct MiniMaxCodeReader {
    parent_id: Option<String>,
    is_subagent: bool,
    /// When the session was created. A fork copies its parent's messages with their times, so the
    /// copies are older than this.
    created: Option<Timestamp>,
}

impl Reader for MiniMaxCodeReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: RowOrMessage = serde_json::from_str(record.trim_start_matches('\u{feff}'))?;
        if let Some(message) = record.message {
            self.read_message(record.message_id, message.get(), events)?;
        } else if let Some(row) = record.row {
            self.read_session_row(&row, events);
        } else {
            events.push(Event::unknown(""));
        }
        Ok(())
    }
}

impl MiniMaxCodeReader {
    fn read_session_row(&mut self, row: &Value, events: &mut Vec<Event>) {
        // Older databases have all of these values only as fields of the column `record_json`.
        let column_or_field = |column: &str, field: &str| {
            let candidates = [&row[column], &row["record_json"][field]].map(Value::as_str);
            let text = candidates
                .into_iter()
                .flatten()
                .find(|text| !text.is_empty());
            text.map(str::to_owned)
        };
        let directory = column_or_field("project_workspace_dir", "projectWorkspaceDir")
            .or_else(|| column_or_field("workspace_dir", "workspaceDir"));
        events.extend(directory.map(Event::Directory));
        events.extend(column_or_field("title", "title").map(Event::Title));
        self.parent_id = column_or_field("parent_session_id", "parentSessionId");
        self.created = LenientTime::parse_value(&row["created_at_ms"]);
        self.is_subagent = row["session_kind"] == "task";
        let kind = match row["session_kind"].as_str() {
            Some("peek") => SessionKind::Fork,
            Some("task") => SessionKind::Subagent,
            _ => return,
        };
        events.extend(self.parent_id.clone().map(|id| Event::Parent(kind, id)));
    }

    fn read_message(
        &self,
        id: Option<String>,
        json: &str,
        events: &mut Vec<Event>,
    ) -> serde_json::Result<()> {
        let message: MiniMaxMessage = serde_json::from_str(json)?;
        let time = message.timestamp.0;
        match &*message.role {
            "compactionSummary" => {
                events.extend(Event::text_message(Role::Summary, message.summary, time));
            }
            "user" if message.archon_compaction.is_some() => {
                let summary = message.content.into_text();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            "user" => {
                events.extend(message.content.unused_blocks());
                if let Some(prompt) = message.into_typed_text() {
                    events.push(Event::TurnStarted(id));
                    events.extend(Event::text_message(Role::User, prompt, time));
                } else {
                    events.push(speaker::CLIENT_TEXT);
                }
            }
            "custom" => events.push(speaker::CLIENT_TEXT),
            _ => pi::read_message(serde_json::from_str(json)?, &id, time, events),
        }
        self.mark_if_inherited(time, events);
        Ok(())
    }

    /// Flags the turns so far as copies of the parent's if this message predates the session.
    fn mark_if_inherited(&self, time: Option<Timestamp>, events: &mut Vec<Event>) {
        if let Some(parent_id) = &self.parent_id
            && let (Some(time), Some(created)) = (time, self.created)
            && time < created
        {
            if !self.is_subagent {
                events.push(Event::Parent(SessionKind::Fork, parent_id.clone()));
            }
            events.push(Event::TurnsInherited);
        }
    }
}

impl MiniMaxMessage {
    /// Returns what the user typed, or `None` if the message holds only injected text.
    fn into_typed_text(self) -> Option<String> {
        let text = self.content.into_text();
        if let Some(range) = self.canonical_text_range {
            let units = Vec::from_iter(text.encode_utf16());
            if let Some(typed) = units.get(range.start_offset..range.end_offset) {
                return Some(String::from_utf16_lossy(typed));
            }
        }
        let typed = speaker::typed_text(markup::trim_elements(&text, INJECTED_TAGS));
        let is_all_injected = typed.is_empty() && !text.is_empty();
        (!is_all_injected).then_some(typed)
    }
}
