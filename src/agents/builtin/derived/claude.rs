//! Agents that write Claude Code's transcripts.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::DerivedFormat;
use super::repeats::DeduplicatingReader;
use crate::agents::builtin::claude::ClaudeFormat;
use crate::agents::kit::metadata_file;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Reader, Source};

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
    ..Agent::new(
        "qoder",
        "Qoder CLI",
        &ClaudeFormat,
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
    ..Agent::new(
        "cowork",
        "Claude Cowork",
        &DerivedFormat {
            discover: Some(discover_cowork_tasks),
            describe: read_cowork_metadata,
            ..DerivedFormat::of(&ClaudeFormat)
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
    ..Agent::new(
        "cherrystudio",
        "Cherry Studio",
        &DerivedFormat {
            wrap_reader: Some(DeduplicatingReader::wrap),
            ..DerivedFormat::of(&ClaudeFormat)
        },
        EvidenceGrade::Descriptions,
        "2.0.14",
    )
};

pub const IFLOW: Agent = Agent {
    home: &["~/.iflow"],
    stores: &["$DEJA_IFLOW_ROOT", "<home>/projects"],
    ..Agent::new(
        "iflow",
        "iFlow CLI",
        &DerivedFormat {
            wrap_reader: Some(|claude| DeduplicatingReader::wrap(Box::new(IflowReader(claude)))),
            ..DerivedFormat::of(&ClaudeFormat)
        },
        EvidenceGrade::Descriptions,
        "2026-07",
    )
};

/// Each Cowork task has a Claude Code home: `<account>/<workspace>/local_<task>/.claude`.
fn discover_cowork_tasks(store: &Path, found: &mut Discovery) {
    for (_, account) in found.list_folder(store) {
        for (_, workspace) in found.list_folder(&account.path()) {
            for (name, task) in found.list_folder(&workspace.path()) {
                if name.starts_with("local_") && !name.ends_with(".json") {
                    ClaudeFormat.discover(&task.path().join(".claude/projects"), found);
                }
            }
        }
    }
}

/// The transcript's own directory is inside a virtual machine.
fn read_cowork_metadata(source: &Source, events: &mut Vec<Event>) -> Result<()> {
    let home = source.log.ancestors().find(|f| f.ends_with(".claude"));
    let Some(folder) = home.and_then(Path::parent) else {
        return Ok(());
    };
    let task = metadata_file::read(&folder.with_extension("json"))?;
    events.extend(metadata_file::string_event(
        &task["userSelectedFolders"][0],
        Event::Directory,
    ));
    if task["cliSessionId"] == source.id {
        events.extend(metadata_file::string_event(&task["title"], Event::Title));
    }
    Ok(())
}

/// iFlow descends from Gemini CLI, and has that one's tool results in Claude Code's records.
struct IflowReader(Box<dyn Reader>);

impl Reader for IflowReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        let mut record: Value = serde_json::from_str(record)?;
        let failed = record["toolUseResult"]["status"] == "error";
        // The chain links the states of a reply as it streams, not the turns.
        if let Some(parent) = record.get_mut("parentUuid") {
            parent.take();
        }
        let blocks = record.pointer_mut("/message/content");
        for block in blocks.and_then(Value::as_array_mut).into_iter().flatten() {
            let result = &block["content"];
            if result.is_object() {
                let response = &result["responseParts"]["functionResponse"]["response"];
                let texts = [
                    &response["output"],
                    &response["error"],
                    &result["resultDisplay"],
                ];
                let text = texts
                    .into_iter()
                    .find_map(Value::as_str)
                    .unwrap_or_default();
                block["content"] = text.into();
                block["is_error"] = failed.into();
            }
        }
        self.0.read(&record.to_string(), events)
    }
}
