//! One pass over an agent's log, from its start or from a cut.

use std::io::{BufRead, Read};
use std::sync::Mutex;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::document::{MAX_DOCUMENT_BYTES, SplitDocument};
use super::native::NativeFileWriter;
use super::turns::{TurnBuilder, TurnBuilderState};
use crate::agents::lines::{LineEnding, LineReader, leading_records, record_after_truncated};
use crate::agents::repair_json;
use crate::agents::{Event, Framing, Reader};
use crate::archive::SessionDraft;
use crate::model::Message;
use crate::redact::StreamedReplyScanner;

/// A record takes about six times its size in memory, so only one core reads such logs at a time.
const LARGE_RECORD_BYTES: usize = 16 << 20;
static LARGE_RECORD_LOCK: Mutex<()> = Mutex::new(());

/// The record with which the last object starts. Reading again from here rebuilds that object,
/// so a pass that starts at a cut ends just as a whole one does.
#[derive(Clone, Serialize, Deserialize)]
pub struct ResumePoint {
    pub offset: u64,
    #[serde(rename = "reader")]
    pub reader_state: Vec<u8>,
    #[serde(rename = "progress")]
    pub builder_state: TurnBuilderState,
    /// How many parts of the last turn lie before it.
    pub parts_before: usize,
}

pub struct ReadPass<'a> {
    reader: Box<dyn Reader>,
    pub builder: TurnBuilder<'a>,
    pub native: Option<NativeFileWriter<'a>>,
    /// The end of the last whole record.
    pub offset: u64,
    pub resume_point: Option<ResumePoint>,
    /// The file ends within a record.
    pub is_truncated: bool,
    /// Why none of the source could be read.
    pub unreadable_reason: Option<String>,
    events: Vec<Event>,
    reader_state: Vec<u8>,
    streamed_reply: StreamedReplyScanner,
}

impl<'a> ReadPass<'a> {
    pub fn new(
        reader: Box<dyn Reader>,
        builder: TurnBuilder<'a>,
        native: Option<NativeFileWriter<'a>>,
        from: Option<ResumePoint>,
    ) -> Self {
        Self {
            reader,
            builder,
            native,
            offset: from.as_ref().map_or(0, |cut| cut.offset),
            resume_point: from,
            is_truncated: false,
            unreadable_reason: None,
            events: Vec::new(),
            reader_state: Vec::new(),
            streamed_reply: StreamedReplyScanner::default(),
        }
    }

    /// Stops early if the builder finds that it needs the start of the file.
    pub fn run(
        &mut self,
        input: impl BufRead,
        framing: Framing,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        match framing {
            Framing::JsonDocument(list) => self.read_document(input, list, draft)?,
            _ => self.read_lines(input, framing == Framing::TextLines, draft)?,
        }
        self.reader.finish(&mut self.events);
        self.apply_record(&[], draft)
    }

    fn read_document(
        &mut self,
        input: impl Read,
        list: &[&str],
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let mut bytes = Vec::new();
        input
            .take(MAX_DOCUMENT_BYTES as u64 + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() > MAX_DOCUMENT_BYTES {
            self.unreadable_reason = Some(format!("it is over {} MiB", MAX_DOCUMENT_BYTES >> 20));
            return Ok(());
        }
        let text = String::from_utf8_lossy(&bytes);
        let document = match SplitDocument::parse(&text, list) {
            Ok(document) => document,
            Err(error) => {
                self.unreadable_reason = Some(format!("it is not valid JSON ({error})"));
                return Ok(());
            }
        };
        if !list.is_empty() && !self.parse_record(&repair_json(document.header.as_bytes()))? {
            self.pass_over(&[], true, draft)?;
        }
        self.apply_record(&[], draft)?;
        let (bytes, mut done) = (text.as_bytes(), 0);
        for item in document.items {
            self.pass_over(&bytes[done..item.start], false, draft)?;
            done = item.end;
            self.read_repaired_record(&bytes[item], draft)?;
        }
        self.pass_over(&bytes[done..], false, draft)
    }

    fn read_lines(
        &mut self,
        input: impl BufRead,
        is_text: bool,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let (mut permit, mut lines) = (None, LineReader::new(input));
        while !self.builder.needs_full_read {
            let (line, ending) = match lines.next_line() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                // Not the system's error but the decoder's: the last frame is torn or damaged.
                Err(error) if error.raw_os_error().is_none() => {
                    self.is_truncated = true;
                    break;
                }
                Err(error) => return Err(error.into()),
            };
            if line.len() > LARGE_RECORD_BYTES && permit.is_none() {
                permit = Some(LARGE_RECORD_LOCK.lock());
            }
            if let LineEnding::Oversize { first } = ending {
                self.pass_over(line, first, draft)?;
            } else if is_text {
                let text = String::from_utf8_lossy(line);
                let text = text
                    .trim_start_matches('\u{feff}')
                    .trim_end_matches(['\r', '\n']);
                self.reader.read(text, &mut self.events)?;
                self.apply_record(line, draft)?;
            } else if std::str::from_utf8(line).map_or(Ok(false), |text| self.parse_record(text))? {
                self.apply_record(line, draft)?;
            } else {
                self.read_malformed_line(line, ending, draft)?;
            }
        }
        Ok(())
    }

