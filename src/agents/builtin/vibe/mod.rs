//! Mistral Vibe. Since 3.0 a session is `unified/<session>/`, a snapshot and a journal. Before, it
//! was `session_<time>_<id>/messages.jsonl`. Both have a `meta.json`.

mod entries;
mod store;

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::lenient_serde::folder_name;
use crate::agents::kit::metadata_file;
use crate::agents::kit::time::LenientTime;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Extract, Format, Framing, ListedSession,
    Reader, Source,
};
use crate::model::{Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$VIBE_HOME", "~/.vibe"],
    stores: &["$DEJA_VIBE_ROOT", "<home>/logs/session"],
    resume_template: &["vibe", "--resume", "{id}"],
    prompt_template: &["vibe", "{prompt}"],
    ..Agent::new(
        "vibe",
        "Mistral Vibe",
        &Vibe,
        EvidenceGrade::Recorded,
        "2.9.6 and 3.0.2",
    )
};

/// It stays out of the archive, since it can hold all of the agent's settings.
const META: &str = "meta.json";

struct Vibe;

fn discover_logs(folder: &Path, found: &mut Discovery) {
    let log = folder.join("messages.jsonl");
    if let Ok(meta) = log.metadata() {
        found.add_unlisted(log, Ok(meta));
        found.for_each_entry(&folder.join("agents"), discover_logs);
    }
}

impl Format for Vibe {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, discover_logs);
        for (id, entry) in found.list_folder(&store.join("unified")) {
            let journal = found.list_folder(&entry.path().join("journal"));
            let files = journal.iter().map(|(_, segment)| segment.path());
            let files = files.chain([entry.path().join(META)]);
            let beside = files.fold(0, |all, file| all ^ metadata_file::stamp_or_zero(&file));
            found.add_extracted(id, entry.path().join("CURRENT"), beside);
        }
    }

    /// The folder's name has only the start of the id.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let meta = metadata_file::read(&file.log.with_file_name(META))?;
        let folder = folder_name(&file.log, 1);
        let id = meta["session_id"].as_str().unwrap_or(&folder);
        Ok(vec![ListedSession::whole_file(id, file)])
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        store::extract(self.base_folder(source))
    }

    fn framing(&self, source: &Source) -> Framing {
        match source.extent {
            Extent::Extracted => Framing::JsonLines,
            _ => Framing::AppendOnlyLog,
        }
    }

    fn new_reader(&self, source: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(match source.extent {
            Extent::Extracted => Box::new(entries::Entries),
            _ => Box::new(Self),
        })
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let meta = metadata_file::read(&source.log.with_file_name(META))?;
        let directory = &meta["environment"]["working_directory"];
        events.extend(metadata_file::string_event(directory, Event::Directory));
        events.extend(metadata_file::string_event(&meta["title"], Event::Title));
        events.extend(metadata_file::string_event(
            &meta["git_branch"],
            Event::Branch,
        ));
        events.extend(LenientTime::parse_value(&meta["start_time"]).map(Event::Started));
        events.extend(LenientTime::parse_value(&meta["end_time"]).map(Event::Updated));
        if source.extent == Extent::Extracted {
            return Ok(());
        }
        let count = |field| meta["stats"][field].as_u64().unwrap_or(0);
        let tokens = TokenUsage {
            output: count("session_completion_tokens"),
            ..TokenUsage::from_total_input(count("session_prompt_tokens"), 0, 0)
        };
        let model = &meta["config"]["active_model"];
        events.extend(metadata_file::string_event(model, |model| {
            Event::Usage(model, tokens)
        }));
        let (kind, parent) = match source.log.ancestors().nth(2) {
            Some(agents) if agents.ends_with("agents") => {
                let parent = metadata_file::read(&agents.with_file_name(META))?;
                (SessionKind::Subagent, parent["session_id"].clone())
            }
            _ => (SessionKind::Fork, meta["parent_session_id"].clone()),
        };
        events.extend(metadata_file::string_event(&parent, |id| {
            Event::Parent(kind, id)
        }));
        Ok(())
    }
}

/// A line of `messages.jsonl`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    message_id: Option<String>,
    injected: bool,
    context_boundary: Option<String>,
    #[serde(flatten)]
    chat: ChatMessage,
}

/// A sub-agent's task follows a word on where it may write.
fn typed(text: &str) -> &str {
    match text.split_once("\n\n") {
        Some((lead, task)) if lead.starts_with("Scratchpad directory: ") => task,
        _ => text,
    }
}

impl Reader for Vibe {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let said: Said = serde_json::from_str(record)?;
        if said.context_boundary.is_some() {
            events.extend(Event::text_message(Role::Summary, said.chat.text(), None));
        } else if !said.injected {
            said.chat.emit_events(said.message_id, None, typed, events);
            chat::flag_failures(events, |output| output.starts_with("<tool_error>"));
        }
        Ok(())
    }
}
