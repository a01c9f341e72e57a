//! Claude Code: `projects/<directory>/<session>.jsonl`, with sub-agents in a folder beside it.

mod prompt;
mod records;
mod resume;
mod transcript;

use std::fs::DirEntry;
use std::path::Path;

use anyhow::Result;

use crate::agents::api::wiring::{Form, Hook, Hooks, JsonServer, Part, Wiring};
use crate::agents::{Event, Format, Found, Framing, Grade, Harness, Reader, SideFile, Source};
use crate::util::files;

pub const AGENT: Harness = Harness {
    home: &["$CLAUDE_CONFIG_DIR", "~/.claude"],
    stores: &["$DEJA_CLAUDE_ROOT", "<home>/projects"],
    resume: &["claude", "--resume", "{id}"],
    start: &["claude", "{prompt}"],
    resumer: Some(&Claude),
    session_variable: Some("CLAUDE_CODE_SESSION_ID"),
    project_variable: Some("CLAUDE_PROJECT_DIR"),
    wiring: WIRING,
    ..Harness::new("claude", "Claude Code", &Claude, Grade::Recorded, "2.1.358")
};

const WIRING: Wiring = Wiring {
    mcp: &[Part {
        // It is beside the usual home, but inside one that was moved.
        file: &["$CLAUDE_CONFIG_DIR/.claude.json", "~/.claude.json"],
        form: Form::JsonServer(JsonServer::USUAL.typed()),
    }],
    hooks: &[Part {
        file: &["<home>/settings.json"],
        form: Form::Hooks(Hooks {
            wanted: &Hook::usual_and(Hook::on("PostToolUseFailure", "hook-tool-after")),
            ..Hooks::USUAL
        }),
    }],
    skills: Some("<home>/skills"),
    old_guidance: &["<home>/CLAUDE.md"],
    target: Some("claude-code"),
    ..Wiring::NONE
};

pub struct Claude;

fn is_subagent(source: &Source) -> bool {
    let name = source.log.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(b"agent-")
}

fn add(stem: &str, entry: &DirEntry, found: &mut Found) {
    let id = stem.strip_prefix("agent-").unwrap_or(stem);
    if !id.is_empty() {
        found.add(id.to_owned(), entry.path(), entry.metadata(), 0);
    }
}

fn discover_subagents(folder: &Path, found: &mut Found) {
    for (name, entry) in found.list(folder) {
        match name.strip_suffix(".jsonl") {
            Some(stem) if stem.starts_with("agent-") => add(stem, &entry, found),
            _ if entry.file_type().is_ok_and(|t| t.is_dir()) => {
                discover_subagents(&entry.path(), found);
            }
            _ => {}
        }
    }
}

/// The description in the file beside a sub-agent's log.
pub fn describe_subagent(source: &Source, events: &mut Vec<Event>) -> Result<()> {
    let text = files::read_text(&source.log.with_extension("meta.json"))?;
    let meta: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    let title = meta["description"].as_str();
    events.extend(title.map(|title| Event::Title(title.to_owned())));
    Ok(())
}

impl Format for Claude {
    fn discover(&self, store: &Path, found: &mut Found) {
        found.each(store, |project, found| {
            for (name, entry) in found.list(project) {
                match name.strip_suffix(".jsonl") {
                    Some(stem) => add(stem, &entry, found),
                    None => discover_subagents(&entry.path().join("subagents"), found),
                }
            }
        });
    }

    fn base<'a>(&self, source: &'a Source) -> &'a Path {
        let subagents = source.log.ancestors().find(|f| f.ends_with("subagents"));
        let project = match subagents.filter(|_| is_subagent(source)) {
            Some(folder) => folder.ancestors().nth(2),
            None => source.log.parent(),
        };
        project.unwrap_or(&source.log)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::Log
    }

    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(transcript::Transcript::new(
            is_subagent(source),
            saved,
        )))
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        match is_subagent(source) {
            true => describe_subagent(source, events),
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
