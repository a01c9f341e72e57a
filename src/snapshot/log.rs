//! One pass over an agent's log, from its start or from a cut.

use std::io::{BufRead, Read};
use std::sync::Mutex;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::document::{Document, MAX_DOCUMENT};
use super::native::NativeLog;
use super::turns::{Builder, Progress};
use crate::agents::lines::{Ending, Lines, leading_records, record_after_tear};
use crate::agents::repair;
use crate::agents::{Event, Framing, Reader};
use crate::archive::Draft;
use crate::model::Message;
use crate::redact::Stream;

/// A record takes about six times its size in memory, so only one core reads such logs at a time.
const LARGE_RECORD: usize = 16 << 20;
static LARGE: Mutex<()> = Mutex::new(());

/// The record with which the last object starts. Reading again from here rebuilds that object,
/// so a pass that starts at a cut ends just as a whole one does.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cut {
    pub offset: u64,
    pub reader: Vec<u8>,
    pub progress: Progress,
    /// How many parts of the last turn lie before it.
    pub parts_before: usize,
}

pub struct Pass<'a> {
    reader: Box<dyn Reader>,
    pub builder: Builder<'a>,
    pub native: Option<NativeLog<'a>>,
    /// The end of the last whole record.
    pub offset: u64,
    pub cut: Option<Cut>,
    /// The file ends within a record.
    pub torn: bool,
    /// Why none of the source could be read.
    pub refusal: Option<String>,
    events: Vec<Event>,
    saved: Vec<u8>,
    reply: Stream,
}

impl<'a> Pass<'a> {
    pub fn new(
        reader: Box<dyn Reader>,
        builder: Builder<'a>,
        native: Option<NativeLog<'a>>,
        from: Option<Cut>,
    ) -> Self {
        Self {
            reader,
            builder,
            native,
            offset: from.as_ref().map_or(0, |cut| cut.offset),
            cut: from,
            torn: false,
            refusal: None,
            events: Vec::new(),
            saved: Vec::new(),
            reply: Stream::default(),
        }
    }

    /// Stops early if the builder finds that it needs the start of the file.
    pub fn run(&mut self, input: impl BufRead, framing: Framing, draft: &mut Draft) -> Result<()> {
        match framing {
            Framing::Document(list) => self.document(input, list, draft)?,
            _ => self.lines(input, framing == Framing::Text, draft)?,
        }
        self.reader.finish(&mut self.events);
        self.accept(&[], draft)
    }

    fn document(&mut self, input: impl Read, list: &[&str], draft: &mut Draft) -> Result<()> {
        let mut bytes = Vec::new();
        input
            .take(MAX_DOCUMENT as u64 + 1)
            .read_to_end(&mut bytes)?;
        if bytes.len() > MAX_DOCUMENT {
            self.refusal = Some(format!("it is over {} MiB", MAX_DOCUMENT >> 20));
            return Ok(());
        }
        let text = String::from_utf8_lossy(&bytes);
        let document = match Document::parse(&text, list) {
            Ok(document) => document,
            Err(error) => {
                self.refusal = Some(format!("it is not valid JSON ({error})"));
                return Ok(());
            }
        };
        if !list.is_empty() && !self.parse(&repair(document.header.as_bytes()))? {
            self.pass_over(&[], true, draft)?;
        }
        self.accept(&[], draft)?;
        let (bytes, mut done) = (text.as_bytes(), 0);
        for item in document.items {
            self.pass_over(&bytes[done..item.start], false, draft)?;
            done = item.end;
            self.repaired_record(&bytes[item], draft)?;
        }
        self.pass_over(&bytes[done..], false, draft)
    }

