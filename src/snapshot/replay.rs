//! Runs a session's reader over its archived native records, to find the thinking between its
//! messages. Nothing is written.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::ControlFlow;

use anyhow::Result;

use super::document::SplitDocument;
use crate::agents::lines::{LineReader, leading_records};
use crate::agents::{self, Event, Framing, Reader, Source, Thought, repair_json};
use crate::archive::{NativeChunk, StoredSession};

/// What one native record holds.
#[derive(Default)]
pub struct ReplayedRecord {
    pub events: Vec<Event>,
    pub thoughts: Vec<Thought>,
    /// The reader has yet to emit a message that comes before these thoughts.
    pub follows_held_message: bool,
}

/// Visits each record of one archived version of the source's log, until `visit` breaks. Records
/// that cannot be parsed are skipped, since the snapshot has already reported them.
pub fn replay_log(
    source: &Source,
    stored: &StoredSession,
    chunks: &[NativeChunk],
    mut visit: impl FnMut(ReplayedRecord) -> ControlFlow<()>,
) -> Result<()> {
    let format = source.agent.format;
    let mut reader = format.new_reader(source, None)?;
    let framing = format.framing(source);
    let mut input = ChunkReader {
        stored,
        remaining: chunks.iter(),
        current: Cursor::default(),
    };
    if let Framing::JsonDocument(list_path) = framing {
        let mut text = String::new();
        input.read_to_string(&mut text)?;
        let document = SplitDocument::parse(&text, list_path)?;
        let header = (!list_path.is_empty()).then_some(document.header.as_str());
        let items = document.items.iter().map(|item| &text[item.clone()]);
        for record in header.into_iter().chain(items) {
            if visit(read_json(&mut *reader, record.as_bytes())).is_break() {
                return Ok(());
            }
        }
    } else {
        let mut lines = LineReader::new(input);
        while let Some((line, _)) = lines.next_line()? {
            let flow = match framing {
                Framing::TextLines => visit(read_text(&mut *reader, line)?),
                _ => (leading_records(line).into_iter())
                    .try_for_each(|record| visit(read_json(&mut *reader, &line[record]))),
            };
            if flow.is_break() {
                return Ok(());
            }
        }
    }
    let assembled = reader.assembled_records();
    if assembled.is_empty() {
        let mut held_back = ReplayedRecord::default();
        reader.finish(&mut held_back.events);
        let _ = visit(held_back);
    }
    let _ = assembled.into_iter().try_for_each(|record| {
        visit(ReplayedRecord {
            thoughts: agents::thoughts_in_record(&record.json, &record.events),
            events: record.events,
            follows_held_message: false,
        })
    });
    Ok(())
}

fn read_json(reader: &mut dyn Reader, record: &[u8]) -> ReplayedRecord {
    let (record, mut events) = (repair_json(record), Vec::new());
    let thoughts = match reader.read(&record, &mut events) {
        Ok(()) => agents::thoughts_in_record(&record, &events),
        Err(_) => Vec::new(),
    };
    ReplayedRecord {
        events,
        thoughts,
        follows_held_message: reader.holds_message(),
    }
}

fn read_text(reader: &mut dyn Reader, line: &[u8]) -> Result<ReplayedRecord> {
    let (line, mut events) = (String::from_utf8_lossy(line), Vec::new());
    let line = line.trim_start_matches('\u{feff}');
    let line = line.trim_end_matches(['\r', '\n']);
    reader.read(line, &mut events)?;
    let thoughts = Vec::from_iter(agents::thought_in_line(line, &events));
    Ok(ReplayedRecord {
        events,
        thoughts,
        follows_held_message: reader.holds_message(),
    })
}

/// Reads a native file with only one of its chunks in memory.
struct ChunkReader<'a> {
    stored: &'a StoredSession,
    remaining: std::slice::Iter<'a, NativeChunk>,
    current: Cursor<Vec<u8>>,
}

impl BufRead for ChunkReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.current.fill_buf()?.is_empty()
            && let Some(chunk) = self.remaining.next()
        {
            let bytes = self.stored.read_content(chunk.content);
            self.current = Cursor::new(bytes.map_err(io::Error::other)?);
        }
        self.current.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.current.consume(amount);
    }
}

impl Read for ChunkReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(buffer)
    }
}
