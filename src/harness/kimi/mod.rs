//! Kimi Code: `sessions/<directory key>/<session>/agents/<agent>/wire.jsonl`, with `state.json`.

mod records;
mod resume;
mod state;
mod wire;
mod wiring;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::wiring::Wiring;
use super::{Event, Found, Harness, Reader, Resumer, SideFile, SideKind, Source, stamp};
use crate::env::Env;

pub struct Kimi;

/// Where Kimi Code itself looks.
pub fn home(env: &Env) -> PathBuf {
    env.path("KIMI_CODE_HOME")
        .unwrap_or_else(|| env.home.join(".kimi-code"))
}

/// The session that a sub-agent or a side question belongs to.
fn owner(source: &Source) -> Option<&str> {
    source.id.split_once(':').map(|(session, _)| session)
}

impl Harness for Kimi {
    fn id(&self) -> &'static str {
        "kimi"
    }

    fn name(&self) -> &'static str {
        "Kimi Code"
    }

    fn reader_version(&self) -> u32 {
        1
    }

    fn store(&self, env: &Env) -> PathBuf {
        env.path("DEJA_KIMI_ROOT").unwrap_or_else(|| home(env))
    }

    fn discover(&self, store: &Path, found: &mut Found) {
        found.each(&store.join("sessions"), |workspace, found| {
            for (session, entry) in found.list(workspace) {
                let folder = entry.path();
                let state = folder.join("state.json").metadata();
                let state = state.as_ref().map_or(0, stamp);
                for (agent, entry) in found.list(&folder.join("agents")) {
                    let id = match agent.as_str() {
                        "main" => session.clone(),
                        _ => format!("{session}:{agent}"),
                    };
                    let log = entry.path().join("wire.jsonl");
                    let meta = log.metadata();
                    found.add(id, log, meta, state);
                }
            }
        });
    }

    fn base<'a>(&self, source: &'a Source) -> &'a Path {
        source.log.ancestors().nth(3).unwrap_or(&source.log)
    }

    fn reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(wire::Wire::new(owner(source), saved)))
    }

    fn describe(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        state::describe(self.base(source), owner(source).is_none(), events)
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        let folders = ["tasks", "tool-results"].map(|name| source.log.with_file_name(name));
        let outputs = folders.into_iter().flat_map(SideFile::outputs_under);
        let state = owner(source).is_none().then(|| SideFile {
            path: self.base(source).join("state.json"),
            kind: SideKind::State,
        });
        outputs.chain(state).collect()
    }

    fn wiring(&self, env: &Env) -> Option<Wiring> {
        Some(wiring::wiring(env))
    }

    fn resumer(&self) -> Option<&dyn Resumer> {
        Some(self)
    }
}