    fn lines(&mut self, input: impl BufRead, is_text: bool, draft: &mut Draft) -> Result<()> {
        let (mut permit, mut lines) = (None, Lines::new(input));
        while !self.builder.needs_start {
            let (line, ending) = match lines.next() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                // Not the system's error but the decoder's: the last frame is torn or damaged.
                Err(error) if error.raw_os_error().is_none() => {
                    self.torn = true;
                    break;
                }
                Err(error) => return Err(error.into()),
            };
            if line.len() > LARGE_RECORD && permit.is_none() {
                permit = Some(LARGE.lock());
            }
            if let Ending::Oversize { first } = ending {
                self.pass_over(line, first, draft)?;
            } else if is_text {
                let text = String::from_utf8_lossy(line);
                let text = text
                    .trim_start_matches('\u{feff}')
                    .trim_end_matches(['\r', '\n']);
                self.reader.read(text, &mut self.events)?;
                self.accept(line, draft)?;
            } else if std::str::from_utf8(line).map_or(Ok(false), |text| self.parse(text))? {
                self.accept(line, draft)?;
            } else {
                self.unusual_line(line, ending, draft)?;
            }
        }
        Ok(())
    }

    fn unusual_line(&mut self, line: &[u8], ending: Ending, draft: &mut Draft) -> Result<()> {
        let mut done = 0;
        for record in leading_records(line) {
            self.pass_over(&line[done..record.start], false, draft)?;
            done = record.end;
            self.repaired_record(&line[record], draft)?;
        }
        let rest = &line[done..];
        if rest.trim_ascii().is_empty() {
            return self.pass_over(rest, false, draft);
        }
        // Half a record may hold half a secret, which no rule would recognise. It waits.
        if ending == Ending::EndOfFile {
            self.torn = true;
            return Ok(());
        }
        let (torn, record) = rest.split_at(record_after_tear(rest).unwrap_or(rest.len()));
        self.pass_over(torn, true, draft)?;
        match record.is_empty() {
            true => Ok(()),
            false => self.repaired_record(record, draft),
        }
    }

    fn repaired_record(&mut self, record: &[u8], draft: &mut Draft) -> Result<()> {
        match self.parse(&repair(record))? {
            true => self.accept(record, draft),
            false => self.pass_over(record, true, draft),
        }
    }

    fn parse(&mut self, record: &str) -> Result<bool> {
        self.saved.clear();
        self.reader.save(&mut self.saved)?;
        let is_object = record.trim_start().starts_with('{');
        Ok(is_object && self.reader.read(record, &mut self.events).is_ok())
    }

    fn accept(&mut self, record: &[u8], draft: &mut Draft) -> Result<()> {
        let opens_turn = self.events.iter().any(|e| matches!(e, Event::Turn(_)));
        if self.builder.cuts_before(&self.events) {
            self.builder.close_part(draft)?;
            self.cut = Some(Cut {
                offset: self.offset,
                reader: self.saved.clone(),
                progress: self.builder.progress.clone(),
                parts_before: if opens_turn {
                    0
                } else {
                    self.builder.last_turn_parts()
                },
            });
        } else if opens_turn {
            // The record ends one turn and opens the next, so the last cut is in the wrong one.
            self.cut = None;
        }
        let masked = self.mask_streamed(record);
        self.builder.progress.facts.signs.note(record, &self.events);
        for event in self.events.drain(..) {
            self.builder.apply(event, draft)?;
        }
        self.keep(masked.as_deref().unwrap_or(record), opens_turn, draft)
    }

    /// The record without its share of a secret that runs through several, if it has one.
    fn mask_streamed(&mut self, record: &[u8]) -> Option<Vec<u8>> {
        let (native, mut secrets) = (self.native.as_mut()?, Vec::new());
        for event in &self.events {
            if matches!(event, Event::Message(_) | Event::Turn(_)) {
                self.reply.clear();
            }
            if let Event::MoreReply(text)
            | Event::Message(Message {
                text,
                partial: true,
                ..
            }) = event
            {
                secrets.extend(self.reply.add(native.redactor, text, record, self.offset));
            }
        }
        let mut masked = (!secrets.is_empty()).then(|| record.to_vec())?;
        native.mask(&secrets, &mut masked);
        Some(masked)
    }

    fn pass_over(&mut self, bytes: &[u8], unreadable: bool, draft: &mut Draft) -> Result<()> {
        self.builder.progress.facts.unreadable_lines += u32::from(unreadable);
        self.keep(bytes, false, draft)
    }

    fn keep(&mut self, bytes: &[u8], opens_turn: bool, draft: &mut Draft) -> Result<()> {
        self.offset += bytes.len() as u64;
        match &mut self.native {
            Some(native) => native.push(bytes, opens_turn, draft),
            None => Ok(()),
        }
    }
}
