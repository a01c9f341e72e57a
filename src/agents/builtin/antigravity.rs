//! Reads Antigravity and its command line, `agy`. A session is
//! `brain/<conversation>/.system_generated/logs/transcript_full.jsonl`, or the shortened
//! `transcript.jsonl` if the full one is missing.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::agents::api::wiring::{
    EntryFormat, Hook, HookDialect, HookGroups, HookShell, ReplyFormat, Wiring, WiringEntry,
};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, IgnoreRule, Reader, Source,
};
use crate::agents::kit::lenient_serde::{LenientCount, LenientString};
use crate::agents::kit::metadata_file::{read_json, string_event};
use crate::agents::kit::paths::folder_name;
use crate::agents::kit::time::LenientTime;
use crate::agents::kit::{markup, speaker, tool_calls};
use crate::model::{Role, TokenUsage};
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["~/.gemini/antigravity"],
    stores: &["$DEJA_ANTIGRAVITY_ROOT", "~/.gemini/antigravity*"],
    history_folders: &["brain/*/.system_generated/logs"],
    // The short transcript is the log itself unless the full one is beside it.
    companion_files: &["brain/*/.system_generated/logs/transcript.jsonl"],
    resume_template: &["agy", "--conversation", "{id}"],
    prompt_template: &["agy", "-i", "{prompt}"],
    wiring: WIRING,
    ..Agent::new(
        "antigravity",
        "Antigravity",
        &AntigravityFormat,
        EvidenceGrade::Descriptions,
        "agy 1.3",
    )
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry::standard_server(&[
        "~/.gemini/config/mcp_config.json",
    ])],
    hooks: &[
        WiringEntry::json_hooks(
            &["~/.gemini/config/plugins/deja/hooks.json"],
            HookGroups {
                events_key: Some("deja-recall"),
                ..HookGroups::FLAT
            },
            &[
                // This event precedes every request to the model.
                Hook::on("PreInvocation", "hook-context --steps --once"),
                Hook::on("PreInvocation", "hook-prompt --steps"),
                Hook::on("Stop", "hook-stop --steps"),
            ],
        )
        .with_windows_shell(HookShell::WithoutQuotes),
        WiringEntry {
            file: &["~/.gemini/config/plugins/deja/plugin.json"],
            format: EntryFormat::Manifest("{\n  \"name\": \"deja\"\n}\n"),
        },
    ],
    dialect: Some(&HookDialect {
        marker_field: "workspacePaths",
        session_id: Some("/conversationId"),
        directory: Some("/workspacePaths/0"),
        find_prompt: Some(prompt_for_hook),
        reply: ReplyFormat::InjectedSteps,
        ..HookDialect::STANDARD
    }),
    ..Wiring::NONE
};

const FULL_TRANSCRIPT: &str = "transcript_full.jsonl";
const SHORT_TRANSCRIPT: &str = "transcript.jsonl";
/// How many levels a transcript lies below the store.
const LOG_DEPTH: usize = 5;
/// The elements that Antigravity appends to what the user typed.
const INJECTED_TAGS: [&str; 2] = ["ADDITIONAL_METADATA", "USER_SETTINGS_CHANGE"];
/// A command's exit status is looked for in this many lines at the start of its output.
const OUTPUT_HEADER_LINES: usize = 4;

/// The steps that deja does not use, each as `<source>/<type>`.
const IGNORED_STEPS: &[IgnoreRule] = &[
    IgnoreRule::new(
        "context and notices for the model",
        &[
            "SYSTEM/CONVERSATION_HISTORY",
            "SYSTEM/EPHEMERAL_MESSAGE",
            "SYSTEM/ERROR_MESSAGE",
            "SYSTEM/KNOWLEDGE_*",
            "SYSTEM/SYSTEM_MESSAGE",
        ],
    ),
    IgnoreRule::new("activity in the editor", &["USER_IMPLICIT/*"]),
];

/// The layout of Antigravity's store.
struct AntigravityFormat;

