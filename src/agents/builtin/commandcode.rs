//! Command Code: `projects/<directory>/<session>.jsonl`. Format 3 is pi's tree with Anthropic's
//! blocks in it, and older ones are a bare message to a line.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::pi::Branches;
use crate::agents::api::events::parse_record;
use crate::agents::kit::chat::{self, ChatMessage};
use crate::agents::kit::metadata_file;
use crate::agents::kit::time::LenientTime;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Role, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["~/.commandcode"],
    stores: &["$DEJA_COMMANDCODE_ROOT", "<home>/projects"],
    resume_template: &["command-code", "--session", "{id}"],
    prompt_template: &["command-code", "{prompt}"],
    ..Agent::new(
        "commandcode",
        "Command Code",
        &CommandCode,
        EvidenceGrade::Source,
        "1.64.0",
    )
};

struct CommandCode;

impl Format for CommandCode {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        // Checkpoints and prompts are in `<session>.<kind>.jsonl`.
        found.add_logs_in(store, 1, &|name| {
            name.strip_suffix(".jsonl").filter(|id| !id.contains('.'))
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, _: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Entries(Branches::new(saved)?)))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let meta = metadata_file::read(&source.log.with_extension("meta.json"))?;
        events.extend(metadata_file::string_event(&meta["title"], Event::Title));
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    parent_id: Option<String>,
    timestamp: LenientTime,
    cwd: Option<String>,
    parent_session: Option<String>,
    name: Option<String>,
    summary: String,
    model: Option<String>,
    usage: Value,
    message: Option<Said>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Said {
    #[serde(alias = "metadata")]
    meta: Value,
    #[serde(flatten)]
    chat: ChatMessage,
}

struct Entries(Branches);

impl Reader for Entries {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(entry) = parse_record::<Entry>(record, &["session", "message", ""])? else {
            return Ok(());
        };
        let (time, key) = (entry.timestamp.0, entry.id.clone());
        match entry.kind.as_str() {
            "session" => {
                self.0.start(entry.parent_session.as_deref(), time, events);
                events.extend(entry.cwd.map(Event::Directory));
                return Ok(());
            }
            "message" | "" => {
                let Said { meta, chat } = match entry.message {
                    Some(said) => said,
                    None => serde_json::from_str(record)?,
                };
                if meta["isSummary"] == true {
                    events.extend(Event::text_message(Role::Summary, chat.text(), time));
                } else if meta["isMeta"] != true && meta["isAutomated"] != true {
                    chat.emit_events(key, time, chat::without_reminders, events);
                }
                chat::flag_failures(events, |output| output.starts_with("Exit code: "));
                let count = |field| entry.usage[field].as_u64().unwrap_or(0);
                let (read, written) = (count("cacheReadTokens"), count("cacheWriteTokens"));
                let tokens = TokenUsage {
                    output: count("outputTokens"),
                    ..TokenUsage::from_total_input(count("inputTokens"), read, written)
                };
                events.extend(entry.model.map(|model| Event::Usage(model, tokens)));
            }
            "compaction" | "branch_summary" => {
                events.extend(Event::text_message(Role::Summary, entry.summary, time));
            }
            "session_info" => events.extend(entry.name.map(Event::Title)),
            _ => {}
        }
        let (id, parent) = (entry.id.as_deref(), entry.parent_id.as_deref());
        self.0.place(id, parent, time, events);
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        self.0.save(out)
    }
}
