//! Reads GitHub Copilot CLI's sessions: `session-state/<session>/events.jsonl`. Subagents write
//! into their parent's file.

mod ignored;
mod legacy;
mod records;
mod shutdown_usage;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::api::wiring::{
    EntryFormat, Hook, HookConfig, HookFormat, HookGroups, HookShell, JsonServer, SHARED_SKILLS,
    Wiring, WiringEntry,
};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Extract, ExtractWriter, Format, Framing,
    ListedSession, Reader, SideFile, Source, hash_id,
};
use crate::agents::kit::json_repair::repair_json;
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{exit_status, tool_calls};
use crate::model::{Role, SessionKind, TokenUsage};
use crate::util::files;

use legacy::LegacyReader;
use shutdown_usage::ShutdownUsage;

pub const AGENT: Agent = Agent {
    home: &["$COPILOT_HOME", "~/.copilot"],
    stores: &[
        "$DEJA_COPILOT_ROOT",
        "<home>/session-state",
        "<home>/history-session-state",
    ],
    companion_files: &["*/workspace.yaml"],
    ignored_files: ignored::FILES,
    accepts_restored_files: true,
    resume_template: &["copilot", "--resume={id}"],
    prompt_template: &["copilot", "--interactive", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "copilot",
        "Copilot CLI",
        &CopilotFormat,
        EvidenceGrade::Recorded,
        "1.0.102",
    )
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/mcp-config.json"],
        format: EntryFormat::JsonServer(JsonServer {
            template: r#"{"type": "local", "command": {deja}, "args": ["mcp"], "tools": ["*"]}"#,
            ..JsonServer::STANDARD
        }),
    }],
    hooks: &[WiringEntry {
        file: &["<home>/hooks/deja.json"],
        format: HOOK_FILE,
    }],
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

/// The contents of deja's file of hooks, which VS Code loads too.
pub(super) const HOOK_FILE: EntryFormat = EntryFormat::Hooks(HookConfig {
    format: HookFormat::Groups(HookGroups {
        is_flat: true,
        has_version: true,
        keys: [COMMAND_KEY, "timeoutSec"],
        ..HookGroups::STANDARD
    }),
    wanted: &[
        Hook::on("sessionStart", "hook-context --flat"),
        Hook::on("userPromptSubmitted", "hook-prompt --flat"),
        Hook::on("postToolUse", "hook-tool-after --flat"),
        Hook::on("preCompact", "hook-precompact"),
        Hook::on("agentStop", "hook-stop"),
        Hook::on("sessionEnd", "hook-session-end"),
    ],
    windows_shell: HookShell::PowerShell,
    ..HookConfig::STANDARD
});

/// Copilot runs only the command for the system that it is on.
const COMMAND_KEY: &str = HookShell::powershell_key_or("bash");

const LOG_FILE: &str = "events.jsonl";

/// Copilot CLI's session format.
pub struct CopilotFormat;

