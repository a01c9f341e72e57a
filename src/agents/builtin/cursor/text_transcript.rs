//! Reads the plain-text transcripts of Cursor 2. A line `user:` or `assistant:` starts a message,
//! and markers such as `[Tool call]` divide a reply. Nothing in between is escaped.

use std::collections::VecDeque;

use serde_json::{Map, Value, json};

use super::messages::without_redaction_marker;
use super::prompts::PromptReader;
use crate::agents::api::{Event, Reader};
use crate::agents::kit::tool_calls;
use crate::model::Role;

/// The arguments whose value can span lines, each with the only arguments that can end it. Any
/// other line that looks like an argument, as YAML does, is part of the value.
const MULTI_LINE_ARGUMENTS: &[(&str, &[&str])] = &[
    ("contents", &["path"]),
    ("old_string", &["new_string", "path"]),
    ("new_string", &["old_string", "replace_all", "path"]),
    (
        "command",
        &[
            "block_until_ms",
            "description",
            "is_background",
            "required_permissions",
            "timeout",
            "working_directory",
        ],
    ),
    ("patch", &["path"]),
    ("plan", &["name", "overview", "todos"]),
    ("prompt", &["description", "model", "subagent_type"]),
];

/// The part of a transcript that the current line belongs to.
#[derive(Default)]
enum Section {
    /// No message has started yet.
    #[default]
    Preamble,
    Prompt,
    Reply,
    /// This follows `[Thinking]`. Nothing marks its end, so it takes only indented lines.
    Thinking,
    /// This lies between `<think>` and `</think>`.
    ThinkElement,
    ToolCall(CallArguments),
    /// This is the result of the named tool.
    ToolResult(String),
}

/// A tool call whose lines are being collected.
#[derive(Default)]
struct CallArguments {
    tool: String,
    /// Each name with its value. A patch or a JSON object comes without a name.
    arguments: Vec<(String, String)>,
}

impl CallArguments {
    /// Adds a line to the call. Returns false if the line is prose that follows the call.
    fn add_line(&mut self, line: &str) -> bool {
        let current = self.arguments.last().map(|(name, _)| name.as_str());
        let followers = match current {
            Some("") => Some(&[][..]),
            _ => MULTI_LINE_ARGUMENTS
                .iter()
                .find(|(name, _)| Some(*name) == current)
                .map(|(_, followers)| *followers),
        };
        let can_follow = |name: &str| {
            followers.is_none_or(|followers| {
                followers.contains(&name) && self.arguments.iter().all(|(seen, _)| seen != name)
            })
        };
        if let Some((name, value)) = split_argument(line).filter(|(name, _)| can_follow(name)) {
            self.arguments.push((name.to_owned(), value.to_owned()));
        } else if followers.is_none() && is_at_margin(line) && !line.starts_with("*** ") {
            return false;
        } else if let Some((_, value)) = self.arguments.last_mut() {
            value.push('\n');
            value.push_str(line);
        } else if !line.trim().is_empty() {
            self.arguments.push((String::new(), line.to_owned()));
        }
        true
    }

    fn to_json(&self) -> Value {
        let mut object = Map::new();
        for (name, value) in &self.arguments {
            let value = value.trim_end_matches('\n');
            if name.is_empty() {
                let input = without_indent(value);
                return serde_json::from_str(&input)
                    .unwrap_or_else(|_| json!({"input": input.trim_start()}));
            }
            object.insert(name.clone(), value.into());
        }
        object.into()
    }
}

/// Turns the lines of a transcript into events.
#[derive(Default)]
pub struct TextTranscriptReader {
    prompts: PromptReader,
    section: Section,
    /// The lines of the current prompt, reply or result.
    text: String,
    is_in_user_query: bool,
    is_in_code_fence: bool,
    follows_blank_line: bool,
    call_count: usize,
    /// The tool and the made-up id of each call in this message that has no result yet.
    open_calls: VecDeque<(String, String)>,
}

impl Reader for TextTranscriptReader {
    fn read(&mut self, line: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        match line.trim_end() {
            "user:" if self.can_start_message() => self.start_message(Section::Prompt, events),
            "assistant:" if self.can_start_message() => self.start_message(Section::Reply, events),
            _ => match self.section {
                Section::Preamble => self.add_text(line),
                Section::Prompt => self.read_prompt_line(line),
                Section::ThinkElement => self.read_think_line(line, events),
                _ => self.read_reply_line(line, events),
            },
        }
        self.follows_blank_line = line.trim().is_empty();
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.start_section(Section::Preamble, events);
    }
}

impl TextTranscriptReader {
    /// Tells whether a role's name on this line starts a message, and is not quoted text.
    fn can_start_message(&self) -> bool {
        let may_be_quoted = self.is_in_code_fence
            || matches!(self.section, Section::ToolCall(_) | Section::ThinkElement);
        !self.is_in_user_query && (self.follows_blank_line || !may_be_quoted)
    }

    fn start_message(&mut self, section: Section, events: &mut Vec<Event>) {
        self.start_section(section, events);
        self.open_calls.clear();
    }

