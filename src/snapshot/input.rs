//! A source's bytes: a log that can be read from the middle, or anything else, which is read whole.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use anyhow::Result;

use crate::agents::{Extent, Framing, Source};

pub struct Input<'a> {
    source: &'a Source,
    /// Only an open log is sure to be the file that a checkpoint was checked against.
    pub log: Option<File>,
}

impl<'a> Input<'a> {
    pub fn open(source: &'a Source) -> io::Result<Self> {
        let is_log = source.harness.format.framing(source) == Framing::Log
            && source.extent == Extent::Whole
            && source.kept.is_none()
            && !source.is_compressed();
        let log = is_log.then(|| File::open(&source.log)).transpose()?;
        Ok(Self { source, log })
    }

    pub fn from(&mut self, offset: u64) -> Result<Box<dyn BufRead + '_>> {
        let Some(file) = &mut self.log else {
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
