//! Opens a source's bytes. An uncompressed append-only log can be read from an offset, and any
//! other source is read whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::Result;

use crate::agents::{Extent, Framing, Source};

const READ_BUFFER_BYTES: usize = 128 << 10;

/// The bytes of one source, which is a session as it exists in an agent's store.
pub struct SourceInput<'a> {
    source: &'a Source,
    /// The open log, if the source can be read from an offset. It stays open so that the file that
    /// is read is the one that was found unchanged up to the last snapshot's checkpoint.
    pub log_file: Option<File>,
}

impl<'a> SourceInput<'a> {
    pub fn open(source: &'a Source) -> io::Result<Self> {
        let is_log = source.agent.format.framing(source) == Framing::AppendOnlyLog
            && source.extent == Extent::Whole
            && source.archived_records.is_none()
            && !source.is_compressed();
        let log_file = is_log.then(|| File::open(&source.log)).transpose()?;
        Ok(Self { source, log_file })
    }

    /// Returns a log's bytes from `offset` to its current end, or all the bytes of any other
    /// source.
    pub fn read_from(&mut self, offset: u64) -> Result<Box<dyn BufRead + '_>> {
        let Some(file) = &mut self.log_file else {
            return self.source.open();
        };
        let len = file.metadata()?.len().saturating_sub(offset);
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(BufReader::with_capacity(
            READ_BUFFER_BYTES,
            file.take(len),
        )))
    }
}
