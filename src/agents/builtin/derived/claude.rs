//! Agents that write Claude Code's transcripts.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::Variant;
use super::repeats::Once;
use crate::agents::builtin::claude::Claude;
use crate::agents::kit::metadata_file;
use crate::agents::{Event, Format, Found, Grade, Harness, Reader, Source};

pub const QODER: Harness = Harness {
    home: &["$QODER_CONFIG_DIR", "~/.qoder"],
    stores: &[
        "$DEJA_QODER_ROOT",
        "<home>/projects",
        "~/.qoder-cn/projects",
        "<app>/Qoder/SharedClientCache/cli/projects",
    ],
    resume: &["qodercli", "--resume", "{id}"],
    start: &["qodercli", "--prompt-interactive", "{prompt}"],
    ..Harness::new("qoder", "Qoder CLI", &Claude, Grade::Source, "1.1.52")
};

pub const COWORK: Harness = Harness {
    home: &["<app>/Claude"],
    stores: &[
        "$DEJA_COWORK_ROOT",
        "<home>/local-agent-mode-sessions",
        "<local>/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/local-agent-mode-sessions",
    ],
    ..Harness::new(
        "cowork",
        "Claude Cowork",
        &Variant {
            discover: Some(discover_tasks),
            describe: describe_task,
            ..Variant::of(&Claude)
        },
        Grade::Descriptions,
        "2026-07",
    )
};

pub const CHERRY_STUDIO: Harness = Harness {
    home: &["<app>/CherryStudio"],
    stores: &[
        "$DEJA_CHERRYSTUDIO_ROOTS",
        "<home>/Data/Agents/.claude/projects",
        "<home>/.claude/projects",
    ],
    ..Harness::new(
        "cherrystudio",
        "Cherry Studio",
        &Variant {
            adapt: Some(Once::wrap),
            ..Variant::of(&Claude)
        },
        Grade::Descriptions,
        "2.0.14",
    )
};

pub const IFLOW: Harness = Harness {
    home: &["~/.iflow"],
    stores: &["$DEJA_IFLOW_ROOT", "<home>/projects"],
    ..Harness::new(
        "iflow",
        "iFlow CLI",
        &Variant {
            adapt: Some(|claude| Once::wrap(Box::new(Flow(claude)))),
            ..Variant::of(&Claude)
        },
        Grade::Descriptions,
        "2026-07",
    )
};

/// Each Cowork task has a Claude Code home: `<account>/<workspace>/local_<task>/.claude`.
fn discover_tasks(store: &Path, found: &mut Found) {
    for (_, account) in found.list(store) {
        for (_, workspace) in found.list(&account.path()) {
            for (name, task) in found.list(&workspace.path()) {
                if name.starts_with("local_") && !name.ends_with(".json") {
                    Claude.discover(&task.path().join(".claude/projects"), found);
                }
            }
        }
    }
}

/// The transcript's own directory is inside a virtual machine.
fn describe_task(source: &Source, events: &mut Vec<Event>) -> Result<()> {
    let home = source.log.ancestors().find(|f| f.ends_with(".claude"));
    let Some(folder) = home.and_then(Path::parent) else {
        return Ok(());
    };
    let task = metadata_file::read(&folder.with_extension("json"))?;
    events.extend(metadata_file::told(
        &task["userSelectedFolders"][0],
        Event::Directory,
    ));
    if task["cliSessionId"] == source.id {
        events.extend(metadata_file::told(&task["title"], Event::Title));
    }
    Ok(())
}

/// iFlow descends from Gemini CLI, and has that one's tool results in Claude Code's records.
struct Flow(Box<dyn Reader>);

impl Reader for Flow {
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
