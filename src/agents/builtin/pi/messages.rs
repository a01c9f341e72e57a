//! Turns one of pi's messages into events. MiniMax Code stores messages of the same shape.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{Event, IgnoreRule};
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::{markup, speaker, tool_calls};
use crate::model::{Message, Role, TokenUsage};

/// The roles and the blocks of content that hold no conversation.
const IGNORED_PARTS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "text that the client wrote",
        &[
            "message/custom",
            "message/hookMessage",
            "message/developer",
            "message/system",
        ],
    ),
    IgnoreRule::new("attachments", &["message/fileMention", "content/image"]),
    IgnoreRule::new(
        "thinking",
        &["content/thinking", "content/redactedThinking"],
    ),
];

/// A message of any role. Each role fills only some of the fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentMessage {
    role: String,
    content: Content<PiBlock>,
    model: Option<String>,
    usage: Option<PiUsage>,
    stop_reason: Option<String>,
    tool_call_id: Option<String>,
    is_error: Option<bool>,
    /// The shell command that the user ran directly, in a message of the role `bashExecution`.
    command: String,
    /// The Python that the user ran directly, in a message of the role `pythonExecution`.
    code: LenientString,
    output: String,
    exit_code: Option<i64>,
    summary: LenientString,
    /// Oh My Pi wrote this message in the user's role, to make the model continue.
    synthetic: Option<bool>,
    /// Says where OpenClaw got a message in the user's role from.
    provenance: Value,
}

/// A block of a message's content: text, or a tool call with its id, name and arguments.
#[derive(Default, Deserialize)]
#[serde(default)]
struct PiBlock {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    id: Option<String>,
    name: String,
    arguments: Value,
}

/// The token counts of one response.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PiUsage {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
}

impl PiUsage {
    pub fn tokens(&self) -> TokenUsage {
        TokenUsage {
            input: self.input,
            output: self.output,
            cache_read: self.cache_read,
            cache_write: self.cache_write,
        }
    }
}

/// Emits the events of a message. `turn_key` identifies the turn, if the message starts one.
pub fn read_message(
    message: AgentMessage,
    turn_key: &Option<String>,
    time: Option<Timestamp>,
    events: &mut Vec<Event>,
) {
    let (text, blocks) = split_content(message.content);
    for block in blocks
        .iter()
        .filter(|block| block.text.is_none() && block.kind != "toolCall")
    {
        events.push(Event::unused(
            &format!("content/{}", block.kind),
            IGNORED_PARTS,
        ));
    }
    match message.role.as_str() {
        "user" if message.synthetic == Some(true) => events.push(speaker::CLIENT_TEXT),
        // A heartbeat or a scheduled job starts a turn of its own, which has no prompt.
        "user" if message.provenance["kind"] == "internal_system" => {
            events.push(Event::TurnStarted(turn_key.clone()));
            events.push(speaker::CLIENT_TEXT);
        }
        "user" => {
            let typed = typed_text(&text);
            if typed.trim().is_empty() && !text.trim().is_empty() {
                events.push(speaker::CLIENT_TEXT);
            } else {
                events.push(Event::TurnStarted(turn_key.clone()));
                events.extend(Event::text_message(Role::User, typed, time));
            }
        }
        "assistant" => {
            if !text.trim().is_empty() {
                events.push(Event::Message(Message {
                    is_partial: matches!(message.stop_reason.as_deref(), Some("aborted" | "error")),
                    ..Message::new(Role::Assistant, text, time)
                }));
            }
            for block in blocks.into_iter().filter(|block| block.kind == "toolCall") {
                let id = block.id.as_deref();
                let call = tool_calls::call_message(&block.name, id, block.arguments, time);
                events.push(Event::Message(call));
            }
            let tokens = message.usage.unwrap_or_default().tokens();
            events.push(Event::Usage(message.model.unwrap_or_default(), tokens));
        }
        "toolResult" => {
            let failed = message.is_error == Some(true);
            let id = message.tool_call_id.as_deref();
            let output = tool_calls::output_message(id, text, failed, time);
            events.push(Event::Message(output));
        }
        "bashExecution" | "pythonExecution" => {
            let failed = message.exit_code.is_some_and(|code| code != 0);
            events.push(Event::TurnStarted(turn_key.clone()));
            events.extend(markup::user_command_events(
                &(message.command + &message.code.0),
                &message.output,
                failed,
                time,
            ));
        }
        "compactionSummary" | "branchSummary" => {
            events.extend(Event::text_message(
                Role::Summary,
                message.summary.non_empty().unwrap_or(text),
                time,
            ));
        }
        role => events.push(Event::unused(&format!("message/{role}"), IGNORED_PARTS)),
    }
}

/// Returns all the text of a message's content, and its blocks if it has any.
fn split_content(content: Content<PiBlock>) -> (String, Vec<PiBlock>) {
    match content {
        Content::Text(text) => (text, Vec::new()),
        Content::Blocks(blocks) => {
            let texts = blocks.iter().filter_map(|block| block.text.as_deref());
            (Vec::from_iter(texts).join("\n"), blocks)
        }
    }
}

/// Returns what the user typed. pi replaces a skill's command with the skill's whole text, so this
/// turns that back into the command.
fn typed_text(text: &str) -> String {
    let skill = text.strip_prefix("<skill name=\"");
    match skill.and_then(|rest| rest.split_once('"')) {
        Some((name, _)) => markup::slash_command(
            &format!("skill:{name}"),
            Some(markup::trim_elements(text, &["skill"])),
        ),
        None => speaker::typed_text(&with_file_mentions(text)),
    }
}

/// Turns the files that pi pastes in front of a prompt back into the `@path` that the user typed.
fn with_file_mentions(mut text: &str) -> String {
    let mut mentions = String::new();
    while let Some(element) = text.strip_prefix("<file name=\"")
        && let Some((path, content)) = element.split_once("\">")
        && let Some((_, rest)) = content.split_once("</file>\n")
    {
        mentions.extend(["@", path, " "]);
        text = rest;
    }
    mentions + text
}
