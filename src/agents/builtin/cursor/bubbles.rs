//! Reconstructs turns from a chat of Cursor's editor. Cursor calls a chat a "composer", and a
//! message a "bubble".

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::folders;
use crate::agents::api::{Event, Reader};
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::agents::kit::{tool_calls, tool_result};
use crate::model::{FileChange, Message, SessionKind, ToolClass};

/// The `type` of a bubble that the user wrote.
const USER_BUBBLE: u64 = 1;

const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "inputTokens",
    output: "outputTokens",
    cache_read: None,
    cache_write: None,
    input_count: InputCount::ExcludesCache,
};

/// A row that was extracted from the editor's key-value table.
#[derive(Deserialize)]
struct ValueRow<T> {
    value: Option<T>,
}

/// One message of a chat: a prompt, or a piece of a reply with at most one tool call.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Bubble {
    bubble_id: Option<String>,
    #[serde(rename = "type")]
    kind: LenientCount,
    text: LenientString,
    raw_text: LenientString,
    created_at: LenientTime,
    timestamp: LenientTime,
    is_thought: Value,
    workspace_project_dir: LenientString,
    tool_former_data: Option<BubbleToolCall>,
    token_count: Value,
    model_info: Value,
}

/// A bubble's tool call, with its result once it has one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BubbleToolCall {
    name: LenientString,
    tool_call_id: Option<String>,
    status: LenientString,
    /// The arguments as the model wrote them.
    raw_args: LenientString,
    /// The arguments as Cursor converted them.
    params: LenientString,
    result: LenientString,
    error: LenientString,
    additional_data: Value,
}

/// Turns a chat's composer and bubbles into events.
#[derive(Default)]
pub struct CursorEditorReader {
    /// The last model that the chat or a bubble named. Token counts are charged to it.
    model: String,
    /// The ids of the bubbles that are still being written.
    generating_ids: Vec<Value>,
    /// Whether Cursor was still writing a reply when it saved the chat.
    is_generating: bool,
    /// The events of an unfinished bubble and of those after it. They are emitted only if another
    /// prompt follows, because otherwise the next snapshot would see the turn as rewritten.
    held_events: Option<Vec<Event>>,
}

impl Reader for CursorEditorReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        if row.table == "composerData" {
            let composer = row.columns::<ValueRow<Value>>()?.value;
            self.read_composer(&composer.unwrap_or_default(), events);
        } else if let Some(bubble) = row.columns::<ValueRow<Bubble>>()?.value {
            self.read_bubble(bubble, events);
        }
        Ok(())
    }
}

impl CursorEditorReader {
    /// Reads the row that describes the whole chat: its title, times, folder, parent and model.
    fn read_composer(&mut self, composer: &Value, events: &mut Vec<Event>) {
        events.push(Event::Title(tool_result::result_text(&composer["name"])));
        events.extend(LenientTime::parse_value(&composer["createdAt"]).map(Event::Started));
        events.extend(LenientTime::parse_value(&composer["lastUpdatedAt"]).map(Event::Updated));
        events.extend(folders::folder_in_header(composer).map(Event::Directory));
        let parent = composer["subagentInfo"]["parentComposerId"].as_str();
        events.extend(parent.map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())));
        self.model = tool_result::result_text(&composer["modelConfig"]["modelName"]);
        self.generating_ids = array_items(&composer["generatingBubbleIds"]).to_vec();
        self.is_generating = composer["status"] == "generating" || !self.generating_ids.is_empty();
    }

    fn read_bubble(&mut self, bubble: Bubble, events: &mut Vec<Event>) {
        let time = bubble.created_at.0.or(bubble.timestamp.0);
        let text = bubble.text.non_empty().unwrap_or(bubble.raw_text.0);
        events.extend(
            bubble
                .workspace_project_dir
                .non_empty()
                .map(Event::Directory),
        );
        if let Some(model) = bubble.model_info["modelName"].as_str() {
            model.clone_into(&mut self.model);
        }
        events.push(Event::Usage(
            self.model.clone(),
            USAGE_KEYS.read(&bubble.token_count),
        ));
        if bubble.kind.0 == USER_BUBBLE {
            events.extend(self.held_events.take().unwrap_or_default());
            events.extend(Event::prompt(bubble.bubble_id, &text, time));
            return;
        }
        let tool_call = bubble.tool_former_data.filter(|call| !call.name.is_empty());
        if self.is_unfinished(bubble.bubble_id, tool_call.as_ref()) {
            self.held_events.get_or_insert_default();
        }
        let events = self.held_events.as_mut().unwrap_or(events);
        if bubble.is_thought != true {
            events.extend(Event::reply(text, false, time));
        }
        if let Some(tool_call) = tool_call {
            read_tool_call(tool_call, time, events);
        }
    }

    /// Tells whether a bubble is still being written, or its tool is still running.
    fn is_unfinished(&self, bubble_id: Option<String>, tool_call: Option<&BubbleToolCall>) -> bool {
        let is_running =
            tool_call.is_some_and(|call| matches!(&*call.status, "loading" | "running"));
        self.generating_ids.contains(&bubble_id.into()) || (self.is_generating && is_running)
    }
}

/// Emits a tool call, and its output if it has one.
fn read_tool_call(tool: BubbleToolCall, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let call_id = tool.tool_call_id.as_deref();
    let raw_args = tool.raw_args.non_empty().filter(|args| args != "{}");
    let args = tool_calls::parse_arguments(raw_args.unwrap_or(tool.params.0));
    let mut call = tool_calls::call_message(&tool.name, call_id, args, time);
    if let Some(diff_lines) = tool.additional_data["precomputedDiff"]["lines"].as_array() {
        call.changes = Vec::from_iter(change_from_diff(&call, diff_lines));
    }
    events.push(Event::Message(call));
    if let Some(result) = tool.result.non_empty().or(tool.error.non_empty()) {
        // Like the arguments, a result is usually JSON in a string.
        let result = tool_calls::parse_arguments(result);
        let is_error = &*tool.status == "error";
        events.push(tool_result::output_event(call_id, &result, is_error, time));
    }
}

/// Rebuilds an edit from the diff that Cursor displayed. The newer edit tool keeps no argument but
/// the path.
fn change_from_diff(call: &Message, diff_lines: &[Value]) -> Option<FileChange> {
    let join_lines = |is_wanted: fn(&Value) -> bool| -> String {
        let lines = diff_lines.iter().filter(|line| is_wanted(line));
        let texts = lines.filter_map(|line| line["content"].as_str());
        texts.flat_map(|text| [text, "\n"]).collect()
    };
    (call.class == Some(ToolClass::Edit)).then(|| FileChange {
        path: call.text.clone(),
        old: Some(join_lines(|line| line["type"] != "added")),
        new: join_lines(|line| line["type"] == "added" || !line["modifiedLineNumber"].is_null()),
    })
}
