//! Finds the subagents that Claude Code wrote into their parent's transcript, as it did until early
//! in 2.0. Each is a chain of records with `isSidechain`, and becomes a session of its own.

use std::collections::HashMap;
use std::io::{BufRead, Read};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use anyhow::Result;
use memchr::memmem;
use regex::bytes::Regex;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::agents::api::lines::LineReader;
use crate::agents::api::{Extent, Extract, ExtractWriter, ListedSession, Source, hash_id};

/// This much of a transcript decides whether the rest is searched, so that a log of a current
/// release is not read twice each time it grows.
const PROBE_BYTES: u64 = 256 << 10;

static SIDECHAIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""isSidechain": *true"#).expect("a valid pattern"));
/// Matches the releases before 2.0.60. Later ones give each subagent a file of its own.
static OLD_RELEASE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""version": *"(?:0\.|1\.|2\.0\.[1-5]?[0-9]")"#).expect("a valid pattern")
});

/// The fields that tell which subagent wrote a record.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChainLink {
    #[serde(rename = "type")]
    kind: String,
    is_sidechain: bool,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    logical_parent_uuid: Option<String>,
    agent_id: Option<String>,
}

/// Assigns records to subagents. Subagents that run in parallel write their records in any order.
#[derive(Default)]
struct Chains {
    subagent_by_record: HashMap<String, String>,
    latest_subagent: Option<String>,
}

impl Chains {
    /// Returns the id of the subagent that wrote a line, or `None` if the main agent wrote it.
    fn subagent_of(&mut self, line: &[u8]) -> Option<String> {
        if !SIDECHAIN.is_match(line) {
            return None;
        }
        let link = serde_json::from_slice::<ChainLink>(line).ok();
        let link = link.filter(|link| link.is_sidechain)?;
        let parent = link.parent_uuid.or(link.logical_parent_uuid);
        let known = [&link.uuid, &parent]
            .into_iter()
            .find_map(|record| self.subagent_by_record.get(record.as_ref()?));
        let is_task = link.kind == "user" && memmem::find(line, b"\"tool_use_id\"").is_none();
        let unlinked = self.latest_subagent.as_ref();
        let unlinked = unlinked.filter(|_| parent.is_none() && !is_task);
        let subagent = link
            .agent_id
            .or_else(|| known.or(unlinked).cloned())
            .unwrap_or_else(|| id_from_first_record(link.uuid.as_deref(), line));
        self.subagent_by_record
            .extend(link.uuid.map(|uuid| (uuid, subagent.clone())));
        self.latest_subagent = Some(subagent.clone());
        Some(subagent)
    }
}

/// Makes an id for a subagent that has none. It is the same in every copy of the transcript.
fn id_from_first_record(uuid: Option<&str>, line: &[u8]) -> String {
    let hash = uuid.map_or_else(|| xxh3_64_with_seed(line, 0), hash_id);
    format!("{hash:016x}")
}

/// Lists the subagents in a main session's transcript.
pub fn list(transcript: &Source) -> Result<Vec<ListedSession>> {
    let mut input = transcript.open()?;
    let mut head = Vec::with_capacity(PROBE_BYTES.min(transcript.size) as usize);
    input.by_ref().take(PROBE_BYTES).read_to_end(&mut head)?;
    if !SIDECHAIN.is_match(&head) && !OLD_RELEASE.is_match(&head) {
        return Ok(Vec::new());
    }
    let mut subagents = Vec::new();
    let mut positions = HashMap::new();
    for_each_record(head.as_slice().chain(input), |id, line| {
        let position = *positions.entry(id).or_insert_with_key(|id| {
            subagents.push(ListedSession {
                id: id.clone(),
                extent: Extent::Extracted,
                size: 0,
                stamp: 0,
            });
            subagents.len() - 1
        });
        let subagent = &mut subagents[position];
        subagent.size += line.len() as u64;
        subagent.stamp = xxh3_64_with_seed(line, subagent.stamp);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(subagents)
}

/// Collects the records of one subagent. It stops once it has as many bytes as were listed.
pub fn extract(subagent: &Source) -> Result<Extract> {
    let transcript = Source {
        extent: Extent::Whole,
        ..subagent.clone()
    };
    let mut writer = ExtractWriter::new();
    let mut missing_bytes = subagent.size;
    for_each_record(transcript.open()?, |id, line| {
        if id == subagent.id {
            writer.add_line(line)?;
            missing_bytes = missing_bytes.saturating_sub(line.len() as u64);
        }
        Ok(match missing_bytes {
            0 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        })
    })?;
    writer.finish()
}

/// Visits each line that a subagent wrote, with the subagent's id.
fn for_each_record(
    input: impl BufRead,
    mut visit: impl FnMut(String, &[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut chains = Chains::default();
    let mut lines = LineReader::new(input);
    while let Some((line, _)) = lines.next_line()? {
        if let Some(id) = chains.subagent_of(line)
            && visit(id, line)?.is_break()
        {
            break;
        }
    }
    Ok(())
}