impl Format for AntigravityFormat {
    fn version(&self) -> u32 {
        2
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.for_each_entry(&store.join("brain"), |conversation, discovery| {
            let mut log = conversation
                .join(".system_generated/logs")
                .join(FULL_TRANSCRIPT);
            let metadata = discovery.stat_companion(log.clone()).or_else(|_| {
                log.set_file_name(SHORT_TRANSCRIPT);
                log.metadata()
            });
            discovery.add_log(folder_name(conversation, 0), log, metadata, 0);
        });
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let pending = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(AntigravityReader {
            is_full_transcript: source.log.ends_with(FULL_TRANSCRIPT),
            pending: pending.unwrap_or_default(),
        }))
    }

    /// Looks the workspace up in the command line's files, since the transcript does not name it.
    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let store = source.log.ancestors().nth(LOG_DEPTH).unwrap_or(&source.log);
        let workspace = workspace_in_prompt_history(store, &source.id)?
            .or_else(|| workspace_in_last_conversations(store, &source.id));
        events.extend(workspace.map(Event::Directory));
        Ok(())
    }
}

/// One line of `history.jsonl`, the command line's list of prompts.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PromptHistoryEntry {
    conversation_id: LenientString,
    workspace: LenientString,
}

fn workspace_in_prompt_history(store: &Path, session_id: &str) -> Result<Option<String>> {
    let history = files::read_text_or_empty(&store.join("history.jsonl"))?;
    let entry = history
        .lines()
        .filter(|line| line.contains(session_id))
        .filter_map(|line| serde_json::from_str::<PromptHistoryEntry>(line).ok())
        .find(|entry| &*entry.conversation_id == session_id);
    Ok(entry.and_then(|entry| entry.workspace.non_empty()))
}

/// Searches the file that maps each workspace to the conversation last held in it. The file is only
/// a cache that all sessions share, so a corrupt one counts as missing.
fn workspace_in_last_conversations(store: &Path, session_id: &str) -> Option<String> {
    let by_workspace: HashMap<String, LenientString> =
        read_json(&store.join("cache/last_conversations.json")).ok()?;
    let matching = by_workspace
        .into_iter()
        .filter(|(_, id)| id.0 == session_id);
    matching.map(|(workspace, _)| workspace).min()
}

/// One line of a transcript: a prompt, a reply, a tool's output or a summary.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TranscriptStep {
    step_index: LenientCount,
    source: LenientString,
    #[serde(rename = "type")]
    kind: LenientString,
    status: LenientString,
    created_at: LenientTime,
    content: LenientString,
    tool_calls: Option<Vec<AntigravityToolCall>>,
    model: LenientString,
    input_tokens: LenientCount,
    output_tokens: LenientCount,
    cache_read_tokens: LenientCount,
}

/// A tool call in a reply. It has no id.
#[derive(Default, Deserialize)]
#[serde(default)]
struct AntigravityToolCall {
    name: LenientString,
    args: Map<String, Value>,
}

/// The tool calls of the last reply. The steps after a reply answer its calls in order, which is
/// the only way to pair an output with its call.
#[derive(Default, Serialize, Deserialize)]
struct PendingCalls {
    /// The reply's `step_index`.
    reply_step: u64,
    call_count: usize,
    output_count: usize,
}

impl PendingCalls {
    /// Makes up an id for the reply's call at this position.
    fn call_id(&self, position: usize) -> String {
        format!("{}.{position}", self.reply_step)
    }

    /// Returns the id of the call that the next output answers, if any is left.
    fn answer_next(&mut self) -> Option<String> {
        let position = self.output_count;
        self.output_count += 1;
        (position < self.call_count).then(|| self.call_id(position))
    }
}

/// Turns the steps of a transcript into events.
struct AntigravityReader {
    is_full_transcript: bool,
    pending: PendingCalls,
}

