//! Descendants of pi.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::DerivedFormat;
use crate::agents::api::wiring::{SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::builtin::pi::{Pi, id_in};
use crate::agents::kit::chat;
use crate::agents::kit::lenient_serde::folder_name;
use crate::agents::kit::time::LenientTime;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Reader, Source};
use crate::model::SessionKind;

pub const OMP: Agent = Agent {
    home: &["~/.omp/agent"],
    stores: &[
        "$DEJA_OMP_ROOT",
        "<home>/sessions",
        "~/.omp/profiles/*/agent/sessions",
        "<data>/omp/sessions",
    ],
    resume_template: &["omp", "--resume", "{id}"],
    prompt_template: &["omp", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&["<home>/mcp.json"])],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "omp",
        "Oh My Pi",
        &OMP_FORMAT,
        EvidenceGrade::Source,
        "18.3.4",
    )
};

pub const GAJAE: Agent = Agent {
    home: &["$GJC_CODING_AGENT_DIR", "~/.gjc/agent"],
    stores: &["$DEJA_GJC_ROOT", "<home>/sessions"],
    resume_template: &["gjc", "--resume", "{id}"],
    ..Agent::new(
        "gjc",
        "gajae-code",
        &OMP_FORMAT,
        EvidenceGrade::Descriptions,
        "0.17.1",
    )
};

pub const SENPI: Agent = Agent {
    home: &["$SENPI_CODING_AGENT_DIR", "~/.senpi/agent"],
    stores: &["$DEJA_SENPI_ROOT", "<home>/sessions"],
    resume_template: &["senpi", "--session", "{id}"],
    ..Agent::new(
        "senpi",
        "Senpi",
        &Pi,
        EvidenceGrade::Descriptions,
        "2026-09",
    )
};

pub const KIMCHI: Agent = Agent {
    // It heeds no variable: it sets `KIMCHI_CODING_AGENT_DIR` itself.
    home: &["~/.config/kimchi/harness"],
    stores: &["$DEJA_KIMCHI_ROOT", "<home>/sessions"],
    resume_template: &["kimchi", "--session", "{id}"],
    ..Agent::new("kimchi", "Kimchi", &Pi, EvidenceGrade::Source, "2026-08")
};

pub const PRIME: Agent = Agent {
    home: &["$PRIME_AGENT_CODING_AGENT_DIR", "~/.prime/agent"],
    stores: &[
        "$DEJA_PRIME_ROOT",
        "$PRIME_AGENT_SESSION_DIR",
        "$PRIME_AGENT_CODING_AGENT_SESSION_DIR",
        "<home>/sessions",
    ],
    resume_template: &["prime-agent", "--resume", "{id}"],
    prompt_template: &["prime-agent", "{prompt}"],
    ..Agent::new(
        "prime",
        "Prime Agent",
        &DerivedFormat {
            of: &Pi,
            discover: Some(discover_prime_sessions),
            wrap_reader: Some(|pi| Box::new(PrimeReader(pi))),
            describe: read_prime_parent,
        },
        EvidenceGrade::Source,
        "0.8.0",
    )
};

/// Oh My Pi keeps a session's sub-agents in a folder with its log's name, and theirs likewise.
const OMP_FORMAT: DerivedFormat = DerivedFormat {
    discover: Some(|store, found| {
        found.for_each_entry(store, |project, found| {
            discover_omp_sessions(project, None, found)
        });
    }),
    describe: |source, events| {
        let parent = source.id.rsplit_once(':').map(|(parent, _)| parent);
        events.extend(parent.map(|id| Event::Parent(SessionKind::Subagent, id.to_owned())));
        Ok(())
    },
    ..DerivedFormat::of(&Pi)
};

/// A sub-agent's name, such as `0-Explore`, is unique only within its session.
fn discover_omp_sessions(folder: &Path, parent: Option<&str>, found: &mut Discovery) {
    let entries = found.list_folder(folder);
    let folders = entries.iter().filter(|(name, _)| !name.ends_with(".jsonl"));
    let folders: std::collections::HashSet<_> = folders.map(|(name, _)| &**name).collect();
    for (name, entry) in &entries {
        let Some(own) = id_in(name).filter(|id| !id.is_empty()) else {
            continue;
        };
        let id = parent.map_or(own.to_owned(), |parent| format!("{parent}:{own}"));
        if folders.contains(name.trim_end_matches(".jsonl")) {
            discover_omp_sessions(&entry.path().with_extension(""), Some(&id), found);
        }
        found.add_log(id, entry.path(), entry.metadata(), 0);
    }
}

const PRIME_SUBAGENTS_FOLDER: &str = "session-artifacts";

/// Prime Agent's sub-agents are `session-artifacts/<parent>/sub-<n>/<id>.jsonl`, beside the store.
fn discover_prime_sessions(store: &Path, found: &mut Discovery) {
    Pi.discover(store, found);
    found.for_each_entry(
        &store.with_file_name(PRIME_SUBAGENTS_FOLDER),
        |parent, found| {
            for (name, child) in found.list_folder(parent) {
                if name.starts_with("sub-") {
                    found.add_logs_in(&child.path(), 0, &|name| {
                        id_in(name).filter(|&id| id != "semantic-edges")
                    });
                }
            }
        },
    );
}

fn read_prime_parent(source: &Source, events: &mut Vec<Event>) -> Result<()> {
    if folder_name(&source.log, 3) == PRIME_SUBAGENTS_FOLDER {
        events.push(Event::Parent(
            SessionKind::Subagent,
            folder_name(&source.log, 2),
        ));
    }
    Ok(())
}

/// Prime Agent's one tool runs Python, so only a cell's result tells which files it edited.
struct PrimeReader(Box<dyn Reader>);

impl Reader for PrimeReader {
    fn read(&mut self, record: &str, events: &mut Vec<Event>) -> serde_json::Result<()> {
        self.0.read(record, events)?;
        if record.contains("\"diffs\"") {
            let entry: Value = serde_json::from_str(record).unwrap_or_default();
            let diffs = entry["message"]["details"]["diffs"].as_array();
            events.extend(diffs.into_iter().flatten().map(|diff| {
                let args = json!({
                    "path": diff["path"], "old_str": diff["oldStr"], "new_str": diff["newStr"],
                });
                chat::tool_call_event(
                    "edit",
                    None,
                    args,
                    LenientTime::parse_value(&entry["timestamp"]),
                )
            }));
        }
        Ok(())
    }
}
