//! Chat in VS Code: `workspaceStorage/<workspace>/chatSessions/<session>.jsonl`, or `.json` in older
//! releases. Copilot also writes a transcript in the format of its command line, which on a remote
//! server is all there is.

mod mutations;
mod requests;

use std::path::Path;

use anyhow::Result;

use super::copilot::Copilot;
use crate::agents::api::wiring::{JsonServer, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::lenient_serde::folder_name;
use crate::agents::kit::vscode;
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};

pub const AGENT: Agent = Agent {
    home: &["<app>/Code/User"],
    stores: &["$DEJA_COPILOT_CHAT_ROOTS", "<code>", "<code>/profiles/*"],
    prompt_template: &["code", "chat", "--mode", "agent", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::json_server(
            &["<home>/mcp.json"],
            JsonServer::in_settings(&["servers"]).with_stdio_type(),
        )],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "copilot-chat",
        "Copilot Chat",
        &Chat,
        EvidenceGrade::Source,
        "VS Code, 2026",
    )
};

const TRANSCRIPTS: &str = "GitHub.copilot-chat/transcripts";

struct Chat;

/// In the order in which they are preferred.
#[derive(PartialEq)]
enum Store {
    Log,
    Document,
    Transcript,
}

fn store_of(source: &Source) -> Store {
    match source.log.extension() {
        _ if folder_name(&source.log, 1) == "transcripts" => Store::Transcript,
        Some(extension) if extension == "json" => Store::Document,
        _ => Store::Log,
    }
}

fn id_in(name: &str) -> Option<&str> {
    name.strip_suffix(".jsonl").or(name.strip_suffix(".json"))
}

impl Format for Chat {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.add_logs_in(
            &store.join("globalStorage/emptyWindowChatSessions"),
            0,
            &id_in,
        );
        found.for_each_entry(&store.join("workspaceStorage"), |workspace, found| {
            for folder in ["chatSessions", TRANSCRIPTS] {
                found.add_logs_in(&workspace.join(folder), 0, &id_in);
            }
        });
    }

    fn rank(&self, source: &Source) -> usize {
        store_of(source) as usize
    }

    fn framing(&self, source: &Source) -> Framing {
        match store_of(source) {
            Store::Log => Framing::JsonLines,
            Store::Document => Framing::JsonDocument(&["requests"]),
            Store::Transcript => Framing::AppendOnlyLog,
        }
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        match store_of(source) {
            Store::Log => Ok(Box::new(mutations::Replay::default())),
            Store::Document => Ok(Box::new(requests::Requests)),
            Store::Transcript => Copilot.new_reader(source, saved),
        }
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let is_workspace = |folder: &&Path| folder_name(folder, 1) == "workspaceStorage";
        if let Some(storage) = source.log.ancestors().find(is_workspace) {
            events.extend(vscode::workspace_folder(storage)?.map(Event::Directory));
        }
        Ok(())
    }
}
