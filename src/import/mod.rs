//! Sessions from files: deja's own JSON lines, and deja-vu's export batches.

mod batches;
mod lines;

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

pub use batches::import_deja_vu_batches;
pub use lines::import_json_lines;

use crate::agents::lines::{LineEnding, LineReader, MAX_RECORD_BYTES};
use crate::app::App;
use crate::model::SessionKey;
use crate::snapshot::{SessionImporter, SnapshotReport};
use crate::util::progress::Progress;

const MAX_IMPORTED_ID_BYTES: usize = 200;

fn run_import(
    deja: &App,
    progress: &dyn Progress,
    fill: impl FnOnce(&mut SessionImporter) -> Result<()>,
) -> Result<SnapshotReport> {
    let lock = deja.lock(progress)?;
    let spool = deja.archive.new_spool(&lock)?;
    let mut feeder = SessionImporter::new(deja, &lock, &spool)?;
    fill(&mut feeder)?;
    let report = feeder.commit(&lock)?;
    deja.update_index(&lock, false, progress)?;
    Ok(report)
}

fn parse_session_key(harness: &str, id: &str) -> Result<SessionKey> {
    let harness = harness.trim().to_ascii_lowercase();
    let is_plain = harness
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    ensure!(
        is_plain && (1..=40).contains(&harness.len()),
        "`harness` must be up to 40 letters, digits, `-` and `_`"
    );
    let id = id.trim();
    let is_fit = (1..=MAX_IMPORTED_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control);
    ensure!(
        is_fit,
        "the id must be one line of 1 to {MAX_IMPORTED_ID_BYTES} bytes"
    );
    Ok(SessionKey::new(harness, id))
}

/// A time without an offset is in UTC. Go writes the year 1 for no time.
fn parse_time(value: &serde_json::Value) -> Result<Option<Timestamp>> {
    let parsed = match value {
        serde_json::Value::Null => return Ok(None),
        serde_json::Value::String(text) => crate::util::dates::parse_timestamp(text).ok(),
        number => crate::agents::LenientTime::parse_value(number),
    };
    let parsed =
        parsed.with_context(|| format!("{value} is not a time such as 2026-03-01T09:00:00Z"))?;
    Ok(Some(parsed).filter(|time| *time > Timestamp::UNIX_EPOCH))
}

/// The lines of a file that are not blank, each with its number.
struct JsonLineReader<R> {
    lines: LineReader<R>,
    line_number: usize,
}

impl<R: BufRead> JsonLineReader<R> {
    fn new(input: R) -> Self {
        Self {
            lines: LineReader::new(input),
            line_number: 0,
        }
    }

    fn next_record<T: serde::de::DeserializeOwned>(&mut self) -> Result<Option<T>> {
        while let Some((line, ending)) = self.lines.next_line()? {
            self.line_number += 1;
            if let LineEnding::Oversize { .. } = ending {
                bail!("it is longer than {} MiB", MAX_RECORD_BYTES >> 20);
            }
            let text = std::str::from_utf8(line).context("it is not UTF-8")?;
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                return Ok(Some(serde_json::from_str(text)?));
            }
        }
        Ok(None)
    }
}
