//! Reads Omnigent. One SQLite database holds all conversations as items of OpenAI's Responses API,
//! with a number for each item's type.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Agent, Event, EvidenceGrade, Reader};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::database::DatabaseFormat;
use crate::agents::kit::function_call::ToolCall;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, speaker, tool_calls};
use crate::model::{Message, Role, SessionKind, ToolClass};

pub const AGENT: Agent = Agent {
    home: &["$OMNIGENT_DATA_DIR", "~/.omnigent"],
    stores: &["$DEJA_OMNIGENT_DB", "$DEJA_OMNIGENT_ROOT", "<home>/chat.db"],
    history_folders: &[],
    resume_template: &["omnigent", "run", "--resume", "{id}"],
    ..Agent::new(
        "omnigent",
        "Omnigent",
        &OMNIGENT_FORMAT.with_version(2),
        EvidenceGrade::Source,
        "0.19.1",
    )
};

/// Lists the conversations, with a size that is estimated at 1000 bytes for each item.
const SESSIONS_QUERY: &str =
    "SELECT lower(hex(id)), 1000 * next_position, updated_at, title FROM conversations";
const CONVERSATION_QUERY: &str = "
    SELECT title, workspace, git_branch,
        nullif(lower(hex(parent_conversation_id)), '') AS parent
    FROM conversations LEFT JOIN omnigent_conversation_metadata USING (workspace_id, id)
    WHERE id = unhex(?1)";
const ITEMS_QUERY: &str = "
    SELECT lower(hex(item.id)) AS id, item.created_at, type, data
    FROM conversations c JOIN conversation_items item
    ON item.workspace_id = c.workspace_id AND conversation_id = c.id
    WHERE c.id = unhex(?1) ORDER BY position";

// The values of an item's `type` column.
const ITEM_MESSAGE: u32 = 1;
const ITEM_TOOL_CALL: u32 = 2;
const ITEM_TOOL_OUTPUT: u32 = 3;
const ITEM_REASONING: u32 = 4;
const ITEM_ERROR: u32 = 5;
const ITEM_COMPACTION: u32 = 6;
const ITEM_RESOURCE_EVENT: u32 = 8;
const ITEM_ROUTING_DECISION: u32 = 9;
const ITEM_SLASH_COMMAND: u32 = 10;
/// A command that the user ran, or its output.
const ITEM_TERMINAL: u32 = 11;

const OMNIGENT_FORMAT: DatabaseFormat = DatabaseFormat {
    file_name: "chat.db",
    sessions_query: SESSIONS_QUERY,
    extract_rows: |rows, id| {
        rows.add_rows("conversations", CONVERSATION_QUERY, id)?;
        rows.add_rows("conversation_items", ITEMS_QUERY, id)
    },
    reader: |_| Box::new(OmnigentReader),
};

/// A row of [`CONVERSATION_QUERY`], which has the first four fields, or of [`ITEMS_QUERY`].
#[derive(Default, Deserialize)]
#[serde(default)]
struct ConversationOrItemRow {
    title: Option<String>,
    workspace: Option<String>,
    git_branch: Option<String>,
    parent: Option<String>,
    id: Option<String>,
    created_at: LenientTime,
    #[serde(rename = "type")]
    kind: Option<u32>,
    data: Value,
}

/// Turns a conversation's rows into events.
struct OmnigentReader;

impl Reader for OmnigentReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: ConversationOrItemRow = serde_json::from_str::<RowRecord>(record)?.columns()?;
        if let Some(kind) = row.kind {
            read_item(kind, row.id, &row.data, row.created_at.0, events)?;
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

fn read_item(
    kind: u32,
    id: Option<String>,
    data: &Value,
    time: Option<Timestamp>,
    events: &mut Vec<Event>,
) -> serde_json::Result<()> {
    let text = |field| data[field].as_str().unwrap_or_default();
    match kind {
        ITEM_MESSAGE if data["is_meta"] == true => events.push(speaker::CLIENT_TEXT),
        ITEM_MESSAGE => {
            ChatMessage::deserialize(data)?.emit_events(id, time, speaker::typed_part, events);
        }
        ITEM_TOOL_CALL => events.push(ToolCall::deserialize(data)?.into_event(time)),
        ITEM_TOOL_OUTPUT => {
            let call_id = Some(text("call_id"));
            let output = tool_calls::output_message(call_id, text("output").into(), false, time);
            events.push(Event::Message(output));
        }
        ITEM_COMPACTION => events.extend(Event::text_message(Role::Summary, text("summary"), time)),
        ITEM_TERMINAL if text("kind") == "input" => {
            let command = format!("!{}", text("input"));
            events.push(Event::TurnStarted(id));
            events.extend(Event::text_message(Role::User, command, time));
        }
        ITEM_TERMINAL => {
            let output = [text("stdout"), text("stderr")].concat();
            events.push(Event::Message(Message {
                class: Some(ToolClass::Command),
                ..Message::new(Role::ToolOutput, output, time)
            }));
        }
        ITEM_SLASH_COMMAND if text("kind") == "command" => events.push(Event::Ignored("settings")),
        ITEM_SLASH_COMMAND => {
            let command = markup::slash_command(text("name"), Some(text("arguments")));
            events.extend(Event::prompt(id, &command, time));
        }
        ITEM_REASONING => events.push(Event::Ignored("thinking")),
        ITEM_ERROR | ITEM_RESOURCE_EVENT | ITEM_ROUTING_DECISION => {
            events.push(Event::Ignored("progress of a turn"))
        }
        _ => events.push(Event::unknown(format!("item/{kind}"))),
    }
    Ok(())
}
