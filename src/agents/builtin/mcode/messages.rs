//! Reconstructs turns from a MiniMax Code session's row and messages.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::builtin::pi;
use crate::agents::kit::content::Content;
use crate::agents::kit::markup;
use crate::agents::kit::time::LenientTime;
use crate::agents::{Event, Reader};
use crate::model::{Role, SessionKind};

const INJECTED: &[&str] = &[
    "system-reminder",
    "agent-context",
    "media-output-reminder",
    "async-audit",
];

#[derive(Deserialize)]
struct Record<'a> {
    row: Option<Value>,
    message_id: Option<String>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

/// What MiniMax Code adds to pi's message, or reads otherwise.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Own {
    role: String,
    timestamp: LenientTime,
    content: Content<Block>,
    summary: String,
    /// Marks a summary in the older form, which has the user's role.
    archon_compaction: Option<IgnoredAny>,
    canonical_text_range: Option<Range>,
}

#[derive(Deserialize)]
struct Block {
    text: Option<String>,
}

/// Where the typed words are among the injected ones, in UTF-16 units.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Range {
    start_offset: usize,
    end_offset: usize,
}

#[derive(Default)]
pub struct Messages {
    parent: Option<String>,
    is_task: bool,
    /// A fork copies its parent's messages with their times, so those are older than this.
    created: Option<Timestamp>,
}

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record.trim_start_matches('\u{feff}'))?;
        let Some(raw) = record.message else {
            record.row.inspect(|row| self.describe(row, events));
            return Ok(());
        };
        let message: Own = serde_json::from_str(raw.get())?;
        let time = message.timestamp.0;
        match &*message.role {
            "compactionSummary" => {
                events.extend(Event::text_message(Role::Summary, message.summary, time))
            }
            "user" if message.archon_compaction.is_some() => {
                events.extend(Event::text_message(Role::Summary, message.text(), time));
            }
            "user" => {
                if let Some(typed) = message.typed() {
                    events.push(Event::TurnStarted(record.message_id));
                    events.extend(Event::text_message(Role::User, typed, time));
                }
            }
            "custom" => {}
            _ => pi::message(
                serde_json::from_str(raw.get())?,
                &record.message_id,
                time,
                events,
            ),
        }
        if let Some(parent) = &self.parent
            && time.is_some_and(|time| Some(time) < self.created)
        {
            events
                .extend((!self.is_task).then(|| Event::Parent(SessionKind::Fork, parent.clone())));
            events.push(Event::TurnsInherited);
        }
        Ok(())
    }
}

impl Messages {
    fn describe(&mut self, row: &Value, events: &mut Vec<Event>) {
        // Older databases have only the column `record_json`.
        let text = |column: &str, field: &str| {
            let both = [&row[column], &row["record_json"][field]].map(Value::as_str);
            let found = both.into_iter().flatten().find(|text| !text.is_empty());
            found.map(str::to_owned)
        };
        let project = text("project_workspace_dir", "projectWorkspaceDir");
        let directory = project.or_else(|| text("workspace_dir", "workspaceDir"));
        events.extend(directory.map(Event::Directory));
        events.extend(text("title", "title").map(Event::Title));
        self.parent = text("parent_session_id", "parentSessionId");
        self.created = LenientTime::parse_value(&row["created_at_ms"]);
        self.is_task = row["session_kind"] == "task";
        let kind = match row["session_kind"] == "peek" {
            true => Some(SessionKind::Fork),
            false => self.is_task.then_some(SessionKind::Subagent),
        };
        events.extend(
            kind.zip(self.parent.clone())
                .map(|(kind, id)| Event::Parent(kind, id)),
        );
    }
}

impl Own {
    fn text(&self) -> String {
        match &self.content {
            Content::Text(text) => text.clone(),
            Content::Blocks(blocks) => {
                Vec::from_iter(blocks.iter().filter_map(|block| block.text.as_deref())).join("\n")
            }
        }
    }

    /// `None` for a reminder that has only the user's role.
    fn typed(&self) -> Option<String> {
        let text = self.text();
        let marked = self.canonical_text_range.as_ref().and_then(|range| {
            let units = Vec::from_iter(text.encode_utf16());
            units
                .get(range.start_offset..range.end_offset)
                .map(String::from_utf16_lossy)
        });
        let rest = markup::trim_elements(&text, INJECTED);
        marked.or_else(|| (!rest.is_empty() || text.is_empty()).then(|| rest.to_owned()))
    }
}
