//! MiniMax Code: a dated folder of pi's messages for each session, and a row in a shared database.
//!
//! A compaction replaces `messages.jsonl`, and moves the file before it to `snapshots/`.

mod messages;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::agents::api::events::hash_id;
use crate::agents::api::format::new_extract;
use crate::agents::kit::json_repair;
use crate::agents::kit::lines::LineReader;
use crate::agents::kit::sqlite::{self, RowExtractor};
use crate::agents::{
    Agent, Discovery, EvidenceGrade, Extent, Extract, Format, Framing, ListedSession, Reader,
    Source, file_stamp,
};

pub const AGENT: Agent = Agent {
    home: &["$MINIMAX_DATA_DIR", "$MAVIS_DATA_DIR", "~/.minimax"],
    stores: &[
        "$DEJA_MCODE_ROOT",
        "<home>",
        "<data>/minimax",
        "~/.minimax-code",
    ],
    resume_template: &["mcode", "--session", "{id}"],
    ..Agent::new(
        "mcode",
        "MiniMax Code",
        &MiniMaxCodeFormat,
        EvidenceGrade::Descriptions,
        "layout v2",
    )
};

const DATABASE: &str = "v2/sqlite/runtime-state.sqlite";
const TABLE: &str = "local_runtime_sessions";

pub struct MiniMaxCodeFormat;

impl Format for MiniMaxCodeFormat {
    fn discover(&self, store: &Path, found: &mut Discovery) {
        // A title can change with no new message.
        let database = database_stamp(&store.join(DATABASE));
        let mut folders = vec![store.join("v2/sessions")];
        for _ in ["year", "month", "day", "session"] {
            let entries = folders.iter().flat_map(|folder| found.list_folder(folder));
            folders = entries.map(|(_, entry)| entry.path()).collect();
        }
        for log in folders.iter().map(|folder| folder.join("messages.jsonl")) {
            let meta = log.metadata();
            found.add_source(String::new(), log, Extent::Unlisted, meta, database);
        }
    }

    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        let id = id_of(&file.log).context("neither its folder nor its manifest names a session")?;
        let row = database_of(&file.log).map(|database| row_stamp(&database, &id));
        Ok(vec![ListedSession {
            stamp: file_stamp(&file.log.metadata()?) ^ row.transpose()?.unwrap_or(0),
            extent: Extent::Extracted,
            size: file.size,
            id,
        }])
    }

    /// The session's row, then each message as it was first written: later files repeat some, with
    /// their tool output trimmed.
    fn extract(&self, source: &Source) -> Result<Extract> {
        let query = format!("SELECT * FROM {TABLE} WHERE session_id = ?1");
        let mut out = BufWriter::new(match database_of(&source.log) {
            Some(database) => {
                RowExtractor::extract(&database, |rows| rows.add_rows(TABLE, &query, &source.id))?
            }
            None => new_extract(),
        });
        out.seek(SeekFrom::End(0))?;
        let mut seen = HashSet::new();
        for file in generations(&source.log)?.into_iter().rev() {
            let mut lines = LineReader::new(BufReader::new(file));
            while let Some((line, _)) = lines.next_line()? {
                let id = parse::<Envelope>(line).and_then(|envelope| envelope.message_id);
                // A line that is still being written waits for the next snapshot.
                let is_new = id.map_or(line.ends_with(b"\n"), |id| seen.insert(hash_id(&id)));
                if is_new {
                    out.write_all(line.strip_suffix(b"\n").unwrap_or(line))?;
                    out.write_all(b"\n")?;
                }
            }
        }
        Ok(out.into_inner().map_err(|error| error.into_error())?)
    }

    fn framing(&self, _: &Source) -> Framing {
        Framing::JsonLines
    }

    fn new_reader(&self, _: &Source, _: Option<&[u8]>) -> Result<Box<dyn Reader>> {
        Ok(Box::new(messages::Messages::default()))
    }
}

fn id_of(log: &Path) -> Option<String> {
    let in_name = || {
        let (_, encoded) = log
            .parent()?
            .file_name()?
            .to_str()?
            .split_once("-session_")?;
        String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
    };
    let manifest = crate::util::files::read(&log.with_file_name("manifest.json")).ok();
    let manifest = manifest.and_then(|bytes| parse::<Value>(&bytes));
    let stated = manifest.and_then(|manifest| Some(manifest["sessionId"].as_str()?.to_owned()));
    stated.or_else(in_name).filter(|id| !id.is_empty())
}

fn database_of(log: &Path) -> Option<PathBuf> {
    Some(log.ancestors().nth(7)?.join(DATABASE)).filter(|database| database.is_file())
}

fn database_stamp(database: &Path) -> u64 {
    let mut found = Discovery::new(&AGENT);
    found.add_database(database.to_owned());
    found.sources.first().map_or(0, |source| source.stamp)
}

/// Every session is listed again when the database changes, so they share one reading of it.
fn row_stamp(database: &Path, id: &str) -> Result<u64> {
    static LATEST: Mutex<Option<(u64, HashMap<String, u64>)>> = Mutex::new(None);
    let mut latest = LATEST.lock().unwrap_or_else(|held| held.into_inner());
    let key = database_stamp(database) ^ hash_id(&database.to_string_lossy());
    if latest.as_ref().is_none_or(|(read, _)| *read != key) {
        let rows =
            sqlite::list_sessions(database, &format!("SELECT session_id, 0, * FROM {TABLE}"));
        let rows = rows.map_err(|error| anyhow!("{}: {error}", database.display()))?;
        *latest = Some((key, rows.into_iter().map(|r| (r.id, r.stamp)).collect()));
    }
    let stamp = latest.as_ref().and_then(|(_, rows)| rows.get(id));
    Ok(stamp.copied().unwrap_or(0))
}

/// The log and the snapshots that lead to it, newest first. A fork can leave others beside them.
fn generations(log: &Path) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let (mut file, mut newer) = (File::open(log)?, u64::MAX);
    loop {
        let mut lines = LineReader::new(BufReader::new(&file));
        let first = lines
            .next_line()?
            .and_then(|(line, _)| parse::<Value>(line));
        file.rewind()?;
        files.push(file);
        let marker = first.as_ref().and_then(|first| {
            let older = || first["message"].get("archonCompaction");
            first.get("history_artifact").or_else(older)
        });
        let parent = marker.and_then(|marker| Parent::deserialize(&marker["parentSnapshot"]).ok());
        let parent =
            parent.filter(|p| p.generation < newer && !p.compaction_id.contains(['/', '\\']));
        let Some(Parent {
            generation,
            compaction_id,
        }) = parent
        else {
            return Ok(files);
        };
        let name = format!("snapshots/g{generation:012}--{compaction_id}.jsonl");
        match crate::util::files::open(&log.with_file_name(name)) {
            Ok(older) => (file, newer) = (older, generation),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(files),
            Err(error) => return Err(error.into()),
        }
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let repaired = |_| serde_json::from_str(&json_repair::repair_json(bytes));
    serde_json::from_slice(bytes).or_else(repaired).ok()
}

#[derive(Deserialize)]
struct Envelope {
    message_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parent {
    generation: u64,
    compaction_id: String,
}
