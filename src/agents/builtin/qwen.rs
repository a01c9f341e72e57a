//! Reads Qwen Code's sessions: `projects/<directory>/chats/<session>.jsonl`, with subagents in a
//! folder beside `chats`. Early releases wrote Gemini CLI's JSON documents.

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::gemini::{self, Gemini};
use crate::agents::api::wiring::{
    self, EntryFormat, Hook, HookConfig, HookFormat, HookGroups, HookShell, SHARED_SKILLS, Wiring,
};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, ListedSession, Reader,
    SideFile, Source, parse_record,
};
use crate::agents::kit::content::Content;
use crate::agents::kit::google_parts::{self, GooglePart};
use crate::agents::kit::lineage::RecordTree;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{metadata_file, speaker};
use crate::model::{Message, Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$QWEN_HOME", "~/.qwen"],
    stores: &["$DEJA_QWEN_ROOT", "$QWEN_RUNTIME_DIR", "<home>"],
    history_folders: HISTORY_FOLDERS,
    ignored_files: IGNORED_FILES,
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
    mcp: &[gemini::SERVER],
    hooks: &[wiring::WiringEntry {
        file: &["<home>/settings.json"],
        format: EntryFormat::Hooks(HookConfig {
            format: HookFormat::Groups(HookGroups {
                allows_comments: true,
                ..HookGroups::STANDARD
            }),
            // Newer releases count in seconds, but still read a value of 1000 or more as
            // milliseconds.
            timeout_unit: Duration::from_millis(1),
            wanted: &Hook::standard_and(Hook::on("PostToolUseFailure", "hook-tool-after")),
            windows_shell: HookShell::WithoutQuotes,
            ..HookConfig::STANDARD
        }),
    }],
    skills: SHARED_SKILLS,
    legacy_guidance: &["<home>/QWEN.md"],
    ..Wiring::NONE
};

pub const HISTORY_FOLDERS: &[&str] = &["projects/*/chats", "projects/*/subagents", "tmp/*/chats"];

/// A session's state is beside its log, in files such as `<id>.worktree.json`.
pub const IGNORED_FILES: &[IgnoreRule] = &[IgnoreRule::new(
    "session state",
    &["projects/**/*.*.json", "projects/**/*.ledger.jsonl"],
)];

/// The records that deja does not use, each as `<type>/<subtype>`.
const IGNORED_RECORDS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "session state and telemetry",
        &[
            // This is for a record whose fields do not parse, so that its subtype is not known.
            "system",
            "system/agent_bootstrap",
            "system/agent_retry",
            "system/agent_session_ready",
            "system/attribution_snapshot",
            "system/background_task_completed",
            "system/branch_checkpoint",
            "system/file_history_snapshot",
            "system/generated_ui_state",
            "system/goal_*",
            "system/managed_session_commit_v1",
            "system/managed_session_header_v1",
            "system/memory_catalog_snapshot",
            "system/notification",
            "system/omni_recall",
            "system/parent_session",
            "system/rewind",
            "system/session_*",
            "system/turn_*",
            "system/ui_telemetry",
        ],
    ),
    IgnoreRule::new(
        "interface state",
        &[
            "system/agent_launch_prompt",
            "system/at_command",
            "system/slash_command",
            "system/user_text_elements",
        ],
    ),
    IgnoreRule::new(
        GENERATED,
        &[
            "user/agent_mention",
            "user/agent_message",
            "user/cron",
            "user/goal_*",
            "user/notification",
        ],
    ),
];
const GENERATED: &str = "written by Qwen Code in the user's name";

/// Qwen Code's session format, which the agents derived from it use too.
pub struct Qwen;

fn is_subagent(source: &Source) -> bool {
    let folder = source.log.ancestors().nth(2);
    folder.is_some_and(|folder| folder.ends_with("subagents"))
}

/// Returns whether a source is one of the JSON documents of the early releases.
fn is_document(source: &Source) -> bool {
    source.log.extension().unwrap_or_default() == "json"
}

impl Format for Qwen {
    fn version(&self) -> u32 {
        3
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(&store.join("projects"), |project, discovery| {
            // The chats that the user has archived in Qwen Code are one folder further down.
            discovery.add_logs_in(&project.join("chats"), 1, &|name| {
                name.strip_suffix(".jsonl").filter(|id| !id.contains('.'))
            });
            discovery.add_logs_in(&project.join("subagents"), 1, &|name| {
                name.strip_prefix("agent-")?.strip_suffix(".jsonl")
            });
        });
        discovery.for_each_entry(&store.join("tmp"), |project, discovery| {
            discovery.walk_files(&project.join("chats"), 0, &|name, entry, discovery| {
                if name.starts_with("session-") && name.ends_with(".json") {
                    discovery.add_unlisted(entry.path(), entry.metadata());
                }
            });
        });
    }

    fn list_sessions(&self, document: &Source) -> Result<Vec<ListedSession>> {
        Gemini.list_sessions(document)
    }

    fn framing(&self, source: &Source) -> Framing {
        match is_document(source) {
            true => Gemini.framing(source),
            false => Framing::AppendOnlyLog,
        }
    }

