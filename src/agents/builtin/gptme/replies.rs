//! Splits a gptme reply into prose and tool calls. gptme keeps a call in the reply's text, either
//! as a code block or as `@tool(id): {arguments}`.

use jiff::Timestamp;
use serde_json::json;

use crate::agents::api::Event;
use crate::agents::kit::tool_calls;
use crate::model::Role;

/// The tools that run a code block labelled with their name, each with the argument that the
/// block's body becomes.
const CODE_BLOCK_TOOLS: &[(&str, &str)] = &[
    ("shell", "command"),
    ("ipython", "code"),
    ("tmux", "command"),
    ("save", "content"),
    ("append", "content"),
    ("patch", "patch"),
    ("read", "content"),
    ("complete", "content"),
];

/// A tool call that was found at the start of a text.
struct ParsedCall {
    event: Event,
    /// How many bytes of the text the call takes up.
    length: usize,
}

/// Emits a reply's prose and tool calls in the order in which they appear.
pub fn read_reply(reply: &str, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let mut prose = String::new();
    let mut rest = reply;
    while let Some(line) = rest.split_inclusive('\n').next() {
        let call =
            parse_at_call(rest, line, time).or_else(|| parse_code_block_call(rest, line, time));
        if let Some(call) = call {
            events.extend(Event::text_message(Role::Assistant, prose.trim(), time));
            events.push(call.event);
            prose.clear();
            rest = &rest[call.length..];
        } else {
            prose += line;
            rest = &rest[line.len()..];
        }
    }
    events.extend(Event::text_message(Role::Assistant, prose.trim(), time));
}

/// Parses `@tool(id): {arguments}` at the start of `text`. The arguments can span several lines.
fn parse_at_call(text: &str, first_line: &str, time: Option<Timestamp>) -> Option<ParsedCall> {
    let (tool_and_id, _) = first_line.strip_prefix('@')?.split_once("): {")?;
    let (tool, id) = tool_and_id.rsplit_once('(')?;
    let json_start = "@".len() + tool_and_id.len() + "): ".len();
    let mut values = serde_json::Deserializer::from_str(&text[json_start..]).into_iter();
    let args = values.next()?.ok()?;
    Some(ParsedCall {
        event: tool_calls::call_event(tool, Some(id), args, time),
        length: json_start + values.byte_offset(),
    })
}

/// Parses a code block at the start of `text`, if its label is a tool's name and perhaps a path.
fn parse_code_block_call(
    text: &str,
    first_line: &str,
    time: Option<Timestamp>,
) -> Option<ParsedCall> {
    let label = first_line
        .strip_prefix("```")?
        .trim_start_matches('`')
        .trim();
    let (tool, path) = label.split_once(' ').unwrap_or((label, ""));
    let (_, argument) = CODE_BLOCK_TOOLS.iter().find(|(name, _)| *name == tool)?;
    let (body, closing_fence) = body_and_closing_fence(&text[first_line.len()..]);
    let args = match path {
        "" => json!({*argument: body.trim_end()}),
        _ => json!({"path": path, *argument: body}),
    };
    Some(ParsedCall {
        event: tool_calls::call_event(tool, None, args, time),
        length: first_line.len() + body.len() + closing_fence.len(),
    })
}

/// Returns the body of the code block that `text` starts inside, and the line that closes it. A
/// fence that names a language opens a nested block. An unclosed block runs to the end.
fn body_and_closing_fence(text: &str) -> (&str, &str) {
    let mut depth = 1;
    let mut body_length = 0;
    for line in text.split_inclusive('\n') {
        match line.trim_end().strip_prefix("```") {
            Some(language) if language.bytes().all(|byte| byte == b'`') => depth -= 1,
            Some(_) => depth += 1,
            None => {}
        }
        if depth == 0 {
            return (&text[..body_length], line);
        }
        body_length += line.len();
    }
    (text, "")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns each message's role, text and number of file changes.
    fn messages_in(reply: &str) -> Vec<(Role, String, usize)> {
        let mut events = Vec::new();
        read_reply(reply, None, &mut events);
        let messages = events.into_iter().map(|event| match event {
            Event::Message(message) => (message.role, message.text, message.changes.len()),
            other => panic!("{other:?}"),
        });
        messages.collect()
    }

    #[test]
    fn only_a_block_named_after_a_tool_is_a_call_and_blocks_can_nest() {
        let text = "Like\n```python\nx\n```\n```save a.md\n```sh\nls\n```\n```\nDone, @sam(x): {no";
        assert_eq!(
            messages_in(text),
            [
                (Role::Assistant, "Like\n```python\nx\n```".into(), 0),
                (Role::ToolCall, "a.md".into(), 1),
                (Role::Assistant, "Done, @sam(x): {no".into(), 0),
            ]
        );
    }

    proptest! {
        #[test]
        fn no_reply_is_cut_within_a_character(
            text in "(```|shell|save é|\n|@é\\(1\\): |\\{\\}|\\{|é| ){0,24}"
        ) {
            for (role, message, _) in messages_in(&text) {
                prop_assert!(role == Role::ToolCall || text.contains(&message));
            }
        }
    }
}
