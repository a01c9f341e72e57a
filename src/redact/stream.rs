//! Secrets in a reply that an agent logs piece by piece, which no one record shows.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Finding, Redactor, escape, fingerprint, json, merge, scan};

/// Enough for a private key.
const WINDOW: usize = 8 << 10;

#[derive(Default)]
pub struct Stream {
    text: Vec<u8>,
    pieces: VecDeque<Piece>,
}

struct Piece {
    length: usize,
    /// Where its JSON string starts in the log, and that string as it is written there.
    written: Option<(u64, Vec<u8>)>,
}

impl Stream {
    pub fn clear(&mut self) {
        self.text.clear();
        self.pieces.clear();
    }

    /// Takes the next piece, with its record and that record's offset in the log. Returns the
    /// ranges of the log that hold a secret which runs into this piece from earlier ones.
    pub fn add(
        &mut self,
        redactor: &Redactor,
        piece: &str,
        record: &[u8],
        offset: u64,
    ) -> Vec<Range<u64>> {
        while let Some(old) = self
            .pieces
            .pop_front_if(|old| self.text.len() - old.length > WINDOW)
        {
            self.text.drain(..old.length);
        }
        let holds = |raw: &[u8]| escape::decode(raw).as_deref().unwrap_or(raw) == piece.as_bytes();
        let string = json::strings(record, 0)
            .filter(|at| holds(&record[at.clone()]))
            .last();
        let boundary = self.text.len();
        self.text.extend(piece.as_bytes());
        self.pieces.push_back(Piece {
            length: piece.len(),
            written: string.map(|at| (offset + at.start as u64, record[at].to_vec())),
        });
        if boundary == 0 {
            return Vec::new();
        }

        let from = boundary.saturating_sub(WINDOW);
        let text = &self.text[from..];
        let mut found = fingerprint::in_text(&redactor.scrubs, text);
        if redactor.enabled {
            found.extend(redactor.custom.amend(text, scan::secrets(text), false));
        }
        let mut found = Vec::from_iter(found.into_iter().map(|secret| secret.moved(from)));
        found.retain(|secret| secret.range.start < boundary);
        let (found, mut start, mut ranges) = (merge(found), 0, Vec::new());
        for Piece { length, written } in self.pieces.iter().filter(|_| !found.is_empty()) {
            let within = start..start + length;
            start = within.end;
            let Some((offset, raw)) = written else {
                continue;
            };
            let part = |secret: &Finding| {
                let (from, to) = (
                    secret.range.start.max(within.start),
                    secret.range.end.min(within.end),
                );
                (from < to)
                    .then(|| Finding::by_shape(from - within.start..to - within.start, secret.kind))
            };
            let mut parts = Vec::from_iter(found.iter().filter_map(part));
            escape::map_back(raw, &mut parts);
            ranges.extend(
                parts
                    .iter()
                    .map(|p| offset + p.range.start as u64..offset + p.range.end as u64),
            );
        }
        ranges
    }
}
