//! Sessions from files: deja's own JSON lines, and deja-vu's export batches.

mod batches;
mod lines;

use std::io::BufRead;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

pub use batches::batches;
pub use lines::lines;

use crate::agents::lines::{Ending, Lines, MAX_RECORD};
use crate::app::Deja;
use crate::model::SessionKey;
use crate::snapshot::{Feeder, Report};
use crate::util::progress::Progress;

const MAX_ID: usize = 200;

fn feed(
    deja: &Deja,
    progress: &dyn Progress,
    fill: impl FnOnce(&mut Feeder) -> Result<()>,
) -> Result<Report> {
    let lock = deja.lock(progress)?;
    let spool = deja.archive.spool(&lock)?;
    let mut feeder = Feeder::new(deja, &lock, &spool)?;
    fill(&mut feeder)?;
    let report = feeder.finish(&lock)?;
    deja.update_index(&lock, false, progress)?;
    Ok(report)
}

fn key(harness: &str, id: &str) -> Result<SessionKey> {
    let harness = harness.trim().to_ascii_lowercase();
    let is_plain = harness
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    ensure!(
        is_plain && (1..=40).contains(&harness.len()),
        "`harness` must be up to 40 letters, digits, `-` and `_`"
    );
    let id = id.trim();
    let is_fit = (1..=MAX_ID).contains(&id.len()) && !id.contains(char::is_control);
    ensure!(is_fit, "the id must be one line of 1 to {MAX_ID} bytes");
    Ok(SessionKey::new(harness, id))
}

/// A time without an offset is in UTC. Go writes the year 1 for no time.
fn time(value: &serde_json::Value) -> Result<Option<Timestamp>> {
    let parsed = match value {
        serde_json::Value::Null => return Ok(None),
        serde_json::Value::String(text) => crate::util::dates::recorded(text).ok(),
        number => crate::agents::Time::of(number),
    };
    let parsed =
        parsed.with_context(|| format!("{value} is not a time such as 2026-03-01T09:00:00Z"))?;
    Ok(Some(parsed).filter(|time| *time > Timestamp::UNIX_EPOCH))
}

/// The lines of a file that are not blank, each with its number.
struct Numbered<R> {
    lines: Lines<R>,
    number: usize,
}

impl<R: BufRead> Numbered<R> {
    fn new(input: R) -> Self {
        Self {
            lines: Lines::new(input),
            number: 0,
        }
    }

    fn next<T: serde::de::DeserializeOwned>(&mut self) -> Result<Option<T>> {
        while let Some((line, ending)) = self.lines.next()? {
            self.number += 1;
            if let Ending::Oversize { .. } = ending {
                bail!("it is longer than {} MiB", MAX_RECORD >> 20);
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
