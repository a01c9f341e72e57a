//! Factory Droid: `sessions/<directory>/<session>.jsonl`, with its settings beside it.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::agents::api::events::{hash_id, parse_record};
use crate::agents::api::wiring::{JsonServer, OWN_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::metadata_file;
use crate::agents::kit::time::LenientTime;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source,
};
use crate::model::{Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$FACTORY_HOME_OVERRIDE/.factory", "~/.factory"],
    stores: &["$DEJA_DROID_ROOT", "<home>/sessions"],
    resume_template: &["droid", "--resume", "{id}"],
    prompt_template: &["droid", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::json_server(
            &["<home>/mcp.json"],
            JsonServer::STANDARD.with_stdio_type(),
        )],
        OWN_SKILLS,
    ),
    ..Agent::new(
        "droid",
        "Factory Droid",
        &Droid,
        EvidenceGrade::Recorded,
        "0.225.2",
    )
};

const SETTINGS: &str = "settings.json";

struct Droid;

impl Format for Droid {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.walk_files(store, 1, &|name, entry, found| {
            if let Some(id) = name.strip_suffix(".jsonl").filter(|id| !id.is_empty()) {
                let settings = metadata_file::stamp_or_zero(&entry.path().with_extension(SETTINGS));
                found.add_log(id.to_owned(), entry.path(), entry.metadata(), settings);
            }
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let copied_until = saved.map(postcard::from_bytes).transpose()?.flatten();
        Ok(Box::new(Entries { copied_until }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let settings = metadata_file::read(&source.log.with_extension(SETTINGS))?;
        let count = |field| settings["tokenUsage"][field].as_u64().unwrap_or(0);
        let tokens = TokenUsage {
            input: count("inputTokens"),
            output: count("outputTokens"),
            cache_read: count("cacheReadTokens"),
            cache_write: count("cacheCreationTokens"),
        };
        events.extend(metadata_file::string_event(&settings["model"], |m| {
            Event::Usage(m, tokens)
        }));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_extension(SETTINGS))]
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    timestamp: LenientTime,
    cwd: Option<String>,
    title: Option<String>,
    session_title: Option<String>,
    parent: Option<String>,
    calling_session_id: Option<String>,
    forked_at_message_id: Option<String>,
    summary_text: String,
    message: Said,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    /// Set on what only the model or only the user is shown, and so was not said between them.
    visibility: Option<String>,
    #[serde(flatten)]
    chat: ChatMessage,
}

struct Entries {
    /// The last message that a fork copied.
    copied_until: Option<u64>,
}

impl Reader for Entries {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(entry) = parse_record::<Entry>(record, &["session_start", "message"])? else {
            return Ok(());
        };
        let time = entry.timestamp.0;
        match entry.kind.as_str() {
            "session_start" => {
                self.copied_until = entry.forked_at_message_id.as_deref().map(hash_id);
                let caller = entry
                    .calling_session_id
                    .map(|id| (SessionKind::Subagent, id));
                let lineage = caller.or(entry.parent.map(|id| (SessionKind::Fork, id)));
                events.extend(lineage.map(|(kind, id)| Event::Parent(kind, id)));
                let title = entry.session_title.or(entry.title);
                events.extend(title.filter(|t| t != "New Session").map(Event::Title));
                events.extend(entry.cwd.map(Event::Directory));
            }
            "message" => {
                let id = entry.id.as_deref().map(hash_id);
                let Said { visibility, chat } = entry.message;
                if visibility.is_none_or(|visibility| visibility == "both") {
                    chat.emit_events(entry.id, time, chat::without_reminders, events);
                }
                if self
                    .copied_until
                    .take_if(|last| Some(*last) == id)
                    .is_some()
                {
                    events.push(Event::TurnsInherited);
                }
            }
            "compaction_state" => {
                events.extend(Event::text_message(Role::Summary, entry.summary_text, time));
            }
            _ => {}
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.copied_until, out).map(drop)
    }
}
