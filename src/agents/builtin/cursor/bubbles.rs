//! Reconstructs turns from a chat of Cursor's editor. Cursor calls a chat a "composer", and a
//! message a "bubble".

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{folders, prompts};
use crate::agents::api::{Event, Reader};
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{InputCount, UsageKeys};
use crate::agents::kit::{tool_calls, tool_result};
use crate::model::{FileChange, Message, SessionKind, ToolClass};

/// The label of the extracted row that describes a whole chat.
pub const COMPOSER_TABLE: &str = "composerData";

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
    /// A tab of the old chat panel has the id here.
    id: LenientString,
    #[serde(rename = "type")]
    kind: LenientString,
    text: LenientString,
    raw_text: LenientString,
    /// These hold a prompt as the prompt box had it. Early releases kept no other copy.
    rich_text: LenientString,
    init_text: LenientString,
    delegate: Value,
    created_at: LenientTime,
    timestamp: LenientTime,
    is_thought: Value,
    workspace_project_dir: LenientString,
    tool_former_data: Option<BubbleToolCall>,
    token_count: Value,
    model_info: Value,
}

impl Bubble {
    fn time(&self) -> Option<Timestamp> {
        self.created_at.0.or(self.timestamp.0)
    }

    fn prompt_text(&self) -> String {
        let delegated = self.delegate["a"].as_str().unwrap_or_default();
        let first_text = |texts: &[&str]| {
            let text = texts.iter().find(|text| !text.is_empty());
            text.map(|&text| text.to_owned())
        };
        if let Some(text) = first_text(&[&self.text, &self.raw_text, delegated]) {
            return text;
        }
        let state = first_text(&[&self.rich_text, &self.init_text]).unwrap_or_default();
        match state.parse::<Value>() {
            Ok(document) if document["root"].is_object() => {
                let mut text = String::new();
                append_editor_text(&document["root"], &mut text);
                text
            }
            _ => state,
        }
    }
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
}

impl Reader for CursorEditorReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        if row.table == COMPOSER_TABLE {
            let composer = row.columns::<ValueRow<Value>>()?.value;
            self.read_composer(&composer.unwrap_or_default(), events);
        } else if let Some(bubble) = row.columns::<ValueRow<Bubble>>()?.value {
            self.read_bubble(bubble, events);
        } else {
            events.push(Event::Ignored("deleted by the client"));
        }
        Ok(())
    }
}

impl CursorEditorReader {
    /// Reads the row that describes the whole chat: its title, times, folder, parent and model.
    fn read_composer(&mut self, composer: &Value, events: &mut Vec<Event>) {
        let title = composer["name"].as_str().or(composer["chatTitle"].as_str());
        events.push(Event::Title(title.unwrap_or_default().to_owned()));
        // A tab of the old chat panel has no other time.
        if let Some(time) = LenientTime::parse_value(&composer["lastSendTime"]) {
            events.extend([Event::Started(time), Event::Updated(time)]);
        }
        events.extend(LenientTime::parse_value(&composer["createdAt"]).map(Event::Started));
        events.extend(LenientTime::parse_value(&composer["lastUpdatedAt"]).map(Event::Updated));
        events.extend(folders::folder_in_header(composer).map(Event::Directory));
        let parent = composer["subagentInfo"]["parentComposerId"].as_str();
        events.extend(parent.map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())));
        self.model = tool_result::result_text(&composer["modelConfig"]["modelName"]);
        self.generating_ids = array_items(&composer["generatingBubbleIds"]).to_vec();
        self.is_generating = composer["status"] == "generating" || !self.generating_ids.is_empty();
    }

    fn read_bubble(&mut self, mut bubble: Bubble, events: &mut Vec<Event>) {
        let directory = std::mem::take(&mut bubble.workspace_project_dir);
        events.extend(directory.non_empty().map(Event::Directory));
        if let Some(model) = bubble.model_info["modelName"].as_str() {
            model.clone_into(&mut self.model);
        }
        events.push(Event::Usage(
            self.model.clone(),
            USAGE_KEYS.read(&bubble.token_count),
        ));
        // Composers number the types, and the tabs of the old chat panel name them.
        match &*bubble.kind {
            "1" | "user" => {
                let (text, time) = (bubble.prompt_text(), bubble.time());
                let key = bubble.bubble_id.or(bubble.id.non_empty());
                prompts::emit_prompt(key, &text, time, events);
            }
            "2" | "ai" => self.read_reply(bubble, events),
            kind => events.push(Event::unknown(format!("bubble/{kind}"))),
        }
    }

    /// Emits a piece of a reply. One that is unfinished is emitted too, because Cursor leaves a
    /// chat in that state for good if it is closed in the middle of a reply.
    fn read_reply(&self, bubble: Bubble, events: &mut Vec<Event>) {
        let time = bubble.time();
        let tool_call = bubble.tool_former_data.filter(|call| !call.name.is_empty());
        if bubble.is_thought == true {
            events.push(Event::Ignored("thinking"));
        } else {
            let is_partial =
                tool_call.is_none() && self.generating_ids.contains(&bubble.bubble_id.into());
            let text = bubble.text.non_empty().unwrap_or(bubble.raw_text.0);
            events.extend(Event::reply(text, is_partial, time));
        }
        if let Some(mut tool_call) = tool_call {
            // The output so far is left out, so that the final one only extends the turn.
            if self.is_generating && matches!(&*tool_call.status, "loading" | "running") {
                tool_call.result = LenientString::default();
            }
            read_tool_call(tool_call, time, events);
        }
    }
}

/// Collects the text in a document of Lexical, the editor of the prompt box.
fn append_editor_text(node: &Value, out: &mut String) {
    if node["type"] == "linebreak" || (node["type"] == "paragraph" && !out.is_empty()) {
        out.push('\n');
    }
    *out += node["text"].as_str().unwrap_or_default();
    for child in array_items(&node["children"]) {
        append_editor_text(child, out);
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
