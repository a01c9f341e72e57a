//! DeepSeek Harness: `sessions/<directory>/<session>/session.v<format>.jsonl.zstd`.

use std::borrow::Cow;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::api::wiring::{EntryFormat, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::tool_calls;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::model::{Message, Role, SessionKind, TokenUsage};

pub const AGENT: Agent = Agent {
    home: &["$DSH_HOME", "~/.dsh"],
    stores: &["$DEJA_DEEPSEEK_ROOT", "<home>/sessions"],
    // It has no terminal interface: each of these answers one task.
    resume_template: &["dsh", "--profile", "headless", "--session-id", "{id}"],
    prompt_template: &["dsh", "--profile", "headless", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "deepseek",
        "DeepSeek Harness",
        &DeepSeek,
        EvidenceGrade::Recorded,
        "0.1.0-rc.8 to 0.2.1-rc.2",
    )
};

const SERVER_ROW: &str = "\
- insert:
    - id: mcp-deja
      name: '@deepseek-ai/dsh-mcp-client'
      config: {serverName: deja, transport: stdio, command: {deja}, args: [mcp]}";
const PLUGIN_ROW: &str = "\
- insert:
    - id: deja
      name: {previous}";

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/cordis.patch.yml"],
        format: EntryFormat::YamlBlock("mcp", SERVER_ROW),
    }],
    hooks: &[
        WiringEntry {
            file: &["<home>/plugins/deja.mjs"],
            format: EntryFormat::WholeFile("//", include_str!("plugin.js")),
        },
        WiringEntry {
            file: &["<home>/cordis.patch.yml"],
            format: EntryFormat::YamlBlock("hooks", PLUGIN_ROW),
        },
    ],
    skills: SHARED_SKILLS,
    ..Wiring::NONE
};

pub struct DeepSeek;

fn log_format(file_name: &str) -> Option<u32> {
    let name = file_name.strip_suffix(".zstd").unwrap_or(file_name);
    match name.strip_prefix("session")?.strip_suffix(".jsonl")? {
        "" => Some(0),
        version => version.strip_prefix(".v")?.parse().ok(),
    }
}

impl Format for DeepSeek {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |project, found| {
            for (id, session) in found.list_folder(project) {
                // Continuing an old session writes it again, in the new format, beside the old.
                let files = found.list_folder(&session.path()).into_iter();
                let logs = files.filter_map(|(name, entry)| Some((log_format(&name)?, entry)));
                if let Some((_, log)) = logs.max_by_key(|(format, _)| *format) {
                    found.add_log(id, log.path(), log.metadata(), 0);
                }
            }
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Log::default()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(alias = "time0")]
    time: LenientTime,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    /// An object if the record is a copy that stands in for earlier ones.
    surface_op: Value,
    cwd: Option<String>,
    parent_session: Option<String>,
    origin: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Data {
    id: Option<String>,
    content: Vec<Block>,
    source: Value,
    message: Option<Box<Data>>,
    usage: Option<Usage>,
    interrupted: bool,
    call_id: Option<String>,
    name: String,
    arguments: String,
    tool_call_id: Option<String>,
    is_error: bool,
    summary: Vec<Block>,
    title: Option<String>,
    inherited: bool,
    cwd: Option<String>,
    chunk: Block,
    texts: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    text: String,
    content: Vec<Block>,
    tool_call_id: Option<String>,
    is_error: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
}

fn text(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter(|block| block.kind == "text");
    Vec::from_iter(texts.map(|block| block.text.as_str())).join("\n")
}

#[derive(Default)]
struct Log {
    /// The reply as it was streamed. It counts only if the whole message never comes.
    streamed: Option<Message>,
    /// Held to the end, since one that came with a parent's copy is not this session's.
    title: Option<String>,
}

impl Log {
    fn stream(&mut self, text: &str, time: Option<Timestamp>) {
        let reply = self.streamed.get_or_insert_with(|| Message {
            is_partial: true,
            ..Message::new(Role::Assistant, "", time)
        });
        reply.text += text;
    }

    fn flush(&mut self, events: &mut Vec<Event>) {
        let reply = self.streamed.take().filter(|r| !r.text.trim().is_empty());
        events.extend(reply.map(Event::Message));
    }

    fn reply(&mut self, data: Data, time: Option<Timestamp>, events: &mut Vec<Event>) {
        self.streamed = None;
        let message = data.message.unwrap_or_default();
        let text = text(&message.content);
        if !text.trim().is_empty() {
            events.push(Event::Message(Message {
                is_partial: data.interrupted,
                ..Message::new(Role::Assistant, text, time)
            }));
        }
        let usage = data.usage.unwrap_or_default();
        let tokens = TokenUsage {
            input: usage.input_tokens,
            output: usage.output_tokens,
            cache_read: usage.cache_read_tokens,
            cache_write: usage.cache_write_tokens,
        };
        let model = message.source["model"].as_str().unwrap_or_default();
        events.push(Event::Usage(model.to_owned(), tokens));
    }
}

impl Reader for Log {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let record: Record = serde_json::from_str(record)?;
        let data = || serde_json::from_str::<Data>(record.data.map_or("{}", RawValue::get));
        let time = record.time.0;
        match &*record.kind {
            _ if record.surface_op.is_object() => {}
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
            "user/message" => {
                let mut data = data()?;
                // Plugins name themselves as the source, and anyone can add one.
                if data.source["kind"] == "user" {
                    let is_added = |b: &Block| b.text.starts_with("Your parent agent id is");
                    data.content.retain(|block| !is_added(block));
                    self.flush(events);
                    events.push(Event::TurnStarted(data.id));
                    events.extend(Event::text_message(Role::User, text(&data.content), time));
                }
            }
            "assistant/message" => self.reply(data()?, time, events),
            "assistant/chunk" => match data()?.chunk {
                chunk if chunk.kind == "text-delta" => self.stream(&chunk.text, time),
                _ => {}
            },
            "text-chunks" => self.stream(&data()?.texts.concat(), time),
            "step/start" => self.flush(events),
            "tool/call" => {
                let data = data()?;
                let (id, args) = (
                    data.call_id.as_deref(),
                    tool_calls::parse_arguments(data.arguments),
                );
                events.push(Event::Message(tool_calls::call_message(
                    &data.name, id, args, time,
                )));
            }
            "tool/result" => events.push(output(*data()?.message.unwrap_or_default(), time)),
            "compaction/summary" => {
                events.extend(Event::text_message(
                    Role::Summary,
                    text(&data()?.summary),
                    time,
                ));
            }
            "session/title" => self.title = data()?.title,
            "session/end-seed" if data()?.inherited => {
                self.title = None;
                events.push(Event::TurnsInherited);
            }
            "working-directory/change" => events.extend(data()?.cwd.map(Event::Directory)),
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.flush(events);
        events.extend(self.title.take().map(Event::Title));
    }
}

fn output(message: Data, time: Option<Timestamp>) -> Event {
    // Before format 4, the result is a block within the message.
    let (id, content, failed) = match message.content.first() {
        Some(block) if block.kind == "tool-result" => {
            (&block.tool_call_id, &block.content, block.is_error)
        }
        _ => (&message.tool_call_id, &message.content, message.is_error),
    };
    let text = text(content);
    let last_line = text.lines().next_back().unwrap_or_default();
    let failed = failed || last_line.starts_with("[exit code: ") && last_line != "[exit code: 0]";
    Event::Message(tool_calls::output_message(
        id.as_deref(),
        text,
        failed,
        time,
    ))
}
