//! Keeps one of the agent's own files, as pieces that join to its redacted bytes.
//!
//! A log's pieces are never rewritten: each snapshot adds the bytes that are new. Other sources
//! change in place, so they are cut anew at their turns, and the pieces that are equal stay.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;

use anyhow::Result;

use crate::agents::lines::{LineReader, MAX_RECORD_BYTES};
use crate::agents::{Framing, SideFile, SideFileKind};
use crate::archive::{NativeChunk, SessionDraft, StoredSession};
use crate::redact::Redactor;

const CHUNK_BYTES: usize = 1 << 20;

pub struct NativeFileWriter<'a> {
    pub redactor: &'a Redactor,
    /// Archived pieces that the file has agreed with so far, and should go on to.
    expected_chunks: VecDeque<NativeChunk>,
    is_rewritten: bool,
    /// The length of the archived version, for a source that is not a log.
    replaced_length: Option<u64>,
    is_text: bool,
    /// Bytes before this offset are archived and known to be unchanged.
    archived_until: Option<u64>,
    chunks: Vec<NativeChunk>,
    buffer: Vec<u8>,
    has_buffered_turn: bool,
    offset: u64,
}

impl<'a> NativeFileWriter<'a> {
    pub fn from_start(redactor: &'a Redactor, archived: Vec<NativeChunk>) -> Self {
        Self {
            redactor,
            expected_chunks: archived.into(),
            is_rewritten: false,
            replaced_length: None,
            is_text: false,
            archived_until: None,
            chunks: Vec::new(),
            buffer: Vec::new(),
            has_buffered_turn: false,
            offset: 0,
        }
    }

    pub fn replacing(redactor: &'a Redactor, archived: &[NativeChunk], framing: Framing) -> Self {
        Self {
            replaced_length: Some(archived.last().map_or(0, |piece| piece.end_offset)),
            is_text: framing == Framing::TextLines,
            ..Self::from_start(redactor, Vec::new())
        }
    }

    pub fn resuming(redactor: &'a Redactor, offset: u64, kept_until: u64) -> Self {
        Self {
            offset,
            archived_until: Some(kept_until),
            ..Self::from_start(redactor, Vec::new())
        }
    }

    pub fn push(&mut self, bytes: &[u8], opens_turn: bool, draft: &mut SessionDraft) -> Result<()> {
        let known = self.archived_until.unwrap_or(0).saturating_sub(self.offset);
        let (known, mut bytes) = bytes.split_at(bytes.len().min(known as usize));
        self.offset += known.len() as u64;
        if bytes.is_empty() {
            return Ok(());
        }
        // What precedes the first turn of such a source changes with every later one.
        self.has_buffered_turn |= self.replaced_length.is_some();
        // A large record gets a piece of its own, so that a copy of it is stored once.
        if self.expected_chunks.is_empty()
            && (opens_turn && self.has_buffered_turn || bytes.len() > CHUNK_BYTES)
        {
            self.flush_chunk(draft)?;
        }
        self.has_buffered_turn |= opens_turn;
        while let Some(&expected) = self.expected_chunks.front()
            && let Some((end, rest)) =
                bytes.split_at_checked((expected.end_offset - self.offset) as usize)
        {
            self.buffer_bytes(end);
            bytes = rest;
            self.compare_with_archived(expected);
        }
        self.buffer_bytes(bytes);
        if self.buffer.len() > 3 * MAX_RECORD_BYTES {
            self.stop_comparing();
        }
        if self.expected_chunks.is_empty() && self.buffer.len() >= CHUNK_BYTES {
            self.flush_chunk(draft)?;
        }
        Ok(())
    }

    /// Overwrites what is still here of these ranges of the source, and of the `next` bytes to come.
    pub fn mask(&mut self, ranges: &[Range<u64>], next: &mut [u8]) {
        let start = self.offset - self.buffer.len() as u64;
        for offset in ranges
            .iter()
            .cloned()
            .flatten()
            .filter(|offset| *offset >= start)
        {
            let byte = match offset.checked_sub(self.offset) {
                Some(at) => next.get_mut(at as usize),
                None => self.buffer.get_mut((offset - start) as usize),
            };
            byte.into_iter().for_each(|byte| *byte = b'*');
        }
    }

    fn buffer_bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        self.offset += bytes.len() as u64;
    }

    fn compare_with_archived(&mut self, expected: NativeChunk) {
        if blake3::hash(self.redactor.redact_json(&self.buffer).bytes()) == expected.content.hash {
            self.chunks.extend(self.expected_chunks.pop_front());
            self.buffer.clear();
            self.has_buffered_turn = false;
        } else {
            self.stop_comparing();
        }
    }

    fn stop_comparing(&mut self) {
        self.is_rewritten |= !self.expected_chunks.is_empty();
        self.expected_chunks.clear();
    }

    fn flush_chunk(&mut self, draft: &mut SessionDraft) -> Result<()> {
        if !self.buffer.is_empty() {
            self.chunks.push(NativeChunk {
                end_offset: self.offset,
                content: draft.add_content(&match self.is_text {
                    true => self.redactor.redact_plain(&self.buffer),
                    false => self.redactor.redact_json(&self.buffer),
                })?,
            });
        }
        self.buffer.clear();
        self.has_buffered_turn = false;
        Ok(())
    }

    /// `dropped_turns` tells that the archived version has turns that this one lacks.
    pub fn finish(
        mut self,
        name: &str,
        dropped_turns: bool,
        draft: &mut SessionDraft,
    ) -> Result<()> {
        self.stop_comparing();
        self.flush_chunk(draft)?;
        if self.archived_until.is_some() {
            return draft.append_to_native_file(name, &self.chunks);
        }
        if self.is_rewritten
            || self
                .replaced_length
                .is_some_and(|len| dropped_turns || len > self.offset)
        {
            draft.keep_as_earlier_version(name);
        }
        draft.set_native_file(name, &self.chunks)
    }
}

/// Side files are read whole. They are small or written once, and equal pieces are stored once.
pub fn archive_side_file(
    side: &SideFile,
    file: File,
    name: &str,
    stored: Option<&StoredSession>,
    redactor: &Redactor,
    draft: &mut SessionDraft,
) -> Result<()> {
    let archived = stored
        .map(|s| s.native_chunks(name))
        .transpose()?
        .unwrap_or_default();
    draft.reuse_content(archived.iter().map(|piece| piece.content));
    let mut lines = LineReader::new(BufReader::new(file));
    let (mut pieces, mut buffer, mut end) = (Vec::new(), Vec::new(), 0);
    loop {
        let line = lines.next_line()?.map(|(line, _)| line);
        buffer.extend_from_slice(line.unwrap_or_default());
        // A private key is recognised only from its first line, so it must not be cut.
        let may_cut = buffer.len() >= CHUNK_BYTES
            && memchr::memmem::find(&buffer[buffer.len() - (16 << 10)..], b"-----BEGIN").is_none();
        if !buffer.is_empty() && (line.is_none() || may_cut || buffer.len() >= 8 * CHUNK_BYTES) {
            end += buffer.len() as u64;
            let content = draft.add_content(&match side.kind {
                SideFileKind::State => redactor.redact_json(&buffer),
                SideFileKind::Output => redactor.redact_plain(&buffer),
            })?;
            pieces.push(NativeChunk {
                end_offset: end,
                content,
            });
            buffer.clear();
        }
        if line.is_none() {
            break;
        }
    }
    if side.kind == SideFileKind::Output
        && archived.last().is_some_and(|piece| piece.end_offset > end)
    {
        draft.keep_as_earlier_version(name);
    }
    draft.set_native_file(name, &pieces)
}
