//! Reads the community's Grok CLI, which stores the AI SDK's messages as rows of `grok.db`.

use serde::Deserialize;

use crate::agents::api::{Event, Reader};
use crate::agents::kit::blocks::ContentBlock;
use crate::agents::kit::content::Content;
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::speaker;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;

pub const GROK_CLI_FORMAT: DatabaseFormat = DatabaseFormat {
    file_name: "grok.db",
    // A session's size is estimated at 1000 bytes for each message.
    sessions_query: "
        SELECT s.id, 1000 * count(*), max(m.seq), s.updated_at, s.title
        FROM sessions s JOIN messages m ON m.session_id = s.id GROUP BY s.id",
    extract_rows: |rows, id| {
        rows.add_rows("sessions", "SELECT * FROM sessions WHERE id = ?1", id)?;
        let messages = "SELECT * FROM messages WHERE session_id = ?1 ORDER BY seq";
        rows.add_rows("messages", messages, id)
    },
    reader: |_| Box::new(GrokCliReader),
};

/// A row of `messages` if it has a role, and otherwise the session's row of `sessions`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionOrMessageRow {
    title: LenientString,
    cwd_at_start: LenientString,
    role: LenientString,
    created_at: LenientTime,
    message_json: AiSdkMessage,
}

/// A message as the AI SDK sends it to the model.
#[derive(Default, Deserialize)]
#[serde(default)]
struct AiSdkMessage {
    content: Content<ContentBlock>,
}

/// Turns a session's rows into events.
struct GrokCliReader;

impl Reader for GrokCliReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: SessionOrMessageRow = serde_json::from_str::<RowRecord>(record)?.columns()?;
        let (content, time) = (row.message_json.content, row.created_at.0);
        match &*row.role {
            "" => {
                events.push(Event::Title(row.title.0));
                events.push(Event::Directory(row.cwd_at_start.0));
            }
            "user" | "tool" => {
                let prompt = content.emit_tool_results(time, events);
                match speaker::typed_part(&prompt) {
                    "" if !prompt.is_empty() => {
                        events.push(Event::Ignored("text written by the client"));
                    }
                    typed => events.extend(Event::prompt(None, typed, time)),
                }
            }
            "assistant" => events.extend(content.into_reply_events(time)),
            "system" => events.push(Event::Ignored("system prompt")),
            role => events.push(Event::unknown(format!("role/{role}"))),
        }
        Ok(())
    }
}
