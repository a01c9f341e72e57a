//! Omnigent: one SQLite database, with the items of OpenAI's Responses API under numbers.

use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::agents::{Agent, Event, EvidenceGrade, Reader};
use crate::model::{Message, Role, SessionKind, ToolClass};

pub const AGENT: Agent = Agent {
    home: &["$OMNIGENT_DATA_DIR", "~/.omnigent"],
    stores: &["$DEJA_OMNIGENT_DB", "$DEJA_OMNIGENT_ROOT", "<home>/chat.db"],
    resume_template: &["omnigent", "run", "--resume", "{id}"],
    ..Agent::new(
        "omnigent",
        "Omnigent",
        &OMNIGENT,
        EvidenceGrade::Source,
        "0.19.1",
    )
};

const CONVERSATIONS: &str =
    "SELECT lower(hex(id)), 1000 * next_position, updated_at, title FROM conversations";
const CONVERSATION: &str = "
    SELECT title, workspace, git_branch,
        nullif(lower(hex(parent_conversation_id)), '') AS parent
    FROM conversations LEFT JOIN omnigent_conversation_metadata USING (workspace_id, id)
    WHERE id = unhex(?1)";
const ITEMS: &str = "
    SELECT lower(hex(item.id)) AS id, item.created_at, type, data
    FROM conversations c JOIN conversation_items item
    ON item.workspace_id = c.workspace_id AND conversation_id = c.id
    WHERE c.id = unhex(?1) ORDER BY position";

const MESSAGE: u32 = 1;
const CALL: u32 = 2;
const OUTPUT: u32 = 3;
const COMPACTION: u32 = 6;
const TERMINAL: u32 = 11;

const OMNIGENT: DatabaseFormat = DatabaseFormat {
    file_name: "chat.db",
    sessions_query: CONVERSATIONS,
    extract_rows: |rows, id| {
        rows.add_rows("conversations", CONVERSATION, id)?;
        rows.add_rows("conversation_items", ITEMS, id)
    },
    reader: |_| Box::new(Items),
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    title: Option<String>,
    workspace: Option<String>,
    git_branch: Option<String>,
    parent: Option<String>,
    id: Option<String>,
    created_at: LenientTime,
    #[serde(rename = "type")]
    kind: u32,
    data: Value,
}

struct Items;

impl Reader for Items {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: Columns = serde_json::from_str::<RowRecord>(record)?.columns()?;
        let (data, time) = (&row.data, row.created_at.0);
        let text = |field| data[field].as_str().unwrap_or_default();
        match row.kind {
            MESSAGE if data["is_meta"] != true => {
                ChatMessage::deserialize(data)?.emit_events(
                    row.id,
                    time,
                    chat::without_reminders,
                    events,
                );
            }
            CALL => events.push(chat::ToolCall::deserialize(data)?.into_event(time)),
            OUTPUT => {
                let output = tool_calls::output_message(
                    Some(text("call_id")),
                    text("output").into(),
                    false,
                    time,
                );
                events.push(Event::Message(output));
            }
            COMPACTION => events.extend(Event::text_message(Role::Summary, text("summary"), time)),
            TERMINAL if text("kind") == "input" => {
                events.push(Event::TurnStarted(row.id));
                events.extend(Event::text_message(
                    Role::User,
                    format!("!{}", text("input")),
                    time,
                ));
            }
            TERMINAL => events.push(Event::Message(Message {
                class: Some(ToolClass::Command),
                ..Message::new(
                    Role::ToolOutput,
                    [text("stdout"), text("stderr")].concat(),
                    time,
                )
            })),
            _ => {}
        }
        events.extend(row.title.map(Event::Title));
        events.extend(row.workspace.map(Event::Directory));
        events.extend(row.git_branch.map(Event::Branch));
        events.extend(
            row.parent
                .map(|id| Event::Parent(SessionKind::Subagent, id)),
        );
        Ok(())
    }
}
