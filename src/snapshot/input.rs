//! A source's bytes: a log that can be read from the middle, or anything else, which is read whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::Result;

use crate::agents::{Extent, Framing, Source};

pub struct SourceInput<'a> {
    source: &'a Source,
    /// Only an open log is sure to be the file that a checkpoint was checked against.
    pub log_file: Option<File>,
}

impl<'a> SourceInput<'a> {
    pub fn open(source: &'a Source) -> io::Result<Self> {
        let is_log = source.harness.format.framing(source) == Framing::AppendOnlyLog
            && source.extent == Extent::Whole
            && source.archived_records.is_none()
            && !source.is_compressed();
        let log = is_log.then(|| File::open(&source.log)).transpose()?;
        Ok(Self {
            source,
            log_file: log,
        })
    }

    pub fn read_from(&mut self, offset: u64) -> Result<Box<dyn BufRead + '_>> {
        let Some(file) = &mut self.log_file else {
            return self.source.open();
        };
        let len = file.metadata()?.len().saturating_sub(offset);
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(BufReader::with_capacity(
            128 << 10,
            file.take(len),
        )))
    }
}
