//! Kimi CLI, the forerunner of Kimi Code: `sessions/<MD5 of the directory>/<session>/wire.jsonl`.
//! Its earliest sessions have only the messages that the model was sent.

mod context;
mod wire;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use md5::{Digest, Md5};
use serde::Deserialize;

use crate::agents::api::wiring::{SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::lenient_serde::{LenientString, folder_name, read_json};
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Format, Framing, Reader, SideFile, Source,
};
use crate::model::SessionKind;

pub const AGENT: Agent = Agent {
    home: &["$KIMI_SHARE_DIR", "~/.kimi"],
    stores: &["$DEJA_KIMI_CLI_ROOT/sessions", "<home>/sessions"],
    resume_template: &["kimi-cli", "--session", "{id}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry::standard_server(&["<home>/mcp.json"])],
        SHARED_SKILLS,
    ),
    ..Agent::new(
        "kimi-cli",
        "Kimi CLI",
        &KimiCli,
        EvidenceGrade::Recorded,
        "1.51.0",
    )
};

const WIRE: &str = "wire.jsonl";
const STATE: &str = "state.json";

struct KimiCli;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Directories {
    work_dirs: Vec<Directory>,
}

#[derive(Deserialize)]
struct Directory {
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    custom_title: LenientString,
    title_generated: bool,
}

impl State {
    /// `/undo` forks too. Only the title tells of either.
    fn is_fork(&self) -> bool {
        let mut prefixes = ["Fork: ", "Undo: "].iter();
        prefixes.any(|prefix| self.custom_title.starts_with(prefix))
    }
}

fn add_session(folder: &Path, found: &mut Discovery) {
    let name = folder_name(folder, 0);
    if let Some(id) = name.strip_suffix(".jsonl") {
        return found.add_log(id.to_owned(), folder.to_owned(), folder.metadata(), 0);
    }
    for (agent, entry) in found.list_folder(&folder.join("subagents")) {
        found.add_log_with_metadata(
            format!("{name}:{agent}"),
            entry.path().join(WIRE),
            "meta.json",
        );
    }
    let has_wire = folder.join(WIRE).exists();
    let log = if has_wire { WIRE } else { "context.jsonl" };
    found.add_log_with_metadata(name, folder.join(log), STATE);
}

/// The session that a fork was first copied from, and the keys of its turns.
fn origin(source: &Source) -> Option<(String, HashSet<String>)> {
    let is_fork =
        |log: &Path| read_json(&log.with_file_name(STATE)).is_ok_and(|s| State::is_fork(&s));
    if !is_fork(&source.log) {
        return None;
    }
    let first = wire::keys(&source.log).next()?;
    let siblings = source.log.ancestors().nth(2)?.read_dir().ok()?.flatten();
    let mut logs = siblings.map(|entry| entry.path().join(WIRE));
    let starts_alike = |log: &PathBuf| wire::keys(log).next().as_ref() == Some(&first);
    let log = logs.find(|log| starts_alike(log) && !is_fork(log))?;
    Some((folder_name(&log, 1), wire::keys(&log).collect()))
}

impl Format for KimiCli {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |directory, found| {
            found.for_each_entry(directory, add_session)
        });
    }

    /// A call's arguments can come after other records, so the reader holds it back.
    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, source: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(match source.log.ends_with(WIRE) {
            true => Box::new(wire::Wire::new(origin(source))),
            false => Box::new(context::Context),
        })
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let parent = source.id.split_once(':').map(|(parent, _)| parent);
        events.extend(parent.map(|parent| Event::Parent(SessionKind::Subagent, parent.to_owned())));
        let in_store = |folder: &&Path| folder.parent().is_some_and(|p| p.ends_with("sessions"));
        if let Some(folder) = source.log.ancestors().find(in_store) {
            let list = folder
                .parent()
                .unwrap_or(folder)
                .with_file_name("kimi.json");
            let (name, known) = (folder_name(folder, 0), read_json::<Directories>(&list)?);
            let mut paths = known.work_dirs.into_iter().map(|directory| directory.path);
            events.extend(
                paths
                    .find(|path| name.ends_with(&md5(path)))
                    .map(Event::Directory),
            );
        }
        let state: State = read_json(&source.log.with_file_name(STATE))?;
        // Until one is made, the title is the start of the first prompt.
        events.extend(
            state
                .title_generated
                .then_some(Event::Title(state.custom_title.0)),
        );
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        let names = [STATE, "meta.json"];
        Vec::from(names.map(|name| SideFile::state(source.log.with_file_name(name))))
    }
}

fn md5(text: &str) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(text).into()))
}
