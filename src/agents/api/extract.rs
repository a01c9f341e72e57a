//! Extracts: the records of one session, collected from a database, a shared file or several files.

use std::io::{BufWriter, Seek, SeekFrom, Write};

use anyhow::Result;
use serde_json::Value;

/// An extract that grows past this size moves from memory to an unnamed temporary file.
const MAX_BYTES_IN_MEMORY: usize = 16 << 20;

/// A temporary copy of one session's records.
pub type Extract = tempfile::SpooledTempFile;

pub fn new_extract() -> Extract {
    tempfile::spooled_tempfile(MAX_BYTES_IN_MEMORY)
}

/// Writes an [`Extract`] as JSON lines.
pub struct ExtractWriter(BufWriter<Extract>);

impl ExtractWriter {
    pub fn new() -> Self {
        Self(BufWriter::new(new_extract()))
    }

    /// Continues at the end of an existing extract.
    pub fn append_to(mut extract: Extract) -> Result<Self> {
        extract.seek(SeekFrom::End(0))?;
        Ok(Self(BufWriter::new(extract)))
    }

    /// Adds a record as one line.
    pub fn add(&mut self, record: &Value) -> Result<()> {
        serde_json::to_writer(&mut self.0, record)?;
        self.add_bytes(b"\n")
    }

    /// Adds a JSON document as one line. Removing its line breaks loses nothing, because a JSON
    /// string cannot hold a raw one.
    pub fn add_document(&mut self, json: &str) -> Result<()> {
        self.add_line(json.replace(['\r', '\n'], "").as_bytes())
    }

    /// Adds a row of a database as the line `{"table": …, "row": …}`.
    pub fn add_row(&mut self, table: &str, row: &Value) -> Result<()> {
        write!(self.0, "{{\"table\":\"{table}\",\"row\":")?;
        serde_json::to_writer(&mut self.0, row)?;
        self.add_bytes(b"}\n")
    }

    /// Adds a line, and a newline if it does not end with one.
    pub fn add_line(&mut self, line: &[u8]) -> Result<()> {
        self.add_bytes(line.strip_suffix(b"\n").unwrap_or(line))?;
        self.add_bytes(b"\n")
    }

    /// Adds bytes unchanged, so that a line which is still being written stays incomplete.
    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.0.write_all(bytes)?)
    }

    pub fn finish(self) -> Result<Extract> {
        Ok(self.0.into_inner().map_err(|error| error.into_error())?)
    }
}
