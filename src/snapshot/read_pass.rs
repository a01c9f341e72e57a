//! One pass over a source's bytes. It splits them into records, gives those to the agent's reader,
//! and passes the results on to the turn builder and the native file writer.

use std::io::{BufRead, Read};
use std::sync::Mutex;

use anyhow::Result;

use super::checkpoint::ResumePoint;
use super::document::{MAX_DOCUMENT_BYTES, SplitDocument};
use super::native_file::NativeFileWriter;
use super::stream_survey::StreamSurvey;
use super::turn_builder::TurnBuilder;
use crate::agents::lines::{LineEnding, LineReader, leading_records, record_after_truncated};
use crate::agents::{Event, Framing, Reader, repair_json};
use crate::archive::SessionDraft;

/// A record takes about six times its size in memory, so only one thread at a time reads a log with
/// a record larger than this.
const LARGE_RECORD_BYTES: usize = 16 << 20;
static LARGE_RECORD_LOCK: Mutex<()> = Mutex::new(());

/// Why none of a source could be read.
pub enum UnreadableReason {
    TooLarge,
    InvalidJson(serde_json::Error),
}

/// The state of one pass over a source, from its start or from a resume point.
pub struct ReadPass<'a> {
    reader: Box<dyn Reader>,
    pub builder: TurnBuilder<'a>,
    /// This is `None` if the source's own bytes are not archived.
    pub native_writer: Option<NativeFileWriter<'a>>,
    /// The offset in the source of the end of the last complete record.
    pub offset: u64,
    /// The latest point from which a later pass could resume.
    pub resume_point: Option<ResumePoint>,
    /// The source ends in the middle of a record.
    pub is_truncated: bool,
    /// If none of the source could be read, this says why.
    pub unreadable_reason: Option<UnreadableReason>,
    /// The events that the reader reported for the current record.
    events: Vec<Event>,
    /// The reader's saved state from just before the current record.
    reader_state: Vec<u8>,
    /// What must be masked or left out because the agent logs text while it streams.
    pub survey: StreamSurvey,
}

impl<'a> ReadPass<'a> {
    pub fn new(
        reader: Box<dyn Reader>,
        builder: TurnBuilder<'a>,
        native_writer: Option<NativeFileWriter<'a>>,
        resume_point: Option<ResumePoint>,
    ) -> Self {
        Self {
            reader,
            builder,
            native_writer,
            offset: resume_point.as_ref().map_or(0, |point| point.offset),
            resume_point,
            is_truncated: false,
            unreadable_reason: None,
            events: Vec::new(),
            reader_state: Vec::new(),
            survey: StreamSurvey::default(),
        }
    }

    /// Reads `input` to its end. It stops early if the builder finds that it needs a full read.
    pub fn run(
        &mut self,
        input: impl BufRead,
        framing: Framing,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let length = self
            .survey
            .end
            .map_or(u64::MAX, |end| end.saturating_sub(self.offset));
        let input = input.take(length);
        self.is_truncated = self.survey.is_truncated;
        match framing {
            Framing::JsonDocument(list_path) => self.read_document(input, list_path, draft)?,
            _ => self.read_lines(input, framing == Framing::TextLines, draft)?,
        }
        self.reader.finish(&mut self.events);
        self.apply_record(&[], draft)
    }

    /// Reads a JSON document. The first record is the document without the list at `list_path`, and
    /// each item of that list is a further record.
    fn read_document(
        &mut self,
        input: impl Read,
        list_path: &[&str],
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        input
            .take(MAX_DOCUMENT_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() > MAX_DOCUMENT_BYTES {
            self.unreadable_reason = Some(UnreadableReason::TooLarge);
            return Ok(());
        }
        let text = String::from_utf8_lossy(&bytes);
        let document = match SplitDocument::parse(&text, list_path) {
            Ok(document) => document,
            Err(error) => {
                self.unreadable_reason = Some(UnreadableReason::InvalidJson(error));
                return Ok(());
            }
        };
        if !list_path.is_empty() && !self.parse_record(&repair_json(document.header.as_bytes()))? {
            self.skip_unreadable(&[], draft)?;
        }
        self.apply_record(&[], draft)?;
        let (bytes, mut consumed) = (text.as_bytes(), 0);
        for item in document.items {
            self.skip(&bytes[consumed..item.start], draft)?;
            consumed = item.end;
            self.read_repaired_record(&bytes[item], draft)?;
        }
        self.skip(&bytes[consumed..], draft)
    }

    /// Reads one record from each line. The lines are JSON unless `is_text` is set.
    fn read_lines(
        &mut self,
        input: impl BufRead,
        is_text: bool,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let mut lines = LineReader::new(input);
        let mut large_record_guard = None;
        while !self.builder.needs_full_read {
            let (line, ending) = match lines.next_line() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                // This error comes from the decompressor: the last frame is incomplete or damaged.
                Err(error) if error.raw_os_error().is_none() => {
                    self.is_truncated = true;
                    break;
                }
                Err(error) => return Err(error.into()),
            };
            if line.len() > LARGE_RECORD_BYTES && large_record_guard.is_none() {
                // A poisoned lock also holds the guard, so the result is kept as it is.
                large_record_guard = Some(LARGE_RECORD_LOCK.lock());
            }
            if let LineEnding::Oversize { first } = ending {
                // An oversize line arrives in several fragments, and counts as one unreadable line.
                self.builder.state.facts.unreadable_lines += u32::from(first);
                self.skip(line, draft)?;
            } else if is_text {
                let text = String::from_utf8_lossy(line);
                let text = text
                    .trim_start_matches('\u{feff}')
                    .trim_end_matches(['\r', '\n']);
                self.reader.read(text, &mut self.events)?;
                self.apply_record(line, draft)?;
            } else if let Ok(text) = simdutf8::basic::from_utf8(line)
                && self.parse_record(text)?
            {
                self.apply_record(line, draft)?;
            } else {
                self.read_malformed_line(line, ending, draft)?;
            }
        }
        Ok(())
    }