/// Returns the id of the session that owns a log: its folder's name, or in early releases its own.
fn main_session_id(log: &Path) -> String {
    let name = match log.ends_with(LOG_FILE) {
        true => log.parent().and_then(Path::file_name),
        false => log.file_stem(),
    };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// Calls `visit` with each line that a subagent wrote, and with that subagent's id.
fn for_each_subagent_line(
    source: &Source,
    mut visit: impl FnMut(String, &[u8]) -> Result<()>,
) -> Result<()> {
    let field = memchr::memmem::Finder::new("\"agentId\"");
    let subagent_id = |line: &[u8]| {
        field.find(line)?;
        let line = repair_json(line);
        serde_json::from_str::<CopilotRecord>(&line).ok()?.agent_id
    };
    source.for_each_line(|line| subagent_id(line).map_or(Ok(()), |id| visit(id, line)))
}

impl Format for CopilotFormat {
    fn version(&self) -> u32 {
        3
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(store, |entry, discovery| {
            if let Some((id, _)) = legacy::parse_file_name(entry) {
                return discovery.add_log(id.to_owned(), entry.to_owned(), entry.metadata(), 0);
            }
            let log = match entry.extension() {
                Some(extension) if extension == "jsonl" => entry.to_owned(),
                _ => entry.join(LOG_FILE),
            };
            let meta = log.metadata();
            discovery.add_unlisted(log, meta);
        });
    }

    /// Resuming a document copies it into a log, which replaces it. Among documents, the newest wins.
    fn rank(&self, source: &Source) -> usize {
        legacy::parse_file_name(&source.log).map_or(0, |(_, time)| usize::MAX - time)
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let mut sizes = BTreeMap::<String, u64>::new();
        for_each_subagent_line(file, |id, line| {
            *sizes.entry(id).or_default() += line.len() as u64;
            Ok(())
        })?;
        let subagents = sizes.into_iter().map(|(id, size)| ListedSession {
            id,
            extent: Extent::Extracted,
            size,
            stamp: size,
        });
        let main = ListedSession::whole_file(&main_session_id(&file.log), file);
        Ok([main].into_iter().chain(subagents).collect())
    }

    /// Extracts one subagent's lines from its parent's log.
    fn extract(&self, source: &Source) -> Result<Extract> {
        let mut lines = ExtractWriter::new();
        for_each_subagent_line(source, |id, line| match id == source.id {
            true => lines.add_bytes(line),
            false => Ok(()),
        })?;
        lines.finish()
    }

    fn framing(&self, source: &Source) -> Framing {
        match legacy::parse_file_name(&source.log) {
            Some(_) => Framing::JsonDocument(&["timeline"]),
            None => Framing::AppendOnlyLog,
        }
    }

    fn new_reader(&self, source: &Source, saved_state: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        if legacy::parse_file_name(&source.log).is_some() {
            return Ok(Box::new(LegacyReader::default()));
        }
        let saved_state = saved_state.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(CopilotReader {
            is_subagent: source.extent == Extent::Extracted,
            state: saved_state.unwrap_or_default(),
        }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let workspace = files::read_text_or_empty(&source.log.with_file_name("workspace.yaml"))?;
        let field = |name| {
            let value = workspace.lines().find_map(|line| line.strip_prefix(name))?;
            Some(value.trim().trim_matches(['"', '\'']).to_owned())
        };
        if source.extent == Extent::Extracted {
            events.push(Event::Parent(
                SessionKind::Subagent,
                main_session_id(&source.log),
            ));
            events.extend(field("cwd: ").map(Event::Directory));
        } else if field("user_named: ").is_some_and(|named| named == "true") {
            events.extend(field("name: ").map(Event::Title));
        }
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        let workspace = || SideFile::state(source.log.with_file_name("workspace.yaml"));
        Vec::from_iter((source.extent == Extent::Whole).then(workspace))
    }
}

/// One line of a log. Its `data` is parsed only for the types that are read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CopilotRecord<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    id: Option<String>,
    #[serde(default)]
    timestamp: LenientTime,
    /// The subagent that wrote the record, or `None` for the main session.
    agent_id: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

/// The `data` of a record of any type, or one of a reply's tool requests. Each fills only some of
/// the fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RecordData {
    content: Option<String>,
    source: Value,
    context: Value,
    cwd: Option<String>,
    title: Option<String>,
    tool_requests: Option<Vec<RecordData>>,
    tool_call_id: Option<String>,
    name: String,
    arguments: Value,
    success: Option<bool>,
    result: Value,
    error: Value,
    shell_execution: Value,
    summary_content: Option<String>,
    usage: Option<CopilotUsage>,
    output_tokens: LenientCount,
    model_metrics: Value,
    message: LenientString,
    copilot_version: LenientString,
    is_autopilot_continuation: Option<bool>,
    legacy_session: Value,
}

/// The token counts of one response. The input count includes the cached tokens.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CopilotUsage {
    model: String,
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
}

impl CopilotUsage {
    fn tokens(&self) -> TokenUsage {
        TokenUsage {
            output: self.output_tokens,
            ..TokenUsage::from_total_input(
                self.input_tokens,
                self.cache_read_tokens,
                self.cache_write_tokens,
            )
        }
    }
}

/// Turns records into events. For the main session, it skips the subagents' records.
struct CopilotReader {
    is_subagent: bool,
    state: ReaderState,
}

/// What a reader needs in order to continue in the middle of a log.
#[derive(Default, Serialize, Deserialize)]
struct ReaderState {
    has_directory: bool,
    /// Whether the log has a record for each request, which the totals at shutdown only repeat.
    has_usage_records: bool,
    shutdown_usage: ShutdownUsage,
    /// The hashed ids of the questions that the user has not answered yet.
    open_questions: Vec<u64>,
}

