//! CodeArts Desktop: `sessions/<launch>/<session>/history.jsonl`, with `meta.json`.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{chat, metadata_file, tool_result};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source,
};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$CODEARTS_HOME", "~/.codearts"],
    stores: &["$DEJA_CODEARTS_ROOT", "<home>/kernel/sessions"],
    ..Agent::new(
        "codearts",
        "CodeArts",
        &CodeArts,
        EvidenceGrade::Descriptions,
        "0.2.8",
    )
};

const META: &str = "meta.json";

struct CodeArts;

impl Format for CodeArts {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |launch, found| {
            metadata_file::add_session_folders(launch, "history.jsonl", Some(META), found);
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Self))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let meta = metadata_file::read(&source.log.with_file_name(META))?;
        events.extend(metadata_file::string_event(&meta["title"], Event::Title));
        events.extend(metadata_file::string_event(
            &meta["working_directory"],
            Event::Directory,
        ));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(META))]
    }
}

#[derive(Deserialize)]
struct Record {
    id: Option<String>,
    role: String,
    #[serde(default)]
    timestamp: LenientTime,
    content: Option<Parts>,
    synthetic: Option<bool>,
    #[serde(default)]
    model_ref: Value,
    #[serde(default)]
    token_usage: Value,
}

#[derive(Deserialize)]
enum Parts {
    SinglePart(Box<Part>),
    MultiPart(Vec<Part>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Part {
    text: Value,
    tool_call: Option<chat::ToolCall>,
    tool_result: Value,
}

impl Reader for CodeArts {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let time = record.timestamp.0;
        let parts = match record.content.filter(|_| record.synthetic != Some(true)) {
            Some(Parts::SinglePart(part)) => vec![*part],
            Some(Parts::MultiPart(parts)) => parts,
            None => return Ok(()),
        };
        let texts = parts.iter().filter_map(|part| part.text["text"].as_str());
        let text = Vec::from_iter(texts).join("\n");
        match record.role.as_str() {
            "User" => {
                events.push(Event::TurnStarted(record.id));
                events.extend(Event::text_message(Role::User, text, time));
            }
            "Assistant" => events.extend(Event::text_message(Role::Assistant, text, time)),
            _ => {}
        }
        for part in parts {
            events.extend(part.tool_call.map(|call| call.into_event(time)));
            let (id, result) = (
                &part.tool_result["tool_call_id"],
                &part.tool_result["tool_result"],
            );
            if result.is_object() {
                let fields = ["formatted_output", "tool_output", "error"].map(|name| &result[name]);
                let given = fields
                    .into_iter()
                    .find(|text| !text.is_null() && *text != "");
                let (given, failed) = (given.unwrap_or(&Value::Null), result["success"] == false);
                events.push(tool_result::output_event(id.as_str(), given, failed, time));
            }
        }
        let count = |field| record.token_usage[field].as_u64().unwrap_or(0);
        let tokens = TokenUsage {
            output: count("completion_tokens"),
            ..TokenUsage::from_total_input(count("prompt_tokens"), count("cached_tokens"), 0)
        };
        let model = &record.model_ref["model_id"];
        events.extend(metadata_file::string_event(model, |model| {
            Event::Usage(model, tokens)
        }));
        Ok(())
    }
}
