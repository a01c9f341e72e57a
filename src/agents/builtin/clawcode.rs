//! Claw Code: `.claw/sessions/<workspace>/<session>.jsonl` in each project, written whole at each
//! save. Older releases wrote one JSON document.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::metadata_file;
use crate::agents::kit::time::LenientTime;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$CLAW_CONFIG_HOME", "~/.claw"],
    stores: &[
        "$DEJA_CLAWCODE_ROOTS",
        "$DEJA_CLAWCODE_ROOT",
        "<home>/sessions",
        "<projects>/.claw/sessions",
    ],
    resume_template: &["claw", "--resume", "{id}"],
    ..Agent::new(
        "clawcode",
        "Claw Code",
        &Claw,
        EvidenceGrade::Source,
        "0.1.3",
    )
};

struct Claw;

impl Format for Claw {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        // `<session>.rot-<time>.jsonl` is an earlier save.
        found.add_logs_in(store, 1, &|name| {
            let id = name.strip_suffix(".jsonl").or(name.strip_suffix(".json"));
            id.filter(|id| !id.contains('.'))
        });
    }

    fn framing(&self, source: &Source) -> Framing {
        match source.log.extension() {
            Some(extension) if extension == "json" => Framing::JsonDocument(&["messages"]),
            _ => Framing::JsonLines,
        }
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Records::default()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    workspace_root: Option<String>,
    model: Option<String>,
    created_at_ms: LenientTime,
    updated_at_ms: LenientTime,
    timestamp_ms: LenientTime,
    fork: Value,
    summary: String,
    message: Option<Said>,
    #[serde(flatten)]
    bare: Said,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    usage: Value,
    #[serde(flatten)]
    chat: ChatMessage,
}

#[derive(Default)]
struct Records {
    model: String,
}

impl Reader for Records {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        if let Some(model) = record.model {
            self.model = model;
        }
        let parent = &record.fork["parent_session_id"];
        events.extend(metadata_file::string_event(parent, |id| {
            Event::Parent(SessionKind::Fork, id)
        }));
        events.extend(record.workspace_root.map(Event::Directory));
        events.extend(record.created_at_ms.0.map(Event::Started));
        let updated = record.updated_at_ms.0.or(record.timestamp_ms.0);
        events.extend(updated.map(Event::Updated));
        events.extend(Event::text_message(Role::Summary, record.summary, None));

        let Said { usage, chat } = record.message.unwrap_or(record.bare);
        chat.emit_events(None, None, chat::without_reminders, events);
        if usage.is_object() {
            let count = |field| usage[field].as_u64().unwrap_or(0);
            let tokens = TokenUsage {
                input: count("input_tokens"),
                output: count("output_tokens"),
                cache_read: count("cache_read_input_tokens"),
                cache_write: count("cache_creation_input_tokens"),
            };
            events.push(Event::Usage(self.model.clone(), tokens));
        }
        Ok(())
    }
}
