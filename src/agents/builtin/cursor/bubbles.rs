//! Reconstructs turns from a chat of Cursor's editor.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::folders;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::sqlite::RowRecord;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Event, Reader};
use crate::model::{FileChange, Message, SessionKind, TokenUsage, ToolClass};

const USER: u64 = 1;

#[derive(Deserialize)]
struct Pair<T> {
    value: Option<T>,
}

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
    tool_former_data: Option<Tool>,
    token_count: Value,
    model_info: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tool {
    name: LenientString,
    tool_call_id: Option<String>,
    status: LenientString,
    /// As the model wrote them, where `params` is what Cursor made of them.
    raw_args: LenientString,
    params: LenientString,
    result: LenientString,
    error: LenientString,
    additional_data: Value,
}

#[derive(Default)]
pub struct Bubbles {
    model: String,
    /// The bubbles that are still being written.
    generating: Vec<Value>,
    is_generating: bool,
    /// What follows something unfinished waits for it, or the turn would seem to be rewritten.
    held: Option<Vec<Event>>,
}

impl Bubbles {
    fn composer(&mut self, composer: &Value, events: &mut Vec<Event>) {
        events.push(Event::Title(tool_result::result_text(&composer["name"])));
        events.extend(LenientTime::parse_value(&composer["createdAt"]).map(Event::Started));
        events.extend(LenientTime::parse_value(&composer["lastUpdatedAt"]).map(Event::Updated));
        events.extend(folders::in_header(composer).map(Event::Directory));
        let parent = composer["subagentInfo"]["parentComposerId"].as_str();
        events.extend(parent.map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())));
        self.model = tool_result::result_text(&composer["modelConfig"]["modelName"]);
        let generating = composer["generatingBubbleIds"].as_array();
        self.generating = generating.cloned().unwrap_or_default();
        self.is_generating = composer["status"] == "generating" || !self.generating.is_empty();
    }

    fn bubble(&mut self, bubble: Bubble, events: &mut Vec<Event>) {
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
        let count = |name: &str| bubble.token_count[name].as_u64().unwrap_or(0);
        let tokens = TokenUsage {
            input: count("inputTokens"),
            output: count("outputTokens"),
            ..TokenUsage::default()
        };
        events.push(Event::Usage(self.model.clone(), tokens));
        if bubble.kind.0 == USER {
            events.extend(self.held.take().unwrap_or_default());
            return events.extend(Event::prompt(bubble.bubble_id, &text, time));
        }
        let tool = bubble.tool_former_data.filter(|tool| !tool.name.is_empty());
        let is_running = |tool: &Tool| matches!(&*tool.status, "loading" | "running");
        let is_open = self.generating.contains(&bubble.bubble_id.into())
            || self.is_generating && tool.as_ref().is_some_and(is_running);
        if is_open {
            self.held.get_or_insert_default();
        }
        let events = self.held.as_mut().unwrap_or(events);
        if bubble.is_thought != true {
            events.extend(Event::reply(text, false, time));
        }
        if let Some(tool) = tool {
            used(tool, time, events);
        }
    }
}

fn used(tool: Tool, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let id = tool.tool_call_id.as_deref();
    let written = tool
        .raw_args
        .non_empty()
        .filter(|arguments| arguments != "{}");
    let arguments = tool_calls::parse_arguments(written.unwrap_or(tool.params.0));
    let mut call = tool_calls::call_message(&tool.name, id, arguments, time);
    if let Some(lines) = tool.additional_data["precomputedDiff"]["lines"].as_array() {
        call.changes = Vec::from_iter(change(&call, lines));
    }
    events.push(Event::Message(call));
    let failed = &*tool.status == "error";
    if let Some(result) = tool.result.non_empty().or(tool.error.non_empty()) {
        events.push(tool_result::output_event(
            id,
            &tool_calls::parse_arguments(result),
            failed,
            time,
        ));
    }
}

/// The newer edit tool keeps no arguments but the path, only the diff that was shown.
fn change(call: &Message, lines: &[Value]) -> Option<FileChange> {
    let side = |is_on_it: fn(&Value) -> bool| -> String {
        let texts = lines.iter().filter(|line| is_on_it(line));
        let texts = texts.filter_map(|line| line["content"].as_str());
        texts.flat_map(|text| [text, "\n"]).collect()
    };
    (call.class == Some(ToolClass::Edit)).then(|| FileChange {
        path: call.text.clone(),
        old: Some(side(|line| line["type"] != "added")),
        new: side(|line| line["type"] == "added" || !line["modifiedLineNumber"].is_null()),
    })
}

impl Reader for Bubbles {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let row: RowRecord = serde_json::from_str(record)?;
        if row.table == "composerData" {
            let composer = row.columns::<Pair<Value>>()?.value;
            self.composer(&composer.unwrap_or_default(), events);
        } else if let Some(bubble) = row.columns::<Pair<Bubble>>()?.value {
            self.bubble(bubble, events);
        }
        Ok(())
    }
}
