//! Qwen Code: `projects/<directory>/chats/<session>.jsonl`, with sub-agents in a folder beside it.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::events::parse_record;
use crate::agents::api::wiring::{
    self, EntryFormat, Hook, HookConfig, HookFormat, HookGroups, SHARED_SKILLS, Wiring,
};
use crate::agents::kit::content::Content;
use crate::agents::kit::google_parts::{self, GooglePart};
use crate::agents::kit::lineage::RecordTree;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source,
};
use crate::model::{Message, Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$QWEN_HOME", "~/.qwen"],
    stores: &["$DEJA_QWEN_ROOT", "$QWEN_RUNTIME_DIR", "<home>"],
    accepts_restored_files: true,
    resume_template: &["qwen", "--resume", "{id}"],
    prompt_template: &["qwen", "--prompt-interactive", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "qwen",
        "Qwen Code",
        &Qwen,
        EvidenceGrade::Recorded,
        "0.24.4",
    )
};

const WIRING: Wiring = Wiring {
    mcp: &[super::gemini::SERVER],
    hooks: &[wiring::WiringEntry {
        file: &["<home>/settings.json"],
        format: EntryFormat::Hooks(HookConfig {
            format: HookFormat::Groups(HookGroups {
                allows_comments: true,
                ..HookGroups::STANDARD
            }),
            // Newer releases count in seconds, but take 1000 or more for the older milliseconds.
            timeout_unit: Duration::from_millis(1),
            wanted: &Hook::standard_and(Hook::on("PostToolUseFailure", "hook-tool-after")),
            ..HookConfig::STANDARD
        }),
    }],
    skills: SHARED_SKILLS,
    legacy_guidance: &["<home>/QWEN.md"],
    ..Wiring::NONE
};

const INJECTED: &[&str] = &["qwen:user-prompt-submit-context", "system-reminder"];

pub struct Qwen;

fn is_subagent(source: &Source) -> bool {
    let folder = source.log.ancestors().nth(2);
    folder.is_some_and(|folder| folder.ends_with("subagents"))
}

impl Format for Qwen {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(&store.join("projects"), |project, found| {
            // One level down are the chats that the user has archived.
            found.add_logs_in(&project.join("chats"), 1, &|name| {
                name.strip_suffix(".jsonl").filter(|id| !id.contains('.'))
            });
            found.add_logs_in(&project.join("subagents"), 1, &|name| {
                name.strip_prefix("agent-")?.strip_suffix(".jsonl")
            });
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Chat {
            is_subagent: is_subagent(source),
            tree: RecordTree::new(saved.map(postcard::from_bytes).transpose()?),
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        match is_subagent(source) {
            true => super::claude::read_subagent_title(source, events),
            false => Ok(()),
        }
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        let meta = || SideFile::state(source.log.with_extension("meta.json"));
        Vec::from_iter(is_subagent(source).then(meta))
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        let mut folders = source.log.ancestors();
        let kind = folders.find(|f| f.ends_with("chats") || f.ends_with("subagents"));
        kind.and_then(Path::parent).unwrap_or(&source.log)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    subtype: Option<String>,
    provenance: Option<String>,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    session_id: Option<String>,
    timestamp: LenientTime,
    cwd: Option<String>,
    git_branch: Option<String>,
    model: Option<String>,
    message: Option<Parts>,
    usage_metadata: Option<Usage>,
    tool_call_result: Value,
    system_payload: Value,
    forked_from: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts {
    parts: Content<GooglePart>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    prompt_token_count: u64,
    candidates_token_count: u64,
    cached_content_token_count: u64,
}

struct Chat {
    is_subagent: bool,
    tree: RecordTree,
}

impl Reader for Chat {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(mut record) =
            parse_record::<Record>(record, &["user", "assistant", "tool_result"])?
        else {
            return Ok(());
        };
        let parts = record.message.take().unwrap_or_default().parts.into_parts();
        match &*record.kind {
            "user" => prompt(&record, &parts, events),
            "assistant" | "tool_result" => step(&record, parts, events),
            "system" => system(&record, events),
            _ => {}
        }
        let (id, parent) = (record.uuid.as_deref(), record.parent_uuid.as_deref());
        match (record.subtype.as_deref(), id, parent) {
            (Some("rewind"), Some(id), None) => self.tree.add_root(id, events),
            _ => self.tree.add_record(id, parent, events),
        }
        if let Some(parent) = record.forked_from["sessionId"].as_str() {
            events.extend([
                Event::TurnsInherited,
                Event::Parent(SessionKind::Fork, parent.into()),
            ]);
        }
        let parent = record.session_id.filter(|_| self.is_subagent);
        events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent)));
        events.extend(record.cwd.map(Event::Directory));
        events.extend(record.git_branch.map(Event::Branch));
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.tree.last_record, out).map(drop)
    }
}

fn prompt(record: &Record, parts: &[GooglePart], events: &mut Vec<Event>) {
    let in_turn = record.subtype.as_deref() == Some("mid_turn_user_message");
    let by_person = match &record.provenance {
        Some(provenance) => provenance == "real_user",
        None => record.subtype.is_none() || in_turn,
    };
    let shown = record.system_payload["displayText"].as_str();
    let typed = shown.map_or_else(|| google_parts::typed_text(parts, INJECTED), str::to_owned);
    if by_person && !typed.trim().is_empty() {
        events.extend((!in_turn).then(|| Event::TurnStarted(record.uuid.clone())));
        events.extend(Event::text_message(Role::User, typed, record.timestamp.0));
    }
}

fn step(record: &Record, parts: Vec<GooglePart>, events: &mut Vec<Event>) {
    let (time, result) = (record.timestamp.0, &record.tool_call_result);
    if record.kind == "assistant" {
        let text: String = parts.iter().filter_map(GooglePart::visible_text).collect();
        events.extend(Event::text_message(Role::Assistant, text, time));
    }
    // The model's copy of a command's output is framed, and hooks append to it without a mark.
    let shown = result["resultDisplay"]["output"].as_str();
    let failed = result["status"] == "error";
    let call = |f: google_parts::FunctionPart| {
        tool_calls::call_message(&f.name, f.id.as_deref(), f.args, time)
    };
    for part in parts {
        let output = part
            .function_response
            .map(|f| f.output_message(shown, failed, time));
        let message: Option<Message> = part.function_call.map(call).or(output);
        events.extend(message.map(Event::Message));
    }
    if let Some(usage) = &record.usage_metadata {
        let cached = usage.cached_content_token_count;
        let tokens = TokenUsage::from_total_input(usage.prompt_token_count, cached, 0);
        let output = usage.candidates_token_count;
        let model = record.model.clone().unwrap_or_default();
        events.push(Event::Usage(model, TokenUsage { output, ..tokens }));
    }
}

fn system(record: &Record, events: &mut Vec<Event>) {
    let payload = &record.system_payload;
    match record.subtype.as_deref() {
        Some("chat_compression") => {
            let text = payload["compressedHistory"][0]["parts"][0]["text"].as_str();
            let text = text.unwrap_or_default();
            let summary = google_parts::compaction_summary(text).unwrap_or(text);
            events.extend(Event::text_message(
                Role::Summary,
                summary,
                record.timestamp.0,
            ));
        }
        Some("custom_title") => {
            let title = payload["customTitle"].as_str();
            events.extend(title.map(|title| Event::Title(title.to_owned())));
        }
        _ => {}
    }
}
