//! Finds the user's words in a message that OpenClaw has put together from a chat channel.

use crate::agents::kit::speaker;

/// How the prompts start that OpenClaw sends itself, in releases that do not mark their origin.
const GENERATED_OPENINGS: &[&str] = &[
    "A new session was started via /new or /reset",
    "Follow the heartbeat monitor scratch context",
    "Pre-compaction memory flush.",
    "Read HEARTBEAT.md if it exists",
    "Run the following periodic tasks (only those due",
    "[OpenClaw cron wake]",
    "[OpenClaw exec completion]",
    "[OpenClaw heartbeat poll]",
    "[OpenClaw session event]",
];
/// The heading of a block of context ends with this. Older releases say `(untrusted …)` instead.
const CONTEXT_MARKER: &str = "⟦openclaw:ctx⟧";
const QUEUE_HEADING: &str = "[Queued messages while agent was busy]";
/// Each queued message follows a line that starts with this.
const QUEUE_SEPARATOR: &str = "\n---\nQueued #";
/// The start and the end of what OpenClaw may put in front of the user's words.
const PREAMBLES: &[(&str, &str)] = &[
    (
        "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>",
        "<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
    ),
    (
        "Context:\n<active_memory_plugin>",
        "</active_memory_plugin>",
    ),
    (
        "[Chat messages since your last reply - for context]",
        "[Current message - respond to this]",
    ),
    ("[Subagent Context]", "\n[Subagent Task]"),
];
/// A subagent's task ends with this line.
const TASK_CLOSING: &str = "\nBegin. Execute the assigned task to completion.";
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Returns whether another agent's session sent the message.
pub fn is_from_another_session(text: &str) -> bool {
    without_preambles(text).starts_with("[Inter-session message]")
}

/// Returns what the user typed, which is empty if OpenClaw wrote the whole message.
pub fn typed_text(text: &str) -> String {
    let text = without_preambles(text);
    if GENERATED_OPENINGS
        .iter()
        .any(|opening| text.starts_with(opening))
    {
        return String::new();
    }
    if !text.starts_with(QUEUE_HEADING) {
        return speaker::typed_text(without_trailers(text));
    }
    let queued = text.split(QUEUE_SEPARATOR).skip(1);
    let bodies = queued.filter_map(|item| Some(item.split_once('\n')?.1));
    Vec::from_iter(bodies.map(|body| without_trailers(without_preambles(body)).trim())).join("\n\n")
}

fn without_preambles(mut text: &str) -> &str {
    while let Some(rest) = after_time(text)
        .or_else(|| after_context_block(text))
        .or_else(|| after_preamble(text))
    {
        text = rest.trim_start();
    }
    text
}

fn without_trailers(text: &str) -> &str {
    let text = text
        .split_once(&format!("\nContext: {CONTEXT_MARKER}"))
        .map_or(text, |(typed, _)| typed.trim_end());
    text.strip_suffix(TASK_CLOSING).map_or(text, str::trim_end)
}

/// Returns what follows a time such as `[Mon 2026-03-02 09:30 UTC]`.
fn after_time(text: &str) -> Option<&str> {
    let (stamp, rest) = text.strip_prefix('[')?.split_once(']')?;
    let mut words = stamp.split(' ');
    let is_time =
        WEEKDAYS.contains(&words.next()?) && words.next()?.parse::<jiff::civil::Date>().is_ok();
    is_time.then_some(rest)
}

/// Returns what follows a heading and its block, which describes the sender or the room.
fn after_context_block(text: &str) -> Option<&str> {
    let (heading, body) = text.split_once('\n')?;
    let is_marked = heading.ends_with(CONTEXT_MARKER);
    match body.strip_prefix("```json") {
        Some(json) if is_marked || heading.contains("(untrusted") => {
            Some(json.split_once("\n```")?.1)
        }
        None if is_marked => Some(body.split_once("\n\n").map_or("", |(_, rest)| rest)),
        _ => None,
    }
}

fn after_preamble(text: &str) -> Option<&str> {
    PREAMBLES
        .iter()
        .find_map(|(start, end)| Some(text.strip_prefix(start)?.split_once(end)?.1))
}
