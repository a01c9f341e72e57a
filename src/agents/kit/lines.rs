//! Cuts a file into lines, and an unusual line into records, in bounded memory.

use std::io::{self, BufRead};
use std::ops::Range;

use serde::de::IgnoredAny;

/// A longer line is kept among the native records but not parsed.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum LineEnding {
    Newline,
    /// The file ends here, and its writer may have more to add.
    EndOfFile,
    /// This is a stretch of a line past [`MAX_RECORD`].
    Oversize {
        first: bool,
    },
}

pub struct LineReader<R> {
    input: R,
    line: Vec<u8>,
    is_in_oversize_line: bool,
}

impl<R: BufRead> LineReader<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            line: Vec::new(),
            is_in_oversize_line: false,
        }
    }

    /// The next line, with its newline.
    pub fn next_line(&mut self) -> io::Result<Option<(&[u8], LineEnding)>> {
        self.line.clear();
        let mut ended = false;
        while !ended && self.line.len() <= MAX_RECORD_BYTES {
            let available = self.input.fill_buf()?;
            if available.is_empty() {
                break;
            }
            let available =
                &available[..available.len().min(MAX_RECORD_BYTES + 1 - self.line.len())];
            let newline = memchr::memchr(b'\n', available);
            let len = newline.map_or(available.len(), |at| at + 1);
            self.line.extend_from_slice(&available[..len]);
            self.input.consume(len);
            ended = newline.is_some();
        }
        let first = !self.is_in_oversize_line;
        let oversize = self.is_in_oversize_line || !ended && self.line.len() > MAX_RECORD_BYTES;
        self.is_in_oversize_line = oversize && !ended;
        let ending = match (oversize, ended) {
            (true, _) => LineEnding::Oversize { first },
            (false, true) => LineEnding::Newline,
            (false, false) => LineEnding::EndOfFile,
        };
        Ok((!self.line.is_empty()).then_some((&self.line, ending)))
    }
}

/// The records at the start of a line. Agents sometimes leave out the newline between two.
pub fn leading_records(line: &[u8]) -> Vec<Range<usize>> {
    let mut start = if line.starts_with("\u{feff}".as_bytes()) {
        3
    } else {
        0
    };
    let mut records = Vec::new();
    loop {
        let mut values = serde_json::Deserializer::from_slice(&line[start..]).into_iter();
        let is_object = line[start..].trim_ascii_start().starts_with(b"{");
        match values.next() {
            Some(Ok(IgnoredAny)) if is_object => records.push(start..start + values.byte_offset()),
            _ => return records,
        }
        start += values.byte_offset();
    }
}

/// Where a whole record starts in a line that opens with a torn one, as after a crash.
pub fn record_after_truncated(line: &[u8]) -> Option<usize> {
    let is_record = |at: &usize| serde_json::from_slice::<IgnoredAny>(&line[*at..]).is_ok();
    memchr::memmem::find_iter(line, b"{\"")
        .take(32)
        .find(is_record)
}
