//! Reads the interactive sessions of `kiro-cli chat`: `cli/<session>.jsonl`, with a header in
//! `<session>.json`.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::api::{Discovery, Event, Format, Framing, IgnoreRule, Reader, SideFile, Source};
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::metadata_file::read_json;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{speaker, tool_calls, tool_result};
use crate::model::Role;

const IGNORED_KINDS: &[IgnoreRule] = &[
    IgnoreRule::new("thinking", &["content/thinking"]),
    IgnoreRule::new("images", &["content/image"]),
    IgnoreRule::new("progress and notices", &["CancelledPrompt", "Clear"]),
];

/// The layout of the terminal interface's store.
pub struct KiroTerminalFormat;

/// The `<session>.json` beside a log.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TerminalHeader {
    title: LenientString,
    cwd: LenientString,
    updated_at: LenientTime,
}

impl Format for KiroTerminalFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        for (name, entry) in discovery.list_folder(&store.join("cli")) {
            if let Some(id) = name.strip_suffix(".jsonl") {
                discovery.add_log_with_metadata(id.to_owned(), entry.path(), &format!("{id}.json"));
            }
        }
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(KiroTerminalReader::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let header: TerminalHeader = read_json(&source.log.with_extension("json"))?;
        events.extend([Event::Title(header.title.0), Event::Directory(header.cwd.0)]);
        events.extend(header.updated_at.0.map(Event::Updated));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_extension("json"))]
    }
}

/// One line of the log. The shape of `data` depends on `kind`, so it is parsed afterwards.
#[derive(Deserialize)]
struct TerminalRecord<'a> {
    kind: &'a str,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// The `data` of a prompt, of a reply or of a set of tool results.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TerminalMessage {
    message_id: Option<String>,
    content: Vec<ContentItem>,
    meta: Value,
}

/// One item of a message: text, a tool call or a tool's result.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ContentItem {
    kind: LenientString,
    data: Value,
}

/// Turns the lines of a log into events, and joins a reply that is spread over several of them.
#[derive(Default)]
struct KiroTerminalReader {
    /// The time of the last prompt. No other record has one.
    prompt_time: Option<Timestamp>,
    /// The id of the last message. The records of one reply share an id.
    last_message_id: Option<String>,
    /// The text of the reply that the next record may continue.
    pending_reply: String,
}

impl Reader for KiroTerminalReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: TerminalRecord = serde_json::from_str(record)?;
        if record.kind == "Compaction" {
            let data: Value = serde_json::from_str(record.data.map_or("{}", RawValue::get))?;
            let summary = tool_result::result_text(&data["summary"]);
            self.flush_reply(events);
            events.extend(Event::text_message(
                Role::Summary,
                summary,
                self.prompt_time,
            ));
            return Ok(());
        }
        if !matches!(record.kind, "Prompt" | "AssistantMessage" | "ToolResults") {
            events.push(Event::unused(record.kind, IGNORED_KINDS));
            return Ok(());
        }
        let message: TerminalMessage =
            serde_json::from_str(record.data.map_or("{}", RawValue::get))?;
        if message.message_id.is_none() || message.message_id != self.last_message_id {
            self.flush_reply(events);
        }
        self.last_message_id.clone_from(&message.message_id);
        if record.kind == "Prompt" {
            self.read_prompt(message, events);
        } else {
            for item in message.content {
                self.read_content_item(item, events);
            }
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush_reply(events);
    }
}

impl KiroTerminalReader {
    fn read_prompt(&mut self, prompt: TerminalMessage, events: &mut Vec<Event>) {
        self.prompt_time = LenientTime::parse_value(&prompt.meta["timestamp"]);
        let text_items = prompt.content.iter().filter(|item| &*item.kind == "text");
        let text = Vec::from_iter(text_items.filter_map(|item| item.data.as_str())).join("\n");
        // A prompt that interrupts a tool also carries that tool's result.
        for item in prompt
            .content
            .into_iter()
            .filter(|item| &*item.kind != "text")
        {
            self.read_content_item(item, events);
        }
        let typed = speaker::typed_part(&text);
        events.extend(Event::prompt(prompt.message_id, typed, self.prompt_time));
    }

    fn read_content_item(&mut self, item: ContentItem, events: &mut Vec<Event>) {
        let (data, time) = (&item.data, self.prompt_time);
        let call_id = data["toolUseId"].as_str();
        match &*item.kind {
            "text" => self.pending_reply += data.as_str().unwrap_or_default(),
            "toolUse" => {
                self.flush_reply(events);
                let name = data["name"].as_str().unwrap_or_default();
                let call = tool_calls::call_message(name, call_id, data["input"].clone(), time);
                events.push(Event::Message(call));
            }
            "toolResult" => events.push(tool_result::output_event(call_id, data, false, time)),
            kind => events.push(Event::unused(&format!("content/{kind}"), IGNORED_KINDS)),
        }
    }

    fn flush_reply(&mut self, events: &mut Vec<Event>) {
        let text = std::mem::take(&mut self.pending_reply);
        events.extend(Event::reply(text, false, self.prompt_time));
    }
}
