//! Keeps one of the agent's own files, as pieces that join to its redacted bytes.
//!
//! A log's pieces are never rewritten: each snapshot adds the bytes that are new. Other sources
//! change in place, so they are cut anew at their turns, and the pieces that are equal stay.

use std::collections::VecDeque;
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;

use anyhow::Result;

use crate::agents::lines::{Lines, MAX_RECORD};
use crate::agents::{Framing, SideFile, SideKind};
use crate::archive::{Draft, Piece, Stored};
use crate::redact::Redactor;

const PIECE_SIZE: usize = 1 << 20;

pub struct NativeLog<'a> {
    pub redactor: &'a Redactor,
    /// Archived pieces that the file has agreed with so far, and should go on to.
    expected: VecDeque<Piece>,
    rewritten: bool,
    /// The length of the archived version, for a source that is not a log.
    replaces: Option<u64>,
    is_text: bool,
    /// Bytes before this offset are archived and known to be unchanged.
    kept_until: Option<u64>,
    pieces: Vec<Piece>,
    buffer: Vec<u8>,
    holds_turn: bool,
    offset: u64,
}

impl<'a> NativeLog<'a> {
    pub fn from_start(redactor: &'a Redactor, archived: Vec<Piece>) -> Self {
        Self {
            redactor,
            expected: archived.into(),
            rewritten: false,
            replaces: None,
            is_text: false,
            kept_until: None,
            pieces: Vec::new(),
            buffer: Vec::new(),
            holds_turn: false,
            offset: 0,
        }
    }

    pub fn replacing(redactor: &'a Redactor, archived: &[Piece], framing: Framing) -> Self {
        Self {
            replaces: Some(archived.last().map_or(0, |piece| piece.end)),
            is_text: framing == Framing::Text,
            ..Self::from_start(redactor, Vec::new())
        }
    }

    pub fn midway(redactor: &'a Redactor, offset: u64, kept_until: u64) -> Self {
        Self {
            offset,
            kept_until: Some(kept_until),
            ..Self::from_start(redactor, Vec::new())
        }
    }

    pub fn push(&mut self, bytes: &[u8], opens_turn: bool, draft: &mut Draft) -> Result<()> {
        let known = self.kept_until.unwrap_or(0).saturating_sub(self.offset);
        let (known, mut bytes) = bytes.split_at(bytes.len().min(known as usize));
        self.offset += known.len() as u64;
        if bytes.is_empty() {
            return Ok(());
        }
        // What precedes the first turn of such a source changes with every later one.
        self.holds_turn |= self.replaces.is_some();
        // A large record gets a piece of its own, so that a copy of it is stored once.
        if self.expected.is_empty() && (opens_turn && self.holds_turn || bytes.len() > PIECE_SIZE) {
            self.cut(draft)?;
        }
        self.holds_turn |= opens_turn;
        while let Some(&expected) = self.expected.front()
            && let Some((end, rest)) = bytes.split_at_checked((expected.end - self.offset) as usize)
        {
            self.take(end);
            bytes = rest;
            self.compare(expected);
        }
        self.take(bytes);
        if self.buffer.len() > 3 * MAX_RECORD {
            self.diverge();
        }
        if self.expected.is_empty() && self.buffer.len() >= PIECE_SIZE {
            self.cut(draft)?;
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

    fn take(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
        self.offset += bytes.len() as u64;
    }

    fn compare(&mut self, expected: Piece) {
        if blake3::hash(self.redactor.json(&self.buffer).bytes()) == expected.content.hash {
            self.pieces.extend(self.expected.pop_front());
            self.buffer.clear();
            self.holds_turn = false;
        } else {
            self.diverge();
        }
    }

    fn diverge(&mut self) {
        self.rewritten |= !self.expected.is_empty();
        self.expected.clear();
    }

    fn cut(&mut self, draft: &mut Draft) -> Result<()> {
        if !self.buffer.is_empty() {
            self.pieces.push(Piece {
                end: self.offset,
                content: draft.add(&match self.is_text {
                    true => self.redactor.plain(&self.buffer),
                    false => self.redactor.json(&self.buffer),
                })?,
            });
        }
        self.buffer.clear();
        self.holds_turn = false;
        Ok(())
    }

    /// `dropped_turns` tells that the archived version has turns that this one lacks.
    pub fn finish(mut self, name: &str, dropped_turns: bool, draft: &mut Draft) -> Result<()> {
        self.diverge();
        self.cut(draft)?;
        if self.kept_until.is_some() {
            return draft.append_native(name, &self.pieces);
        }
        if self.rewritten
            || self
                .replaces
                .is_some_and(|len| dropped_turns || len > self.offset)
        {
            draft.retire_native(name);
        }
        draft.set_native(name, &self.pieces)
    }
}

/// Side files are read whole. They are small or written once, and equal pieces are stored once.
pub fn keep_side_file(
    side: &SideFile,
    file: File,
    name: &str,
    stored: Option<&Stored>,
    redactor: &Redactor,
    draft: &mut Draft,
) -> Result<()> {
    let archived = stored
        .map(|s| s.native(name))
        .transpose()?
        .unwrap_or_default();
    draft.reuse(archived.iter().map(|piece| piece.content));
    let mut lines = Lines::new(BufReader::new(file));
    let (mut pieces, mut buffer, mut end) = (Vec::new(), Vec::new(), 0);
    loop {
        let line = lines.next()?.map(|(line, _)| line);
        buffer.extend_from_slice(line.unwrap_or_default());
        // A private key is recognised only from its first line, so it must not be cut.
        let may_cut = buffer.len() >= PIECE_SIZE
            && memchr::memmem::find(&buffer[buffer.len() - (16 << 10)..], b"-----BEGIN").is_none();
        if !buffer.is_empty() && (line.is_none() || may_cut || buffer.len() >= 8 * PIECE_SIZE) {
            end += buffer.len() as u64;
            let content = draft.add(&match side.kind {
                SideKind::State => redactor.json(&buffer),
                SideKind::Output => redactor.plain(&buffer),
            })?;
            pieces.push(Piece { end, content });
            buffer.clear();
        }
        if line.is_none() {
            break;
        }
    }
    if side.kind == SideKind::Output && archived.last().is_some_and(|piece| piece.end > end) {
        draft.retire_native(name);
    }
    draft.set_native(name, &pieces)
}
