//! Reads CodeWhale, formerly DeepSeek TUI. Each session is one JSON document,
//! `sessions/<session>.json`, whose messages have no times.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::chat::ChatMessage;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, speaker};
use crate::model::{Role, SessionKind};

pub const AGENT: Agent = Agent {
    home: &["$CODEWHALE_HOME", "~/.codewhale"],
    stores: &[
        "$DEJA_CODEWHALE_ROOT",
        "$CODEWHALE_HOME/sessions",
        "<home>/sessions",
        "~/.deepseek/sessions",
    ],
    ignored_files: &[
        IgnoreRule::new(
            "state of a running session",
            &["{offline_queue,session_boot_owners}.json", "checkpoints/**"],
        ),
        IgnoreRule::new("long output of tools", &["*/artifacts/**"]),
    ],
    resume_template: &["codewhale", "--resume", "{id}"],
    ..Agent::new(
        "codewhale",
        "CodeWhale",
        &CodeWhaleFormat,
        EvidenceGrade::Source,
        "0.9.10",
    )
};

/// The JSON files in the sessions folder that are not sessions.
const NON_SESSION_FILES: [&str; 2] = ["offline_queue", "session_boot_owners"];
/// How the first line of a compaction's summary starts.
const SUMMARY_PREFIX: &str = "Another language model started to solve this problem";
/// How the messages start that CodeWhale itself writes in the user's role.
const GENERATED_PREFIXES: [&str; 2] = ["<codewhale:", "[Codewhale restored "];

/// The layout of CodeWhale's store.
struct CodeWhaleFormat;

impl Format for CodeWhaleFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_logs_in(store, 0, &|name| {
            let id = name.strip_suffix(".json")?;
            (!id.contains('.') && !NON_SESSION_FILES.contains(&id)).then_some(id)
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonDocument(&["messages"])
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(CodeWhaleReader::default()))
    }
}

/// The session's header if it has `metadata`, and otherwise one message.
#[derive(Deserialize)]
struct CodeWhaleRecord {
    metadata: Option<SessionMetadata>,
    #[serde(flatten)]
    message: ChatMessage,
}

/// What the header says about the session.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SessionMetadata {
    title: Option<String>,
    workspace: Option<String>,
    created_at: LenientTime,
    updated_at: LenientTime,
    parent_session_id: Option<String>,
    /// How many messages a fork copied from its parent.
    forked_from_message_count: Option<usize>,
}

/// Turns the header and the messages of a session into events.
#[derive(Default)]
struct CodeWhaleReader {
    /// How many of the messages still to come were copied from the parent of a fork.
    inherited_messages_left: usize,
}

impl Reader for CodeWhaleReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: CodeWhaleRecord = serde_json::from_str(record)?;
        match record.metadata {
            Some(metadata) => self.read_header(metadata, events),
            None => self.read_message(record.message, events),
        }
        Ok(())
    }
}

impl CodeWhaleReader {
    fn read_header(&mut self, metadata: SessionMetadata, events: &mut Vec<Event>) {
        self.inherited_messages_left = metadata.forked_from_message_count.unwrap_or(0);
        let parent = metadata.parent_session_id;
        events.extend(parent.map(|id| Event::Parent(SessionKind::Fork, id)));
        events.extend(metadata.title.map(Event::Title));
        events.extend(metadata.workspace.map(Event::Directory));
        events.extend(metadata.created_at.0.map(Event::Started));
        events.extend(metadata.updated_at.0.map(Event::Updated));
    }

    fn read_message(&mut self, message: ChatMessage, events: &mut Vec<Event>) {
        match message.text().split_once('\n') {
            Some((first_line, summary)) if first_line.starts_with(SUMMARY_PREFIX) => {
                events.extend(Event::text_message(Role::Summary, summary.trim(), None));
            }
            _ => message.emit_events(None, None, typed_text, events),
        }
        if self.inherited_messages_left == 1 {
            events.push(Event::TurnsInherited);
        }
        self.inherited_messages_left = self.inherited_messages_left.saturating_sub(1);
    }
}

/// Returns what the user typed, without the text that CodeWhale adds.
fn typed_text(text: &str) -> &str {
    let text = markup::trim_elements(text, &["turn_meta"]);
    let is_generated = GENERATED_PREFIXES
        .iter()
        .any(|prefix| text.starts_with(prefix));
    if is_generated {
        ""
    } else {
        speaker::typed_part(text)
    }
}
