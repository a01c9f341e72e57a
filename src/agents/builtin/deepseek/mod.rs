//! Reads the sessions of DeepSeek Harness (DSH):
//! `sessions/<directory>/<session>/session.v<format>.jsonl.zstd`.

mod ignored;

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::api::wiring::{EntryFormat, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::usage::{CamelCaseUsage, InputCount};
use crate::agents::kit::{exit_status, markup, speaker, tool_calls};
use crate::model::{Message, Role, SessionKind};
use crate::redact::StreamedText;
use ignored::IGNORED_KINDS;

pub const AGENT: Agent = Agent {
    home: &["$DSH_HOME", "~/.dsh"],
    stores: &["$DEJA_DEEPSEEK_ROOT", "<home>/sessions"],
    ignored_files: &[IgnoreRule::new(
        "rewritten in a newer format",
        &[
            "*/*/session.jsonl",
            "*/*/session.jsonl.zstd",
            "*/*/session.v[0-9]*.jsonl*",
        ],
    )],
    // DSH has no terminal interface, so each of these commands answers one task and exits.
    resume_template: &["dsh", "--profile", "headless", "--session-id", "{id}"],
    prompt_template: &["dsh", "--profile", "headless", "{prompt}"],
    wiring: WIRING,
    streamed_text: STREAMED_TEXT,
    ..Agent::new(
        "deepseek",
        "DeepSeek Harness",
        &DeepSeek,
        EvidenceGrade::Recorded,
        "0.1.0-rc.8 to 0.2.1-rc.2",
    )
};

/// Each block of a response is logged as it streams, in single chunks and in packed lists of them.
/// From format 3 on, all of those are inside the record of the finished message.
const STREAMED_TEXT: &[StreamedText] = &[StreamedText::deltas(
    &["chunk", "texts", "args"],
    &["chunk.text", "chunk.argumentsDelta", "texts", "args"],
)
.identified_by("index")
.ending_at(&["step/start", "block-end"])];

/// The entry of `cordis.patch.yml` that registers deja's MCP server.
const SERVER_PATCH: &str = "\
- insert:
    - id: mcp-deja
      name: '@deepseek-ai/dsh-mcp-client'
      config: {serverName: deja, transport: stdio, command: {deja}, args: [mcp]}";
/// The entry of `cordis.patch.yml` that loads deja's plugin. `{previous}` becomes the plugin's
/// path.
const PLUGIN_PATCH: &str = "\
- insert:
    - id: deja
      name: {previous}";

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/cordis.patch.yml"],
        format: EntryFormat::YamlBlock("mcp", SERVER_PATCH),
    }],
    hooks: &[
        WiringEntry {
            file: &["<home>/plugins/deja.mjs"],
            format: EntryFormat::WholeFile("//", include_str!("plugin.js")),
        },
        WiringEntry {
            file: &["<home>/cordis.patch.yml"],
            format: EntryFormat::YamlBlock("hooks", PLUGIN_PATCH),
        },
    ],
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

/// The session format of DeepSeek Harness.
pub struct DeepSeek;

/// Returns the format version in a log's name, or `None` if the file is not a log.
fn log_format_version(file_name: &str) -> Option<u32> {
    let name = file_name.strip_suffix(".zstd").unwrap_or(file_name);
    match name.strip_prefix("session")?.strip_suffix(".jsonl")? {
        "" => Some(0),
        version => version.strip_prefix(".v")?.parse().ok(),
    }
}

impl Format for DeepSeek {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(store, |project, discovery| {
            for (id, session) in discovery.list_folder(project) {
                // Continuing an old session writes it again in the new format, so the newest format
                // wins.
                let files = discovery.list_folder(&session.path()).into_iter();
                let logs =
                    files.filter_map(|(name, entry)| Some((log_format_version(&name)?, entry)));
                if let Some((_, log)) = logs.max_by_key(|(format, _)| *format) {
                    discovery.add_log(id, log.path(), log.metadata(), 0);
                }
            }
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(DeepSeekReader::default()))
    }
}