impl Reader for CopilotReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: CopilotRecord = serde_json::from_str(record)?;
        let data = || serde_json::from_str::<RecordData>(record.data.map_or("{}", RawValue::get));
        if record.agent_id.is_some() != self.is_subagent {
            // The totals at shutdown include the subagents' replies.
            if record.kind == "assistant.message" && !self.state.has_usage_records {
                let output_tokens = data().map_or(0, |data| data.output_tokens.0);
                self.state.shutdown_usage.record_reply(output_tokens);
            }
            events.push(Event::Ignored("read as a subagent's session"));
            return Ok(());
        }
        let time = record.timestamp.0;
        match &*record.kind {
            "session.start" | "session.resume" | "session.context_changed" => {
                let data = data()?;
                let text = |name: &str| data.context[name].as_str().map(str::to_owned);
                let directory = text("cwd").or(data.cwd.clone());
                self.state.has_directory |= directory.is_some();
                events.extend(directory.map(Event::Directory));
                let version = data.copilot_version.clone().non_empty();
                events.extend(version.map(Event::ClientVersion));
                events.extend(text("branch").map(Event::Branch));
                if record.kind == "session.start" {
                    let remote = text("repositoryHost").zip(text("repository"));
                    let url = remote.map(|(host, name)| format!("https://{host}/{name}"));
                    events.extend(url.map(Event::Remote));
                    events.extend(text("headCommit").map(Event::Commit));
                }
            }
            "session.info" if !self.state.has_directory => {
                let folder = records::trusted_folder(&data()?.message);
                self.state.has_directory = folder.is_some();
                events
                    .push(folder.map_or(Event::Ignored("progress and notices"), Event::Directory));
            }
            "session.import_legacy" => legacy::read_imported(data()?.legacy_session, events)?,
            "tool.user_requested" => match data()?.arguments["command"].as_str() {
                Some(command) => {
                    events.extend(Event::prompt(record.id, &format!("!{command}"), time))
                }
                None => events.push(Event::unknown(&record.kind)),
            },
            "session.title_changed" => events.extend(data()?.title.map(Event::Title)),
            kind @ ("user.message" | "assistant.message") if record.data.is_none() => {
                events.push(Event::unknown(format!("{kind}/no data")));
            }
            "user.message" => {
                let data = data()?;
                // Skills and the CLI's own reminders arrive as user messages too, with another
                // source.
                let source = data.source.as_str().unwrap_or("user");
                let is_prompt = source == "user" || self.is_subagent && source.starts_with("agent");
                let content = data.content.unwrap_or_default();
                let typed = records::without_injected(&content);
                let is_all_injected = typed.is_empty() && !content.is_empty();
                let is_automatic = data.is_autopilot_continuation == Some(true);
                if is_prompt && !is_all_injected && !is_automatic {
                    events.push(Event::TurnStarted(record.id));
                    events.extend(Event::text_message(Role::User, typed, time));
                } else {
                    events.push(Event::Ignored("written by the client"));
                }
            }
            "assistant.message" => {
                let data = data()?;
                self.state.shutdown_usage.record_reply(data.output_tokens.0);
                self.read_reply(data, time, events);
            }
            "tool.execution_complete" => self.read_tool_output(&data()?, time, events),
            "session.compaction_complete" => {
                let summary = data()?.summary_content.unwrap_or_default();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            "session.usage_record" => {
                let usage = data()?.usage.unwrap_or_default();
                let tokens = usage.tokens();
                events.push(Event::Usage(usage.model, tokens));
                self.state.has_usage_records = true;
            }
            "session.shutdown" if !self.state.has_usage_records && !self.is_subagent => {
                self.state
                    .shutdown_usage
                    .read_shutdown(&data()?.model_metrics, events);
            }
            kind => events.push(Event::unused(kind, ignored::RECORDS)),
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.state, out).map(drop)
    }
}

impl CopilotReader {
    fn read_reply(&mut self, data: RecordData, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let text = data.content.unwrap_or_default();
        events.extend(Event::text_message(Role::Assistant, text, time));
        for request in data.tool_requests.unwrap_or_default() {
            let id = request.tool_call_id.as_deref();
            if request.name == records::QUESTION_TOOL {
                self.state.open_questions.extend(id.map(hash_id));
            }
            events.push(tool_calls::call_event(
                &request.name,
                id,
                request.arguments,
                time,
            ));
        }
    }

    /// Emits a tool's output, and then the words of the user's that it quotes.
    fn read_tool_output(
        &mut self,
        data: &RecordData,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        let text = data.result["content"].as_str();
        let text = text.or(data.error["message"].as_str()).unwrap_or_default();
        let text = without_hook_guidance(text);
        // `success` is true even for a command that failed.
        let failed = data.success == Some(false)
            || exit_status::is_nonzero(&data.shell_execution["exitCode"])
            || records::reports_failure(text);
        let id = data.tool_call_id.as_deref();
        let output = tool_calls::output_message(id, text.to_owned(), failed, time);
        events.push(Event::Message(output));

        let questions = &mut self.state.open_questions;
        let question = questions
            .iter()
            .position(|&open| Some(open) == id.map(hash_id));
        let typed = match question.map(|index| questions.remove(index)) {
            Some(_) => records::question_answer(text),
            None if failed => records::refusal_feedback(text),
            None => None,
        };
        events.extend(typed.and_then(|typed| Event::text_message(Role::User, typed, time)));
    }
}

/// Removes the text that Copilot CLI appends to a tool's output on behalf of a hook.
fn without_hook_guidance(output: &str) -> &str {
    let guidance_start = output.rfind(" Additional guidance from postToolUse");
    let split = guidance_start.and_then(|start| output[..start].rsplit_once("\n\nTool \""));
    split.map_or(output, |(tool_output, _)| tool_output)
}
