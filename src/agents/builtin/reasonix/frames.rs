//! Unpacks Reasonix's `events.frames`: records of `RX4F`, two sizes and one zstd frame of JSON.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::agents::Extract;
use crate::agents::api::format::ExtractWriter;
use crate::agents::kit::json_repair;
use crate::agents::kit::lines::MAX_RECORD_BYTES;

/// A line `{kind, time, payload}` for each event of a finished batch. The payload is decoded, or
/// redaction could not see a secret in it.
pub fn extract(log: &Path) -> Result<Extract> {
    let mut input = BufReader::new(File::open(log)?);
    let (mut records, mut batch, mut time) = (ExtractWriter::new(), Vec::new(), Value::Null);
    while let Some(record) = next(&mut input)? {
        match record["recordType"].as_str().unwrap_or_default() {
            "batch/begin" => (batch, time) = (Vec::new(), record["createdAt"].clone()),
            "batch/end" => batch.drain(..).try_for_each(|event| records.add(&event))?,
            _ => {
                let event = &record["event"];
                let payload = payload(event, log)?;
                batch.push(json!({"kind": event["kind"], "time": time, "payload": payload}));
            }
        }
    }
    records.finish()
}

/// None at the end, which may lie within a record that is being written.
fn next(input: &mut impl Read) -> Result<Option<Value>> {
    let mut header = [0; 12];
    match input.read_exact(&mut header) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    ensure!(
        header.starts_with(b"RX4F"),
        "a record does not start with RX4F"
    );
    let size = u32::from_be_bytes([header[4], header[5], header[6], header[7]]);
    let mut frame = Vec::new();
    if input.take(size.into()).read_to_end(&mut frame)? < size as usize {
        return Ok(None);
    }
    let mut json = Vec::new();
    let mut decoder = zstd::Decoder::new(&frame[..])?.take(MAX_RECORD_BYTES as u64);
    decoder
        .read_to_end(&mut json)
        .context("a record is damaged")?;
    Ok(Some(serde_json::from_slice(&json)?))
}

/// A large payload is a file that is named by its hash.
fn payload(event: &Value, log: &Path) -> Result<Value> {
    let is_hash = |name: &&str| name.len() == 64 && name.bytes().all(|b| b.is_ascii_hexdigit());
    let bytes = match event["payloadRef"]["digest"].as_str().filter(is_hash) {
        Some(hash) => {
            let sessions = log.ancestors().nth(2).unwrap_or(log);
            let folder = sessions.join(".content-v1/objects");
            let file = folder.join(&hash[..2]).join(&hash[2..4]).join(hash);
            crate::util::files::read(&file)
                .with_context(|| format!("cannot read {}", file.display()))?
        }
        None => STANDARD.decode(event["payload"].as_str().unwrap_or_default())?,
    };
    Ok(serde_json::from_str(&json_repair::repair_json(&bytes)).unwrap_or_default())
}