/// One line of a log. Its `data` is parsed only for the types that are read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeepSeekRecord<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(alias = "time0")]
    time: LenientTime,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    /// This is an object if the record is a copy that replaces earlier records. Such copies are
    /// skipped.
    surface_op: Value,
    cwd: Option<String>,
    parent_session: Option<String>,
    /// In the session's header, this is `subagent` for a subagent.
    origin: Value,
    /// A plugin sets this on a record of its own that adds nothing to the conversation.
    ignorable: bool,
}

/// The `data` of a record of any type, or a message within it. Each type fills only some of the
/// fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RecordData {
    id: Option<String>,
    content: Vec<DeepSeekBlock>,
    source: Value,
    message: Option<Box<RecordData>>,
    usage: Option<CamelCaseUsage<u64>>,
    interrupted: bool,
    call_id: Option<String>,
    /// The id of a call that a script made.
    sub_call_id: Option<String>,
    name: String,
    /// A tool's arguments, which are JSON in a string unless a script made the call.
    arguments: Value,
    /// What the user typed after a slash command.
    args: Option<String>,
    tool_call_id: Option<String>,
    is_error: bool,
    summary: Vec<DeepSeekBlock>,
    title: Option<String>,
    inherited: bool,
    cwd: Option<String>,
    chunk: DeepSeekBlock,
    texts: Vec<String>,
}

/// A block of content: a text, a streamed piece of text, or a tool's result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeepSeekBlock {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    content: Vec<DeepSeekBlock>,
    tool_call_id: Option<String>,
    is_error: bool,
}

/// Returns the text blocks, one after another on separate lines.
fn joined_text(blocks: &[DeepSeekBlock]) -> String {
    let texts = blocks.iter().filter(|block| block.kind == "text");
    Vec::from_iter(texts.map(|block| block.text.as_str())).join("\n")
}

/// Accounts for the blocks of a message that are not text.
fn account_for_blocks(blocks: &[DeepSeekBlock], events: &mut Vec<Event>) {
    for block in blocks.iter().filter(|block| block.kind != "text") {
        events.push(Event::unused(
            &format!("content/{}", block.kind),
            IGNORED_KINDS,
        ));
    }
}

/// Turns the records of a log into events.
#[derive(Default)]
struct DeepSeekReader {
    /// The reply streamed so far. It is emitted only if the complete message never follows.
    streamed_reply: Option<Message>,
    /// The title is held until the end, because one that was copied from a parent must be dropped.
    title: Option<String>,
}

impl DeepSeekReader {
    fn append_streamed_text(&mut self, text: &str, time: Option<Timestamp>) {
        let reply = self.streamed_reply.get_or_insert_with(|| Message {
            is_partial: true,
            ..Message::new(Role::Assistant, "", time)
        });
        reply.text += text;
    }

    /// Emits the streamed reply, if there is one, as a partial message.
    fn flush_streamed_reply(&mut self, events: &mut Vec<Event>) {
        let reply = self
            .streamed_reply
            .take()
            .filter(|reply| !reply.text.trim().is_empty());
        events.extend(reply.map(Event::Message));
    }

    fn read_prompt(
        &mut self,
        mut data: RecordData,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        // Plugins send messages too, each under a source of its own, so only `user` is accepted.
        if data.source["kind"] != "user" {
            events.push(speaker::CLIENT_TEXT);
            return;
        }
        let is_injected = |block: &DeepSeekBlock| block.text.starts_with("Your parent agent id is");
        data.content.retain(|block| !is_injected(block));
        account_for_blocks(&data.content, events);
        self.flush_streamed_reply(events);
        events.push(Event::TurnStarted(data.id));
        let typed = speaker::typed_text(&joined_text(&data.content));
        events.extend(Event::text_message(Role::User, typed, time));
    }

    /// Starts a turn if a slash command gives the agent a goal. The other commands only configure it.
    fn read_command(&mut self, data: RecordData, time: Option<Timestamp>, events: &mut Vec<Event>) {
        let words = data.args.as_deref().unwrap_or_default().trim();
        if data.name != "goal" || matches!(words, "" | "clear" | "pause" | "resume") {
            events.push(Event::Ignored("settings"));
            return;
        }
        self.flush_streamed_reply(events);
        events.extend(Event::prompt(
            None,
            &markup::slash_command("goal", Some(words)),
            time,
        ));
    }

