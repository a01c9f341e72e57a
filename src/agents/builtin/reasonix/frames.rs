//! Unpacks Reasonix's binary log, `events.frames`, into JSON lines. Each record in it is the magic
//! bytes `RX4F`, two 32-bit sizes, and one zstd frame of JSON.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::agents::api::lines::MAX_RECORD_BYTES;
use crate::agents::api::{Extract, ExtractWriter};
use crate::agents::kit::json_repair::repair_json;
use crate::util::files;

/// The length of the magic bytes and the two sizes.
const HEADER_BYTES: usize = 12;
/// The length of the hash that names a payload's file.
const HASH_HEX_DIGITS: usize = 64;

/// Writes a line `{kind, time, payload}` for each event of each finished batch. The payload is
/// decoded, because redaction could not see a secret in base64.
pub fn extract_events(log: &Path) -> Result<Extract> {
    let mut input = BufReader::new(File::open(log)?);
    let mut writer = ExtractWriter::new();
    let mut batch = Vec::new();
    let mut batch_time = Value::Null;
    while let Some(record) = read_record(&mut input)? {
        match record["recordType"].as_str().unwrap_or_default() {
            "batch/begin" => {
                batch.clear();
                batch_time = record["createdAt"].clone();
            }
            "batch/end" => batch.drain(..).try_for_each(|event| writer.add(&event))?,
            _ => {
                let event = &record["event"];
                let payload = read_payload(event, log)?;
                batch.push(json!({"kind": event["kind"], "time": batch_time, "payload": payload}));
            }
        }
    }
    writer.finish()
}

/// Reads the next record. Returns `None` at the end of the file, which may lie within a record
/// that is still being written.
fn read_record(input: &mut impl Read) -> Result<Option<Value>> {
    let mut header = [0; HEADER_BYTES];
    match input.read_exact(&mut header) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        result => result?,
    }
    ensure!(
        header.starts_with(b"RX4F"),
        "a record does not start with RX4F"
    );
    let frame_size = u32::from_be_bytes([header[4], header[5], header[6], header[7]]);
    let mut frame = Vec::new();
    if input.take(frame_size.into()).read_to_end(&mut frame)? < frame_size as usize {
        return Ok(None);
    }
    let mut json = Vec::new();
    let mut decoder = zstd::Decoder::new(&frame[..])?.take(MAX_RECORD_BYTES as u64);
    decoder
        .read_to_end(&mut json)
        .context("a record is damaged")?;
    Ok(Some(serde_json::from_slice(&json)?))
}

/// Returns an event's payload. A small one is in the event as base64, and a large one is in a file
/// that is named by its hash.
fn read_payload(event: &Value, log: &Path) -> Result<Value> {
    let is_hash = |name: &&str| {
        name.len() == HASH_HEX_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let bytes = match event["payloadRef"]["digest"].as_str().filter(is_hash) {
        Some(hash) => {
            let sessions = log.ancestors().nth(2).unwrap_or(log);
            let objects = sessions.join(".content-v1/objects");
            let file = objects.join(&hash[..2]).join(&hash[2..4]).join(hash);
            files::read(&file).with_context(|| format!("cannot read {}", file.display()))?
        }
        None => STANDARD.decode(event["payload"].as_str().unwrap_or_default())?,
    };
    Ok(serde_json::from_str(&repair_json(&bytes)).unwrap_or_default())
}
