//! Splits a file into lines in bounded memory, and recovers the JSON records in a malformed line.

use std::io::{self, BufRead};
use std::ops::Range;

use serde::de::IgnoredAny;

/// A longer line is archived among the native records but not parsed.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// [`record_after_truncated`] tries this many offsets, since each try may parse the whole line.
const MAX_RECOVERY_ATTEMPTS: usize = 32;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What ended the bytes that [`LineReader::next_line`] returned.
#[derive(Clone, Copy, PartialEq)]
pub enum LineEnding {
    /// The line is complete.
    Newline,
    /// The file ends without a newline, so its writer may have more to add to the line.
    EndOfFile,
    /// The bytes are one segment of a line that is longer than [`MAX_RECORD_BYTES`].
    Oversize {
        /// This segment is the start of that line.
        first: bool,
    },
}

/// Reads lines as bytes. It returns an oversize line in segments, so that memory stays bounded.
pub struct LineReader<R> {
    input: R,
    /// The buffer for the current line, which is reused.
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

    /// Returns the next line with its newline, or `None` at the end of the input.
    pub fn next_line(&mut self) -> io::Result<Option<(&[u8], LineEnding)>> {
        let has_newline = self.fill_line()?;
        let was_oversize = self.is_in_oversize_line;
        let is_oversize = was_oversize || (!has_newline && self.line.len() > MAX_RECORD_BYTES);
        self.is_in_oversize_line = is_oversize && !has_newline;
        let ending = match (is_oversize, has_newline) {
            (true, _) => LineEnding::Oversize {
                first: !was_oversize,
            },
            (false, true) => LineEnding::Newline,
            (false, false) => LineEnding::EndOfFile,
        };
        Ok((!self.line.is_empty()).then_some((&self.line, ending)))
    }

    /// Fills the buffer up to a newline, the end of the input or one byte past the size limit.
    /// Returns whether it reached a newline.
    fn fill_line(&mut self) -> io::Result<bool> {
        self.line.clear();
        while self.line.len() <= MAX_RECORD_BYTES {
            let available = self.input.fill_buf()?;
            if available.is_empty() {
                break;
            }
            let room = MAX_RECORD_BYTES + 1 - self.line.len();
            let available = &available[..available.len().min(room)];
            let newline = memchr::memchr(b'\n', available);
            let len = newline.map_or(available.len(), |offset| offset + 1);
            self.line.extend_from_slice(&available[..len]);
            self.input.consume(len);
            if newline.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns the byte range of each complete JSON object at the start of a line. Agents sometimes
/// leave out the newline between two records.
pub fn leading_records(line: &[u8]) -> Vec<Range<usize>> {
    let mut start = 0;
    if line.starts_with(BYTE_ORDER_MARK) {
        start = BYTE_ORDER_MARK.len();
    }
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

/// Returns the offset of the complete record that follows a truncated one in the same line, as
/// happens when an agent appends to its log after a crash.
pub fn record_after_truncated(line: &[u8]) -> Option<usize> {
    let is_record = |start: &usize| serde_json::from_slice::<IgnoredAny>(&line[*start..]).is_ok();
    memchr::memmem::find_iter(line, b"{\"")
        .take(MAX_RECOVERY_ATTEMPTS)
        .find(is_record)
}
