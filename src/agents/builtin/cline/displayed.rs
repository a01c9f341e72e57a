//! Reads the messages that a task displayed: `ui_messages.json`, which was `claude_messages.json`
//! until October 2024. They stand in when the model's copy or the task's history item is missing.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::api::{Event, IgnoreRule};
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{speaker, tool_calls};
use crate::model::{Role, ToolClass};

/// The names of the file, the current one first.
pub const DISPLAY_FILES: &[&str] = &["ui_messages.json", "claude_messages.json"];

const IGNORED_MESSAGES: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["reasoning"]),
    IgnoreRule::new(
        "interface state",
        &[
            "api_req_*",
            "auto_approval_max_req_reached",
            "checkpoint_*",
            "deleted_api_reqs",
            "diff_error",
            "error",
            "error_retry",
            "hook*",
            "info",
            "mcp_server_request_started",
            "mistake_limit_reached",
            "request_limit_reached",
            "resume_completed_task",
            "resume_task",
            "shell_integration_warning*",
            "task_progress",
            "user_feedback_diff",
        ],
    ),
];

/// One item of the list. Its kind is in `say` for a statement, and in `ask` for a question.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DisplayedMessage {
    ts: LenientTime,
    say: LenientString,
    ask: LenientString,
    text: LenientString,
    partial: Option<bool>,
}

impl DisplayedMessage {
    /// Returns what is known of a request to the model, including its tokens, if this reports one.
    pub fn request_details(&self) -> Option<Value> {
        let is_request = matches!(
            &*self.say,
            "api_req_started" | "api_req_finished" | "deleted_api_reqs"
        );
        is_request.then(|| self.text.parse().ok()).flatten()
    }

    /// Emits the message. A task's first message is its prompt, though it is marked like a reply.
    pub fn emit_events(self, is_first: bool, events: &mut Vec<Event>) {
        let (text, time) = (self.text.0, self.ts.0);
        let is_partial = self.partial == Some(true);
        match &*self.say.non_empty().unwrap_or(self.ask.0) {
            "text" if is_first => {
                events.extend(Event::prompt(None, speaker::typed_part(&text), time));
            }
            "task" | "user_feedback" => {
                events.extend(Event::prompt(None, speaker::typed_part(&text), time));
            }
            "text" | "completion_result" => events.extend(Event::reply(text, is_partial, time)),
            "followup" | "plan_mode_respond" => {
                // Later releases wrap a question in JSON, together with suggested answers.
                let wrapper: Value = text.parse().unwrap_or_default();
                let inner = wrapper["question"]
                    .as_str()
                    .or(wrapper["response"].as_str());
                events.extend(Event::text_message(
                    Role::Assistant,
                    inner.unwrap_or(&text),
                    time,
                ));
            }
            "command" => {
                let args = json!({"command": text.trim_end_matches("REQ_APP")});
                events.push(tool_calls::call_event("execute_command", None, args, time));
            }
            "command_output" | "inspect_site_result" | "mcp_server_response" => {
                events.extend(Event::text_message(Role::ToolOutput, text, time));
            }
            "tool" | "use_mcp_server" => events.push(displayed_call(text, time)),
            kind => events.push(Event::unused(kind, IGNORED_MESSAGES)),
        }
    }
}

/// Rebuilds a tool call from the JSON that describes it to the interface.
fn displayed_call(description: String, time: Option<Timestamp>) -> Event {
    let args = tool_calls::parse_arguments(description);
    let tool = args["tool"].as_str().unwrap_or("use_mcp_tool").to_owned();
    let class = match tool.as_str() {
        "editedExistingFile" | "appliedDiff" => ToolClass::Edit,
        "newFileCreated" => ToolClass::Write,
        "readFile" => ToolClass::Read,
        _ => ToolClass::Other,
    };
    Event::Message(tool_calls::call_message_with_class(
        class, &tool, None, args, time,
    ))
}