    fn read_prompt_line(&mut self, line: &str) {
        self.is_in_user_query |= line.starts_with("<user_query>");
        self.is_in_user_query &= !line.contains("</user_query>");
        self.add_text(line);
    }

    fn read_think_line(&mut self, line: &str, events: &mut Vec<Event>) {
        if let Some((_, reply)) = line.split_once("</think>") {
            self.start_section(Section::Reply, events);
            self.add_text(reply);
        }
    }

    fn read_reply_line(&mut self, line: &str, events: &mut Vec<Event>) {
        if let Some(tool) = line.strip_prefix("[Tool call] ") {
            let call = CallArguments {
                tool: tool.trim().to_owned(),
                arguments: Vec::new(),
            };
            return self.start_section(Section::ToolCall(call), events);
        }
        if let Some(tool) = line.strip_prefix("[Tool result]") {
            return self.start_section(Section::ToolResult(tool.trim().to_owned()), events);
        }
        if line.starts_with("[Thinking]") {
            return self.start_section(Section::Thinking, events);
        }
        if let Section::ToolCall(call) = &mut self.section
            && call.add_line(line)
        {
            return;
        }
        if line.starts_with("<think>") && !self.is_in_code_fence {
            self.start_section(Section::ThinkElement, events);
            return self.read_think_line(line, events);
        }
        if is_at_margin(line) && !matches!(self.section, Section::Reply) {
            self.start_section(Section::Reply, events);
        }
        self.add_text(line);
    }

    fn add_text(&mut self, line: &str) {
        self.is_in_code_fence ^= line.starts_with("```");
        self.text.push_str(line);
        self.text.push('\n');
    }

    /// Emits the section that has ended, and starts the next one.
    fn start_section(&mut self, next: Section, events: &mut Vec<Event>) {
        let text = std::mem::take(&mut self.text);
        self.is_in_code_fence = false;
        match std::mem::replace(&mut self.section, next) {
            Section::Preamble if text.trim().is_empty() => {}
            Section::Preamble => events.push(Event::unknown("text outside a message")),
            Section::Prompt => self.prompts.read(&text, events),
            Section::Reply => {
                let reply = without_redaction_marker(&text).trim_start();
                events.extend(Event::text_message(
                    Role::Assistant,
                    reply,
                    self.prompts.time,
                ));
            }
            Section::Thinking | Section::ThinkElement => events.push(Event::Ignored("thinking")),
            Section::ToolCall(call) => self.emit_call(call, events),
            Section::ToolResult(tool) => self.emit_result(&tool, &text, events),
        }
    }

    fn emit_call(&mut self, call: CallArguments, events: &mut Vec<Event>) {
        self.call_count += 1;
        let id = format!("call-{}", self.call_count);
        let (args, time) = (call.to_json(), self.prompts.time);
        events.push(tool_calls::call_event(&call.tool, Some(&id), args, time));
        self.open_calls.push_back((call.tool, id));
    }

    /// Emits a tool's output. Cursor usually writes only the marker, and then nothing is emitted.
    fn emit_result(&mut self, tool: &str, text: &str, events: &mut Vec<Event>) {
        let position = self.open_calls.iter().position(|(name, _)| name == tool);
        let id = self
            .open_calls
            .remove(position.unwrap_or(0))
            .map(|(_, id)| id);
        let text = without_indent(text).trim().to_owned();
        if !text.is_empty() {
            let output = tool_calls::output_message(id.as_deref(), text, false, self.prompts.time);
            events.push(Event::Message(output));
        }
    }
}

/// Splits a line such as `  path: cart.py` or `  path=cart.py` into the name and the value.
fn split_argument(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix("  ")?;
    let (name, value) = line.split_once([':', '='])?;
    let is_name_character = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    let is_name = !name.is_empty() && name.chars().all(is_name_character);
    is_name.then(|| (name, value.strip_prefix(' ').unwrap_or(value)))
}

fn is_at_margin(line: &str) -> bool {
    line.starts_with(|c: char| !c.is_whitespace())
}

/// Removes two spaces from the start of each line, if every line is indented.
fn without_indent(text: &str) -> String {
    if text.lines().any(is_at_margin) {
        return text.to_owned();
    }
    let lines = text
        .lines()
        .map(|line| line.strip_prefix("  ").unwrap_or(line));
    Vec::from_iter(lines).join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_written_file_comes_back_whole(
            contents in "x(\n  name: a|\n  path: b|x\nuser:|\n\nx|\n<think>|\n```|折){0,8}",
        ) {
            let transcript = format!(
                "assistant:\n[Tool call] Write\n  path: a\n  contents: {contents}\n\n[Tool result] Write"
            );
            let (mut reader, mut events) = (TextTranscriptReader::default(), Vec::new());
            for line in transcript.lines() {
                reader.read(line, &mut events).unwrap();
            }
            reader.finish(&mut events);
            let args = json!({"path": "a", "contents": contents});
            prop_assert_eq!(events, [tool_calls::call_event("Write", Some("call-1"), args, None)]);
        }
    }
}
