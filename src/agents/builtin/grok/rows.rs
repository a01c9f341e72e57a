//! The community's Grok CLI: the AI SDK's messages as rows of `grok.db`.

use serde::Deserialize;

use crate::agents::kit::blocks::ContentBlock;
use crate::agents::kit::content::Content;
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::{Event, Reader};

pub const DATABASE: DatabaseFormat = DatabaseFormat {
    file_name: "grok.db",
    sessions_query: "
        SELECT s.id, 1000 * count(*), max(m.seq), s.updated_at, s.title
        FROM sessions s JOIN messages m ON m.session_id = s.id GROUP BY s.id",
    extract_rows: |rows, id| {
        rows.add_rows("sessions", "SELECT * FROM sessions WHERE id = ?1", id)?;
        let messages = "SELECT * FROM messages WHERE session_id = ?1 ORDER BY seq";
        rows.add_rows("messages", messages, id)
    },
    reader: |_| Box::new(Messages),
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    title: LenientString,
    cwd_at_start: LenientString,
    role: LenientString,
    created_at: LenientTime,
    message_json: ModelMessage,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModelMessage {
    content: Content<ContentBlock>,
}

struct Messages;

impl Reader for Messages {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: Columns = serde_json::from_str::<RowRecord>(record)?.columns()?;
        let (content, time) = (row.message_json.content, row.created_at.0);
        match &*row.role {
            "" => events.extend([
                Event::Title(row.title.0),
                Event::Directory(row.cwd_at_start.0),
            ]),
            "user" | "tool" => {
                let typed = content.emit_tool_results(time, events);
                events.extend(Event::prompt(None, &typed, time));
            }
            "assistant" => events.extend(content.into_reply_events(time)),
            _ => {}
        }
        Ok(())
    }
}
