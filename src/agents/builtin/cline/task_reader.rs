//! Reconstructs turns from a task of Cline, Roo Code or Kilo Code, which holds the messages as the
//! model received them.
//!
//! These agents talk to the user through tools: an answer is the argument of a tool call, and what
//! the user types next arrives inside that call's result.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::displayed::DisplayedMessage;
use super::xml::{self, ReplySegment};
use crate::agents::api::{Event, Reader};
use crate::agents::kit::blocks::{BlockKind, ContentBlock};
use crate::agents::kit::content::Content;
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, speaker, tool_calls, tool_result};
use crate::model::Role;

/// The tools whose call is really a message: the tool's name, the argument that holds the text, and
/// the message's role.
const MESSAGE_TOOLS: &[(&str, &str, Role)] = &[
    ("attempt_completion", "result", Role::Assistant),
    ("ask_followup_question", "question", Role::Assistant),
    ("plan_mode_respond", "response", Role::Assistant),
    ("plan_mode_response", "response", Role::Assistant),
    ("act_mode_respond", "response", Role::Assistant),
    ("summarize_task", "context", Role::Summary),
    ("condense", "context", Role::Summary),
];
/// The elements that hold what the user typed.
const USER_TEXT_TAGS: [&str; 4] = ["task", "user_message", "feedback", "answer"];
/// A block that starts with one of these was written by the extension.
const GENERATED_OPENINGS: &[&str] = &[
    "# ",
    "<environment_details",
    "<explicit_instructions",
    "<file_content",
    "<hook_context",
    "<potentially_relevant_details",
    "If you have completed the user's task",
    "Skipping tool",
    "Task was interrupted",
    "This session is being continued",
    "Tool [",
    "You seem to be having trouble proceeding",
    "[ERROR]",
    "[NOTE]",
    "[TASK RESUMPTION]",
    "[new_task completed]",
];

/// One item of `api_conversation_history.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TaskMessage {
    role: LenientString,
    /// A displayed message or a piece of reasoning has this in place of a role.
    #[serde(rename = "type")]
    kind: LenientString,
    content: Content<ContentBlock>,
    ts: LenientTime,
    is_summary: bool,
    /// The message only marks where older ones were dropped from the model's context.
    is_truncation_marker: bool,
}

/// A tool call that has no result yet.
#[derive(Default)]
struct PendingCall {
    id: String,
    tool: String,
}

/// Turns a task's messages into events, and pairs each tool result with its call.
#[derive(Default)]
pub struct ClineTaskReader {
    /// The time of the message that is being read.
    time: Option<Timestamp>,
    /// The calls of the last reply that have no result yet.
    pending_calls: Vec<PendingCall>,
    /// Counts all calls, to make up ids for those that have none.
    call_count: usize,
    has_read_message: bool,
    /// Whether a prompt came in one of the [`USER_TEXT_TAGS`]. Untagged text is then not the user's.
    has_tagged_prompts: bool,
}

impl Reader for ClineTaskReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let message: TaskMessage = serde_json::from_str(record)?;
        self.time = message.ts.0;
        let blocks = message.content.into_blocks();
        if message.is_summary {
            events.extend(Event::text_message(
                Role::Summary,
                summary_text(&blocks),
                self.time,
            ));
        } else if message.is_truncation_marker {
            events.push(Event::Ignored("written by the client"));
        } else {
            match (&*message.role, &*message.kind) {
                (_, "reasoning") => events.push(Event::Ignored("thinking")),
                ("assistant", _) => self.read_reply(blocks, events),
                ("user", _) => self.read_user_message(blocks, events),
                ("", "say" | "ask") => {
                    let displayed: DisplayedMessage = serde_json::from_str(record)?;
                    displayed.emit_events(!self.has_read_message, events);
                }
                ("", kind) | (kind, _) => events.push(Event::unknown(kind)),
            }
        }
        self.has_read_message = true;
        Ok(())
    }
}

impl ClineTaskReader {
    fn read_reply(&mut self, blocks: Vec<ContentBlock>, events: &mut Vec<Event>) {
        self.pending_calls.clear();
        for mut block in blocks {
            let args = block.input.take();
            match block.block_kind() {
                BlockKind::ToolCall => self.read_call(&block.name, block.call_id(), args, events),
                BlockKind::Text => self.read_reply_text(&block.text, events),
                _ => events.extend(block.into_event(self.time)),
            }
        }
    }

