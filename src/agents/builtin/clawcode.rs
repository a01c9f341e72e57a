//! Claw Code: `.claw/sessions/<workspace>/<session>.jsonl` in each project, written whole at each
//! save. Older releases wrote one JSON document.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::kit::chat::{self, Chat};
use crate::agents::kit::metadata_file;
use crate::agents::kit::time::Time;
use crate::agents::{Event, Format, Found, Framing, Grade, Harness, Reader, Source};
use crate::model::{Kind, Role, Tokens};

pub const AGENT: Harness = Harness {
    home: &["$CLAW_CONFIG_HOME", "~/.claw"],
    stores: &[
        "$DEJA_CLAWCODE_ROOTS",
        "$DEJA_CLAWCODE_ROOT",
        "<home>/sessions",
        "<projects>/.claw/sessions",
    ],
    resume: &["claw", "--resume", "{id}"],
    ..Harness::new("clawcode", "Claw Code", &Claw, Grade::Source, "0.1.3")
};

struct Claw;

impl Format for Claw {
    fn discover(&self, store: &Path, found: &mut Found) {
        // `<session>.rot-<time>.jsonl` is an earlier save.
        found.add_files(store, 1, &|name| {
            let id = name.strip_suffix(".jsonl").or(name.strip_suffix(".json"));
            id.filter(|id| !id.contains('.'))
        });
    }

    fn framing(&self, source: &Source) -> Framing {
        match source.log.extension() {
            Some(extension) if extension == "json" => Framing::Document(&["messages"]),
            _ => Framing::Lines,
        }
    }

    fn reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Records::default()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    workspace_root: Option<String>,
    model: Option<String>,
    created_at_ms: Time,
    updated_at_ms: Time,
    timestamp_ms: Time,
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
    chat: Chat,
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
        events.extend(metadata_file::told(parent, |id| {
            Event::Lineage(Kind::Fork, id)
        }));
        events.extend(record.workspace_root.map(Event::Directory));
        events.extend(record.created_at_ms.0.map(Event::Started));
        let updated = record.updated_at_ms.0.or(record.timestamp_ms.0);
        events.extend(updated.map(Event::Updated));
        events.extend(Event::said(Role::Summary, record.summary, None));

        let Said { usage, chat } = record.message.unwrap_or(record.bare);
        chat.report(None, None, chat::without_reminders, events);
        if usage.is_object() {
            let count = |field| usage[field].as_u64().unwrap_or(0);
            let tokens = Tokens {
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