    /// Recovers what it can from a line that is not one valid record. The line may hold several
    /// records, or a truncated record followed by a complete one.
    fn read_malformed_line(
        &mut self,
        line: &[u8],
        ending: LineEnding,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let mut consumed = 0;
        for record in leading_records(line) {
            self.skip(&line[consumed..record.start], draft)?;
            consumed = record.end;
            self.read_repaired_record(&line[record], draft)?;
        }
        let rest = &line[consumed..];
        if rest.trim_ascii().is_empty() {
            return self.skip(rest, draft);
        }
        // Half a record may hold half a secret, which no rule would recognise. It is left out until
        // it is complete.
        if ending == LineEnding::EndOfFile {
            self.is_truncated = true;
            return Ok(());
        }
        let (truncated, record) = rest.split_at(record_after_truncated(rest).unwrap_or(rest.len()));
        self.skip_unreadable(truncated, draft)?;
        match record.is_empty() {
            true => Ok(()),
            false => self.read_repaired_record(record, draft),
        }
    }

    /// Reads a record after repairing its JSON. The native file gets the original bytes.
    fn read_repaired_record(&mut self, record: &[u8], draft: &mut SessionDraft) -> Result<()> {
        match self.parse_record(&repair_json(record))? {
            true => self.apply_record(record, draft),
            false => self.skip_unreadable(record, draft),
        }
    }

    /// Gives a JSON record to the reader, which fills `events`. It returns false if the record is
    /// not valid.
    fn parse_record(&mut self, record: &str) -> Result<bool> {
        self.reader_state.clear();
        self.reader.save_state(&mut self.reader_state)?;
        let is_object = record.trim_start().starts_with('{');
        Ok(is_object && self.reader.read(record, &mut self.events).is_ok())
    }

    /// Passes the current events to the builder and the record's bytes to the native file writer.
    /// If the record starts a new part, it becomes the resume point.
    fn apply_record(&mut self, record: &[u8], draft: &mut SessionDraft) -> Result<()> {
        let opens_turn = self
            .events
            .iter()
            .any(|event| matches!(event, Event::TurnStarted(_)));
        if self.builder.starts_new_part(&self.events) {
            self.builder.close_part(draft)?;
            self.resume_point = Some(ResumePoint {
                offset: self.offset,
                reader_state: self.reader_state.clone(),
                builder_state: self.builder.state.clone(),
                parts_before: if opens_turn {
                    0
                } else {
                    self.builder.last_turn_part_count()
                },
            });
        } else if opens_turn {
            // The record ends one turn and opens the next, so the resume point is no longer in the
            // last turn.
            self.resume_point = None;
        }
        let facts = &mut self.builder.state.facts;
        facts.tally.records += u64::from(!record.trim_ascii().is_empty());
        facts.drift_signals.observe_record(record, &self.events);
        for event in self.events.drain(..) {
            self.builder.apply(event, draft)?;
        }
        self.consume_bytes(record, opens_turn, draft)
    }

    /// Consumes bytes that hold no record, such as whitespace.
    fn skip(&mut self, bytes: &[u8], draft: &mut SessionDraft) -> Result<()> {
        self.consume_bytes(bytes, false, draft)
    }

    /// Consumes a record that could not be parsed, and counts it for a warning.
    fn skip_unreadable(&mut self, bytes: &[u8], draft: &mut SessionDraft) -> Result<()> {
        self.builder.state.facts.unreadable_lines += 1;
        self.skip(bytes, draft)
    }

    /// Advances past `bytes`, and adds them to the native file.
    fn consume_bytes(
        &mut self,
        bytes: &[u8],
        opens_turn: bool,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let masked = self.survey.masks.apply(bytes, self.offset);
        self.offset += bytes.len() as u64;
        match &mut self.native_writer {
            Some(native_writer) => native_writer.push(&masked, opens_turn, draft),
            None => Ok(()),
        }
    }
}
