//! Reads an imported file one JSON line at a time, counting lines for error messages.

use std::io::BufRead;

use anyhow::{Context, Result, bail};

use crate::agents::lines::{LineEnding, LineReader, MAX_RECORD_BYTES};

/// A reader of JSON lines that skips blank lines.
pub struct JsonLineReader<R> {
    lines: LineReader<R>,
    /// The number of the line that was read last, counted from 1.
    pub line_number: usize,
}

impl<R: BufRead> JsonLineReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            lines: LineReader::new(input),
            line_number: 0,
        }
    }

    /// Parses the next line that is not blank. It returns `None` at the end of the input.
    pub fn next_record<T: serde::de::DeserializeOwned>(&mut self) -> Result<Option<T>> {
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
