//! Grok Build: `sessions/<directory>/<session>/updates.jsonl`, beside a `summary.json`. An
//! unrelated Grok CLI keeps `grok.db` in the same folder.

mod rows;
mod updates;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use regex::bytes::{Captures, Regex};
use serde::Deserialize;
use serde_json::Value;

use crate::agents::api::format::new_extract;
use crate::agents::api::store_paths::GROUP_SEPARATOR;
use crate::agents::api::wiring::{EntryFormat, SHARED_SKILLS, Wiring, WiringEntry};
use crate::agents::kit::lenient_serde::{LenientString, folder_name, read_json};
use crate::agents::kit::mixed_stores::MixedFormat;
use crate::agents::{
    Agent, Discovery, Event, EvidenceGrade, Extent, Extract, Format, Framing, Reader, SideFile,
    Source,
};
use crate::model::SessionKind;

pub const AGENT: Agent = Agent {
    home: &["$GROK_HOME", "~/.grok"],
    stores: &[
        "$DEJA_GROK_ROOT/sessions",
        "<home>/sessions",
        GROUP_SEPARATOR,
        "$DEJA_GROK_DB",
        "$DEJA_GROK_ROOT/grok.db",
        "<home>/grok.db",
    ],
    resume_template: &["grok", "--resume", "{id}"],
    prompt_template: &["grok", "{prompt}"],
    wiring: Wiring::without_hooks(
        &[WiringEntry {
            file: &["<home>/config.toml"],
            format: EntryFormat::TomlServer("mcp_servers", ""),
        }],
        SHARED_SKILLS,
    ),
    ..Agent::new("grok", "Grok", &FORMAT, EvidenceGrade::Recorded, "1.0.41")
};

const FORMAT: MixedFormat = MixedFormat(&[(LOG, &Build), ("", &rows::DATABASE)]);
const LOG: &str = "updates.jsonl";
const SUMMARY: &str = "summary.json";

struct Build;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    info: Value,
    generated_title: LenientString,
    session_summary: LenientString,
    session_kind: LenientString,
    parent_session_id: LenientString,
}

/// Only the parent's folder tells whose sub-agent a session is.
fn spawner(source: &Source) -> Option<String> {
    let mut sessions = source.log.ancestors().nth(2)?.read_dir().ok()?.flatten();
    let parent = sessions.find(|s| s.path().join("subagents").join(&source.id).exists())?;
    parent.file_name().into_string().ok()
}

/// Tools' output is stored as lists of byte values, in which redaction would see no secret.
fn with_bytes_as_text(line: &[u8]) -> std::borrow::Cow<'_, [u8]> {
    static BYTES: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?-u)("(?:output|output_delta|stdout|stderr)": ?)(\[[0-9, ]+\])"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    BYTES.replace_all(line, |found: &Captures| {
        let Ok(bytes) = serde_json::from_slice::<Vec<u8>>(&found[2]) else {
            return found[0].to_vec();
        };
        let text = Value::from(String::from_utf8_lossy(&bytes)).to_string();
        [&found[1], text.as_bytes()].concat()
    })
}

impl Format for Build {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        found.for_each_entry(store, |directory, found| {
            found.for_each_entry(directory, |session, found| {
                found.add_log_with_metadata(folder_name(session, 0), session.join(LOG), SUMMARY);
            });
            for source in &mut found.sources {
                source.extent = Extent::Extracted;
            }
        });
    }

    fn extract(&self, source: &Source) -> Result<Extract> {
        let mut lines = BufWriter::new(new_extract());
        source.for_each_line(|line| Ok(lines.write_all(&with_bytes_as_text(line))?))?;
        Ok(lines.into_inner().map_err(|error| error.into_error())?)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, source: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        let summary: Summary = read_json(&source.log.with_file_name(SUMMARY)).unwrap_or_default();
        let fork = (!summary.parent_session_id.is_empty()).then(|| source.id.clone());
        Ok(Box::new(updates::Updates::new(fork)))
    }

    fn read_metadata(&self, source: &Source, events: &mut Vec<Event>) -> Result<()> {
        let summary: Summary = read_json(&source.log.with_file_name(SUMMARY))?;
        let encoded = folder_name(&source.log, 2);
        let decoded = percent_decode_str(&encoded).decode_utf8_lossy();
        let decoded = (decoded != encoded).then_some(&*decoded);
        let directory = summary.info["cwd"].as_str().or(decoded);
        events.extend(directory.map(|directory| Event::Directory(directory.to_owned())));
        let title = summary.generated_title.non_empty();
        events.extend(
            title
                .or(summary.session_summary.non_empty())
                .map(Event::Title),
        );
        let parent = summary.parent_session_id.non_empty();
        let (kind, parent) = match summary.session_kind.starts_with("subagent") {
            true => (SessionKind::Subagent, parent.or_else(|| spawner(source))),
            false => (SessionKind::Fork, parent),
        };
        events.extend(parent.map(|parent| Event::Parent(kind, parent)));
        Ok(())
    }

    fn side_files(&self, source: &Source) -> Vec<SideFile> {
        vec![SideFile::state(source.log.with_file_name(SUMMARY))]
    }
}
