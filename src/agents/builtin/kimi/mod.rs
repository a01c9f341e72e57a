//! Kimi Code: `sessions/<directory key>/<session>/agents/<agent>/wire.jsonl`, with `state.json`.

mod records;
mod resume;
mod state;
mod wire;
mod wiring;

use std::path::Path;

use anyhow::Result;

use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source, file_stamp,
};

pub const AGENT: Agent = Agent {
    home: &["$KIMI_CODE_HOME", "~/.kimi-code"],
    stores: &["$DEJA_KIMI_ROOT", "<home>"],
    resume_template: &["kimi", "--session", "{id}"],
    prompt_template: &["kimi", "-p", "{prompt}"],
    resumer: Some(&KimiFormat),
    wiring: wiring::WIRING,
    ..Agent::new(
        "kimi",
        "Kimi Code",
        &KimiFormat,
        EvidenceGrade::Recorded,
        "0.10.0 to 2.1.0",
    )
};

pub struct KimiFormat;

/// The session that a sub-agent or a side question belongs to.
fn parent_session_id(source: &Source) -> Option<&str> {
    source.id.split_once(':').map(|(session, _)| session)
}

impl Format for KimiFormat {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(&store.join("sessions"), |workspace, found| {
            for (session, entry) in found.list_folder(workspace) {
                let folder = entry.path();
                let state = folder.join("state.json").metadata();
                let state = state.as_ref().map_or(0, file_stamp);
                for (agent, entry) in found.list_folder(&folder.join("agents")) {
                    let id = match agent.as_str() {
                        "main" => session.clone(),
                        _ => format!("{session}:{agent}"),
                    };
                    let log = entry.path().join("wire.jsonl");
                    let meta = log.metadata();
                    found.add_log(id, log, meta, state);
                }
            }
        });
    }

    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        source.log.ancestors().nth(3).unwrap_or(&source.log)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::AppendOnlyLog
    }

    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let saved = saved.map(postcard::from_bytes).transpose()?;
        Ok(Box::new(wire::WireReader::new(
            parent_session_id(source),
            saved,
        )))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        state::read_metadata(
            self.base_folder(source),
            parent_session_id(source).is_none(),
            events,
        )
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        let folders = ["tasks", "tool-results"].map(|name| source.log.with_file_name(name));
        let outputs = folders.into_iter().flat_map(SideFile::outputs_under);
        let state = || SideFile::state(self.base_folder(source).join("state.json"));
        outputs
            .chain(parent_session_id(source).is_none().then(state))
            .collect()
    }
}
