//! Reads Claw Code: `.claw/sessions/<workspace>/<session>.jsonl` in each project. The file is
//! rewritten in full at each save. Older releases wrote one JSON document instead.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::metadata_file::string_event;
use crate::agents::kit::speaker;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::UsageKeys;
use crate::model::{Role, SessionKind};

pub const AGENT: Agent = Agent {
    home: &["$CLAW_CONFIG_HOME", "~/.claw"],
    stores: &[
        "$DEJA_CLAWCODE_ROOTS",
        "$DEJA_CLAWCODE_ROOT",
        "<home>/sessions",
        "<projects>/.claw/sessions",
    ],
    ignored_files: &[IgnoreRule::new(
        "earlier saves of a session",
        &["**/*.rot-*.jsonl"],
    )],
    resume_template: &["claw", "--resume", "{id}"],
    ..Agent::new(
        "clawcode",
        "Claw Code",
        &ClawCodeFormat,
        EvidenceGrade::Source,
        "0.1.3",
    )
};

const IGNORED_RECORDS: &[IgnoreRule] = &[IgnoreRule::new(
    "copies of what other records hold",
    &["prompt_history"],
)];

/// The layout of Claw Code's store.
struct ClawCodeFormat;

impl Format for ClawCodeFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_logs_in(store, 1, &|name| {
            let id = name.strip_suffix(".jsonl").or(name.strip_suffix(".json"));
            // A file named `<session>.rot-<time>.jsonl` is an earlier save.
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
        Ok(Box::new(ClawCodeReader::default()))
    }
}

/// The session's header, a compaction or a message. Each sets only its own fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ClawCodeRecord {
    /// The records of the older JSON document have no type.
    #[serde(rename = "type")]
    kind: String,
    workspace_root: Option<String>,
    model: Option<String>,
    created_at_ms: LenientTime,
    updated_at_ms: LenientTime,
    timestamp_ms: LenientTime,
    fork: Value,
    summary: String,
    message: Option<ClawCodeMessage>,
    /// In the older JSON document, a message's fields are at the top of the record.
    #[serde(flatten)]
    inline_message: ClawCodeMessage,
}

/// A chat message with its token counts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ClawCodeMessage {
    usage: Value,
    #[serde(flatten)]
    chat: ChatMessage,
}

/// Turns a session's records into events.
#[derive(Default)]
struct ClawCodeReader {
    /// The last model that a record named. Token counts are charged to it.
    model: String,
}

impl Reader for ClawCodeReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: ClawCodeRecord = serde_json::from_str(record)?;
        if !matches!(
            &*record.kind,
            "" | "session_meta" | "compaction" | "message"
        ) {
            events.push(Event::unused(&record.kind, IGNORED_RECORDS));
        }
        if let Some(model) = record.model {
            self.model = model;
        }
        let fork_of = |id| Event::Parent(SessionKind::Fork, id);
        events.extend(string_event(&record.fork["parent_session_id"], fork_of));
        events.extend(record.workspace_root.map(Event::Directory));
        events.extend(record.created_at_ms.0.map(Event::Started));
        let updated = record.updated_at_ms.0.or(record.timestamp_ms.0);
        events.extend(updated.map(Event::Updated));
        events.extend(Event::text_message(Role::Summary, record.summary, None));

        let ClawCodeMessage { usage, chat } = record.message.unwrap_or(record.inline_message);
        chat.emit_events(None, None, speaker::typed_part, events);
        if usage.is_object() {
            let tokens = UsageKeys::ANTHROPIC.read(&usage);
            events.push(Event::Usage(self.model.clone(), tokens));
        }
        Ok(())
    }
}