    fn read_malformed_line(
        &mut self,
        line: &[u8],
        ending: LineEnding,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        let mut done = 0;
        for record in leading_records(line) {
            self.pass_over(&line[done..record.start], false, draft)?;
            done = record.end;
            self.read_repaired_record(&line[record], draft)?;
        }
        let rest = &line[done..];
        if rest.trim_ascii().is_empty() {
            return self.pass_over(rest, false, draft);
        }
        // Half a record may hold half a secret, which no rule would recognise. It waits.
        if ending == LineEnding::EndOfFile {
            self.is_truncated = true;
            return Ok(());
        }
        let (torn, record) = rest.split_at(record_after_truncated(rest).unwrap_or(rest.len()));
        self.pass_over(torn, true, draft)?;
        match record.is_empty() {
            true => Ok(()),
            false => self.read_repaired_record(record, draft),
        }
    }

    fn read_repaired_record(&mut self, record: &[u8], draft: &mut SessionDraft) -> Result<()> {
        match self.parse_record(&repair_json(record))? {
            true => self.apply_record(record, draft),
            false => self.pass_over(record, true, draft),
        }
    }

    fn parse_record(&mut self, record: &str) -> Result<bool> {
        self.reader_state.clear();
        self.reader.save_state(&mut self.reader_state)?;
        let is_object = record.trim_start().starts_with('{');
        Ok(is_object && self.reader.read(record, &mut self.events).is_ok())
    }

    fn apply_record(&mut self, record: &[u8], draft: &mut SessionDraft) -> Result<()> {
        let opens_turn = self
            .events
            .iter()
            .any(|e| matches!(e, Event::TurnStarted(_)));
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
            // The record ends one turn and opens the next, so the last cut is in the wrong one.
            self.resume_point = None;
        }
        let masked = self.mask_streamed_secrets(record);
        self.builder
            .state
            .facts
            .drift_signals
            .observe_record(record, &self.events);
        for event in self.events.drain(..) {
            self.builder.apply(event, draft)?;
        }
        self.consume_bytes(masked.as_deref().unwrap_or(record), opens_turn, draft)
    }

    /// The record without its share of a secret that runs through several, if it has one.
    fn mask_streamed_secrets(&mut self, record: &[u8]) -> Option<Vec<u8>> {
        let (native, mut secrets) = (self.native.as_mut()?, Vec::new());
        for event in &self.events {
            if matches!(event, Event::Message(_) | Event::TurnStarted(_)) {
                self.streamed_reply.clear();
            }
            if let Event::ReplyContinued(text)
            | Event::Message(Message {
                text,
                is_partial: true,
                ..
            }) = event
            {
                secrets.extend(self.streamed_reply.add_fragment(
                    native.redactor,
                    text,
                    record,
                    self.offset,
                ));
            }
        }
        let mut masked = (!secrets.is_empty()).then(|| record.to_vec())?;
        native.mask(&secrets, &mut masked);
        Some(masked)
    }

    fn pass_over(
        &mut self,
        bytes: &[u8],
        unreadable: bool,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        self.builder.state.facts.unreadable_lines += u32::from(unreadable);
        self.consume_bytes(bytes, false, draft)
    }

    fn consume_bytes(
        &mut self,
        bytes: &[u8],
        opens_turn: bool,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        self.offset += bytes.len() as u64;
        match &mut self.native {
            Some(native) => native.push(bytes, opens_turn, draft),
            None => Ok(()),
        }
    }
}
