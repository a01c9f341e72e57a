//! Codex: `sessions/<year>/<month>/<day>/rollout-<time>-<session>.jsonl`, perhaps compressed.
//! Codex calls such a log a rollout. Its first client wrote `sessions/rollout-<day>-<session>.json`.

mod calls;
mod ignored;
mod layout;
mod parent_messages;
mod prompt;
mod records;
mod resume;
mod rollout;

use std::path::Path;

use anyhow::Result;

pub use self::layout::SESSION_FOLDERS;
use self::layout::{DATE_FOLDER_DEPTH, home_of, is_document, session_id_in};
use self::records::Payload;
use self::rollout::RolloutReader;
use crate::agents::api::wiring::{
    EntryFormat, Hook, HookApproval, HookConfig, HookShell, SHARED_SKILLS, Wiring, WiringEntry,
};
use crate::agents::api::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, MemoryLocation, MemoryOwner, Reader,
    Source,
};
use crate::model::MemoryKind;
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["$CODEX_HOME", "~/.codex"],
    stores: &["$DEJA_CODEX_ROOT", "<home>"],
    history_folders: &SESSION_FOLDERS,
    memory_files: MEMORY_FILES,
    resume_template: &["codex", "resume", "{id}"],
    prompt_template: &["codex", "{prompt}"],
    resumer: Some(&CodexFormat),
    session_variable: Some("CODEX_THREAD_ID"),
    wiring: WIRING,
    ..Agent::new(
        "codex",
        "Codex",
        &CodexFormat,
        EvidenceGrade::Recorded,
        "0.177.3",
    )
};

const MEMORY_FILES: &[MemoryLocation] = &[
    MemoryLocation::instructions("AGENTS.md"),
    MemoryLocation {
        kind: MemoryKind::Memory,
        root: "<store>",
        folder: "memories",
        files: "*.md",
        owner: MemoryOwner::Unknown,
    },
    MemoryLocation {
        kind: MemoryKind::Memory,
        root: "<store>",
        folder: "memories/rollout_summaries",
        files: "*.md",
        owner: MemoryOwner::SessionInText(r"(?m)^thread_id: *([0-9a-f-]+)"),
    },
];

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/config.toml"],
        // Codex passes to an MCP server only the environment variables that are named here.
        format: EntryFormat::TomlServer("mcp_servers", Some("env_vars")),
    }],
    hooks: &[WiringEntry {
        file: &["<home>/hooks.json"],
        format: EntryFormat::Hooks(HookConfig {
            wanted: &[
                Hook::on("SessionStart", "hook-context"),
                Hook::on("UserPromptSubmit", "hook-prompt"),
                Hook::on("PreCompact", "hook-precompact"),
                Hook::on("Stop", "hook-stop"),
            ],
            approval: Some(HookApproval {
                record: ("config.toml", "hooks.json:user_prompt_submit"),
                instructions: "start `codex` and trust them under /hooks",
            }),
            windows_shell: HookShell::PowerShell,
            ..HookConfig::STANDARD
        }),
    }],
    skills: SHARED_SKILLS,
    legacy_guidance: &["<home>/AGENTS.md"],
    ..Wiring::NONE
};

/// The format of Codex's rollouts. It is also the agent's resumer: see `resume.rs`.
pub struct CodexFormat;

impl Format for CodexFormat {
    fn version(&self) -> u32 {
        3
    }

    fn discover(&self, store: &Path, discovery: &mut Discovery) {
        for folder in SESSION_FOLDERS {
            discovery.add_logs_in(&store.join(folder), DATE_FOLDER_DEPTH, &session_id_in);
        }
    }

    fn framing(&self, source: &Source) -> Framing {
        if is_document(&source.log) {
            Framing::JsonDocument(&["items"])
        } else {
            Framing::AppendOnlyLog
        }
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(RolloutReader::new(Some(source.clone()), saved)))
    }

    /// Emits the latest name that the user gave the session, from the home's index of sessions.
    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let Some(home) = home_of(&source.log) else {
            return Ok(());
        };
        let index = files::read_text_or_empty(&home.join("session_index.jsonl"))?;
        let name = index
            .lines()
            .rev()
            .filter(|line| line.contains(&source.id))
            .find_map(|line| serde_json::from_str::<Payload>(line).ok()?.thread_name);
        events.extend(name.map(Event::Title));
        Ok(())
    }
}
