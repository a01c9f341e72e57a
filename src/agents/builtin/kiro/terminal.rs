//! `kiro-cli chat`: `cli/<session>.jsonl`, beside a header `<session>.json`.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::lenient_serde::{LenientString, read_json};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{tool_calls, tool_result};
use crate::agents::{Discovery, Event, Format, Framing, Reader, SideFile, Source};

pub struct Terminal;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    title: LenientString,
    cwd: LenientString,
    updated_at: LenientTime,
}

impl Format for Terminal {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        for (name, entry) in found.list_folder(&store.join("cli")) {
            if let Some(id) = name.strip_suffix(".jsonl") {
                found.add_log_with_metadata(id.to_owned(), entry.path(), &format!("{id}.json"));
            }
        }
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Entries::default()))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let header: Header = read_json(&source.log.with_extension("json"))?;
        events.extend([Event::Title(header.title.0), Event::Directory(header.cwd.0)]);
        events.extend(header.updated_at.0.map(Event::Updated));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_extension("json"))]
    }
}

#[derive(Deserialize)]
struct Entry<'a> {
    kind: &'a str,
    #[serde(borrow)]
    data: Option<&'a serde_json::value::RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    message_id: Option<String>,
    content: Vec<Part>,
    meta: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Part {
    kind: LenientString,
    data: Value,
}

#[derive(Default)]
struct Entries {
    /// Only a prompt has one.
    time: Option<Timestamp>,
    /// A reply comes in pieces that share an id.
    reply: (Option<String>, String),
}

impl Entries {
    fn flush(&mut self, events: &mut Vec<Event>) {
        events.extend(Event::reply(
            std::mem::take(&mut self.reply.1),
            false,
            self.time,
        ));
    }
}

impl Reader for Entries {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let entry: Entry = serde_json::from_str(record)?;
        if !matches!(entry.kind, "Prompt" | "AssistantMessage" | "ToolResults") {
            return Ok(());
        }
        let data: Data = serde_json::from_str(entry.data.map_or("{}", |data| data.get()))?;
        if data.message_id.is_none() || data.message_id != self.reply.0 {
            self.flush(events);
        }
        self.reply.0.clone_from(&data.message_id);
        if entry.kind == "Prompt" {
            self.time = LenientTime::parse_value(&data.meta["timestamp"]);
            let texts = data.content.iter().filter(|part| &*part.kind == "text");
            let typed = Vec::from_iter(texts.filter_map(|part| part.data.as_str())).join("\n");
            events.extend(Event::prompt(data.message_id, &typed, self.time));
            return Ok(());
        }
        for Part { kind, data } in data.content {
            let id = data["toolUseId"].as_str();
            match &*kind {
                "text" => self.reply.1 += data.as_str().unwrap_or_default(),
                "toolUse" => {
                    self.flush(events);
                    let name = data["name"].as_str().unwrap_or_default();
                    let call = tool_calls::call_message(name, id, data["input"].clone(), self.time);
                    events.push(Event::Message(call));
                }
                "toolResult" => events.push(tool_result::output_event(id, &data, false, self.time)),
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush(events);
    }
}
