//! Looks through the log of an agent that streams, before the log is read. The start of a secret
//! can be recognised only from later records, so this must be known before anything is staged.

use std::io::BufRead;

use anyhow::Result;

use crate::agents::lines::{LineEnding, LineReader, leading_records};
use crate::redact::{StreamMasks, StreamScanner};

/// What a read must mask and leave out. The default is for an agent that does not stream.
#[derive(Default)]
pub struct StreamSurvey {
    pub masks: StreamMasks,
    /// The read stops at this offset, because what follows was not surveyed or is held back.
    pub end: Option<u64>,
    /// The last records hold the start of a secret, and wait for a later snapshot.
    pub has_held_back_records: bool,
    /// The log is compressed, and its last frame is incomplete or damaged.
    pub is_truncated: bool,
}

impl StreamSurvey {
    /// Surveys `input`, which starts at `offset` in the log. Only records from `hold_back_from` on
    /// may be held back, and none if that is `None`.
    pub fn run(
        mut scanner: StreamScanner,
        input: impl BufRead,
        mut offset: u64,
        hold_back_from: Option<u64>,
    ) -> Result<Self> {
        let mut lines = LineReader::new(input);
        let is_truncated = loop {
            match lines.next_line() {
                Ok(Some((line, ending))) => {
                    // The read leaves out half a record too.
                    let is_half_written =
                        ending == LineEnding::EndOfFile && leading_records(line).is_empty();
                    if !is_half_written {
                        scanner.add_record(line, offset);
                    }
                    offset += line.len() as u64;
                }
                Ok(None) => break false,
                // An error that is not the system's comes from the decompressor.
                Err(error) if error.raw_os_error().is_none() => break true,
                Err(error) => return Err(error.into()),
            }
        };
        let held_back = hold_back_from
            .and_then(|earliest| Some(scanner.unfinished_secret_offset()?.max(earliest)))
            .filter(|start| *start < offset);
        Ok(Self {
            masks: scanner.finish(),
            end: Some(held_back.unwrap_or(offset)),
            has_held_back_records: held_back.is_some(),
            is_truncated,
        })
    }
}
