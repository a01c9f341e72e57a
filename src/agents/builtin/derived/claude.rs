//! Agents that write Claude Code's transcripts.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::deduplicate::DeduplicatingReader;
use super::format::DerivedFormat;
use crate::agents::api::{Agent, Discovery, Event, EvidenceGrade, Format, Reader, Source};
use crate::agents::builtin::claude::{
    COMPANION_FILES, ClaudeFormat, IGNORED_FILES, discover_project,
};
use crate::agents::kit::metadata_file::{read_json, string_event};
use crate::redact::StreamedText;

pub const QODER: Agent = Agent {
    home: &["$QODER_CONFIG_DIR", "~/.qoder"],
    stores: &[
        "$DEJA_QODER_ROOT",
        "<home>/projects",
        "~/.qoder-cn/projects",
        "<app>/Qoder/SharedClientCache/cli/projects",
    ],
    resume_template: &["qodercli", "--resume", "{id}"],
    prompt_template: &["qodercli", "--prompt-interactive", "{prompt}"],
    companion_files: COMPANION_FILES,
    ignored_files: IGNORED_FILES,
    ..Agent::new(
        "qoder",
        "Qoder CLI",
        &DerivedFormat {
            discover: Some(discover_qoder_projects),
            ..DerivedFormat::based_on(&ClaudeFormat)
        },
        EvidenceGrade::Source,
        "1.1.52",
    )
};

pub const COWORK: Agent = Agent {
    home: &["<app>/Claude"],
    stores: &[
        "$DEJA_COWORK_ROOT",
        "<home>/local-agent-mode-sessions",
        "<local>/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/local-agent-mode-sessions",
    ],
    history_folders: &["*/*/local_*/.claude/projects"],
    companion_files: COMPANION_FILES,
    ignored_files: IGNORED_FILES,
    ..Agent::new(
        "cowork",
        "Claude Cowork",
        &DerivedFormat {
            discover: Some(discover_cowork_tasks),
            read_extra_metadata: read_cowork_metadata,
            ..DerivedFormat::based_on(&ClaudeFormat)
        },
        EvidenceGrade::Descriptions,
        "2026-07",
    )
};

pub const CHERRY_STUDIO: Agent = Agent {
    home: &["<app>/CherryStudio"],
    stores: &[
        "$DEJA_CHERRYSTUDIO_ROOTS",
        "<home>/Data/Agents/.claude/projects",
        "<home>/.claude/projects",
    ],
    streamed_text: STREAMED_TEXT,
    companion_files: COMPANION_FILES,
    ignored_files: IGNORED_FILES,
    ..Agent::new(
        "cherrystudio",
        "Cherry Studio",
        &DerivedFormat {
            wrap_reader: Some(DeduplicatingReader::wrap),
            ..DerivedFormat::based_on(&ClaudeFormat)
        },
        EvidenceGrade::Descriptions,
        "2.0.14",
    )
};

pub const IFLOW: Agent = Agent {
    home: &["~/.iflow"],
    stores: &["$DEJA_IFLOW_ROOT", "<home>/projects"],
    streamed_text: STREAMED_TEXT,
    companion_files: COMPANION_FILES,
    ignored_files: IGNORED_FILES,
    ..Agent::new(
        "iflow",
        "iFlow CLI",
        &DerivedFormat {
            wrap_reader: Some(|claude| DeduplicatingReader::wrap(Box::new(IflowReader { claude }))),
            ..DerivedFormat::based_on(&ClaudeFormat)
        },
        EvidenceGrade::Descriptions,
        "2026-07",
    )
};

/// Cherry Studio and iFlow write a reply again each time it grows.
const STREAMED_TEXT: &[StreamedText] = &[StreamedText::cumulative(
    &["assistant"],
    &[
        "content.text",
        "content.thinking",
        "message.content",
        "input.*",
    ],
)];

/// Finds Qoder's transcripts. The command line keeps them as Claude Code does, and the editor keeps
/// them in a project's folder `transcript`, or directly in the store.
fn discover_qoder_projects(store: &Path, discovery: &mut Discovery) {
    discover_project(store, discovery);
    discovery.for_each_entry(store, |project, discovery| {
        discover_project(project, discovery);
        discover_project(&project.join("transcript"), discovery);
    });
}

/// Finds the transcripts of Cowork tasks, each of which has a Claude Code home of its own:
/// `<account>/<workspace>/local_<task>/.claude`.
fn discover_cowork_tasks(store: &Path, discovery: &mut Discovery) {
    for (_, account) in discovery.list_folder(store) {
        for (_, workspace) in discovery.list_folder(&account.path()) {
            for (name, task) in discovery.list_folder(&workspace.path()) {
                if name.starts_with("local_") && !name.ends_with(".json") {
                    ClaudeFormat.discover(&task.path().join(".claude/projects"), discovery);
                }
            }
        }
    }
}

/// Emits the directory and the title from `local_<task>.json`. The directory in the transcript is of
/// no use, because it is inside a virtual machine.
fn read_cowork_metadata(source: &Source, events: &mut Vec<Event>) -> Result<()> {
    let home = source
        .log
        .ancestors()
        .find(|folder| folder.ends_with(".claude"));
    let Some(task_folder) = home.and_then(Path::parent) else {
        return Ok(());
    };
    let task: Value = read_json(&task_folder.with_extension("json"))?;
    let directory = &task["userSelectedFolders"][0];
    events.extend(string_event(directory, Event::Directory));
    if task["cliSessionId"] == source.id {
        events.extend(string_event(&task["title"], Event::Title));
    }
    Ok(())
}

/// Rewrites iFlow's records for Claude Code's reader. iFlow descends from Gemini CLI, and puts that
/// agent's tool results into Claude Code's records.
struct IflowReader {
    claude: Box<dyn Reader>,
}

impl Reader for IflowReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: Value = serde_json::from_str(record)?;
        let is_error = record["toolUseResult"]["status"] == "error";
        // iFlow's parents link the states of a streaming reply, not the turns, so they are dropped.
        if let Some(parent) = record.get_mut("parentUuid") {
            *parent = Value::Null;
        }
        let blocks = record.pointer_mut("/message/content");
        for block in blocks.and_then(Value::as_array_mut).into_iter().flatten() {
            if block["content"].is_object() {
                block["content"] = gemini_result_text(&block["content"]).into();
                block["is_error"] = is_error.into();
            }
        }
        self.claude.read(&record.to_string(), events)
    }

    fn finish(&mut self, events: &mut Vec<Event>) {
        self.claude.finish(events);
    }
}

/// Returns the text of a tool result that has Gemini CLI's shape.
fn gemini_result_text(result: &Value) -> &str {
    let response = &result["responseParts"]["functionResponse"]["response"];
    let candidates = [
        &response["output"],
        &response["error"],
        &result["resultDisplay"],
    ];
    candidates
        .into_iter()
        .find_map(Value::as_str)
        .unwrap_or_default()
}