impl Reader for AntigravityReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let step: TranscriptStep = serde_json::from_str(record)?;
        let time = step.created_at.0;
        match (&*step.source, &*step.kind) {
            (_, "CHECKPOINT") => {
                events.extend(Event::text_message(Role::Summary, step.content.0, time));
            }
            ("USER_EXPLICIT", "USER_INPUT" | "") => match typed_text(&step.content) {
                "" => events.push(Event::Ignored("input without typed text")),
                typed => events.extend(Event::prompt(None, typed, time)),
            },
            ("MODEL", "PLANNER_RESPONSE" | "") => self.read_reply(step, time, events),
            ("MODEL", _) => self.read_tool_output(&step, time, events),
            (source, kind) => {
                events.push(Event::unused(&format!("{source}/{kind}"), IGNORED_STEPS))
            }
        }
        Ok(())
    }

    fn save_state(&self, out: &mut Vec<u8>) -> postcard::Result<()> {
        postcard::to_io(&self.pending, out).map(drop)
    }
}

impl AntigravityReader {
    fn read_reply(
        &mut self,
        step: TranscriptStep,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        events.extend(Event::text_message(Role::Assistant, step.content.0, time));
        let calls = step.tool_calls.unwrap_or_default();
        self.pending = PendingCalls {
            reply_step: step.step_index.0,
            call_count: calls.len(),
            output_count: 0,
        };
        for (position, mut call) in calls.into_iter().enumerate() {
            if !self.is_full_transcript {
                parse_encoded_arguments(&mut call.args);
            }
            if let Some(directory) = call.args.get("Cwd") {
                events.extend(string_event(directory, Event::Directory));
            }
            let id = self.pending.call_id(position);
            let call = tool_calls::call_message(&call.name, Some(&id), call.args.into(), time);
            events.push(Event::Message(call));
        }
        let tokens = TokenUsage {
            input: step.input_tokens.0,
            output: step.output_tokens.0,
            cache_read: step.cache_read_tokens.0,
            cache_write: 0,
        };
        events.push(Event::Usage(step.model.0, tokens));
    }

    fn read_tool_output(
        &mut self,
        step: &TranscriptStep,
        time: Option<Timestamp>,
        events: &mut Vec<Event>,
    ) {
        if step.tool_calls.iter().any(|calls| !calls.is_empty()) {
            events.push(Event::unknown(format!("{}/tool_calls", &*step.kind)));
        }
        let call_id = self.pending.answer_next();
        let is_time_line =
            |line: &&str| line.starts_with("Created At: ") || line.starts_with("Completed At: ");
        let lines = Vec::from_iter(step.content.lines().skip_while(is_time_line));
        let mut header = lines.iter().take(OUTPUT_HEADER_LINES);
        // The first letter is left out so that both "Command" and "command" match.
        let exit_line = header.find_map(|line| line.split_once("ommand exited with code "));
        let is_error =
            &*step.status == "ERROR" || exit_line.is_some_and(|(_, code)| !code.starts_with('0'));
        let output =
            tool_calls::output_message(call_id.as_deref(), lines.join("\n"), is_error, time);
        events.push(Event::Message(output));
    }
}

/// Decodes the arguments of a call in the short transcript, where each is JSON in a string.
fn parse_encoded_arguments(args: &mut Map<String, Value>) {
    for argument in args.values_mut() {
        if let Value::String(json) = argument {
            *argument = tool_calls::parse_arguments(std::mem::take(json));
        }
    }
}

/// Reads the prompt from the transcript that a hook's event names, if the model is about to get
/// the turn's first request.
fn prompt_for_hook(event: &Value) -> Option<String> {
    if event["invocationNum"].as_u64()? > 0 {
        return None;
    }
    let transcript = std::fs::read_to_string(event["transcriptPath"].as_str()?).ok()?;
    let mut steps = transcript
        .lines()
        .rev()
        .filter_map(|line| serde_json::from_str::<TranscriptStep>(line).ok());
    let latest = steps.find(|step| matches!(&*step.source, "USER_EXPLICIT" | "MODEL"))?;
    (&*latest.kind == "USER_INPUT").then(|| typed_text(&latest.content).to_owned())
}

/// Returns what the user typed, without the elements that Antigravity adds.
fn typed_text(content: &str) -> &str {
    let request = markup::element_text(content, "USER_REQUEST").unwrap_or(content);
    let injected_starts = INJECTED_TAGS.map(|tag| request.find(&format!("<{tag}>")));
    let end = injected_starts.into_iter().flatten().min();
    speaker::typed_part(&request[..end.unwrap_or(request.len())]).trim()
}