    fn new_reader(&self, source: &Source, saved_state: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        if is_document(source) {
            return Gemini.new_reader(source, saved_state);
        }
        Ok(Box::new(QwenReader {
            is_subagent: is_subagent(source),
            tree: RecordTree::new(saved_state.map(postcard::from_bytes).transpose()?),
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        match is_subagent(source) {
            true => super::claude::read_subagent_title(source, events),
            false if is_document(source) => Gemini.read_metadata(source, events),
            false => Ok(()),
        }
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        let meta = || SideFile::state(source.log.with_extension("meta.json"));
        Vec::from_iter(is_subagent(source).then(meta))
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        let mut folders = source.log.ancestors();
        let logs =
            folders.find(|folder| folder.ends_with("chats") || folder.ends_with("subagents"));
        logs.and_then(Path::parent).unwrap_or(&source.log)
    }
}

/// One line of a log. Records form a tree through `uuid` and `parent_uuid`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QwenRecord<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    subtype: Option<String>,
    /// Who wrote a message of the type `user`. It is `real_user` for a person.
    provenance: Option<String>,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    /// In a subagent's log, this is the id of the parent session.
    session_id: Option<String>,
    timestamp: LenientTime,
    version: Value,
    cwd: Option<String>,
    git_branch: Option<String>,
    model: Option<String>,
    message: Option<MessageBody>,
    usage_metadata: Option<QwenUsage>,
    tool_call_result: Value,
    system_payload: Value,
    /// This is set on the records that a fork copied from its parent.
    forked_from: Value,
}

/// A message as Google's API has it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageBody {
    parts: Content<GooglePart>,
}

/// The token counts of one response. The prompt's count includes the cached tokens.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QwenUsage {
    prompt_token_count: u64,
    candidates_token_count: u64,
    cached_content_token_count: u64,
}

impl QwenUsage {
    fn tokens(&self) -> TokenUsage {
        TokenUsage {
            output: self.candidates_token_count,
            ..TokenUsage::from_total_input(
                self.prompt_token_count,
                self.cached_content_token_count,
                0,
            )
        }
    }
}

/// Turns the records of a log into events.
struct QwenReader {
    is_subagent: bool,
    tree: RecordTree,
}

impl Reader for QwenReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let Some(mut record) = parse_record::<QwenRecord>(
            record,
            &["user", "assistant", "tool_result"],
            IGNORED_RECORDS,
            events,
        )?
        else {
            return Ok(());
        };
        let parts = record
            .message
            .take()
            .unwrap_or_default()
            .parts
            .into_blocks();
        events.extend(google_parts::unknown_parts(&parts));
        events.extend(metadata_file::string_event(
            &record.version,
            Event::ClientVersion,
        ));
        match &*record.kind {
            "user" => read_prompt(&record, &parts, events),
            "assistant" | "tool_result" => read_reply_or_result(&record, parts, events),
            "system" => read_system_record(&record, events),
            kind => events.push(Event::unknown(kind)),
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

/// Emits a prompt if a person typed it. One that was sent during a turn does not start another.
fn read_prompt(record: &QwenRecord, parts: &[GooglePart], events: &mut Vec<Event>) {
    let is_mid_turn = record.subtype.as_deref() == Some("mid_turn_user_message");
    let is_from_user = match &record.provenance {
        Some(provenance) => provenance == "real_user",
        None => matches!(record.subtype.as_deref(), None | Some("realtime_message")) || is_mid_turn,
    };
    let displayed = record.system_payload["displayText"].as_str();
    let typed = displayed.map_or_else(|| google_parts::without_attachments(parts), str::to_owned);
    let typed = speaker::typed_part(&typed);
    if !is_from_user && record.provenance.is_none() {
        events.push(unused(record));
    } else if parts.is_empty() && displayed.is_none() {
        events.push(Event::unknown("user"));
    } else if !is_from_user || typed.is_empty() {
        events.push(Event::Ignored(GENERATED));
    } else {
        events.extend((!is_mid_turn).then(|| Event::TurnStarted(record.uuid.clone())));
        events.extend(Event::text_message(Role::User, typed, record.timestamp.0));
    }
}

/// Emits the text, tool calls, tool outputs and token counts of a record.
fn read_reply_or_result(record: &QwenRecord, parts: Vec<GooglePart>, events: &mut Vec<Event>) {
    let (time, result) = (record.timestamp.0, &record.tool_call_result);
    if record.kind == "assistant" {
        let text: String = parts.iter().filter_map(GooglePart::visible_text).collect();
        events.extend(Event::text_message(Role::Assistant, text, time));
    }
    // The displayed output is preferred. The model's copy has extra framing, and hooks append
    // unmarked text to it.
    let displayed = result["resultDisplay"]["output"].as_str();
    let failed = result["status"] == "error";
    let call = |function: google_parts::FunctionPart| function.call_message(time);
    for part in parts {
        let output = part
            .function_response
            .map(|function| function.output_message(displayed, failed, time));
        let message: Option<Message> = part.function_call.map(call).or(output);
        events.extend(message.map(Event::Message));
    }
    if let Some(usage) = &record.usage_metadata {
        let model = record.model.clone().unwrap_or_default();
        events.push(Event::Usage(model, usage.tokens()));
    }
}

/// Emits a compaction's summary, or a title that the user chose.
fn read_system_record(record: &QwenRecord, events: &mut Vec<Event>) {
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
        _ => events.push(unused(record)),
    }
}

/// Accounts for a record by its type and subtype.
fn unused(record: &QwenRecord) -> Event {
    let subtype = record.subtype.as_deref().unwrap_or_default();
    Event::unused(&format!("{}/{subtype}", record.kind), IGNORED_RECORDS)
}
