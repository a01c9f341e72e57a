//! Separates what the user typed from the text that Codex adds to messages with the user's role.

use serde_json::Value;

use super::records::CodexBlock;
use crate::agents::kit::json_value::array_items;
use crate::agents::kit::{markup, speaker};

// The next three lists are needed only for releases that do not label their blocks.

/// The elements in which Codex wraps its own text.
const INJECTED_TAGS: &[&str] = &[
    "agent_message_board_notification",
    "codex_internal_context",
    "environment_context",
    "goal_context",
    "hook_prompt",
    "recommended_plugins",
    "skill",
    "subagent_notification",
    "turn_aborted",
    "user_action",
    "user_instructions",
    "user_shell_command",
];

/// A block that starts with one of these was written by Codex.
const INJECTED_PREFIXES: &[&str] = &[
    "# AGENTS.md instructions",
    "<image name=",
    "<audio name=",
    "Warning: apply_patch was requested via ",
    "Warning: The maximum number of unified exec processes",
    "Warning: Your account was flagged for potentially high-risk",
    // These ask for a compaction's summary, or give it back to the model.
    "You have exceeded the maximum number of tokens, please stop",
    "You were originally given instructions from a user over one or more turns",
    "Another language model started to solve this problem",
];

/// A block that is exactly one of these was written by Codex.
const INJECTED_TEXTS: &[&str] = &[
    "<image>",
    "</image>",
    "<audio>",
    "</audio>",
    "Start Summarization",
    // The Node client says these for a user who refuses a command without giving a reason.
    "No, don't do that — keep going though.",
    "No, don't do that — stop for now.",
];

/// Returns what the user typed in a message. `labels` says what each block is, and may be empty.
pub fn typed_text(blocks: &[CodexBlock], labels: &[String]) -> String {
    let typed = blocks.iter().enumerate().filter_map(|(position, block)| {
        let text = block.text.as_deref()?;
        let typed = match labels.get(position).map(String::as_str) {
            Some("user.text") => text,
            Some("user.goal") => return goal_command(text),
            Some("unknown") | None => without_injected_text(text)?,
            Some(_) => return None,
        };
        Some(without_editor_context(typed).to_owned())
    });
    Vec::from_iter(typed).join("\n")
}

/// Returns the user's part of a block that has no label, or `None` if Codex wrote all of it.
fn without_injected_text(text: &str) -> Option<&str> {
    let trimmed = text.trim();
    let is_injected = INJECTED_TEXTS.contains(&trimmed)
        || INJECTED_PREFIXES
            .iter()
            .any(|prefix| trimmed.starts_with(prefix))
        || is_injected_element(trimmed);
    (!is_injected).then(|| speaker::typed_part(markup::trim_elements(text, INJECTED_TAGS)))
}

/// Returns whether the whole text is one of Codex's elements. Those with context from an
/// application are named `external_<key>`.
fn is_injected_element(text: &str) -> bool {
    let tag = text
        .strip_prefix('<')
        .and_then(|rest| rest.split([' ', '>']).next());
    tag.is_some_and(|tag| {
        (INJECTED_TAGS.contains(&tag) || tag.starts_with("external_"))
            && text.ends_with(&format!("</{tag}>"))
    })
}

/// Converts Codex's notice of a new goal back to the command that the user typed.
fn goal_command(notice: &str) -> Option<String> {
    let quoted = notice
        .lines()
        .find_map(|line| line.strip_prefix("User set the goal: "))?;
    let objective: String = serde_json::from_str(quoted).ok()?;
    Some(format!("/goal {objective}"))
}

/// Removes the list of open files that the editor extension puts before a prompt.
fn without_editor_context(text: &str) -> &str {
    let split = text.split_once("## My request for Codex:\n");
    split.map_or(text, |(_context, request)| request)
}

/// Returns the working directory that a block of environment context names.
pub fn working_directory(block: &CodexBlock) -> Option<&str> {
    let text = block.text.as_deref()?.trim_start();
    let context = text.strip_prefix("<environment_context>")?;
    markup::element_text(context, "cwd").or_else(|| {
        let mut lines = context.lines();
        lines.find_map(|line| line.strip_prefix("Current working directory: "))
    })
}

/// Returns the notes that the user typed in answer to the model's questions, from the output of
/// the tool that asked them. The options that the user only picked are left out.
pub fn typed_answers(output: &str) -> Option<String> {
    if !output.starts_with("{\"answers\":") {
        return None;
    }
    let output: Value = serde_json::from_str(output).ok()?;
    let questions = output["answers"].as_object()?.values();
    let notes = questions
        .flat_map(|question| array_items(&question["answers"]))
        .filter_map(|answer| answer.as_str()?.strip_prefix("user_note: "));
    Some(Vec::from_iter(notes).join("\n"))
}

/// Returns the task in a message from another agent, or `None` if the message is not a new task.
pub fn delegated_task(blocks: &[CodexBlock]) -> Option<&str> {
    let first_text = blocks.first()?.text.as_deref()?;
    let (header, payload) = first_text.split_once("Payload:\n")?;
    if !header.starts_with("Message Type: NEW_TASK") {
        return None;
    }
    // The task may be in `encrypted_content` as plain text. The hosted API really encrypts it, and
    // then the header is all there is to read.
    let is_plain_text = |text: &&str| text.contains(' ') || !text.is_ascii();
    let mut encrypted = blocks
        .iter()
        .filter_map(|block| block.encrypted_content.as_deref());
    let task = encrypted.find(is_plain_text).unwrap_or(payload);
    Some(if task.is_empty() { header.trim() } else { task })
}

/// Returns a compaction's summary without the line that introduces it.
pub fn summary_text(message: &str) -> &str {
    match message.split_once('\n') {
        Some((first_line, summary)) if first_line.starts_with("Another language model") => summary,
        _ => message,
    }
}
