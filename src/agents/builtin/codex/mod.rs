//! Codex: `sessions/<year>/<month>/<day>/rollout-<time>-<session>.jsonl`, perhaps compressed.

mod calls;
mod copied;
mod prompt;
mod records;
mod resume;
mod rollout;

use std::path::Path;

use anyhow::Result;

use crate::agents::api::wiring::{
    EntryFormat, Hook, HookApproval, HookConfig, SHARED_SKILLS, Wiring, WiringEntry,
};
use crate::agents::{Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, Source};
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["$CODEX_HOME", "~/.codex"],
    stores: &["$DEJA_CODEX_ROOT", "<home>"],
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

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        file: &["<home>/config.toml"],
        // A server gets only the variables that are named here.
        format: EntryFormat::TomlServer(
            "mcp_servers",
            "env_vars = [\"CODEX_HOME\", \"DEJA_HOME\", \"DEJA_CONFIG_FILE\", \"DEJA_INDEX_DIR\", \
            \"DEJA_EXCLUDE_PROJECTS\", \"XDG_CACHE_HOME\", \"XDG_CONFIG_HOME\", \"XDG_DATA_HOME\"]",
        ),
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
            ..HookConfig::STANDARD
        }),
    }],
    skills: SHARED_SKILLS,
    legacy_guidance: &["<home>/AGENTS.md"],
    ..Wiring::NONE
};

const SESSION_FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

pub struct CodexFormat;

fn session_id_in(file_name: &str) -> Option<&str> {
    let name = file_name.strip_suffix(".zst").unwrap_or(file_name);
    let stem = name.strip_prefix("rollout-")?.strip_suffix(".jsonl")?;
    stem.get("2026-01-31T23-59-59-".len()..)
}

/// The home that a rollout is in.
fn home_of(log: &Path) -> Option<&Path> {
    let is_store = |folder: &&Path| SESSION_FOLDERS.iter().any(|name| folder.ends_with(name));
    log.ancestors().find(is_store)?.parent()
}

impl Format for CodexFormat {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        for folder in SESSION_FOLDERS {
            found.add_logs_in(&store.join(folder), 3, &session_id_in);
        }
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(rollout::RolloutReader::new(
            Some(source.clone()),
            saved,
        )))
    }

    /// The name that the user gave the session.
    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let Some(home) = home_of(&source.log) else {
            return Ok(());
        };
        let names = files::read_text_or_empty(&home.join("session_index.jsonl"))?;
        let own = names.lines().rev().filter(|line| line.contains(&source.id));
        let mut own = own.flat_map(serde_json::from_str::<records::Payload>);
        events.extend(own.find_map(|line| line.thread_name).map(Event::Title));
        Ok(())
    }
}
