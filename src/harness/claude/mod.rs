//! Claude Code: `projects/<directory>/<session>.jsonl`, with sub-agents in a folder beside it.

mod lineage;
mod prompt;
mod records;
mod resume;
mod transcript;
mod wiring;

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::wiring::Wiring;
use super::{Event, Found, Harness, Reader, Resumer, SideFile, SideKind, Source};
use crate::env::Env;
use crate::files;

pub struct Claude;

/// Where Claude Code itself looks.
pub fn home(env: &Env) -> PathBuf {
    env.path("CLAUDE_CONFIG_DIR")
        .unwrap_or_else(|| env.home.join(".claude"))
}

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

impl Harness for Claude {
    fn id(&self) -> &'static str {
        "claude"
    }

    fn name(&self) -> &'static str {
        "Claude Code"
    }

    fn reader_version(&self) -> u32 {
        1
    }

    fn store(&self, env: &Env) -> PathBuf {
        env.path("DEJA_CLAUDE_ROOT")
            .unwrap_or_else(|| home(env).join("projects"))
    }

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

    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(transcript::Transcript::new(
            is_subagent(source),
            saved,
        )))
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        if is_subagent(source) {
            let text = files::read_text(&source.log.with_extension("meta.json"))?;
            let meta: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
            events.extend(
                meta["description"]
                    .as_str()
                    .map(|t| Event::Title(t.to_owned())),
            );
        }
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        if is_subagent(source) {
            let (path, kind) = (source.log.with_extension("meta.json"), SideKind::State);
            return vec![SideFile { path, kind }];
        }
        SideFile::outputs_under(source.log.with_extension("").join("tool-results")).collect()
    }

    fn wiring(&self, env: &Env) -> Option<Wiring> {
        Some(wiring::wiring(env))
    }

    fn resumer(&self) -> Option<&dyn Resumer> {
        Some(self)
    }

    fn running_session(&self, env: &Env) -> Option<String> {
        env.var("CLAUDE_CODE_SESSION_ID").map(str::to_owned)
    }

    fn project_directory(&self, env: &Env) -> Option<PathBuf> {
        env.path("CLAUDE_PROJECT_DIR")
    }
}
