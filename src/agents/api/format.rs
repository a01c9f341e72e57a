//! What it takes to read one kind of store. Agents that write the same kind share a format.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, bail};

use crate::agents::{Discovery, Event, ListedSession, Reader, SideFile, Source};

/// One session's part of a shared file. It moves to a nameless file when it grows large.
pub type Extract = tempfile::SpooledTempFile;

pub fn new_extract() -> Extract {
    tempfile::spooled_tempfile(16 << 20)
}

/// Writes an extract as JSON lines.
pub struct ExtractWriter(BufWriter<Extract>);

impl ExtractWriter {
    pub fn new() -> Self {
        Self(BufWriter::new(new_extract()))
    }

    pub fn add(&mut self, record: &serde_json::Value) -> Result<()> {
        serde_json::to_writer(&mut self.0, record)?;
        Ok(self.0.write_all(b"\n")?)
    }

    /// JSON's strings hold no line breaks, so a document loses nothing with its own.
    pub fn add_document(&mut self, json: &str) -> Result<()> {
        Ok(writeln!(self.0, "{}", json.replace(['\r', '\n'], ""))?)
    }

    pub fn finish(self) -> Result<Extract> {
        Ok(self.0.into_inner().map_err(|error| error.into_error())?)
    }
}

/// How a session's bytes are cut into the records that its [`Reader`] takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    /// JSON lines to which the agent appends. Reading goes on where it left off, so the reader
    /// must [`Reader::save`] its state and hold nothing back.
    AppendOnlyLog,
    /// JSON lines that are read from the start whenever they change.
    JsonLines,
    /// One JSON document with a list at this path of keys. The first record is the document with
    /// that list emptied, unless it is the list itself; then comes each of the list's items.
    JsonDocument(&'static [&'static str]),
    /// Each line of a text, without its ending.
    TextLines,
}

/// A new method must also be passed on by [`Mixed`](crate::agents::kit::mixed_stores::Mixed).
pub trait Format: Sync {
    /// Raised when the reader makes other turns of the same records; they are then read again.
    fn version(&self) -> u32 {
        1
    }

    /// Finds the sessions' files. Runs before every search, so it opens none.
    fn discover(&self, store: &Path, found: &mut Discovery);

    /// Of the sources that hold one session, only those of the lowest rank are read.
    fn rank(&self, _source: &Source) -> usize {
        0
    }

    /// The sessions in a file that was found with [`Found::add_unlisted`] or
    /// [`Found::add_database`]. It is asked again only when the file has changed.
    fn list_sessions(&self, file: &Source) -> Result<Vec<ListedSession>> {
        bail!("{} holds no list of sessions", file.log.display())
    }

    /// The records of a member whose extent is [`Extent::Extracted`](crate::agents::Extent::Extracted).
    /// They are archived as its native file.
    fn extract(&self, source: &Source) -> Result<Extract> {
        bail!("{} cannot be taken apart", source.log.display())
    }

    fn framing(&self, source: &Source) -> Framing;

    /// `saved` continues from what [`Reader::save`] wrote.
    fn new_reader(&self, source: &Source, saved: Option<&[u8]>) -> Result<Box<dyn Reader>>;

    /// Reports what the files beside the log say about the session.
    fn read_metadata(&self, _source: &Source, _events: &mut Vec<Event>) -> Result<()> {
        Ok(())
    }

    /// Other files that are archived with the session.
    fn side_files(&self, _source: &Source) -> Vec<SideFile> {
        Vec::new()
    }

    /// The folder that the names of a session's native files are relative to.
    fn base_folder<'a>(&self, source: &'a Source) -> &'a Path {
        source.log.parent().unwrap_or(&source.log)
    }
}
