//! GitHub Copilot CLI: `session-state/<session>/events.jsonl`. Sub-agents write into that file too.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::api::format::new_extract;
use crate::agents::api::wiring::{
    EntryFormat, Hook, HookConfig, HookFormat, HookGroups, JsonServer, SHARED_SKILLS, Wiring,
    WiringEntry,
};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Extract, Format, Framing, ListedSession,
    Reader, SideFile, Source,
};
use crate::model::{Role, SessionKind, TokenUsage};
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["$COPILOT_HOME", "~/.copilot"],
    stores: &["$DEJA_COPILOT_ROOT", "<home>/session-state"],
    accepts_restored_files: true,
    resume_template: &["copilot", "--resume={id}"],
    prompt_template: &["copilot", "--interactive", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "copilot",
        "Copilot CLI",
        &Copilot,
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
        format: EntryFormat::Hooks(HookConfig {
            format: HookFormat::Groups(HookGroups {
                is_flat: true,
                keys: ["bash", "timeoutSec"],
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
            ..HookConfig::STANDARD
        }),
    }],
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

const LOG: &str = "events.jsonl";

pub struct Copilot;

/// The session that owns the file. Early releases kept no folder around it.
fn owner(log: &Path) -> String {
    let name = match log.ends_with(LOG) {
        true => log.parent().and_then(Path::file_name),
        false => log.file_stem(),
    };
    name.unwrap_or_default().to_string_lossy().into_owned()
}

fn each_subagent_line(
    source: &Source,
    mut visit: impl FnMut(String, &[u8]) -> Result<()>,
) -> Result<()> {
    let field = memchr::memmem::Finder::new("\"agentId\"");
    let agent = |line: &[u8]| {
        field.find(line)?;
        let line = crate::agents::kit::json_repair::repair_json(line);
        serde_json::from_str::<Record>(&line).ok()?.agent_id
    };
    source.for_each_line(|line| agent(line).map_or(Ok(()), |id| visit(id, line)))
}

impl Format for Copilot {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |entry, found| {
            let log = match entry.extension() {
                Some(extension) if extension == "jsonl" => entry.to_owned(),
                _ => entry.join(LOG),
            };
            let meta = log.metadata();
            found.add_unlisted(log, meta);
        });
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let mut sizes = BTreeMap::<String, u64>::new();
        each_subagent_line(file, |id, line| {
            *sizes.entry(id).or_default() += line.len() as u64;
            Ok(())
        })?;
        let subagents = sizes.into_iter().map(|(id, size)| ListedSession {
            id,
            extent: Extent::Extracted,
            size,
            stamp: size,
        });
        let main = ListedSession::whole_file(&owner(&file.log), file);
        Ok([main].into_iter().chain(subagents).collect())
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let mut lines = new_extract();
        each_subagent_line(source, |id, line| match id == source.id {
            true => Ok(lines.write_all(line)?),
            false => Ok(()),
        })?;
        Ok(lines)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let is_subagent = source.extent == Extent::Extracted;
        Ok(Box::new(Events { is_subagent }))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let workspace = files::read_text_or_empty(&source.log.with_file_name("workspace.yaml"))?;
        let field = |name| {
            let value = workspace.lines().find_map(|line| line.strip_prefix(name))?;
            Some(value.trim().trim_matches(['"', '\'']).to_owned())
        };
        if source.extent == Extent::Extracted {
            events.push(Event::Parent(SessionKind::Subagent, owner(&source.log)));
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    id: Option<String>,
    #[serde(default)]
    timestamp: LenientTime,
    agent_id: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    content: Option<String>,
    source: Value,
    context: Value,
    cwd: Option<String>,
    title: Option<String>,
    tool_requests: Option<Vec<Data>>,
    tool_call_id: Option<String>,
    name: String,
    arguments: Value,
    success: Option<bool>,
    result: Value,
    error: Value,
    shell_execution: Value,
    summary_content: Option<String>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    model: String,
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
}

struct Events {
    is_subagent: bool,
}

impl Reader for Events {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        if record.agent_id.is_some() != self.is_subagent {
            return Ok(());
        }
        let data = || serde_json::from_str::<Data>(record.data.map_or("{}", RawValue::get));
        let time = record.timestamp.0;
        match &*record.kind {
            "session.start" | "session.resume" | "session.context_changed" => {
                let data = data()?;
                let text = |name: &str| data.context[name].as_str().map(str::to_owned);
                events.extend(text("cwd").or(data.cwd.clone()).map(Event::Directory));
                events.extend(text("branch").map(Event::Branch));
            }
            "session.title_changed" => events.extend(data()?.title.map(Event::Title)),
            "user.message" => {
                let data = data()?;
                // Skills and the CLI's own reminders name themselves as the source.
                let source = data.source.as_str().unwrap_or("user");
                if source == "user" || self.is_subagent && source.starts_with("agent") {
                    let typed = data.content.unwrap_or_default();
                    events.push(Event::TurnStarted(record.id));
                    events.extend(Event::text_message(Role::User, typed, time));
                }
            }
            "assistant.message" => reply(data()?, time, events),
            "tool.execution_complete" => events.push(output(data()?, time)),
            "session.compaction_complete" => {
                let summary = data()?.summary_content.unwrap_or_default();
                events.extend(Event::text_message(Role::Summary, summary, time));
            }
            "session.usage_record" => {
                let usage = data()?.usage.unwrap_or_default();
                let (read, written) = (usage.cache_read_tokens, usage.cache_write_tokens);
                let tokens = TokenUsage {
                    output: usage.output_tokens,
                    ..TokenUsage::from_total_input(usage.input_tokens, read, written)
                };
                events.push(Event::Usage(usage.model, tokens));
            }
            _ => {}
        }
        Ok(())
    }
}

fn reply(data: Data, time: Option<Timestamp>, events: &mut Vec<Event>) {
    let text = data.content.unwrap_or_default();
    events.extend(Event::text_message(Role::Assistant, text, time));
    for request in data.tool_requests.unwrap_or_default() {
        let id = request.tool_call_id.as_deref();
        events.push(crate::agents::kit::chat::tool_call_event(
            &request.name,
            id,
            request.arguments,
            time,
        ));
    }
}

fn output(data: Data, time: Option<Timestamp>) -> Event {
    let text = data.result["content"].as_str();
    let text = text.or(data.error["message"].as_str()).unwrap_or_default();
    let hooked = text.rfind(" Additional guidance from postToolUse");
    let own = hooked.and_then(|at| text[..at].rsplit_once("\n\nTool \""));
    let text = own.map_or(text, |(own, _)| own).to_owned();
    // `success` is true even for a command that failed.
    let exit = data.shell_execution["exitCode"].as_i64().unwrap_or(0);
    let failed = data.success == Some(false) || exit != 0;
    let id = data.tool_call_id.as_deref();
    Event::Message(tool_calls::output_message(id, text, failed, time))
}
