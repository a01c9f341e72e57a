//! Kimi Code: `sessions/<directory key>/<session>/agents/<agent>/wire.jsonl`, with `state.json`.

mod records;
mod resume;
mod state;
mod wire;
mod wiring;

use std::path::Path;

use anyhow::Result;

use crate::agents::{
    Event, Format, Found, Framing, Grade, Harness, Reader, SideFile, Source, stamp,
};

pub const AGENT: Harness = Harness {
    home: &["$KIMI_CODE_HOME", "~/.kimi-code"],
    stores: &["$DEJA_KIMI_ROOT", "<home>"],
    resume: &["kimi", "--session", "{id}"],
    start: &["kimi", "-p", "{prompt}"],
    resumer: Some(&Kimi),
    wiring: wiring::WIRING,
    ..Harness::new(
        "kimi",
        "Kimi Code",
        &Kimi,
        Grade::Recorded,
        "0.10.0 to 2.1.0",
    )
};

pub struct Kimi;

/// The session that a sub-agent or a side question belongs to.
fn owner(source: &Source) -> Option<&str> {
    source.id.split_once(':').map(|(session, _)| session)
}

impl Format for Kimi {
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

    fn framing(&self, _: &Source) -> Framing {
        Framing::Log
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
        let state = || SideFile::state(self.base(source).join("state.json"));
        outputs.chain(owner(source).is_none().then(state)).collect()
    }
}
