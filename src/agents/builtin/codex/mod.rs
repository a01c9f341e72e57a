//! Codex: `sessions/<year>/<month>/<day>/rollout-<time>-<session>.jsonl`, perhaps compressed.

mod calls;
mod copied;
mod prompt;
mod records;
mod resume;
mod rollout;

use std::path::Path;

use anyhow::Result;

use crate::agents::api::wiring::{Approval, Form, Hook, Hooks, Part, SHARED_SKILLS, Wiring};
use crate::agents::{Event, Format, Found, Framing, Grade, Harness, Reader, Source};
use crate::util::files;

pub const AGENT: Harness = Harness {
    home: &["$CODEX_HOME", "~/.codex"],
    stores: &["$DEJA_CODEX_ROOT", "<home>"],
    resume: &["codex", "resume", "{id}"],
    start: &["codex", "{prompt}"],
    resumer: Some(&Codex),
    session_variable: Some("CODEX_THREAD_ID"),
    wiring: WIRING,
    ..Harness::new("codex", "Codex", &Codex, Grade::Recorded, "0.177.3")
};

const WIRING: Wiring = Wiring {
    mcp: &[Part {
        file: &["<home>/config.toml"],
        // A server gets only the variables that are named here.
        form: Form::TomlServer(
            "mcp_servers",
            "env_vars = [\"CODEX_HOME\", \"DEJA_HOME\", \"DEJA_CONFIG_FILE\", \"DEJA_INDEX_DIR\", \
            \"DEJA_EXCLUDE_PROJECTS\", \"XDG_CACHE_HOME\", \"XDG_CONFIG_HOME\", \"XDG_DATA_HOME\"]",
        ),
    }],
    hooks: &[Part {
        file: &["<home>/hooks.json"],
        form: Form::Hooks(Hooks {
            wanted: &[
                Hook::on("SessionStart", "hook-context"),
                Hook::on("UserPromptSubmit", "hook-prompt"),
                Hook::on("PreCompact", "hook-precompact"),
                Hook::on("Stop", "hook-stop"),
            ],
            approval: Some(Approval {
                record: ("config.toml", "hooks.json:user_prompt_submit"),
                how: "start `codex` and trust them under /hooks",
            }),
            ..Hooks::USUAL
        }),
    }],
    skills: SHARED_SKILLS,
    old_guidance: &["<home>/AGENTS.md"],
    ..Wiring::NONE
};

const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

pub struct Codex;

fn id_in(file_name: &str) -> Option<&str> {
    let name = file_name.strip_suffix(".zst").unwrap_or(file_name);
    let stem = name.strip_prefix("rollout-")?.strip_suffix(".jsonl")?;
    stem.get("2026-01-31T23-59-59-".len()..)
}

/// The home that a rollout is in.
fn home_of(log: &Path) -> Option<&Path> {
    let is_store = |folder: &&Path| FOLDERS.iter().any(|name| folder.ends_with(name));
    log.ancestors().find(is_store)?.parent()
}

impl Format for Codex {
    fn discover(&self, store: &Path, found: &mut Found) {
        for folder in FOLDERS {
            found.add_files(&store.join(folder), 3, &id_in);
        }
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::Log
    }

    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(rollout::Rollout::new(Some(source.clone()), saved)))
    }

    /// The name that the user gave the session.
    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let Some(home) = home_of(&source.log) else {
            return Ok(());
        };
        let names = files::read_text(&home.join("session_index.jsonl"))?;
        let own = names.lines().rev().filter(|line| line.contains(&source.id));
        let mut own = own.flat_map(serde_json::from_str::<records::Payload>);
        events.extend(own.find_map(|line| line.thread_name).map(Event::Title));
        Ok(())
    }
}