    /// Reads the text of a reply, which can hold tool calls as XML.
    fn read_reply_text(&mut self, reply: &str, events: &mut Vec<Event>) {
        for segment in xml::split_reply(reply) {
            match segment {
                ReplySegment::ToolCall(tool, args) => self.read_call(tool, None, args, events),
                ReplySegment::Text(text) => {
                    events.extend(Event::text_message(Role::Assistant, text, self.time));
                }
            }
        }
    }

    fn read_call(&mut self, tool: &str, id: Option<&str>, args: Value, events: &mut Vec<Event>) {
        self.call_count += 1;
        let id = id.map_or_else(|| format!("call-{}", self.call_count), str::to_owned);
        match MESSAGE_TOOLS.iter().find(|(name, ..)| *name == tool) {
            Some(&(_, argument, role)) => {
                let text = tool_result::result_text(&args[argument]);
                events.extend(Event::text_message(role, text, self.time));
            }
            None => {
                let call = tool_calls::call_message(tool, Some(&id), args, self.time);
                events.push(Event::Message(call));
            }
        }
        let tool = tool.to_owned();
        self.pending_calls.push(PendingCall { id, tool });
    }

    /// Emits the tool results in a message, and then all that the user typed in it as one prompt.
    fn read_user_message(&mut self, blocks: Vec<ContentBlock>, events: &mut Vec<Event>) {
        let mut typed_texts = Vec::new();
        let mut untagged_texts = Vec::new();
        let answers_call = !self.pending_calls.is_empty();
        let mut blocks = blocks.into_iter();
        while let Some(block) = blocks.next() {
            if matches!(block.block_kind(), BlockKind::ToolResult) {
                let call = self.take_pending_call(|call| Some(&*call.id) == block.call_id());
                let text = tool_result::result_text(&block.content);
                let text = split_result_header(&text).map_or(&*text, |(_, rest)| rest);
                typed_texts.extend(self.read_result(call, text, block.is_error(), events));
            } else if let Some((tool, rest)) = split_result_header(&block.text) {
                let call = self.take_pending_call(|call| call.tool == tool);
                // The result follows its header, in the same block or in the next one.
                let next_block = if rest.is_empty() { blocks.next() } else { None };
                let text = next_block.as_ref().map_or(rest, |next| &next.text);
                typed_texts.extend(self.read_result(call, text, false, events));
            } else if block.text.starts_with("<environment_details>")
                || block.text.starts_with("<potentially_relevant_details>")
            {
                events.extend(working_directory_in(&block.text).map(Event::Directory));
            } else if !matches!(block.block_kind(), BlockKind::Text) {
                events.extend(block.into_event(self.time));
            } else if !block.text.starts_with("<file_content") {
                let details = markup::element_text(&block.text, "environment_details");
                events.extend(details.and_then(working_directory_in).map(Event::Directory));
                match json_feedback(&block.text).or_else(|| tagged_user_text(&block.text)) {
                    Some(text) => typed_texts.push(text),
                    None => untagged_texts.push(block.text.0),
                }
            }
        }
        if !typed_texts.is_empty() {
            self.has_tagged_prompts = true;
            let typed = typed_texts.join("\n");
            events.extend(Event::prompt(None, speaker::typed_part(&typed), self.time));
        } else if !answers_call {
            self.read_untagged_texts(&untagged_texts, events);
        }
    }

    /// Accounts for the text of a message that holds neither a result nor a tagged prompt.
    fn read_untagged_texts(&self, texts: &[String], events: &mut Vec<Event>) {
        let is_generated = |text: &str| {
            text.is_empty() || speaker::starts_with_any(text.trim_start(), GENERATED_OPENINGS)
        };
        let texts = texts.iter().map(|text| speaker::typed_part(text));
        let texts = Vec::from_iter(texts.filter(|text| !is_generated(text)));
        if texts.is_empty() {
            events.push(Event::Ignored("written by the client"));
        } else if self.has_tagged_prompts {
            events.push(Event::unknown("user/untagged text"));
        } else {
            events.extend(Event::prompt(None, &texts.join("\n"), self.time));
        }
    }

