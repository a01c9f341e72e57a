//! Descendants of pi.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::Variant;
use crate::agents::api::wiring::{Part, SHARED_SKILLS, Wiring};
use crate::agents::builtin::pi::{Pi, id_in};
use crate::agents::kit::chat;
use crate::agents::kit::lenient_serde::folder_name;
use crate::agents::kit::time::Time;
use crate::agents::{Event, Format, Found, Grade, Harness, Reader, Source};
use crate::model::Kind;

pub const OMP: Harness = Harness {
    home: &["~/.omp/agent"],
    stores: &[
        "$DEJA_OMP_ROOT",
        "<home>/sessions",
        "~/.omp/profiles/*/agent/sessions",
        "<data>/omp/sessions",
    ],
    resume: &["omp", "--resume", "{id}"],
    start: &["omp", "{prompt}"],
    wiring: Wiring::tool(&[Part::usual(&["<home>/mcp.json"])], SHARED_SKILLS),
    ..Harness::new("omp", "Oh My Pi", &WITH_TASKS, Grade::Source, "18.3.4")
};

pub const GAJAE: Harness = Harness {
    home: &["$GJC_CODING_AGENT_DIR", "~/.gjc/agent"],
    stores: &["$DEJA_GJC_ROOT", "<home>/sessions"],
    resume: &["gjc", "--resume", "{id}"],
    ..Harness::new(
        "gjc",
        "gajae-code",
        &WITH_TASKS,
        Grade::Descriptions,
        "0.17.1",
    )
};

pub const SENPI: Harness = Harness {
    home: &["$SENPI_CODING_AGENT_DIR", "~/.senpi/agent"],
    stores: &["$DEJA_SENPI_ROOT", "<home>/sessions"],
    resume: &["senpi", "--session", "{id}"],
    ..Harness::new("senpi", "Senpi", &Pi, Grade::Descriptions, "2026-09")
};

pub const KIMCHI: Harness = Harness {
    // It heeds no variable: it sets `KIMCHI_CODING_AGENT_DIR` itself.
    home: &["~/.config/kimchi/harness"],
    stores: &["$DEJA_KIMCHI_ROOT", "<home>/sessions"],
    resume: &["kimchi", "--session", "{id}"],
    ..Harness::new("kimchi", "Kimchi", &Pi, Grade::Source, "2026-08")
};

pub const PRIME: Harness = Harness {
    home: &["$PRIME_AGENT_CODING_AGENT_DIR", "~/.prime/agent"],
    stores: &[
        "$DEJA_PRIME_ROOT",
        "$PRIME_AGENT_SESSION_DIR",
        "$PRIME_AGENT_CODING_AGENT_SESSION_DIR",
        "<home>/sessions",
    ],
    resume: &["prime-agent", "--resume", "{id}"],
    start: &["prime-agent", "{prompt}"],
    ..Harness::new(
        "prime",
        "Prime Agent",
        &Variant {
            of: &Pi,
            discover: Some(discover_children),
            adapt: Some(|pi| Box::new(Cells(pi))),
            describe: describe_child,
        },
        Grade::Source,
        "0.8.0",
    )
};

/// Oh My Pi keeps a session's sub-agents in a folder with its log's name, and theirs likewise.
const WITH_TASKS: Variant = Variant {
    discover: Some(|store, found| {
        found.each(store, |project, found| discover_tasks(project, None, found));
    }),
    describe: |source, events| {
        let parent = source.id.rsplit_once(':').map(|(parent, _)| parent);
        events.extend(parent.map(|id| Event::Lineage(Kind::Subagent, id.to_owned())));
        Ok(())
    },
    ..Variant::of(&Pi)
};

/// A sub-agent's name, such as `0-Explore`, is unique only within its session.
fn discover_tasks(folder: &Path, parent: Option<&str>, found: &mut Found) {
    let entries = found.list(folder);
    let folders = entries.iter().filter(|(name, _)| !name.ends_with(".jsonl"));
    let folders: std::collections::HashSet<_> = folders.map(|(name, _)| &**name).collect();
    for (name, entry) in &entries {
        let Some(own) = id_in(name).filter(|id| !id.is_empty()) else {
            continue;
        };
        let id = parent.map_or(own.to_owned(), |parent| format!("{parent}:{own}"));
        if folders.contains(name.trim_end_matches(".jsonl")) {
            discover_tasks(&entry.path().with_extension(""), Some(&id), found);
        }
        found.add(id, entry.path(), entry.metadata(), 0);
    }
}

const ARTIFACTS: &str = "session-artifacts";

/// Prime Agent's sub-agents are `session-artifacts/<parent>/sub-<n>/<id>.jsonl`, beside the store.
fn discover_children(store: &Path, found: &mut Found) {
    Pi.discover(store, found);
    found.each(&store.with_file_name(ARTIFACTS), |parent, found| {
        for (name, child) in found.list(parent) {
            if name.starts_with("sub-") {
                found.add_files(&child.path(), 0, &|name| {
                    id_in(name).filter(|&id| id != "semantic-edges")
                });
            }
        }
    });
}

fn describe_child(source: &Source, events: &mut Vec<Event>) -> Result<()> {
    if folder_name(&source.log, 3) == ARTIFACTS {
        events.push(Event::Lineage(Kind::Subagent, folder_name(&source.log, 2)));
    }
    Ok(())
}

/// Prime Agent's one tool runs Python, so only a cell's result tells which files it edited.
struct Cells(Box<dyn Reader>);

impl Reader for Cells {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        self.0.read(record, events)?;
        if record.contains("\"diffs\"") {
            let entry: Value = serde_json::from_str(record).unwrap_or_default();
            let diffs = entry["message"]["details"]["diffs"].as_array();
            events.extend(diffs.into_iter().flatten().map(|diff| {
                let args = json!({
                    "path": diff["path"], "old_str": diff["oldStr"], "new_str": diff["newStr"],
                });
                chat::call("edit", None, args, Time::of(&entry["timestamp"]))
            }));
        }
        Ok(())
    }
}