    /// Emits a complete reply, which replaces the streamed one.
    fn read_reply(&mut self, data: RecordData, time: Option<Timestamp>, events: &mut Vec<Event>) {
        self.streamed_reply = None;
        let message = data.message.unwrap_or_default();
        account_for_blocks(&message.content, events);
        let text = joined_text(&message.content);
        if !text.trim().is_empty() {
            events.push(Event::Message(Message {
                is_partial: data.interrupted,
                ..Message::new(Role::Assistant, text, time)
            }));
        }
        let usage = data.usage.unwrap_or_default();
        let tokens = usage.tokens(InputCount::ExcludesCache);
        let model = message.source["model"].as_str().unwrap_or_default();
        events.push(Event::Usage(model.to_owned(), tokens));
    }
}

impl Reader for DeepSeekReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: DeepSeekRecord = serde_json::from_str(record)?;
        let data = || serde_json::from_str::<RecordData>(record.data.map_or("{}", RawValue::get));
        let time = record.time.0;
        match &*record.kind {
            _ if record.surface_op.is_object() => {
                events.push(Event::Ignored("changes to the model's context"))
            }
            "session" => {
                let is_subagent = record.origin == "subagent";
                let kind = if is_subagent {
                    SessionKind::Subagent
                } else {
                    SessionKind::Fork
                };
                events.extend(record.parent_session.map(|id| Event::Parent(kind, id)));
                events.extend(record.cwd.map(Event::Directory));
            }
            "user/message" => self.read_prompt(data()?, time, events),
            "assistant/message" => self.read_reply(data()?, time, events),
            "assistant/chunk" => match data()?.chunk {
                chunk if chunk.kind == "text-delta" => self.append_streamed_text(&chunk.text, time),
                _ => events.push(Event::unused(&record.kind, IGNORED_KINDS)),
            },
            "text-chunks" => self.append_streamed_text(&data()?.texts.concat(), time),
            "step/start" => self.flush_streamed_reply(events),
            "tool/call" => {
                let data = data()?;
                let id = data.call_id.as_deref();
                events.push(tool_calls::call_event(&data.name, id, data.arguments, time));
            }
            // A script's call of a tool has its arguments and its result in one record.
            "tool/code-dispatch" | "tool/ptc-dispatch" => {
                let mut data = data()?;
                data.tool_call_id = data.sub_call_id.take();
                let id = data.tool_call_id.as_deref();
                events.push(tool_calls::call_event(
                    &data.name,
                    id,
                    data.arguments.take(),
                    time,
                ));
                events.push(tool_output_event(data, time));
            }
            "command/run" => self.read_command(data()?, time, events),
            "tool/result" => events.push(tool_output_event(
                *data()?.message.unwrap_or_default(),
                time,
            )),
            "compaction/summary" => {
                events.extend(Event::text_message(
                    Role::Summary,
                    joined_text(&data()?.summary),
                    time,
                ));
            }
            "session/title" => self.title = data()?.title,
            "session/end-seed" if data()?.inherited => {
                self.title = None;
                events.push(Event::TurnsInherited);
            }
            "working-directory/change" => events.extend(data()?.cwd.map(Event::Directory)),
            _ if record.ignorable => events.push(Event::Ignored("state of extensions")),
            kind => events.push(Event::unused(kind, IGNORED_KINDS)),
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush_streamed_reply(events);
        events.extend(self.title.take().map(Event::Title));
    }
}

fn tool_output_event(message: RecordData, time: Option<Timestamp>) -> Event {
    // Before format 4, the result is a block within the message.
    let (id, content, failed) = match message.content.first() {
        Some(block) if block.kind == "tool-result" => {
            (&block.tool_call_id, &block.content, block.is_error)
        }
        _ => (&message.tool_call_id, &message.content, message.is_error),
    };
    let text = joined_text(content);
    let last_line = exit_status::last_line(&text);
    let failed = failed || last_line.starts_with("[exit code: ") && last_line != "[exit code: 0]";
    Event::Message(tool_calls::output_message(
        id.as_deref(),
        text,
        failed,
        time,
    ))
}
