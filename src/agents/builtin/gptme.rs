//! gptme: `logs/<name>/conversation.jsonl`, with `config.toml`. Calls are part of a reply's text.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{chat, markup, metadata_file, tool_calls};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Role, TokenUsage};
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["<data>/gptme"],
    stores: &[
        "$DEJA_GPTME_ROOT",
        "$GPTME_LOGS_HOME",
        "<home>/logs",
        "<local>/gptme/logs",
        "<local>/gptme/gptme/logs",
    ],
    resume_template: &["gptme", "--name", "{id}"],
    prompt_template: &["gptme", "{prompt}"],
    ..Agent::new("gptme", "gptme", &Gptme, EvidenceGrade::Recorded, "0.35.1")
};

const CONFIG: &str = "config.toml";
/// The tools that run a code block with their name, and the argument that its body is.
const BLOCKS: &[(&str, &str)] = &[
    ("shell", "command"),
    ("ipython", "code"),
    ("tmux", "command"),
    ("save", "content"),
    ("append", "content"),
    ("patch", "patch"),
    ("read", "content"),
    ("complete", "content"),
];

struct Gptme;

impl Format for Gptme {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        metadata_file::add_session_folders(store, "conversation.jsonl", Some(CONFIG), found);
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(Conversation {
            has_begun: saved.unwrap_or(false),
        }))
    }

    /// The file itself stays out of the archive, since it can hold keys.
    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let text = files::read_text_or_empty(&source.log.with_file_name(CONFIG))?;
        let config: toml_edit::DocumentMut = text.parse().unwrap_or_default();
        let field = |name| Some(config.get("chat")?.get(name)?.as_str()?.to_owned());
        events.extend(field("name").map(Event::Title));
        // With `~` the path does not say whose home it was; the system prompt does.
        let workspace = field("workspace").filter(|path| !path.starts_with('~'));
        events.extend(workspace.map(Event::Directory));
        Ok(())
    }
}

#[derive(Deserialize)]
struct Record {
    role: String,
    content: String,
    #[serde(default)]
    timestamp: String,
    #[serde(default)]
    hide: bool,
    call_id: Option<String>,
    #[serde(default)]
    metadata: Value,
}

struct Conversation {
    /// Until the first reply the system gives instructions, and from then on the tools' output.
    has_begun: bool,
}

impl Reader for Conversation {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let (text, time) = (
            record.content.as_str(),
            LenientTime::parse_local(&record.timestamp),
        );
        match record.role.as_str() {
            "system" if !self.has_begun => {
                let mut lines = text.lines();
                let directory = lines.find_map(|line| line.strip_prefix("**Working Directory:** "));
                events.extend(directory.map(|path| Event::Directory(path.to_owned())));
            }
            _ if record.hide => {}
            "system" => {
                let failed =
                    text.starts_with("Error") || chat::has_failed_exit_status(text, "Return code:");
                let output = tool_calls::output_message(
                    record.call_id.as_deref(),
                    text.into(),
                    failed,
                    time,
                );
                events.push(Event::Message(output));
            }
            "user" => {
                if let Some(prompt) =
                    Event::text_message(Role::User, markup::trim_elements(text, &["system"]), time)
                {
                    let key = time.map(|time| format!("t{}", time.as_millisecond()));
                    events.extend([Event::TurnStarted(key), prompt]);
                }
            }
            "assistant" => {
                self.has_begun = true;
                reply(
                    markup::trim_elements(text, &["think", "thinking"]),
                    time,
                    events,
                );
                let count = |field| record.metadata["usage"][field].as_u64().unwrap_or(0);
                let tokens = TokenUsage {
                    input: count("input_tokens"),
                    output: count("output_tokens"),
                    cache_read: count("cache_read_tokens"),
                    cache_write: count("cache_creation_tokens"),
                };
                let model = &record.metadata["model"];
                events.extend(metadata_file::string_event(model, |model| {
                    Event::Usage(model, tokens)
                }));
            }
            _ => {}
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.has_begun, out).map(drop)
    }
}

fn reply(mut rest: &str, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let mut speech = String::new();
    while let Some(line) = rest.split_inclusive('\n').next() {
        let call = native_call(rest, line, time).or_else(|| block_call(rest, line, time));
        let Some((call, length)) = call else {
            speech += line;
            rest = &rest[line.len()..];
            continue;
        };
        events.extend(Event::text_message(Role::Assistant, speech.trim(), time));
        events.push(call);
        speech.clear();
        rest = &rest[length..];
    }
    events.extend(Event::text_message(Role::Assistant, speech.trim(), time));
}

/// `@tool(id): {arguments}` at the start of `text`, and its length.
fn native_call(text: &str, line: &str, time: Option<Timestamp>) -> Option<(Event, usize)> {
    let (head, _) = line.strip_prefix('@')?.split_once("): {")?;
    let (tool, id) = head.rsplit_once('(')?;
    let start = "@".len() + head.len() + "): ".len();
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
    let call = chat::tool_call_event(tool, Some(id), values.next()?.ok()?, time);
    Some((call, start + values.byte_offset()))
}

/// A tool's code block at the start of `text`, and its length. Blocks inside it name a language.
fn block_call(text: &str, line: &str, time: Option<Timestamp>) -> Option<(Event, usize)> {
    let info = line.strip_prefix("```")?.trim_start_matches('`').trim();
    let (tool, path) = info.split_once(' ').unwrap_or((info, ""));
    let (_, argument) = BLOCKS.iter().find(|(name, _)| *name == tool)?;
    let (mut depth, mut end, mut fence) = (1, line.len(), 0);
    for inner in text[end..].split_inclusive('\n') {
        match inner.trim_end().strip_prefix("```") {
            Some(language) if language.bytes().all(|b| b == b'`') => depth -= 1,
            Some(_) => depth += 1,
            None => {}
        }
        if depth == 0 {
            fence = inner.len();
            break;
        }
        end += inner.len();
    }
    let body = &text[line.len()..end];
    let args = match path {
        "" => json!({*argument: body.trim_end()}),
        _ => json!({"path": path, *argument: body}),
    };
    Some((chat::tool_call_event(tool, None, args, time), end + fence))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Vec<(Role, String, usize)> {
        let mut events = Vec::new();
        reply(text, None, &mut events);
        let seen = events.into_iter().map(|event| match event {
            Event::Message(message) => (message.role, message.text, message.changes.len()),
            other => panic!("{other:?}"),
        });
        seen.collect()
    }

    #[test]
    fn only_a_tools_block_is_a_call_and_it_may_hold_others() {
        let text = "Like\n```python\nx\n```\n```save a.md\n```sh\nls\n```\n```\nDone, @sam(x): {no";
        assert_eq!(
            read(text),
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
            for (role, said, _) in read(&text) {
                prop_assert!(role == Role::ToolCall || text.contains(&said));
            }
        }
    }
}
