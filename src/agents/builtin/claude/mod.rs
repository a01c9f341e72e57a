//! Claude Code: `projects/<directory>/<session>.jsonl`, with sub-agents in a folder beside it.

mod prompt;
mod records;
mod resume;
mod transcript;

use std::fs::DirEntry;
use std::path::Path;

use anyhow::Result;

use crate::agents::api::wiring::{EntryFormat, Hook, HookConfig, JsonServer, Wiring, WiringEntry};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source,
};
use crate::util::files;

pub const AGENT: Agent = Agent {
    home: &["$CLAUDE_CONFIG_DIR", "~/.claude"],
    stores: &["$DEJA_CLAUDE_ROOT", "<home>/projects"],
    resume_template: &["claude", "--resume", "{id}"],
    prompt_template: &["claude", "{prompt}"],
    resumer: Some(&ClaudeFormat),
    session_variable: Some("CLAUDE_CODE_SESSION_ID"),
    project_variable: Some("CLAUDE_PROJECT_DIR"),
    worktree_folder: Some("/.claude/worktrees/"),
    wiring: WIRING,
    ..Agent::new(
        "claude",
        "Claude Code",
        &ClaudeFormat,
        EvidenceGrade::Recorded,
        "2.1.358",
    )
};

const WIRING: Wiring = Wiring {
    mcp: &[WiringEntry {
        // It is beside the usual home, but inside one that was moved.
        file: &["$CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"],
        format: EntryFormat::JsonServer(JsonServer::STANDARD.with_stdio_type()),
    }],
    hooks: &[WiringEntry {
        file: &["<home>/settings.json"],
        format: EntryFormat::Hooks(HookConfig {
            wanted: &Hook::standard_and(Hook::on("PostToolUseFailure", "hook-tool-after")),
            ..HookConfig::STANDARD
        }),
    }],
    skills: Some("<home>/skills"),
    legacy_guidance: &["<home>/CLAUDE.md"],
    target: Some("claude-code"),
    ..Wiring::NONE
};

pub struct ClaudeFormat;

fn is_subagent(source: &Source) -> bool {
    let name = source.log.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"agent-")
}

fn add_transcript(stem: &str, entry: &DirEntry, found: &mut Discovery) {
    let id = stem.strip_prefix("agent-").unwrap_or(stem);
    if !id.is_empty() {
        found.add_log(id.to_owned(), entry.path(), entry.metadata(), 0);
    }
}

fn discover_subagents(folder: &Path, found: &mut Discovery) {
    for (name, entry) in found.list_folder(folder) {
        match name.strip_suffix(".jsonl") {
            Some(stem) if stem.starts_with("agent-") => add_transcript(stem, &entry, found),
            _ if entry.file_type().is_ok_and(|t| t.is_dir()) => {
                discover_subagents(&entry.path(), found);
            }
            _ => {}
        }
    }
}

/// The description in the file beside a sub-agent's log.
pub fn read_subagent_title(source: &Source, events: &mut Vec<Event>) -> Result<()> {
    let text = files::read_text_or_empty(&source.log.with_extension("meta.json"))?;
    let meta: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    let title = meta["description"].as_str();
    events.extend(title.map(|title| Event::Title(title.to_owned())));
    Ok(())
}

impl Format for ClaudeFormat {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |project, found| {
            for (name, entry) in found.list_folder(project) {
                match name.strip_suffix(".jsonl") {
                    Some(stem) => add_transcript(stem, &entry, found),
                    None => discover_subagents(&entry.path().join("subagents"), found),
                }
            }
        });
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        let subagents = source.log.ancestors().find(|f| f.ends_with("subagents"));
        let project = match subagents.filter(|_| is_subagent(source)) {
            Some(folder) => folder.ancestors().nth(2),
            None => source.log.parent(),
        };
        project.unwrap_or(&source.log)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(transcript::TranscriptReader::new(
            is_subagent(source),
            saved,
        )))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        match is_subagent(source) {
            true => read_subagent_title(source, events),
            false => Ok(()),
        }
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        if is_subagent(source) {
            return vec![SideFile::state(source.log.with_extension("meta.json"))];
        }
        SideFile::outputs_under(source.log.with_extension("").join("tool-results")).collect()
    }
}