    /// Removes and returns the first pending call that matches.
    fn take_pending_call(
        &mut self,
        is_match: impl Fn(&PendingCall) -> bool,
    ) -> Option<PendingCall> {
        let index = self.pending_calls.iter().position(is_match)?;
        Some(self.pending_calls.remove(index))
    }

    /// Emits a call's result as tool output, unless the call was really a message. Returns what the
    /// user typed in the result, if anything.
    fn read_result(
        &self,
        call: Option<PendingCall>,
        text: &str,
        is_error: bool,
        events: &mut Vec<Event>,
    ) -> Option<String> {
        let PendingCall { id, tool } = call.unwrap_or_default();
        if MESSAGE_TOOLS.iter().any(|(name, ..)| *name == tool) {
            return tagged_user_text(text);
        }
        let json_result = parse_json_result(text);
        let first_line = text.lines().next().unwrap_or_default();
        let is_error = is_error
            || matches!(json_result["status"].as_str(), Some("error" | "denied"))
            || is_failure_line(first_line);
        let call_id = (!id.is_empty()).then_some(&*id);
        let output = tool_calls::output_message(call_id, text.to_owned(), is_error, self.time);
        events.push(Event::Message(output));

        if let Some(feedback) = json_feedback(text) {
            return Some(feedback);
        }
        // A file that was read can contain the same tags, so they count only in these results.
        let has_user_answer =
            first_line.starts_with("The user ") || first_line.starts_with("Command is still");
        if has_user_answer {
            tagged_user_text(text)
        } else {
            None
        }
    }
}

/// Returns the first text in a summary's blocks, without its heading.
fn summary_text(blocks: &[ContentBlock]) -> &str {
    let mut texts = blocks.iter().map(|block| &*block.text);
    let text = texts.find(|text| !text.is_empty()).unwrap_or_default();
    text.trim_start_matches("## Conversation Summary").trim()
}

/// Returns what the user typed when they approved or refused a call, or guided the model.
fn json_feedback(text: &str) -> Option<String> {
    parse_json_result(text)["feedback"]
        .as_str()
        .map(str::to_owned)
}

/// Parses the `{"status": …}` at the start of a result. Any other result gives null.
fn parse_json_result(text: &str) -> Value {
    if text.starts_with("{\"status\":") {
        let mut parser = serde_json::Deserializer::from_str(text);
        Value::deserialize(&mut parser).unwrap_or_default()
    } else {
        Value::Null
    }
}

/// Tells whether the first line of a result says that the tool failed or was refused.
fn is_failure_line(line: &str) -> bool {
    // The first letter is left out so that both "Exit" and "exit" match.
    let exit_code = line
        .rsplit_once("xit code")
        .map(|(_, code)| code.trim_matches([':', ' ', '.']));
    line.starts_with("The tool execution failed")
        || line.starts_with("The user denied")
        || line.contains("Command execution was not successful")
        || (line.starts_with("Command") && exit_code.is_some_and(|code| code != "0"))
}

/// Splits a text that starts like `[read_file for 'a.py'] Result:` into the tool's name and what
/// follows that header.
fn split_result_header(text: &str) -> Option<(&str, &str)> {
    let header = text.strip_prefix('[')?;
    let tool = &header[..header.find([' ', ']'])?];
    if !tool
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    {
        return None;
    }
    let (_, rest) = header.split_once("] Result:")?;
    Some((tool, rest.trim_start_matches(['\r', '\n'])))
}

/// Returns the text of the first of the [`USER_TEXT_TAGS`]. What follows that element is content
/// that a mention pasted in.
fn tagged_user_text(text: &str) -> Option<String> {
    let positions = USER_TEXT_TAGS.map(|tag| Some((text.find(&format!("<{tag}>"))?, tag)));
    let (_, first_tag) = positions.into_iter().flatten().min()?;
    Some(markup::element_text(text, first_tag)?.trim().to_owned())
}

/// Finds the path in the heading `# Current Working Directory (<path>) Files`, in which some
/// releases write "Workspace". `Primary: <name>` in its place is not a path.
fn working_directory_in(environment_details: &str) -> Option<String> {
    let path = environment_details.lines().find_map(|line| {
        let (_, rest) = line
            .strip_prefix("# Current Work")?
            .split_once(" Directory (")?;
        // Early releases put the path in quotes.
        Some(rest.strip_suffix(") Files")?.trim_matches('\''))
    })?;
    (!path.starts_with("Primary: ")).then(|| path.to_owned())
}
