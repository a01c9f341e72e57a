//! Reads Windsurf's Cascade: `~/.windsurf/transcripts/<trajectory>.jsonl`.
//!
//! Cascade's own store is encrypted. It writes these transcripts only while a hook asks for them,
//! and keeps the latest 100.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::agents::api::wiring::{
    Hook, HookGroups, HookLimit, HookShell, OWN_SKILLS, Wiring, WiringEntry,
};
use crate::agents::api::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::agents::kit::lenient_serde::LenientString;
use crate::agents::kit::paths::path_from_uri;
use crate::agents::kit::{speaker, tool_calls};
use crate::model::{Role, ToolClass};

pub const AGENT: Agent = Agent {
    home: &["~/.codeium/windsurf"],
    stores: &["$DEJA_WINDSURF_ROOT", "~/.windsurf/transcripts"],
    wiring: WIRING,
    ..Agent::new(
        "windsurf",
        "Windsurf",
        &WindsurfFormat,
        EvidenceGrade::Descriptions,
        "2026",
    )
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry::standard_server(&["<home>/mcp_config.json"])],
    hooks: &[WiringEntry::json_hooks(
        &["<home>/hooks.json"],
        HookGroups {
            is_command_only: true,
            keys: [COMMAND_KEY, "timeout"],
            ..HookGroups::FLAT
        },
        &[Hook::on(
            "post_cascade_response_with_transcript",
            "hook-stop",
        )],
    )
    .with_windows_shell(HookShell::PowerShell)],
    hook_limit: Some(HookLimit::NoRecall),
    skills: OWN_SKILLS,
    ..Wiring::NONE
};

/// Windsurf gives `command` to bash, which Windows may lack.
const COMMAND_KEY: &str = HookShell::powershell_key_or("command");

/// The steps that are a call of the tool with the same name, together with its result.
const TOOL_STEPS: &[&str] = &[
    "find",
    "grep_search",
    "list_directory",
    "list_resources",
    "mcp_tool",
    "run_command",
    "view_file",
];

/// The fields of such a step that can hold the tool's output.
const OUTPUT_FIELDS: [&str; 3] = ["output", "content", "result"];

/// The layout of Windsurf's transcripts.
struct WindsurfFormat;

impl Format for WindsurfFormat {
    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        discovery.add_logs_in(store, 0, &|name| name.strip_suffix(".jsonl"));
    }

    /// Windsurf writes the whole transcript again after each reply.
    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(WindsurfReader::default()))
    }
}

/// One line of a transcript. Its details are in a field that is named like its type.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    #[serde(rename = "type")]
    kind: LenientString,
    status: LenientString,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

/// Turns the steps of a transcript into events.
#[derive(Default)]
struct WindsurfReader {
    /// The number of tool calls so far, which serves as the id of the latest.
    call_count: usize,
    /// Whether a command has named the directory in which it ran.
    has_directory: bool,
    /// The folder of the first file that was read or changed. A transcript does not name its
    /// workspace, so this is used if it has no command.
    first_folder: Option<String>,
}

impl Reader for WindsurfReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut step: Step = serde_json::from_str(record)?;
        let mut details = match step.other_fields.remove(&*step.kind) {
            Some(Value::Object(details)) => details,
            _ => Map::new(),
        };
        match &*step.kind {
            "user_input" => match speaker::typed_part(&take_text(&mut details, "user_response")) {
                "" => events.push(Event::Ignored("input without typed text")),
                typed => events.extend(Event::prompt(None, typed, None)),
            },
            "planner_response" => {
                let reply =
                    Event::text_message(Role::Assistant, take_text(&mut details, "response"), None);
                events.push(reply.unwrap_or(Event::Ignored("reply without text")));
            }
            "code_action" => self.read_edit(&step, details, events),
            kind if TOOL_STEPS.contains(&kind) => self.read_tool_step(&step, details, events),
            kind => events.push(Event::unknown(kind)),
        }
        Ok(())
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        if !self.has_directory {
            events.extend(self.first_folder.take().map(Event::Directory));
        }
    }
}

impl WindsurfReader {
    /// Reads a change to a file, which has the file's whole text before and after it.
    fn read_edit(&mut self, step: &Step, mut details: Map<String, Value>, events: &mut Vec<Event>) {
        let path = path_from_uri(&take_text(&mut details, "path"));
        self.note_file(&path);
        let old = take_text(&mut details, "original_content");
        let new = take_text(&mut details, "new_content");
        let (class, args) = if old.is_empty() {
            (ToolClass::Write, json!({"path": path, "content": new}))
        } else {
            (
                ToolClass::Edit,
                json!({"path": path, "old": old, "new": new}),
            )
        };
        let id = self.next_call_id();
        let call = tool_calls::call_message_with_class(class, &step.kind, Some(&id), args, None);
        events.push(Event::Message(call));
        let is_rejected = take_text(&mut details, "acknowledgement_type").ends_with("_REJECT");
        if is_rejected || &*step.status == "error" {
            let failure = tool_calls::output_message(Some(&id), String::new(), true, None);
            events.push(Event::Message(failure));
        }
    }

    fn read_tool_step(
        &mut self,
        step: &Step,
        mut args: Map<String, Value>,
        events: &mut Vec<Event>,
    ) {
        let output = OUTPUT_FIELDS
            .map(|field| take_text(&mut args, field))
            .concat();
        let exit_code = args.remove("exit_code").and_then(|code| code.as_i64());
        let is_error = &*step.status == "error"
            || exit_code.is_some_and(|code| code != 0)
            || args.remove("user_rejected") == Some(Value::Bool(true));
        if let Some(Value::String(path)) = args.get_mut("path") {
            *path = path_from_uri(path);
            if &*step.kind == "view_file" {
                self.note_file(path);
            }
        }
        let directory = args.get("cwd").and_then(Value::as_str);
        if let Some(directory) = directory.filter(|directory| !directory.is_empty()) {
            self.has_directory = true;
            events.push(Event::Directory(directory.to_owned()));
        }
        let id = self.next_call_id();
        let call = tool_calls::call_message(&step.kind, Some(&id), args.into(), None);
        events.push(Event::Message(call));
        if is_error || !output.is_empty() {
            let result = tool_calls::output_message(Some(&id), output, is_error, None);
            events.push(Event::Message(result));
        }
    }

    fn note_file(&mut self, path: &str) {
        if self.first_folder.is_none() {
            self.first_folder = path
                .rsplit_once(['/', '\\'])
                .map(|(folder, _)| folder.to_owned());
        }
    }

    fn next_call_id(&mut self) -> String {
        self.call_count += 1;
        self.call_count.to_string()
    }
}

/// Removes a field and returns it as text. A missing field gives an empty text.
fn take_text(fields: &mut Map<String, Value>, name: &str) -> String {
    match fields.remove(name) {
        Some(Value::String(text)) => text,
        None | Some(Value::Null) => String::new(),
        Some(other) => other.to_string(),
    }
}
